//! Names a new prefix after what sets its RUN lines apart.

use bstr::ByteSlice;
use foldhash::HashSet;

use crate::directive::{Kind, is_prefix_byte};
use crate::text::Scan;
use crate::{Plan, prefixes};

/// The most traits in one name.
const TRAITS: usize = 3;
/// What lit and FileCheck read as something else at the end of a prefix.
const RESERVED: &[&str] = &[
    "COM",
    "COUNT",
    "DAG",
    "DEFINE",
    "EMPTY",
    "END",
    "LABEL",
    "NEXT",
    "NOT",
    "REDEFINE",
    "REQUIRES",
    "SAME",
    "UNSUPPORTED",
    "XFAIL",
];

/// A name for each group of runs. The names in `freed` are about to leave the test.
pub fn names(plan: &Plan, groups: &[Vec<usize>], freed: &HashSet<Vec<u8>>) -> Vec<String> {
    let traits: Vec<_> = plan.lines.iter().map(|line| traits(&line.command)).collect();
    let text = plan.source.text();
    let mut names: Vec<String> = Vec::new();
    for group in groups {
        let of_run = &plan.prefixes.of_run;
        let is_rival = |run: &usize| {
            !group.contains(run) && of_run[*run].iter().any(|id| of_run[group[0]].contains(id))
        };
        let rivals: Vec<_> =
            (0..traits.len()).filter(is_rival).map(|run| &traits[run][..]).collect();
        let mut shared = traits[group[0]].clone();
        shared.retain(|name| group.iter().all(|&run| traits[run].contains(name)));
        let stem = describe(&shared, &rivals).or_else(|| describe(&traits[group[0]], &rivals));
        let stem = stem.unwrap_or_else(|| "DEFAULT".to_owned());
        let is_free = |name: &String| {
            !names.contains(name)
                && plan.prefixes.id(name.as_bytes()).is_none()
                && (freed.contains(name.as_bytes()) || !is_taken(text, name))
        };
        let numbered = (2..).map(|number| format!("{stem}-{number}"));
        let name = [stem.clone()].into_iter().chain(numbered).find(is_free);
        names.extend(name);
    }
    names
}

/// Whether FileCheck would find a directive with this prefix in the test, or already looks for it.
fn is_taken(text: &[u8], name: &str) -> bool {
    let is_directive = |at: usize| {
        let (word, rest) = text[at..].span(is_prefix_byte);
        let starts_word = at == 0 || !is_prefix_byte(text[at - 1]);
        starts_word && rest.starts_with(b":") && Kind::split(word).0 == name.as_bytes()
    };
    text.find_iter(name).any(is_directive)
        || prefixes::named_in(text).any(|named| named == name.as_bytes())
}

/// The fewest of `own` that no rival has all of, or as near to that as they come.
fn describe(own: &[String], rivals: &[&[String]]) -> Option<String> {
    let (mut rivals, mut chosen) = (rivals.to_vec(), Vec::new());
    while chosen.len() < TRAITS {
        let shared_by = |name: &String| rivals.iter().filter(|rival| rival.contains(name)).count();
        let best = (0..own.len()).min_by_key(|&at| shared_by(&own[at]));
        let Some(best) = best.filter(|&best| shared_by(&own[best]) < rivals.len()) else { break };
        rivals.retain(|rival| rival.contains(&own[best]));
        chosen.push(best);
    }
    chosen.sort_unstable();
    let parts: Vec<&str> = chosen.iter().map(|&at| own[at].as_str()).collect();
    (!parts.is_empty()).then(|| parts.join("-"))
}

/// What a command could be named after, the most telling first.
fn traits(command: &str) -> Vec<String> {
    let mut ranked: Vec<(u8, String)> = Vec::new();
    let mut selector = "SDAG";
    let mut words = command.split_whitespace().peekable();
    while let Some(word) = words.next() {
        let Some(option) = word.strip_prefix('-').map(|option| option.trim_start_matches('-'))
        else {
            continue;
        };
        let (name, value) = option.split_once('=').unwrap_or_else(|| {
            (
                option,
                words
                    .next_if(|next| {
                        next.starts_with(|first: char| first.is_alphanumeric() || first == '+')
                    })
                    .unwrap_or(""),
            )
        });
        let value = value.trim_matches(['"', '\'']);
        match (name, value) {
            ("global-isel" | "fast-isel", "0" | "false") => {}
            ("global-isel", _) => selector = "GISEL",
            ("fast-isel", _) => selector = "FASTISEL",
            ("mcpu", cpu) => {
                // gfx1010 and gfx90a belong to the generations GFX10 and GFX9.
                let generation = cpu
                    .get(..cpu.len().saturating_sub(2))
                    .filter(|name| name.len() > 3 && name.starts_with("gfx"));
                ranked.extend(generation.into_iter().chain([cpu]).map(|name| (0, name.to_owned())));
            }
            ("mtriple" | "triple" | "march", triple) => {
                ranked.extend(triple.split('-').filter(|part| *part != "unknown").enumerate().map(
                    |(at, part)| (if at == 0 { 0 } else { 3 }, architecture(part).to_owned()),
                ));
            }
            ("mattr", features) => ranked.extend(features.split(',').map(|feature| {
                (
                    1,
                    feature
                        .strip_prefix('-')
                        .map_or(feature.to_owned(), |name| format!("no{name}")),
                )
            })),
            (_, "" | "1" | "true") => ranked.push((4, name.to_owned())),
            (_, "0" | "false") => ranked.push((4, format!("no-{name}"))),
            (_, value) if value.starts_with(char::is_alphabetic) => {
                ranked.push((4, value.to_owned()))
            }
            _ => ranked.push((4, format!("{name}{value}"))),
        }
    }
    ranked.push((2, selector.to_owned()));
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().filter_map(|(_, name)| spelt(&name)).collect()
}

fn architecture(name: &str) -> &str {
    match name {
        "x86_64" => "X64",
        "i386" | "i486" | "i586" | "i686" => "X86",
        "riscv32" => "RV32",
        "riscv64" => "RV64",
        _ => name,
    }
}

/// A trait as part of a prefix, if it can be one.
fn spelt(name: &str) -> Option<String> {
    const LONGEST: usize = 32;
    let name = name.replace('.', "").to_ascii_uppercase();
    let words: Vec<_> = name
        .split(|letter: char| !letter.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let is_plain = !words.iter().any(|word| RESERVED.contains(word) || word.ends_with("RUN"));
    let name = words.join("-");
    (is_plain && name.len() <= LONGEST && name.starts_with(char::is_alphabetic)).then_some(name)
}

//! Names a new prefix after what sets its RUN lines apart.

use bstr::ByteSlice;

use crate::directive::Occurrence;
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

/// The parts of a triple that say nothing.
const VENDORS: &[&str] = &["amd", "apple", "none", "pc", "unknown"];

/// A name for each group of runs. None of them is in use in `text`, the test as it will be.
pub fn names(plan: &Plan, groups: &[Vec<usize>], text: &[u8]) -> Vec<String> {
    let traits: Vec<_> = plan.lines.iter().map(|line| traits(&line.command)).collect();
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
                && !is_taken(text, name)
        };
        let numbered = (2..).map(|number| format!("{stem}-{number}"));
        let name = [stem.clone()].into_iter().chain(numbered).find(is_free);
        names.extend(name);
    }
    names
}

/// Whether FileCheck would find a directive with this prefix in the test, or already looks for it.
fn is_taken(text: &[u8], name: &str) -> bool {
    text.lines().any(|line| Occurrence::find(line, |word| word == name.as_bytes()).is_some())
        || prefixes::named_in(text).any(|named| named == name.as_bytes())
}

/// Joins the first trait of `own` that some rival lacks, and as few more as tell all rivals apart.
fn describe(own: &[String], rivals: &[&[String]]) -> Option<String> {
    let alike = |names: &[&String]| {
        rivals.iter().filter(|rival| names.iter().all(|name| rival.contains(name))).count()
    };
    let mut chosen: Vec<&String> =
        own.iter().filter(|name| alike(&[name]) < rivals.len()).collect();
    let fewest_alike = alike(&chosen);
    for at in (1..chosen.len()).rev() {
        let name = chosen.remove(at);
        if alike(&chosen) > fewest_alike {
            chosen.insert(at, name);
        }
    }
    // GFX942 says all that GFX9 does.
    chosen.dedup_by(|exact, general| {
        exact.starts_with(general.as_str()) && {
            *general = exact;
            true
        }
    });
    let parts: Vec<&str> = chosen.into_iter().take(TRAITS).map(String::as_str).collect();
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
            ("mcpu", cpu) => ranked.extend(processor(cpu).map(|name| (0, name.to_owned()))),
            ("mtriple" | "triple" | "march", triple) => {
                let mut parts = triple.split('-');
                let architecture = architecture(parts.next().unwrap_or_default());
                ranked.extend(processor(&architecture).map(|name| (0, name.to_owned())));
                ranked.extend(
                    parts.filter(|part| !VENDORS.contains(part)).map(|part| (3, part.to_owned())),
                );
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

/// A processor, after its generation if it has one: gfx1010 belongs to gfx10, and gfx90a to gfx9.
fn processor(name: &str) -> impl Iterator<Item = &str> {
    let generation = name.get(..name.len().saturating_sub(2));
    generation.filter(|name| name.len() > 3 && name.starts_with("gfx")).into_iter().chain([name])
}

fn architecture(name: &str) -> String {
    match (name, name.strip_prefix("amdgpu")) {
        (_, Some(version)) if version.contains('.') => format!("gfx{}", version.replace('.', "")),
        ("x86_64", _) => "X64".to_owned(),
        ("i386" | "i486" | "i586" | "i686", _) => "X86".to_owned(),
        _ => name.replace("riscv", "RV"),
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

//! Finds checks whose prefix no RUN line uses, and those among them that a generator wrote.

use std::collections::BTreeMap;

use bstr::ByteSlice;

use crate::directive::{Directive, Kind, is_separator};
use crate::outline::{Entry, Units, labelled_function, outline};
use crate::text::Scan;
use crate::{Plan, RunLine, header, prefixes, rewrite, run_line};

/// Words with which people mark checks as wanted or switched off, as in `FIXME-CHECK-NEXT`.
const NOTE_WORDS: &[&str] =
    &["COM", "DISABLE", "DISABLED", "EXPECTED", "FIXME", "NOTE", "TODO", "WANT", "XFAIL", "XXX"];

/// Whether a comment with a prefix that no RUN line was seen to use is more than a remark.
pub fn looks_like_check(check: &Directive) -> bool {
    let is_note =
        |word: &[u8]| NOTE_WORDS.iter().any(|note| word.eq_ignore_ascii_case(note.as_bytes()));
    matches!(check.kind, Kind::Label | Kind::Next)
        && check.has_valid_prefix()
        && !check.prefix.split(|byte| b"-_".contains(byte)).any(is_note)
}

/// The prefixes that have checks and no RUN line, each with its first 0-based line.
pub fn prefixes(plan: &Plan) -> BTreeMap<&[u8], usize> {
    let (text, mut orphans) = (plan.source.text(), BTreeMap::new());
    for line in rewrite::all_lines(text) {
        let check =
            Directive::parse(line.text).filter(|check| plan.prefixes.id(check.prefix).is_none());
        check
            .filter(looks_like_check)
            .map(|check| orphans.entry(check.prefix).or_insert(line.index));
    }
    if !orphans.is_empty() {
        // A RUN line that is commented out, or is for another build, still owns its checks.
        let written = run_line::as_written(text);
        let used = plan.run_lines.iter().chain(&written).flat_map(RunLine::prefixes);
        used.flatten().for_each(|name| _ = orphans.remove(name.as_bytes()));
        prefixes::named_in(text).for_each(|name| _ = orphans.remove(name));
        if text.find_iter("FileCheck").count() > written.iter().flat_map(RunLine::prefixes).count()
        {
            orphans.remove(prefixes::DEFAULT.as_bytes());
        }
    }
    orphans
}

/// The 0-based lines of the orphans' checks that have the place and the form of generated ones.
pub fn generated_lines(plan: &Plan) -> Vec<usize> {
    let (text, orphans) = (plan.source.text(), prefixes(plan));
    if orphans.is_empty() || !header::has_generated_header(text) {
        return Vec::new();
    }
    let enabled = rewrite::enabled_lines(text, &plan.options, plan.generator.flags);
    let mut enabled = enabled.map(|line| line.index).peekable();
    let entries = outline(text, plan.generator.units);
    let entries: Vec<Entry> =
        entries.filter(|entry| enabled.next_if_eq(&entry.index).is_some()).collect();
    let lines: Vec<&[u8]> = text.lines().collect();
    let prefix = |entry: &Entry| entry.directive.map(|check| check.prefix.to_vec());
    let continues = |above: &Entry, below: &Entry| {
        prefix(above) == prefix(below)
            && below.directive.is_none_or(|check| check.kind != Kind::Label)
    };
    let mut generated = Vec::new();
    for block in entries.chunk_by(continues) {
        let checks: Vec<Directive> = block.iter().filter_map(|entry| entry.directive).collect();
        if checks.first().is_some_and(|check| orphans.contains_key(check.prefix)) {
            let above = block[0].index.checked_sub(1).map_or(&[][..], |index| lines[index]);
            let count = generated_length(plan, &block[0], &checks, above);
            generated.extend(block[..count].iter().map(|entry| entry.index));
        }
    }
    generated
}

/// How many checks at the start of a block a generator wrote. The rest are a person's.
fn generated_length(plan: &Plan, first: &Entry, checks: &[Directive], above: &[u8]) -> usize {
    let allowed = |check: &&Directive| {
        plan.writes(check.kind)
            && plan.generators().any(|(generator, _)| generator.style.allows(check))
    };
    let is_for_global = |check: &&Directive| {
        check.kind == Kind::Plain
            && check.pattern().after_any(&["@", "!", "[[", "attributes "]).is_some()
    };
    match (plan.generator.units, checks[0].kind) {
        (Units::Functions, Kind::Label) => {
            let is_at_end = plan.options.include_generated_funcs;
            let names_function = first.unit == Some(labelled_function(checks[0].pattern()));
            let is_placed = names_function && (first.is_in_function || is_at_end);
            checks.iter().take_while(allowed).count() * usize::from(is_placed)
        }
        (Units::Functions, _) if is_separator(above) && above.ends_with(b".") => {
            checks.iter().take_while(is_for_global).count()
        }
        (Units::Functions, _) => {
            usize::from(checks.len() == 1 && checks[0].pattern().starts_with(b"Function Attrs: "))
        }
        (Units::WholeFile, _) if checks.iter().any(|check| check.kind == Kind::Next) => {
            let is_report = |check: &&Directive| check.kind == Kind::Next || check.padding() > 1;
            checks.iter().take_while(allowed).take_while(is_report).count()
        }
        // The mc generator writes no `-NEXT` or `-LABEL`, so a person made this prefix an orphan.
        _ => 0,
    }
}

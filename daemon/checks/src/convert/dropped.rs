//! Lists the hand-written checks that a converted test no longer asserts.

use bstr::ByteSlice;
use foldhash::HashMap;

use super::Conversion;
use crate::directive::{Kind, Occurrence};
use crate::text::{Scan, is_digit, is_word};
use crate::{Diagnostic, Plan, rewrite};

/// The removed checks that no new check under one of their RUN lines stands for.
pub fn report(conversion: &Conversion, plan: &Plan, new: &[u8]) -> Option<Diagnostic> {
    let old = &conversion.original;
    let mut patterns = vec![Vec::new(); plan.prefixes.count()];
    for check in new.lines().filter_map(|line| plan.prefixes.check(line)) {
        let of_prefix = plan.prefixes.id(check.prefix).map(|prefix| &mut patterns[prefix]);
        of_prefix.into_iter().for_each(|text| text.extend(check.pattern().iter().chain(b"\n")));
    }
    let mut known = HashMap::default();
    let mut is_asserted = |check: &Occurrence<'_>| {
        let (prefix, words) = (old.prefixes.id(check.prefix), literal_words(check.pattern));
        let runs = conversion.runs.iter().zip(&plan.prefixes.of_run);
        let mut runs = runs
            .filter(|(was, _)| prefix.is_some_and(|id| old.prefixes.of_run[**was].contains(&id)));
        check.kind != Kind::Not
            && runs.all(|(_, prefixes)| {
                prefixes.iter().any(|&id| {
                    *known
                        .entry((id, words.clone()))
                        .or_insert_with(|| has_line_with(&patterns[id], &words))
                })
            })
    };
    let mut dropped = Vec::new();
    for line in rewrite::all_lines(old.source.text())
        .filter(|line| conversion.cut.contains_key(&line.index))
    {
        let check = Occurrence::find(line.text, |name| old.prefixes.id(name).is_some());
        if check.is_some_and(|check| !is_asserted(&check)) {
            let number = old.source.line_on_disk(line.index + 1);
            dropped.push(format!("\n  {number}: {}", line.text.trim().to_str_lossy()));
        }
    }
    let message =
        format!("the new checks no longer assert these lines of the old text:{}", dropped.concat());
    (!dropped.is_empty()).then(|| Diagnostic::warning(None, message))
}

/// The words of a pattern outside its expressions and variables. Numbered values are left out, as
/// generated checks have variables for them.
fn literal_words(mut pattern: &[u8]) -> Vec<Vec<u8>> {
    let mut words = Vec::new();
    while let Some((_, tail)) = pattern.split_first() {
        let past = |open, close| Some(pattern.after(open)?.split_once_str(close)?.1);
        let numbered = || pattern.after("%")?.past1(is_digit);
        pattern = match past("{{", "}}").or_else(|| past("[[", "]]")).or_else(numbered) {
            Some(rest) => rest,
            None => pattern.span1(is_word).map_or(tail, |(word, rest)| {
                words.push(word.to_vec());
                rest
            }),
        };
    }
    words
}

/// Whether some line has all the words, in order.
fn has_line_with(text: &[u8], words: &[Vec<u8>]) -> bool {
    let Some(longest) = words.iter().max_by_key(|word| word.len()) else { return true };
    text.find_iter(longest).any(|at| {
        let line = text[text[..=at].last_line().0.len()..].first_line().0;
        words.iter().try_fold(line, |rest, word| Some(rest.split_once_str(word)?.1)).is_some()
    })
}

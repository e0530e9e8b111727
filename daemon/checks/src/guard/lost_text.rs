//! Finds the lines that a person wrote and the new text lacks.

use std::borrow::Cow;
use std::cell::LazyCell;

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};

use super::summary::{Comparison, Summary, comparable};
use super::{GeneratorNotes, Hints};
use crate::diagnostic::quoted;
use crate::directive::{Directive, Kind, comment};
use crate::draft::Line;
use crate::generators::mc;
use crate::outline::Units;
use crate::repair::orphans;
use crate::style::CheckStyle;
use crate::text::trimmed_lines;
use crate::{Diagnostic, header};

/// Who wrote the old checks of the generating RUN lines.
#[derive(Clone, Copy, PartialEq)]
enum Author {
    Generator,
    /// The test has no header.
    Person,
    /// The test has a header, but its checks do not come from that script.
    PersonUnderHeader,
}

pub fn find(
    change: &Comparison,
    hints: &Hints,
    notes: Option<&GeneratorNotes>,
) -> Option<Diagnostic> {
    let (old, new) = (&change.old, change.newer());
    let author = match header::has_generated_header(old.text) {
        true if hints.merge.is_none() && has_pasted_header(change, hints) => {
            Author::PersonUnderHeader
        }
        true => Author::Generator,
        false => Author::Person,
    };
    let is_same = |(old, new): (&Line, &Line)| old.text == new.text;
    if author == Author::Generator
        && old.other_lines.len() == new.other_lines.len()
        && old.other_lines.iter().zip(&new.other_lines).all(is_same)
    {
        return None;
    }

    let mut written = old.other_lines.clone();
    written.extend(old.checks.iter().filter(|_| author != Author::Generator));
    written.sort_by_key(|line| line.index);
    let mut remaining: HashMap<Cow<[u8]>, usize> = HashMap::default();
    let carried = trimmed_lines(new.text)
        .chain(hints.merge.into_iter().flat_map(|merge| trimmed_lines(merge.base)));
    carried.for_each(|line| *remaining.entry(comparable(line)).or_default() += 1);
    let leftovers: HashSet<usize> =
        old.plan.into_iter().flat_map(orphans::generated_lines).collect();
    let conversion = notes.and_then(|notes| notes.conversion);
    let has_templates = LazyCell::new(|| old.plan.is_some_and(mc::has_templates));
    let mut lost = written.into_iter().filter(|line| {
        let text = conversion.map_or(line.text, |conversion| conversion.remainder(line));
        if text.is_empty() || leftovers.contains(&line.index) {
            return false;
        }
        // `--unique` removes repeated instructions, and templates replace them all.
        let is_instruction =
            change.generators[0].units == Units::Instructions && comment(text).is_none();
        match remaining.get_mut(&comparable(text)).filter(|count| **count > 0) {
            Some(count) => *count -= usize::from(!is_instruction),
            None => return !is_instruction || !*has_templates,
        }
        false
    });
    let first = lost.next()?;
    let others = match lost.count() {
        0 => String::new(),
        count => format!(" (and {count} more)"),
    };
    let why = explain(change, first, author);
    let message = format!("regenerating would drop {}{others}, {why}", quoted(first.text));
    Some(Diagnostic::error(Some(old.on_disk(first.index)), message))
}

fn explain(change: &Comparison, line: Line, author: Author) -> String {
    let check =
        Directive::parse(line.text).filter(|check| change.prefixes.id(check.prefix).is_some());
    match (check, author) {
        (None, _) => "which no generator wrote; move it above the first RUN line".to_owned(),
        (Some(_), Author::Person) => {
            "which was written by hand, as the test has no generated header".to_owned()
        }
        (Some(_), Author::PersonUnderHeader) => {
            "which was written by hand: the header names a script that did not write these checks; \
             remove the header to keep them"
                .to_owned()
        }
        (Some(_), Author::Generator) => {
            let marker = change.old.plan.map_or(";", |plan| plan.source.comment_marker());
            format!(
                "which was written by hand; give it a prefix of its own, on a RUN line that starts \
                 `{marker}{marker} RUN:` so that generators pass it over"
            )
        }
    }
}

/// A text's checks that are not labels, each with its line.
fn body_checks<'a>(summary: &Summary<'a>) -> impl Iterator<Item = (&'a [u8], Directive<'a>)> {
    let checks =
        summary.checks.iter().filter_map(|line| Some((line.text, Directive::parse(line.text)?)));
    checks.filter(|(_, check)| check.kind != Kind::Label)
}

/// Whether the header was put on checks that a person wrote. Those are not in the generator's style,
/// are mostly not what it writes now, and yet describe the output, as stale checks would not.
fn has_pasted_header(change: &Comparison, hints: &Hints) -> bool {
    let (old, new) = (&change.old, change.newer());
    if old.is_in_style || change.generators[0].style == CheckStyle::Plain {
        return false;
    }
    let rewritten: HashSet<&[u8]> = new.checks.iter().map(|line| line.text).collect();
    let dropped: Vec<_> = body_checks(old).filter(|(line, _)| !rewritten.contains(line)).collect();
    if 2 * dropped.len() <= body_checks(old).count() {
        return false;
    }
    let squeezed = |text: &[u8]| bstr::join(" ", text.fields());
    let printed = hints.outputs.iter().flatten().flat_map(|output| output.lines());
    let patterns = body_checks(new).map(|(_, check)| check.pattern());
    let lines: HashSet<Vec<u8>> = printed.chain(patterns).map(squeezed).collect();
    let all = bstr::join("\n", &lines);
    // Older MIR scripts wrote a label and then plain checks, as people do, but only whole lines.
    let may_be_older =
        old.has_label && change.generators.iter().any(|it| it.style == CheckStyle::Mir);
    // A few suffice, and each costs a search of all output.
    let sample = &dropped[..dropped.len().min(32)];
    let by_hand = sample.iter().map(|(_, check)| squeezed(check.pattern())).filter(|pattern| {
        let describes_output =
            pattern.contains_str("{{") || pattern.contains_str("[[") || all.contains_str(pattern);
        describes_output && !(may_be_older && lines.contains(pattern))
    });
    by_hand.count() > if may_be_older { sample.len() / 2 } else { 0 }
}

//! Compares a test with the text that is to replace it, and finds what would be lost.
//!
//! The two texts are enough, so it does not matter what made the new one. Hints make the messages
//! more exact.

pub mod causes;
mod coverage;
mod lost_text;
mod summary;

use bstr::ByteSlice;
use bytes::Bytes;
use summary::Comparison;

use crate::convert::Conversion;
use crate::diagnostic::{listed, quoted};
use crate::draft::Draft;
use crate::output::numbering::addresses;
use crate::prefixes::Prefixes;
use crate::repair::orphans;
use crate::text::Scan;
use crate::{Diagnostic, Plan, header, without_byte_order_mark};

/// What else is known about a change.
#[derive(Clone, Copy, Default)]
pub struct Hints<'a> {
    /// The plan of the old text, which must then be the plan's [`crate::Source::text`]. It has the
    /// RUN lines with their substitutions expanded.
    pub plan: Option<&'a Plan>,
    /// What the plan's lines printed.
    pub outputs: &'a [Vec<Bytes>],
    pub merge: Option<MergeHints<'a>>,
}

/// The rest of a merge of which the old text is one side. What the other side removed is not lost.
#[derive(Clone, Copy)]
pub struct MergeHints<'a> {
    pub base: &'a [u8],
    pub other_side: &'a [u8],
}

/// The hints that only a generator of this crate can give.
pub(crate) struct GeneratorNotes<'a> {
    /// The plan that wrote the new text, after any conversion and repair.
    pub plan: &'a Plan,
    pub draft: &'a Draft,
    pub conversion: Option<&'a Conversion>,
}

/// What replacing `old` with `new` would lose. An error means that it should not be written.
pub fn guard(old: &[u8], new: &[u8], hints: &Hints) -> Vec<Diagnostic> {
    judge(without_byte_order_mark(old), without_byte_order_mark(new), hints, None)
}

pub(crate) fn judge(
    old: &[u8],
    new: &[u8],
    hints: &Hints,
    notes: Option<&GeneratorNotes>,
) -> Vec<Diagnostic> {
    let old_plan = hints.plan.is_none().then(|| Plan::of_text(old)).flatten();
    let new_plan = notes.is_none().then(|| Plan::of_text(new)).flatten();
    let old_plan = hints.plan.or(old_plan.as_ref());
    // A script's result has the plan's RUN lines, which only the plan has in expanded form.
    let unedited = hints.plan.filter(|_| notes.is_none() && summary::have_same_runs(old, new));
    let new_plan = notes.map(|notes| notes.plan).or(unedited).or(new_plan.as_ref());
    let change = Comparison::new([(old, old_plan), (new, new_plan)]);

    let mut findings = notes.map_or(Vec::new(), |notes| notes.draft.notes.clone());
    findings.dedup();
    if !change.is_identity() {
        findings.extend(old_plan.and_then(unsettled_conflict));
        findings.extend(lost_text::find(&change, hints, notes));
        findings.extend(check_for_lit(new, &change.prefixes).filter(|_| hints.merge.is_none()));
        let address = checked_address(new, &change.prefixes).filter(|_| hints.merge.is_none());
        findings.extend(address.map(|address| {
            let why = "which differs from run to run";
            Diagnostic::error(
                None,
                format!("the new checks would hold the address {address}, {why}"),
            )
        }));
    }
    findings.extend(coverage::unchecked_units(&change, hints, notes));
    if hints.merge.is_none() {
        if !findings.iter().any(Diagnostic::is_error) {
            findings.extend(coverage::nothing_generated(&change, notes));
        }
        findings
            .extend(new_plan.filter(|_| change.old.has_unknown_prefix).and_then(orphan_prefixes));
    }
    findings
}

/// Whether a text that FileCheck has passed will pass under lit too, and every time.
pub(crate) fn is_repeatable(text: &[u8], prefixes: &Prefixes) -> bool {
    checked_address(text, prefixes).is_none() && check_for_lit(text, prefixes).is_none()
}

/// Whether a test has a header, and checks in the style of that header's generator.
pub(crate) fn looks_generated(plan: &Plan) -> bool {
    let text = plan.source.text();
    header::has_generated_header(text) && Comparison::new([(text, Some(plan)); 2]).old.is_in_style
}

/// A merge conflict that regenerating does not settle, since it has checks that are not rewritten.
fn unsettled_conflict(plan: &Plan) -> Option<Diagnostic> {
    let conflicts = plan.source.conflicts();
    let lines: Vec<&[u8]> = plan.source.text().lines().take(conflicts.last()?.lines.end).collect();
    let draft = plan.draft_without_output().ok()?;
    let conflict = conflicts.iter().find(|conflict| {
        let is_kept_check = |index: usize| draft.is_kept(index) && plan.prefixes.own(lines[index]);
        conflict.prefixes.iter().any(|prefix| plan.prefixes.id(prefix).is_none())
            || conflict.lines.clone().any(is_kept_check)
    })?;
    Some(unsettled(conflict.line_on_disk))
}

pub(crate) fn unsettled(line_on_disk: usize) -> Diagnostic {
    let message = "this merge conflict touches checks that are not regenerated; resolve it by hand";
    Diagnostic::error(Some(line_on_disk), message)
}

/// The first address that a check with one of these prefixes holds, in backticks.
pub(crate) fn checked_address(text: &[u8], prefixes: &Prefixes) -> Option<String> {
    let address = addresses(text).find(|found| prefixes.own(text[..found.end].last_line().1))?;
    Some(quoted(&text[address]))
}

/// Reports a check that lit would take for one of its own directives, as it does `CHECK-XFAIL:`.
pub(crate) fn check_for_lit(text: &[u8], prefixes: &Prefixes) -> Option<Diagnostic> {
    ["DEFINE:", "REQUIRES:", "RUN:", "UNSUPPORTED:", "XFAIL:"].into_iter().find_map(|keyword| {
        let mut lines = text.find_iter(keyword).map(|at| text[..at + keyword.len()].last_line().1);
        let check = quoted(lines.find(|line| prefixes.own(line))?);
        let message = format!(
            "lit would read the new check {check} as its `{keyword}`; rename that prefix or name"
        );
        Some(Diagnostic::error(None, message))
    })
}

fn orphan_prefixes(plan: &Plan) -> Option<Diagnostic> {
    let orphans = orphans::prefixes(plan);
    let first = *orphans.values().min()?;
    let names = listed(orphans.keys().map(|prefix| quoted(prefix)));
    let remedy = match orphans::generated_lines(plan).is_empty() {
        true => "remove them, or add a RUN line",
        false => "--fix-prefixes removes the generated ones",
    };
    let message = format!("no RUN line uses {names}, so those checks test nothing; {remedy}");
    Some(Diagnostic::warning(Some(plan.source.line_on_disk(first + 1)), message))
}

//! Finds what a regenerated test would lose.

use std::collections::BTreeMap;

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};

use crate::directive::{Directive, Kind, is_separator};
use crate::draft::{Cause, Draft};
use crate::outline::{Units, outline};
use crate::plan::Outputs;
use crate::prefixes::{self, PrefixId};
use crate::repair::Repair;
use crate::text::{Scan, trimmed_lines};
use crate::{Change, Diagnostic, Plan, Severity, header, run_line};

/// How many names one message lists.
const LISTED: usize = 5;

/// The findings on a draft. Unless the file really changes, none is an error.
pub fn inspect(plan: &Plan, outputs: &Outputs, draft: &Draft, change: Change) -> Vec<Diagnostic> {
    let old = Coverage::of(plan, plan.source.text());
    let changed = (change == Change::Real).then(|| Coverage::of(plan, &draft.text));
    let new = changed.as_ref().unwrap_or(&old);
    let mut findings = draft.notes.clone();
    findings.dedup();
    if change == Change::Real {
        findings.extend(unsettled_conflict(plan, draft));
        findings.extend(dropped_lines(plan, draft));
        findings.extend(checked_address(plan, draft));
    }
    findings.extend(unchecked_units(plan, draft, &old, new, || suggestion(plan, outputs)));
    if findings.iter().all(|finding| finding.severity != Severity::Error) {
        findings.extend(nothing_asserted(plan, &old, new));
    }
    findings.extend(orphan_prefixes(plan, &old));
    if change != Change::Real {
        findings.iter_mut().for_each(|finding| finding.severity = Severity::Warning);
    }
    findings
}

/// What a text checks.
#[derive(Default)]
struct Coverage<'a> {
    checked: HashSet<(&'a [u8], PrefixId)>,
    /// The 0-based first line of each unit that the test defines.
    defined: HashMap<&'a [u8], usize>,
    asserts_something: bool,
    /// The first line of each other prefix that has generated-looking checks.
    other_prefixes: BTreeMap<&'a [u8], usize>,
}

impl<'a> Coverage<'a> {
    fn of(plan: &Plan, text: &'a [u8]) -> Self {
        let mut coverage = Self::default();
        let mut previous = None;
        for entry in outline(text, plan.generator.units) {
            if let Some(unit) = entry.unit.filter(|_| entry.opens) {
                coverage.defined.entry(unit).or_insert(entry.index);
            }
            let Some(check) = entry.directive else { continue };
            if previous == Some((entry.unit, check.prefix)) {
                continue;
            }
            match plan.prefixes.id(check.prefix) {
                Some(_) if check.pattern() == header::ANYTHING.as_bytes() => {}
                Some(prefix) => {
                    previous = Some((entry.unit, check.prefix));
                    coverage.asserts_something = true;
                    coverage.checked.extend(entry.unit.map(|unit| (unit, prefix)));
                }
                None if matches!(check.kind, Kind::Label | Kind::Next)
                    && check.has_valid_prefix() =>
                {
                    coverage.other_prefixes.entry(check.prefix).or_insert(entry.index);
                }
                None => {}
            }
        }
        coverage
    }

    fn orphans(&self, plan: &Plan) -> BTreeMap<&'a [u8], usize> {
        let mut orphans = self.other_prefixes.clone();
        if !orphans.is_empty() {
            // A RUN line that is commented out, or is for another build, still owns its checks.
            let text = plan.source.text();
            let written = run_line::as_written(text);
            let used = plan.run_lines.iter().chain(&written).flat_map(prefixes::of_each_filecheck);
            used.flatten().for_each(|name| _ = orphans.remove(name.as_bytes()));
            prefixes::named_in(text).for_each(|name| _ = orphans.remove(name));
        }
        orphans
    }

    fn covers(&self, unit: &[u8], prefixes: &[PrefixId]) -> bool {
        prefixes.iter().any(|&prefix| self.checked.contains(&(unit, prefix)))
    }
}

fn on_disk(plan: &Plan, index: usize) -> Option<usize> {
    Some(plan.source.line_on_disk(index + 1))
}

fn listed(items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<String> = items.into_iter().collect();
    match items.len() {
        count if count > LISTED => {
            format!("{} and {} more", items[..LISTED].join(", "), count - LISTED)
        }
        _ => items.join(", "),
    }
}

fn quoted(text: &[u8]) -> String {
    const SHOWN: usize = 120;
    let text = text.trim();
    let ellipsis = if text.len() > SHOWN { "..." } else { "" };
    format!("`{}{ellipsis}`", text[..text.len().min(SHOWN)].to_str_lossy())
}

/// A merge conflict is settled only if the generator rewrites every check in it.
pub fn unsettled_conflict(plan: &Plan, draft: &Draft) -> Option<Diagnostic> {
    let conflicts = plan.source.conflicts();
    let lines: Vec<&[u8]> = plan.source.text().lines().take(conflicts.last()?.lines.end).collect();
    let conflict = conflicts.iter().find(|conflict| {
        let is_kept_check = |index: usize| draft.is_kept(index) && plan.prefixes.own(lines[index]);
        conflict.prefixes.iter().any(|prefix| plan.prefixes.id(prefix).is_none())
            || conflict.lines.clone().any(is_kept_check)
    })?;
    let message = "this merge conflict touches checks that are not regenerated; resolve it by hand";
    Some(Diagnostic::error(Some(conflict.line_on_disk), message))
}

/// Reports dropped lines that no generator wrote.
fn dropped_lines(plan: &Plan, draft: &Draft) -> Option<Diagnostic> {
    let text = plan.source.text();
    let is_generated = header::has_generated_header(text);
    let mut rewritten: Option<HashSet<&[u8]>> = None;
    let mut lost = trimmed_lines(text).enumerate().filter_map(|(index, line)| {
        if draft.is_kept(index) || header::is_unused_entry(line) {
            return None;
        }
        let check = Directive::parse(line).filter(|check| plan.prefixes.id(check.prefix).is_some());
        let why = match check {
            Some(check) if !plan.generator.writes.contains(&check.kind) => {
                "which was written by hand; give it a prefix that has a RUN line of its own"
            }
            Some(_) if is_generated => return None,
            Some(_) => "as the test has no generated header, its checks count as hand-written",
            None if line.is_white() || is_separator(line) => return None,
            None if header::script(line).is_some() || header::is_unused_note(line) => return None,
            None => "which is not a check; move it",
        };
        // A line that comes back word for word is not lost, unless its place gives it its meaning.
        let is_placed = check.is_some_and(|check| !plan.generator.writes.contains(&check.kind));
        let rewritten = rewritten.get_or_insert_with(|| draft.text.lines().collect());
        (is_placed || !rewritten.contains(line)).then_some((index, line, why))
    });
    let (index, line, why) = lost.next()?;
    let others = match lost.count() {
        0 => String::new(),
        count => format!(" (and {count} more)"),
    };
    let message =
        format!("regenerating would drop {}{others}, {why}; pass --force to drop it", quoted(line));
    Some(Diagnostic::error(on_disk(plan, index), message))
}

/// MIR shows unnumbered metadata by its address, which the next run of the tool will not repeat.
fn checked_address(plan: &Plan, draft: &Draft) -> Option<Diagnostic> {
    const LEAST_DIGITS: usize = 7;
    let address = draft.text.find_iter("<0x").find_map(|at| {
        let (digits, rest) = draft.text[at + "<0x".len()..].span(|byte| byte.is_ascii_hexdigit());
        let address =
            draft.text[at..].up_to(rest.after(">").filter(|_| digits.len() >= LEAST_DIGITS)?);
        plan.prefixes.own(draft.text[..=at].last_line().1).then_some(address)
    })?;
    let message = format!(
        "the new checks would hold the address {}, which differs from run to run; \
         pass --force, then put a pattern in its place",
        quoted(address)
    );
    Some(Diagnostic::error(None, message))
}

/// Units that lack checks for one reason, and the runs under which some do.
#[derive(Default)]
struct Unchecked<'a> {
    units: Vec<&'a [u8]>,
    runs: Vec<usize>,
}

/// Reports units without checks under some run: an error if they had them, else a warning.
fn unchecked_units(
    plan: &Plan,
    draft: &Draft,
    old: &Coverage,
    new: &Coverage,
    suggestion: impl Fn() -> String,
) -> Vec<Diagnostic> {
    let causes: HashMap<(&[u8], usize), Cause> =
        draft.gaps.iter().map(|gap| ((&gap.unit[..], gap.run), gap.cause)).collect();
    let mut suspects: HashSet<&[u8]> = causes.keys().map(|(unit, _)| *unit).collect();
    suspects.extend(old.checked.difference(&new.checked).map(|(unit, _)| *unit));
    let mut suspects: Vec<&[u8]> = suspects.into_iter().collect();
    suspects.sort_by_key(|unit| (old.defined.get(unit).copied(), *unit));

    let mut groups: BTreeMap<(bool, Cause), Unchecked> = BTreeMap::new();
    for unit in suspects {
        let runs = || plan.prefixes.of_run.iter().enumerate();
        let is_checked_somewhere = runs().any(|(_, prefixes)| new.covers(unit, prefixes));
        for (run, prefixes) in runs().filter(|(_, prefixes)| !new.covers(unit, prefixes)) {
            let cause = causes.get(&(unit, run)).copied().unwrap_or(Cause::NotInOutput);
            let is_lost = old.covers(unit, prefixes);
            // A function that the tool made up may come and go, and a pass may delete any.
            let is_ours = new.defined.contains_key(unit) || unit.is_empty();
            let is_expected = plan.generator.checks_every_function && !is_checked_somewhere;
            if cause == Cause::Conflict || is_ours && (is_lost || is_expected) {
                let Unchecked { units, runs } = groups.entry((!is_lost, cause)).or_default();
                if units.last() != Some(&unit) {
                    units.push(unit);
                }
                runs.push(run);
            }
        }
    }
    let report = |((is_old_gap, cause), Unchecked { units, mut runs })| {
        runs.sort_unstable();
        runs.dedup();
        let line = old.defined.get(units[0]).and_then(|&index| on_disk(plan, index));
        let names = match plan.generator.units {
            Units::WholeFile => "the test".to_owned(),
            _ => listed(units.iter().map(|unit| quoted(unit))),
        };
        let lines = listed(runs.iter().map(|&run| plan.line_of_run(run).to_string()));
        let place =
            format!("the RUN {} {lines}", if runs.len() > 1 { "lines at" } else { "line at" });
        let why = match cause {
            Cause::Conflict => {
                "RUN lines that share a prefix disagree; add prefixes, or pass --fix-prefixes"
            }
            Cause::NotInOutput => {
                "the generator finds nothing to check in the output; look at it with `mirctl show`"
            }
        };
        if is_old_gap {
            return Diagnostic::warning(
                line,
                format!("no checks for {names} under {place}: {why}"),
            );
        }
        let edit = if cause == Cause::Conflict { suggestion() } else { String::new() };
        Diagnostic::error(line, format!("{names} would lose all checks under {place}: {why}{edit}"))
    };
    groups.into_iter().map(report).collect()
}

/// The RUN lines as `--fix-prefixes` would write them.
fn suggestion(plan: &Plan, outputs: &Outputs) -> String {
    let edits = Repair::of(plan, outputs).map(|repair| repair.edits()).unwrap_or_default();
    let lead = if edits.is_empty() { "" } else { ", which writes" };
    edits.iter().fold(lead.to_owned(), |text, (index, line)| {
        format!("{text}\n  {}: {}", plan.source.line_on_disk(index + 1), line.to_str_lossy())
    })
}

fn nothing_asserted(plan: &Plan, old: &Coverage, new: &Coverage) -> Option<Diagnostic> {
    if plan.lines.is_empty() {
        let message =
            "no RUN line has a form that this generator reads, so its checks stay as they are";
        return Some(Diagnostic::warning(None, message));
    }
    if new.asserts_something {
        return None;
    }
    let first = old.defined.iter().min_by_key(|(_, index)| **index);
    let subject = first.map_or("anything".to_owned(), |(unit, _)| quoted(unit));
    let message = format!(
        "the result would assert nothing, as no checks can be generated for {subject}; \
         names must be plain, and must show in the output"
    );
    Some(Diagnostic::error(first.and_then(|(_, &index)| on_disk(plan, index)), message))
}

/// The prefixes that have generated-looking checks and no RUN line, each with its first line.
pub fn orphans(plan: &Plan) -> BTreeMap<&[u8], usize> {
    Coverage::of(plan, plan.source.text()).orphans(plan)
}

fn orphan_prefixes(plan: &Plan, old: &Coverage) -> Option<Diagnostic> {
    let orphans = old.orphans(plan);
    let line = on_disk(plan, *orphans.values().min()?);
    let names = listed(orphans.keys().map(|prefix| quoted(prefix)));
    let message = format!(
        "no RUN line uses {names}, so those checks test nothing; --fix-prefixes removes them"
    );
    Some(Diagnostic::warning(line, message))
}

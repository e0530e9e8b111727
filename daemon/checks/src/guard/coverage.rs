//! Finds the functions that some RUN line would not check.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::summary::{Comparison, Run};
use super::{GeneratorNotes, Hints, causes};
use crate::diagnostic::{listed, quoted};
use crate::draft::Cause;
use crate::outline::{Units, defined_function};
use crate::text::trimmed_lines;
use crate::{Diagnostic, header, rewrite};

/// Units that lack checks for one reason, and the runs under which some do.
#[derive(Default)]
struct Unchecked<'a> {
    units: Vec<&'a [u8]>,
    runs: Vec<&'a Run>,
}

/// Reports units without checks under some run: an error if they had them, else a warning.
pub fn unchecked_units(
    change: &Comparison,
    hints: &Hints,
    notes: Option<&GeneratorNotes>,
) -> Vec<Diagnostic> {
    let (old, new, generator) = (&change.old, change.newer(), change.generators[0]);
    let gaps = notes.iter().flat_map(|notes| &notes.draft.gaps);
    let causes: HashMap<(&[u8], usize), Cause> =
        gaps.map(|gap| ((&gap.unit[..], gap.run), gap.cause)).collect();
    let gapped: HashSet<&[u8]> = causes.keys().map(|(unit, _)| *unit).collect();
    let mut suspects = gapped.clone();
    let mut old_runs = vec![None; new.runs.len()];
    if !change.is_identity() {
        old_runs = old.counterparts(new);
        suspects.extend(old.checked_units());
    }
    let loses = |unit: &[u8], run: usize| {
        old_runs[run].is_some_and(|was| old.covers(unit, was)) && !new.covers(unit, &new.runs[run])
    };
    suspects
        .retain(|unit| gapped.contains(unit) || (0..new.runs.len()).any(|run| loses(unit, run)));
    if let Some(merge) = hints.merge.filter(|_| !suspects.is_empty()) {
        let theirs = Comparison::new([(merge.base, None), (merge.other_side, None)]);
        let remaining: HashSet<&[u8]> = theirs.newer().checked_units().collect();
        let removed = theirs.old.checked_units().filter(|unit| !remaining.contains(unit));
        removed.for_each(|unit| _ = suspects.remove(unit));
    }
    let mut suspects: Vec<&[u8]> = suspects.into_iter().collect();
    suspects.sort_by_key(|unit| (old.defined.get(unit).copied(), *unit));
    // A conversion lists what it no longer asserts, and a merge is regenerated afterwards.
    let may_lose = hints.merge.is_some()
        || notes.and_then(|notes| notes.conversion).is_some_and(|it| it.was_hand_written);

    // A test in another language defines no unit, so its output tells which are still there.
    let outputs = hints.outputs.iter().flatten().filter(|_| new.plan.is_none());
    let printed: HashSet<&[u8]> =
        outputs.flat_map(|output| trimmed_lines(output)).filter_map(defined_function).collect();

    let mut groups: BTreeMap<(bool, Cause), Unchecked> = BTreeMap::new();
    for unit in suspects {
        let is_checked_somewhere =
            new.runs.iter().any(|run| run.generates && new.covers(unit, run));
        for (position, run) in new.runs.iter().enumerate().filter(|(_, run)| !new.covers(unit, run))
        {
            let noted = run.index.and_then(|index| causes.get(&(unit, index)).copied());
            let cause = noted.unwrap_or(if run.generates {
                Cause::NotInOutput
            } else {
                Cause::NotGenerating
            });
            let is_lost = loses(unit, position);
            // A function that the tool made up may come and go, and a pass may delete any.
            let is_ours = new.defined.contains_key(unit)
                || unit.is_empty()
                || printed.contains(unit) && !is_checked_somewhere;
            let is_expected =
                run.generates && generator.checks_every_function && !is_checked_somewhere;
            if cause == Cause::Conflict || is_ours && (is_lost || is_expected) {
                let Unchecked { units, runs } =
                    groups.entry((may_lose || !is_lost, cause)).or_default();
                if units.last() != Some(&unit) {
                    units.push(unit);
                }
                runs.push(run);
            }
        }
    }
    let report = |((is_tolerated, cause), Unchecked { units, runs })| {
        let names = match generator.units {
            Units::WholeFile => "the test".to_owned(),
            _ => listed(units.iter().map(|unit| quoted(unit))),
        };
        let lines: BTreeSet<usize> = runs.iter().map(|run| run.line).collect();
        let noun = if lines.len() > 1 { "lines" } else { "line" };
        let under = format!("the RUN {noun} at {}", listed(lines.iter().map(usize::to_string)));
        let why = match cause {
            Cause::Conflict if is_tolerated => {
                format!(": {DISAGREE}; add prefixes, or pass --fix-prefixes")
            }
            Cause::Conflict => format!(": {DISAGREE}; give them prefixes of their own"),
            Cause::NotInOutput if notes.is_none() => String::new(),
            Cause::NotInOutput => {
                format!(": {}", causes::not_in_output(generator, &runs[0].text, units[0]))
            }
            Cause::NotGenerating => {
                ": it generates no checks, and the new ones have other prefixes; \
                                     add one of those to it"
                    .to_owned()
            }
        };
        match (is_tolerated, old.line_of(units[0])) {
            (true, line) => {
                Diagnostic::warning(line, format!("no checks for {names} under {under}{why}"))
            }
            (false, line) => {
                Diagnostic::error(line, format!("{names} would lose all checks under {under}{why}"))
            }
        }
    };
    groups.into_iter().map(report).collect()
}

const DISAGREE: &str = "RUN lines that share a prefix disagree";

/// Reports a result that has a header and no generated check.
pub fn nothing_generated(
    change: &Comparison,
    notes: Option<&GeneratorNotes>,
) -> Option<Diagnostic> {
    let (old, new) = (&change.old, change.newer());
    if !header::has_generated_header(new.text) {
        return None;
    }
    let Some(run) = new.runs.iter().find(|run| run.generates) else {
        let message =
            "no RUN line has a form that this generator reads, so its checks stay as they are";
        return Some(Diagnostic::warning(None, message));
    };
    let carried_over = match notes {
        _ if header::has_generated_header(old.text) => 0,
        Some(GeneratorNotes { plan, draft, .. }) => {
            let kept =
                rewrite::all_lines(plan.source.text()).filter(|line| draft.is_kept(line.index));
            kept.filter_map(|line| plan.prefixes.check(line.text))
                .filter(|check| plan.writes(check.kind))
                .count()
        }
        None if new.is_in_style => 0,
        None => old.checks.len(),
    };
    if new.checks.len() > carried_over {
        return None;
    }
    let first = old.defined.iter().min_by_key(|(_, index)| **index).map(|(unit, _)| *unit);
    let has_conflict =
        notes.iter().flat_map(|notes| &notes.draft.gaps).any(|gap| gap.cause == Cause::Conflict);
    let why = match has_conflict {
        true => DISAGREE.to_owned(),
        false => causes::nothing_found(change.generators[0], &run.text, new.text),
    };
    let effect = if new.checks.is_empty() {
        "assert nothing"
    } else {
        "have a header and no generated check"
    };
    let line = first.and_then(|unit| old.line_of(unit));
    Some(Diagnostic::error(line, format!("the result would {effect}: {why}")))
}

//! `--stat`: where a reviewer should look first.

use std::cmp::Reverse;
use std::fmt::Write;

use mirctl_proto::function_change::Kind;
use mirctl_proto::{FileStatus, FunctionChange, OpcodeCount, Report};

use super::opcodes::{FOR_EACH_FUNCTION, IN_HEADLINE, most_changed};
use crate::paths::Namer;

const HEADLINE_FUNCTIONS: usize = 12;

fn total(counts: &[OpcodeCount]) -> i64 {
    counts.iter().map(|entry| i64::from(entry.count)).sum()
}

fn growth(change: &FunctionChange) -> i64 {
    total(&change.added) - total(&change.removed)
}

fn opcodes<'a>(changes: impl IntoIterator<Item = &'a FunctionChange>, most: usize) -> String {
    let sides = changes.into_iter().map(|change| [&change.added[..], &change.removed]);
    most_changed(sides, most).unwrap_or_else(|| "same opcodes, other operands".to_owned())
}

fn function_line(change: &FunctionChange, file: &str) -> String {
    let FunctionChange { function, prefix, .. } = change;
    format!(
        "{:>+7}  {file}{function} [{prefix}]: {}\n",
        growth(change),
        opcodes([change], FOR_EACH_FUNCTION)
    )
}

fn real(report: &Report) -> impl Iterator<Item = &FunctionChange> {
    report.changes.iter().filter(|change| change.kind() == Kind::Real)
}

/// `, 3 only renamed, 1 only reordered`.
fn harmless<'a>(changes: impl Iterator<Item = &'a FunctionChange> + Clone) -> String {
    let counted = [(Kind::Renamed, "renamed"), (Kind::Reordered, "reordered")]
        .map(|(kind, word)| (changes.clone().filter(|change| change.kind() == kind).count(), word));
    counted
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, word)| format!(", {count} only {word}"))
        .collect()
}

pub fn stat(reports: &[Report], namer: &Namer) -> String {
    let mut files: Vec<_> = reports
        .iter()
        .filter(|report| matches!(report.status(), FileStatus::Stale | FileStatus::Updated))
        .collect();
    if files.is_empty() {
        return String::new();
    }
    files.sort_by_cached_key(|report| {
        (real(report).next().is_none(), Reverse(real(report).map(growth).sum::<i64>()))
    });
    let mut functions: Vec<_> =
        files.iter().flat_map(|report| real(report).map(move |change| (report, change))).collect();
    functions.sort_by_cached_key(|(_, change)| Reverse(growth(change)));
    let changes = || functions.iter().map(|(_, change)| *change);

    let (added, removed) = changes().fold((0, 0), |sums, change| {
        (sums.0 + total(&change.added), sums.1 + total(&change.removed))
    });
    let harmless_in_all = harmless(files.iter().flat_map(|report| &report.changes));
    let mut text = format!(
        "changed files: {}; blocks of checks: {} really changed{harmless_in_all}\n",
        files.len(),
        functions.len()
    );
    if !functions.is_empty() {
        _ = writeln!(
            text,
            "instructions: +{added} -{removed} ({:+}): {}",
            added - removed,
            opcodes(changes(), IN_HEADLINE)
        );
    }
    let refused = reports.iter().filter(|report| report.status() == FileStatus::Refused).count();
    if refused > 0 {
        _ = writeln!(text, "refused files, which are listed last: {refused}");
    }
    if files.len() > 1 && changes().any(|change| growth(change) > 0) {
        text += "\nlargest growth, one function from each file:\n";
        // A file's functions often grow alike.
        let mut seen = std::collections::HashSet::new();
        let growing = functions
            .iter()
            .filter(|(report, change)| growth(change) > 0 && seen.insert(&report.path));
        for (report, change) in growing.take(HEADLINE_FUNCTIONS) {
            text += &function_line(change, &format!("{} ", namer.name(&report.path).display()));
        }
    }
    text += "\nby file:\n";
    for report in files {
        let mut changes: Vec<_> = real(report).collect();
        changes.sort_by_cached_key(|change| Reverse(growth(change)));
        let (net, name) =
            (real(report).map(growth).sum::<i64>(), namer.name(&report.path).display());
        _ = writeln!(
            text,
            "{net:>+7}  {name}: {} really changed{}",
            changes.len(),
            harmless(report.changes.iter())
        );
        changes.iter().for_each(|change| text += &function_line(change, "  "));
    }
    text
}

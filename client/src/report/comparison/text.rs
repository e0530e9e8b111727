//! A comparison for the terminal.

use std::fmt::Write;

use super::metric::differences;
use super::{Comparison, TOTALS_HEADING, gap_line, gap_title};
use crate::report::printable;

/// Each list has at most `top` entries.
pub fn text(comparison: &Comparison, top: usize) -> String {
    if comparison.totals.is_empty() && comparison.gaps.is_empty() {
        return String::new();
    }
    let mut text = format!("base: {}\nnew:  {}\n", comparison.base, comparison.new);
    text += &totals(comparison);
    if let Some(opcodes) = comparison.opcodes() {
        _ = writeln!(text, "\nopcodes: {opcodes}");
    }
    let add_rest = |text: &mut String, more: usize| {
        if more > 0 {
            _ = writeln!(text, "  and {more} more, which a larger --top shows");
        }
    };
    for (title, functions, more) in comparison.lists(top) {
        _ = writeln!(text, "\n{title}:");
        for listed in functions {
            let function = listed.entry.function;
            _ = writeln!(text, "  {} {}{}", listed.place(), function.name, listed.others());
            _ = writeln!(text, "      {}", differences(&function.figures));
            text.extend(listed.opcodes().map(|opcodes| format!("      {opcodes}\n")));
        }
        add_rest(&mut text, more);
    }
    for (kind, gaps) in &comparison.gaps {
        _ = writeln!(text, "\n{} not compared, as {}:", gaps.len(), gap_title(*kind));
        text.extend(
            gaps.iter().take(top).map(|(path, gap)| format!("  {}\n", gap_line(path, gap))),
        );
        add_rest(&mut text, gaps.len().saturating_sub(top));
    }
    printable(&(text + "\n")).into_owned()
}

/// The table of totals, with its first column to the left and the others to the right.
fn totals(comparison: &Comparison) -> String {
    let mut rows: Vec<_> = comparison.total_rows().collect();
    if rows.is_empty() {
        return String::new();
    }
    rows.insert(0, TOTALS_HEADING.map(str::to_owned));
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let mut text = "\n".to_owned();
    for [name, cells @ ..] in &rows {
        _ = write!(text, "{name:0$}", width(0));
        for (cell, column) in cells.iter().zip(1..) {
            _ = write!(text, "  {cell:>0$}", width(column));
        }
        text.push('\n');
    }
    text
}

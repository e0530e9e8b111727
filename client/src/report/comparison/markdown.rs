//! A comparison as GitHub's Markdown, for a pull request.

use std::fmt::Write;

use super::metric::differences;
use super::{Comparison, TOTALS_HEADING, gap_line, gap_title};
use crate::report::printable;

/// Text from a test or a tool as a code span, in which no markup, link or mention takes effect.
fn code(text: &str) -> String {
    let text = printable(text).replace('\n', " ");
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, gap) = ("`".repeat(longest_run + 1), if longest_run > 0 { " " } else { "" });
    format!("{fence}{gap}{text}{gap}{fence}")
}

fn row(cells: &[String]) -> String {
    let cells = cells.iter().map(|cell| format!("| {} ", cell.replace('|', r"\|")));
    cells.chain(["|\n".to_owned()]).collect()
}

/// Each list has at most `top` entries.
pub fn markdown(comparison: &Comparison, top: usize) -> String {
    let Comparison { base, new, .. } = comparison;
    let mut text = format!("{}.\n", comparison.counts());
    if !base.is_empty() {
        _ = writeln!(text, "\n- Base: {}\n- New: {}", code(base), code(new));
    }
    if !comparison.totals.is_empty() {
        let (heading, numbers) = (TOTALS_HEADING.map(str::to_owned), TOTALS_HEADING.len() - 1);
        _ = writeln!(text, "\n{}|---|{}", row(&heading), "--:|".repeat(numbers));
        text.extend(comparison.total_rows().map(|cells| row(&cells)));
    }
    if let Some(opcodes) = comparison.opcodes() {
        _ = writeln!(text, "\nOpcodes: {}", code(&opcodes));
    }
    let rest = |more: usize| (more > 0).then(|| format!("\nAnd {more} more.\n"));
    for (title, functions, more) in comparison.lists(top) {
        let (initial, title) = title.split_at(1);
        _ = writeln!(text, "\n### {}{title}\n", initial.to_uppercase());
        text += "| function | RUN line | change | opcodes |\n|---|---|---|---|\n";
        for listed in functions {
            text += &row(&[
                code(&listed.entry.function.name),
                code(&listed.place()) + &listed.others(),
                differences(&listed.entry.function.figures),
                listed.opcodes().as_deref().map(code).unwrap_or_default(),
            ]);
        }
        text.extend(rest(more));
    }
    for (kind, gaps) in &comparison.gaps {
        _ = writeln!(text, "\n### {} not compared, as {}\n", gaps.len(), gap_title(*kind));
        let lines = gaps.iter().take(top).map(|(path, gap)| code(&gap_line(path, gap)));
        text.extend(lines.map(|line| format!("- {line}\n")));
        text.extend(rest(gaps.len().saturating_sub(top)));
    }
    text
}

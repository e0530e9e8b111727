//! `update_analyze_test_checks.py`: checks for what `opt`'s analyses print.

use std::borrow::Cow;

use bstr::ByteSlice;

use super::Generator;
use crate::directive::Kind;
use crate::draft::{Draft, put};
use crate::options::catalog;
use crate::outline::Units;
use crate::output::numbering::Numbering;
use crate::output::report;
use crate::plan::Outputs;
use crate::rewrite::ir::{Copying, Slot};
use crate::rewrite::{self, Reader};
use crate::splice::Splice;
use crate::style::CheckStyle;
use crate::table::{self, Body, Missing};
use crate::text::{Scan, append};
use crate::{Diagnostic, GeneratingLine, Plan};

pub static GENERATOR: Generator = Generator {
    name: "analyze",
    script: "update_analyze_test_checks.py",
    flags: &[catalog::OPT_BINARY, catalog::FUNCTION],
    writes: &[Kind::Plain, Kind::Label, Kind::Next, Kind::Empty],
    style: CheckStyle::Padded,
    units: Units::Functions,
    checks_every_function: false,
    suits: |run_lines| run_lines.iter().filter_map(|run| run.piped("opt")).any(prints_analysis),
    select: |_, _, run_lines| Ok(run_lines.iter().filter_map(|run| run.piped("opt")).collect()),
    render,
};

fn prints_analysis(line: GeneratingLine) -> bool {
    let has = |text| line.invocation().contains(text);
    has("2>&1") && (has("-disable-output") || !has(" -S")) && (has("print<") || has("-debug-only"))
}

fn render(plan: &Plan, outputs: &Outputs, draft: &mut Draft) -> Result<(), Diagnostic> {
    let table = report::tabulate(plan, outputs, report::analyses);
    let runs = table::numbered(&plan.prefixes.of_run);
    let mut numbering = Numbering::default();
    let mut used = vec![false; plan.prefixes.count()];
    let mut reader = Reader::new(plan, draft);
    rewrite::ir::with_checks_inline(
        plan,
        &mut reader,
        Copying::Verbatim,
        draft,
        |slot, _, draft| {
            let Slot::Function(function) = slot else { return };
            for pick in table.pick(function, &runs, Missing::Disqualifies, draft) {
                used[pick.prefix] = true;
                numbering.leave_scope();
                let lead = format!("; {}", plan.prefixes.name(pick.prefix));
                put!(draft, lead, "-LABEL: '", function, "'");
                for line in pick.body.0.checked.lines() {
                    let kind = if line.is_white() { Kind::Empty } else { plan.body_kind() };
                    let line = numbering.capture_addresses(line, pick.scope);
                    draft.body_check(&lead, kind, &escape_braces(&line));
                }
                if !pick.body.is_label_only() {
                    put!(draft, ";");
                }
            }
        },
    )?;
    reader.note_unused(0..plan.prefixes.count(), &used, draft);
    Ok(())
}

/// Quotes runs of braces, which FileCheck would take for a regular expression.
fn escape_braces(line: &[u8]) -> Cow<'_, [u8]> {
    let mut out = Splice::new(line);
    for at in memchr::memchr2_iter(b'{', b'}', line) {
        if out.is_ahead(at) && line.get(at + 1) == Some(&line[at]) {
            let count = line[at..].span(|byte| byte == line[at]).0.len();
            append!(out.replace(at..at + count), "{{", [b'\\', line[at]].repeat(count), "}}");
        }
    }
    out.finish()
}

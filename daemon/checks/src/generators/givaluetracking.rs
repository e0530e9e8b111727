//! `update_givaluetracking_test_checks.py`: checks for GlobalISel's known bits.

use super::Generator;
use crate::directive::Kind;
use crate::draft::Draft;
use crate::options::catalog;
use crate::outline::Units;
use crate::output::report;
use crate::plan::Outputs;
use crate::rewrite::mir::{Layout, PrefixChecks};
use crate::style::CheckStyle;
use crate::table::{self, Missing};
use crate::{Diagnostic, Plan, rewrite};

pub static GENERATOR: Generator = Generator {
    name: "givaluetracking",
    script: "update_givaluetracking_test_checks.py",
    flags: &[catalog::LLC_BINARY],
    writes: &[Kind::Label, Kind::Next],
    style: CheckStyle::Mir,
    units: Units::Functions,
    checks_every_function: true,
    suits: |run_lines| run_lines.iter().any(|run| run.text.contains("print<gisel-value-tracking>")),
    select: |source, _, run_lines| Ok(super::mir::llc_lines(source, run_lines)),
    render,
};

fn render(plan: &Plan, outputs: &Outputs, draft: &mut Draft) -> Result<(), Diagnostic> {
    let table = report::tabulate(plan, outputs, report::known_bits);
    let runs = table::numbered(&plan.prefixes.of_run);
    let lines = || rewrite::lines_without_note(plan.source.text());
    rewrite::mir::with_checks(plan, lines, draft, |function, layout, draft| {
        let blocks =
            table.pick(function, &runs, Missing::IsIgnored, draft).into_iter().map(|pick| {
                PrefixChecks {
                    prefix: pick.prefix,
                    body: &pick.body.0.checked,
                    fixed_stack: None,
                    after_gaps: &[],
                }
            });
        let layout = Layout { is_report: true, ..layout };
        layout.write(&plan.prefixes, function, blocks, draft);
    });
    Ok(())
}

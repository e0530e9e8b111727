//! `update_mir_test_checks.py`: checks for the MIR that `llc` prints after some pass.

use std::cmp::Reverse;

use super::Generator;
use super::llc::prints_selection_dag;
use crate::directive::Kind;
use crate::draft::Draft;
use crate::options::{Options, catalog};
use crate::outline::Units;
use crate::output::mir::{self, MirBody};
use crate::plan::Outputs;
use crate::prefixes::PrefixId;
use crate::rewrite::mir::{Layout, PrefixChecks};
use crate::run_line::{option_value, triple_in_ir, triple_option};
use crate::style::CheckStyle;
use crate::table::{self, Missing, Table};
use crate::{Diagnostic, GeneratingLine, Plan, RunLine, Source, rewrite};

pub static GENERATOR: Generator = Generator {
    name: "mir",
    script: "update_mir_test_checks.py",
    flags: catalog::MIR,
    writes: &[Kind::Plain, Kind::Label, Kind::Next],
    style: CheckStyle::Mir,
    units: Units::Functions,
    checks_every_function: true,
    suits,
    select,
    render,
};

fn suits(run_lines: &[RunLine]) -> bool {
    let prints_mir = |line: &GeneratingLine| {
        option_value(&line.command, &["run-pass", "passes", "stop-after", "stop-before"]).is_some()
            && !prints_selection_dag(&line.command)
    };
    let lines: Vec<_> = run_lines.iter().filter_map(|run| run.direct("llc")).collect();
    !lines.is_empty() && lines.iter().all(prints_mir)
}

/// The lines of the form `llc ... | FileCheck ...`.
pub fn llc_lines(source: &Source, run_lines: &[RunLine]) -> Vec<GeneratingLine> {
    run_lines.iter().filter_map(|run| Some(run.direct("llc")?.reading(source))).collect()
}

fn select(
    source: &Source,
    _: &Options,
    run_lines: &[RunLine],
) -> Result<Vec<GeneratingLine>, Diagnostic> {
    let lines = llc_lines(source, run_lines);
    let names_no_target = |line: &&GeneratingLine| {
        triple_option(&line.command).or(option_value(&line.command, &["march"])).is_none()
    };
    match lines.iter().find(names_no_target) {
        Some(line) if triple_in_ir(source.text()).is_none() => Err(no_target(source, line)),
        _ => Ok(lines),
    }
}

pub fn no_target(source: &Source, line: &GeneratingLine) -> Diagnostic {
    let message =
        "the RUN line names no target, so its checks would depend on the host; add -mtriple";
    Diagnostic::error(Some(source.line_on_disk(line.line)), message)
}

/// The MIR functions of some runs.
pub struct Functions<'a> {
    pub table: Table<MirBody>,
    plan: &'a Plan,
    runs: &'a [(usize, &'a [PrefixId])],
}

impl<'a> Functions<'a> {
    pub fn read(plan: &'a Plan, outputs: &Outputs, runs: &'a [(usize, &'a [PrefixId])]) -> Self {
        let mut table = Table::new(&plan.prefixes);
        for &(run, prefixes) in runs {
            mir::functions(outputs.of(run)).for_each(|(name, body)| {
                table.record(prefixes, name, body.filtered(&plan.options.filters))
            });
        }
        Self { table, plan, runs }
    }

    pub fn write_checks(&self, function: &[u8], layout: &Layout, draft: &mut Draft) {
        let picks = self.table.pick(function, self.runs, Missing::IsIgnored, draft);
        let blocks = picks.iter().map(|pick| {
            let fixed_stack = pick.body.fixed_stack.as_deref();
            let fixed_stack = fixed_stack.filter(|_| self.plan.options.print_fixed_stack);
            let MirBody { text: body, after_gaps, .. } = pick.body;
            PrefixChecks { prefix: pick.prefix, body, fixed_stack, after_gaps }
        });
        layout.write(&self.plan.prefixes, function, blocks, draft);
    }
}

fn render(plan: &Plan, outputs: &Outputs, draft: &mut Draft) -> Result<(), Diagnostic> {
    // Each run tries its most widely shared prefix first.
    let mut of_run = plan.prefixes.of_run.clone();
    let runs_of = plan.prefixes.runs_of_each();
    of_run
        .iter_mut()
        .for_each(|prefixes| prefixes.sort_by_key(|&prefix| Reverse(runs_of[prefix].len())));

    let runs = table::numbered(&of_run);
    let functions = Functions::read(plan, outputs, &runs);
    let lines = || rewrite::all_lines(plan.source.text());
    rewrite::mir::with_checks(plan, lines, draft, |function, layout, draft| {
        functions.write_checks(function, &layout, draft);
    });
    Ok(())
}

//! `update_llc_test_checks.py`: checks for the assembly, selection DAG or MIR that `llc` prints.

use std::cell::LazyCell;

use bstr::ByteSlice;

use super::{Generator, mir};
use crate::directive::Kind;
use crate::draft::{Draft, put};
use crate::options::{Options, catalog};
use crate::outline::Units;
use crate::output::dialects::{Dialect, ISEL, Scrub};
use crate::output::numbering::Numbering;
use crate::output::scrub::{self, Scrubbed};
use crate::output::x86;
use crate::plan::Outputs;
use crate::rewrite::mir::Layout;
use crate::rewrite::{self, Reader};
use crate::run_line::{option_value, triple_in_ir, triple_option};
use crate::table::{self, Body, Missing, Pick, Table};
use crate::text::Scan;
use crate::{Diagnostic, GeneratingLine, Plan, RunLine, Source, Stop};

pub static GENERATOR: Generator = Generator {
    name: "llc",
    script: "update_llc_test_checks.py",
    flags: catalog::LLC,
    writes: &[Kind::Plain, Kind::Label, Kind::Next, Kind::Empty],
    units: Units::Functions,
    checks_every_function: true,
    suits: |run_lines| run_lines.iter().any(|run| run.piped("llc").is_some()),
    select,
    render,
};

fn select(
    source: &Source,
    options: &Options,
    run_lines: &[RunLine],
) -> Result<Vec<GeneratingLine>, Stop> {
    let generating = |run: &RunLine| run.piped("llc").or_else(|| run.piped(options.tool.as_ref()?));
    let lines: Vec<_> =
        run_lines.iter().filter_map(|run| Some(generating(run)?.reading(source))).collect();
    let only_stops = |run: &RunLine| run.stages().into_iter().nth_back(1).is_none_or(stops_at_mir);
    let defines_ir = || source.text().lines().any(|line| line.trim_start().starts_with(b"define "));
    if !lines.is_empty() && run_lines.iter().all(only_stops) && defines_ir() {
        // The script fails on such a test, so whatever checks it has were written by hand.
        let message = "every RUN line stops at MIR, which update_llc_test_checks.py cannot check alone; \
                       remove the header, or name update_mir_test_checks.py in it";
        return Err(Stop::skipped(Some(1), message));
    }
    dialects(source, options, &lines).map_err(Stop::Refused)?;
    Ok(lines)
}

fn debug_topic(invocation: &str) -> Option<&str> {
    option_value(invocation, &["debug-only"])
}

fn stops_at_mir(invocation: &str) -> bool {
    let stops = ["-stop-after=", "-stop-before="].iter().any(|stop| invocation.contains(stop));
    stops && debug_topic(invocation).is_none()
}

/// How to read each line's output. `None` stands for MIR.
fn dialects(
    source: &Source,
    options: &Options,
    lines: &[GeneratingLine],
) -> Result<Vec<Option<&'static Dialect>>, Diagnostic> {
    // As in the script, the last line decides whether all print a selection DAG.
    let last = lines.iter().map(GeneratingLine::invocation).rfind(|line| !stops_at_mir(line));
    let is_isel = last.and_then(debug_topic) == Some("isel");
    let in_ir = LazyCell::new(|| triple_in_ir(source.text()));
    let dialect = |line: &GeneratingLine| {
        let prints_mir = stops_at_mir(line.invocation());
        if prints_mir || is_isel {
            return Ok((!prints_mir).then_some(&ISEL));
        }
        let error = |message| Diagnostic::error(Some(source.line_on_disk(line.line)), message);
        let march =
            option_value(line.invocation(), &["march"]).or(options.default_march.as_deref());
        let triple = triple_option(line.invocation()).or_else(|| *in_ir).or(march.map(triple_of));
        let triple = triple.ok_or_else(|| {
            error("the RUN line names no target; add -mtriple, or pass --default-march".to_owned())
        })?;
        Dialect::of(triple).map(Some).ok_or_else(|| {
            error(format!(
                "the llc generator cannot read assembly for `{triple}`; check the triple"
            ))
        })
    };
    lines.iter().map(dialect).collect()
}

/// The script takes any other `-march` for x86.
fn triple_of(march: &str) -> &str {
    let known = ["amdgcn", "amdgpu", "hexagon", "mips", "nvptx64", "r600", "sparc", "ve"];
    known.into_iter().find(|name| march.starts_with(name)).unwrap_or("x86")
}

struct Assembly {
    text: Scrubbed,
    dialect: &'static Dialect,
}

impl Assembly {
    fn loosened(&self) -> Vec<u8> {
        match self.dialect.scrub {
            Scrub::X86 => x86::with_either_return(&self.text.whole),
            _ => self.text.whole.to_vec(),
        }
    }
}

impl PartialEq for Assembly {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Body for Assembly {
    fn reconcile(&self, other: &Self) -> Option<Self> {
        // Loosening puts a pattern in place of one letter, so only bodies of one length can agree.
        let same_length = self.text.whole.len() == other.text.whole.len();
        let loose =
            same_length.then(|| other.loosened()).filter(|loose| *loose == self.loosened())?;
        let text = Scrubbed { whole: self.text.whole.clone(), checked: loose.into() };
        Some(Self { text, dialect: self.dialect })
    }

    fn is_label_only(&self) -> bool {
        self.text.checked.is_empty()
    }
}

struct Writer<'a> {
    plan: &'a Plan,
    marker: &'static str,
    numbering: Numbering,
    used: Vec<bool>,
}

impl Writer<'_> {
    fn write_block(&mut self, function: &[u8], pick: &Pick<Assembly>, draft: &mut Draft) {
        self.used[pick.prefix] = true;
        let lead = format!("{} {}", self.marker, self.plan.prefixes.name(pick.prefix));
        put!(draft, lead, "-LABEL: ", function, pick.body.dialect.label_suffix);
        let body = &pick.body.text.checked;
        let mut lines = body.lines();
        let kind = self.plan.body_kind();
        if kind == Kind::Next
            && let Some(first) = lines.next()
        {
            draft.anchor_check(&lead, first);
        }
        let shows_encodings = memchr::memchr(b'<', body).is_some();
        for line in lines {
            if line.is_white() {
                draft.body_check(&lead, Kind::Empty, b"");
            } else if shows_encodings {
                draft.body_check(&lead, kind, &self.numbering.capture_encodings(line, pick.scope));
            } else {
                draft.body_check(&lead, kind, line);
            }
        }
    }
}

fn render(plan: &Plan, outputs: &Outputs, draft: &mut Draft) -> Result<(), Diagnostic> {
    let dialects = dialects(&plan.source, &plan.options, &plan.lines)?;
    let (asm_runs, mir_runs): (Vec<_>, Vec<_>) = table::numbered(&plan.prefixes.of_run)
        .into_iter()
        .partition(|(run, _)| dialects[*run].is_some());
    let mut assembly = Table::new(&plan.prefixes);
    for (&(run, prefixes), &dialect) in asm_runs.iter().zip(dialects.iter().flatten()) {
        for function in dialect.functions(outputs.of(run)) {
            let body = plan.options.filters.apply(function.body);
            let text =
                Scrubbed::new(function.name, scrub::assembly(&body, dialect.scrub, &plan.options));
            assembly.record(prefixes, function.name, Assembly { text, dialect });
        }
        assembly.close(prefixes);
    }
    let mut machine = mir::Functions::read(plan, outputs, &mir_runs);
    let asm_prefixes = || asm_runs.iter().flat_map(|(_, prefixes)| prefixes.iter().copied());
    for shared in
        asm_prefixes().filter(|id| mir_runs.iter().any(|(_, prefixes)| prefixes.contains(id)))
    {
        assembly.forget(shared);
        machine.table.forget(shared);
        let name = plan.prefixes.name(shared);
        let message =
            format!("`{name}` would have to check both assembly and MIR; use two prefixes");
        draft.notes.push(Diagnostic::warning(None, message));
    }

    let marker = if plan.source.has_extension("mir") { "  ;" } else { ";" };
    let used = vec![false; plan.prefixes.count()];
    let mut writer = Writer { plan, marker, numbering: Numbering::default(), used };
    let mut reader = Reader::new(plan, draft);
    if plan.options.include_generated_funcs {
        rewrite::ir::without_checks(plan, &mut reader, draft)?;
        rewrite::ir::append_checks(&assembly, &asm_runs, marker, draft, |function, pick, draft| {
            writer.write_block(function, pick, draft);
        });
    } else {
        reader = reader.having_read_ahead()?;
        rewrite::ir::with_checks_inline(plan, &mut reader, draft, |function, draft| {
            let picks = assembly.pick(function, &asm_runs, Missing::Disqualifies, draft);
            for (position, pick) in picks.iter().enumerate() {
                if position > 0 {
                    put!(draft, marker);
                }
                writer.write_block(function, pick, draft);
            }
            machine.write_checks(
                function,
                &Layout { flush_left: true, ..Layout::default() },
                draft,
            );
        })?;
    }
    reader.note_unused(asm_prefixes(), &writer.used, draft);
    Ok(())
}

//! `update_llc_test_checks.py`: checks for the assembly, selection DAG or MIR that `llc` prints.

use std::cell::LazyCell;

use bstr::ByteSlice;

use super::{Generator, mir};
use crate::diagnostic::{listed, quoted};
use crate::directive::Kind;
use crate::draft::{Draft, put};
use crate::options::{Options, catalog};
use crate::outline::Units;
use crate::output::dialects::{Dialect, ISEL, Scrub};
use crate::output::numbering::Numbering;
use crate::output::scrub::{self, Scrubbed};
use crate::output::{asm, x86};
use crate::plan::Outputs;
use crate::rewrite::ir::{Copying, Slot};
use crate::rewrite::mir::Layout;
use crate::rewrite::{self, Reader};
use crate::run_line::{option_value, triple_in_ir, triple_option};
use crate::style::CheckStyle;
use crate::table::{self, Body, Missing, Pick, Table};
use crate::text::Scan;
use crate::{Diagnostic, GeneratingLine, Plan, RunLine, Source};

pub static GENERATOR: Generator = Generator {
    name: "llc",
    script: "update_llc_test_checks.py",
    flags: catalog::LLC,
    writes: &[Kind::Plain, Kind::Label, Kind::Next, Kind::Empty],
    style: CheckStyle::Padded,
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
) -> Result<Vec<GeneratingLine>, Diagnostic> {
    let generating = |run: &RunLine| run.piped("llc").or_else(|| run.piped(options.tool.as_ref()?));
    let lines: Vec<_> =
        run_lines.iter().filter_map(|run| Some(generating(run)?.reading(source))).collect();
    let only_stops = |run: &RunLine| run.stages().into_iter().nth_back(1).is_none_or(stops_at_mir);
    let defines_ir = || source.text().lines().any(|line| line.trim_start().starts_with(b"define "));
    if !lines.is_empty() && run_lines.iter().all(only_stops) && defines_ir() {
        // The script fails on such a test, so whatever checks it has were written by hand.
        let message = "every RUN line stops at MIR, which update_llc_test_checks.py cannot check alone; \
                       remove the header, or name update_mir_test_checks.py in it";
        return Err(Diagnostic::error(Some(1), message));
    }
    formats(source, options, &lines)?;
    Ok(lines)
}

fn debug_topic(invocation: &str) -> Option<&str> {
    option_value(invocation, &["debug-only"])
}

pub fn prints_selection_dag(invocation: &str) -> bool {
    debug_topic(invocation) == Some("isel")
}

fn stops_at_mir(invocation: &str) -> bool {
    let stops = ["-stop-after=", "-stop-before="].iter().any(|stop| invocation.contains(stop));
    stops && debug_topic(invocation).is_none()
}

/// What a RUN line prints.
enum Format<'a> {
    Mir,
    SelectionDag,
    /// With the triple that the script would go by, then the `-march` if there is one.
    Assembly(Vec<&'a str>),
}

fn formats<'a>(
    source: &'a Source,
    options: &'a Options,
    lines: &'a [GeneratingLine],
) -> Result<Vec<Format<'a>>, Diagnostic> {
    // As in the script, the last line decides whether all print a selection DAG.
    let last = lines.iter().map(GeneratingLine::invocation).rfind(|line| !stops_at_mir(line));
    let is_isel = last.is_some_and(prints_selection_dag);
    let in_ir = LazyCell::new(|| triple_in_ir(source.text()));
    let format = |line: &'a GeneratingLine| {
        if stops_at_mir(line.invocation()) {
            return Ok(Format::Mir);
        } else if is_isel {
            return Ok(Format::SelectionDag);
        }
        let march =
            option_value(line.invocation(), &["march"]).or(options.default_march.as_deref());
        let triple = triple_option(line.invocation()).or_else(|| *in_ir).or(march.map(triple_of));
        let triple = triple.ok_or_else(|| mir::no_target(source, line))?;
        Ok(Format::Assembly([triple].into_iter().chain(march).collect()))
    };
    lines.iter().map(format).collect()
}

/// The start of the triple that the script assumes for an `-march`: x86 unless it knows the name.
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

struct AssemblyWriter<'a> {
    plan: &'a Plan,
    marker: &'static str,
    numbering: Numbering,
    used: Vec<bool>,
}

impl AssemblyWriter<'_> {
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
    let formats = formats(&plan.source, &plan.options, &plan.lines)?;
    let (asm_runs, mir_runs): (Vec<_>, Vec<_>) = table::numbered(&plan.prefixes.of_run)
        .into_iter()
        .partition(|(run, _)| !matches!(formats[*run], Format::Mir));
    let mut assembly = Table::new(&plan.prefixes);
    let mut cut_short = Vec::new();
    for &(run, prefixes) in &asm_runs {
        let output = outputs.of(run);
        let (dialect, functions) = match &formats[run] {
            Format::Assembly(triples) => Dialect::read(triples, output),
            _ => (&ISEL, ISEL.functions(output)),
        };
        let marks_ends = output.contains_str(asm::END_COMMENT);
        for function in functions {
            if marks_ends && asm::continues_below(output, function.body) {
                cut_short.push(function.name);
            }
            let body = plan.options.filters.apply(function.body);
            let text =
                Scrubbed::new(function.name, scrub::assembly(&body, dialect.scrub, &plan.options));
            assembly.record(prefixes, function.name, Assembly { text, dialect });
        }
        assembly.close(prefixes);
    }
    if !cut_short.is_empty() {
        cut_short.sort_unstable();
        cut_short.dedup();
        let message = format!(
            "only the first section of {} is checked, as the checks end at `.section`; \
             write checks for the rest below the function's closing brace",
            listed(cut_short.into_iter().map(quoted))
        );
        draft.notes.push(Diagnostic::warning(None, message));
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
    let mut writer = AssemblyWriter { plan, marker, numbering: Numbering::default(), used };
    let mut reader = Reader::new(plan, draft);
    if plan.options.include_generated_funcs {
        rewrite::ir::without_checks(plan, &mut reader, draft)?;
        rewrite::ir::append_checks(&assembly, &asm_runs, marker, draft, |function, pick, draft| {
            writer.write_block(function, pick, draft);
        });
    } else {
        reader = reader.having_read_ahead()?;
        rewrite::ir::with_checks_inline(
            plan,
            &mut reader,
            Copying::Verbatim,
            draft,
            |slot, _, draft| {
                let Slot::Function(function) = slot else { return };
                let picks = assembly.pick(function, &asm_runs, Missing::Disqualifies, draft);
                for (position, pick) in picks.iter().enumerate() {
                    if position > 0 {
                        put!(draft, marker);
                    }
                    writer.write_block(function, pick, draft);
                }
                machine.write_checks(
                    function,
                    &Layout {
                        flush_left: true,
                        least_indent: marker.len() - 1,
                        ..Layout::default()
                    },
                    draft,
                );
            },
        )?;
    }
    reader.note_unused(asm_prefixes(), &writer.used, draft);
    Ok(())
}

//! Which of a checkout's scripts maintains a test, and what the guard makes of that script's result.

use bstr::ByteSlice;
use bytes::Bytes;

use crate::generators::{self, Generator};
use crate::options::{self, Options};
use crate::prefixes::Prefixes;
use crate::render::compare;
use crate::text::append;
use crate::{
    Change, Diagnostic, Hints, Plan, PlanRequest, Rendered, RunLine, Severity, Source, VerifyStep,
};
use crate::{guard, header, run_line, verify, without_byte_order_mark};

const CLANG_SCRIPT: &str = "utils/update_cc_test_checks.py";

/// The script that maintains a test.
#[derive(Debug, PartialEq)]
pub struct ScriptChoice {
    /// Its path from the checkout's `llvm` folder.
    pub name: String,
    /// Whether mirctl has a generator for it.
    pub has_generator: bool,
    /// The request's flags, without those that only other generators have.
    pub flags: Vec<String>,
}

/// Chooses a test's script as [`crate::plan`] chooses its generator. `None` if no script is to
/// touch the test, or if several share it: each would drop the others' headers.
pub fn choose_script(text: &[u8], request: &PlanRequest) -> Option<ScriptChoice> {
    let text = without_byte_order_mark(text);
    let first_line = header::first_line(text);
    let named = header::script(first_line);
    let mut common = Options::new(named.is_some());
    common.apply_flags(&[], request.flags).ok()?;
    if first_line.contains_str(header::KEEP_OUT) || common.update_only && named.is_none() {
        return None;
    }
    let of_header = |(_, line)| Some(generators::of_script(header::script(line)?)?.name);
    let mut generators = header::lines(text).filter_map(of_header);
    if generators.next().is_some_and(|first| generators.any(|other| other != first)) {
        return None;
    }
    let other = |name: &str| {
        let name = name.trim_prefix("llvm/").to_owned();
        Some(ScriptChoice { name, has_generator: false, flags: request.flags.to_vec() })
    };
    let is_open = named.is_none() || common.force_update;
    let run_lines = if is_open { run_line::as_written(text) } else { Vec::new() };
    let feeds_clang = |run: &RunLine| run.text.starts_with("%clang") && run.text.contains('|');
    if request.generator.is_none() && run_lines.iter().any(feeds_clang) {
        return other(CLANG_SCRIPT);
    }
    match generators::choose(named, request.generator, common.force_update, &run_lines) {
        Ok(Generator { script, flags, .. }) => Some(ScriptChoice {
            name: format!("utils/{script}"),
            has_generator: true,
            flags: options::without_foreign(flags, request.flags),
        }),
        Err(_) => other(named.filter(|it| generators::of_script(it).is_none())?.to_str().ok()?),
    }
}

/// What is known of the runs behind a script's result.
#[derive(Clone, Copy)]
pub enum ScriptRuns<'a> {
    /// A generator's plan of the same test, and what its lines printed.
    Planned(&'a Plan, &'a [Vec<Bytes>]),
    /// The expanded RUN lines, and the `define` lines that the script's commands printed.
    Unplanned(&'a [RunLine], &'a Bytes),
}

/// Judges the text that a script made of `source`, as [`Plan::render`] does a generator's.
pub fn judge_script(source: &Source, text: Vec<u8>, runs: ScriptRuns) -> Rendered {
    let (old, change) = (source.text(), compare(source.bytes_on_disk(), &text));
    let new = if change == Change::Real { &text } else { old };
    let (mut findings, verify) = match runs {
        ScriptRuns::Planned(plan, outputs) => {
            let all: Vec<_> = (0..plan.lines.len()).collect();
            let hints = Hints { plan: Some(plan), outputs, merge: None };
            (guard(old, new, &hints), verify::steps(plan, &all, new, false))
        }
        ScriptRuns::Unplanned(run_lines, definitions) => {
            let hints = Hints { outputs: &[vec![definitions.clone()]], ..Hints::default() };
            let step = |run: &RunLine| VerifyStep {
                line: source.line_on_disk(run.line),
                command: run.text.clone(),
                input: None,
            };
            (guard(old, new, &hints), run_lines.iter().map(step).collect())
        }
    };
    if change != Change::Real {
        findings.iter_mut().for_each(|finding| finding.severity = Severity::Warning);
    }
    let run_lines = match runs {
        ScriptRuns::Planned(plan, _) => &plan.run_lines,
        ScriptRuns::Unplanned(run_lines, _) => run_lines,
    };
    let prefixes = Prefixes::new(run_lines.iter().flat_map(RunLine::prefixes));
    let is_repeatable = guard::is_repeatable(new, &prefixes);
    Rendered { text, change, findings, verify, is_repeatable }
}

/// A test with a made-up check in each of its merge conflicts, for each prefix there. A script that
/// keeps one does not regenerate that conflict, whose other side would be lost.
pub struct ConflictProbe(pub Vec<u8>);

impl ConflictProbe {
    const MARK: &str = "mirctl-conflict-at-";

    /// `None` for a test without conflicts.
    pub fn of(source: &Source) -> Option<Self> {
        let mut conflicts = source.conflicts().iter().peekable();
        conflicts.peek()?;
        let (marker, _) = source.text().split_once_str(header::GENERATED_BY)?;
        let (mut text, lines) = (Vec::new(), source.text().lines_with_terminator());
        for (index, line) in lines.chain([&b""[..]]).enumerate() {
            while let Some(conflict) = conflicts.next_if(|it| it.lines.start <= index) {
                let number = conflict.line_on_disk.to_string();
                for prefix in &conflict.prefixes {
                    append!(text, marker, prefix, ": ", Self::MARK, number, "\n");
                }
            }
            append!(text, line);
        }
        Some(Self(text))
    }

    /// The first conflict that is left in what a script made of a probe.
    pub fn find_unsettled(result: &[u8]) -> Option<Diagnostic> {
        let number = result.split_once_str(Self::MARK)?.1.lines().next()?;
        Some(guard::unsettled(number.to_str().ok()?.parse().ok()?))
    }
}

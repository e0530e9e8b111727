//! From a test to the commands it needs, and from their output to its new text.

use std::borrow::Cow;
use std::sync::Arc;

use bstr::ByteSlice;
use bytes::Bytes;

use crate::directive::Kind;
use crate::draft::Draft;
use crate::generators::{self, Generator};
use crate::options::Options;
use crate::prefixes::{self, Prefixes};
use crate::text::Scan;
use crate::{Diagnostic, GeneratingLine, RunLine, Source, Stdin, Stop};
use crate::{guard, header, limits, run_line};

/// What the user asked for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Request<'a> {
    /// The scripts' flags, in order. Those that only other generators have are ignored.
    pub flags: &'a [String],
    /// The generator for a test with no header, or for any test under `--force-update`.
    pub generator: Option<&'a str>,
}

/// How a rendered test differs from the bytes on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    None,
    /// It only gains blank lines, as some tests do each time a script runs.
    OnlyBlankLines,
    Real,
}

/// A regenerated test.
#[derive(Clone, Debug)]
pub struct Rendered {
    /// The bytes that the script would write.
    pub text: Vec<u8>,
    pub change: Change,
    /// An error means that the guard refuses the change.
    pub findings: Vec<Diagnostic>,
    /// The indices of [`Plan::lines`] on whose output the real FileCheck must pass.
    pub verify: Vec<usize>,
}

/// A test, its generator and the commands whose output that needs.
#[derive(Clone)]
pub struct Plan {
    pub(crate) source: Arc<Source>,
    pub(crate) generator: &'static Generator,
    /// The command line's flags, then the header's.
    pub(crate) options: Options,
    pub(crate) lines: Vec<GeneratingLine>,
    pub(crate) prefixes: Prefixes,
    /// All RUN lines, whether or not they generate checks.
    pub(crate) run_lines: Vec<RunLine>,
}

/// The output of each generating line's runs, with Unix line ends.
pub(crate) struct Outputs<'a>(Vec<Vec<Cow<'a, [u8]>>>);

impl Outputs<'_> {
    /// The output of a line that runs once.
    pub fn of(&self, run: usize) -> &[u8] {
        self.nth(run, 0)
    }

    pub fn nth(&self, run: usize, input: usize) -> &[u8] {
        &self.0[run][input]
    }
}

/// Chooses a test's generator (by its header, else the request, else its RUN lines) and the RUN
/// lines that generate checks.
pub fn plan(source: Arc<Source>, run_lines: &[RunLine], request: &Request) -> Result<Plan, Stop> {
    let first_line = source.text().first_line().0;
    if first_line.contains_str(header::KEEP_OUT) {
        return Err(Stop::skipped(Some(1), "the test says not to generate its checks"));
    }
    if run_lines.len() > limits::RUN_LINES {
        let message = format!("the test has over {} RUN lines; split it", limits::RUN_LINES);
        return Err(Stop::refused(None, message));
    }
    let script = header::script(first_line);
    let with_flags = |own| {
        let mut options = Options::new(script.is_some());
        options.apply_flags(own, request.flags).map_err(|why| Stop::refused(None, why))?;
        Ok(options)
    };
    let common = with_flags(&[])?;
    if common.update_only && script.is_none() {
        return Err(Stop::skipped(None, "the test has no generated header"));
    }
    let seen = run_line::seen_by_scripts(&source, run_lines);
    let generator = generators::choose(script, request.generator, common.force_update, &seen)?;
    let mut options = with_flags(generator.flags)?;
    if script.is_some() {
        let applied = options.apply_command(generator.flags, first_line);
        applied.map_err(|why| Stop::refused(Some(1), why))?;
    }
    let lines = (generator.select)(&source, &options, &seen)?;
    if lines.is_empty() && (script.is_none() || !source.text().contains_str("RUN:")) {
        return Err(generators::nothing_to_run());
    }
    let prefixes = Prefixes::new(lines.iter().map(|line| prefixes::used_by(&line.filecheck)));
    if prefixes.count() > limits::PREFIXES {
        let message = format!("the test has over {} prefixes; split it", limits::PREFIXES);
        return Err(Stop::refused(None, message));
    }
    Ok(Plan { source, generator, options, lines, prefixes, run_lines: run_lines.to_vec() })
}

impl Plan {
    /// One of [`crate::generator_names`].
    pub fn generator(&self) -> &'static str {
        self.generator.name
    }

    /// The commands to run.
    pub fn lines(&self) -> &[GeneratingLine] {
        &self.lines
    }

    /// Regenerates the test. `outputs[i]` has one entry for each run of `lines()[i]`.
    pub fn render(&self, outputs: &[Vec<Bytes>]) -> Result<Rendered, Diagnostic> {
        let outputs = self.checked(outputs)?;
        let draft = self.draft(&outputs)?;
        let change = compare(self.source.bytes_on_disk(), &draft.text);
        let findings = guard::inspect(self, &outputs, &draft, change);
        let needs_filecheck = |run: &usize| !matches!(self.lines[*run].stdin, Stdin::EachOf(_));
        let verify = match change {
            Change::Real => (0..self.lines.len()).filter(needs_filecheck).collect(),
            _ => Vec::new(),
        };
        Ok(Rendered { text: draft.text, change, findings, verify })
    }

    pub(crate) fn draft(&self, outputs: &Outputs) -> Result<Draft, Diagnostic> {
        let mut draft = Draft::for_source(&self.source);
        (self.generator.render)(self, outputs, &mut draft)?;
        Ok(draft)
    }

    /// A draft for tools that print nothing. It shows which lines any draft carries over.
    pub(crate) fn draft_without_output(&self) -> Result<Draft, Diagnostic> {
        self.draft(&Outputs(self.run_counts().map(|count| vec![Cow::default(); count]).collect()))
    }

    pub(crate) fn with_prefixes(&self, prefixes: Prefixes) -> Self {
        Self { prefixes, ..self.clone() }
    }

    fn run_counts(&self) -> impl Iterator<Item = usize> {
        self.lines.iter().map(|line| match &line.stdin {
            Stdin::EachOf(inputs) => inputs.len(),
            Stdin::Test | Stdin::Nothing => 1,
        })
    }

    pub(crate) fn checked<'a>(&self, outputs: &'a [Vec<Bytes>]) -> Result<Outputs<'a>, Diagnostic> {
        if !self.run_counts().eq(outputs.iter().map(Vec::len)) {
            return Err(Diagnostic::error(None, "the outputs do not match the plan's commands"));
        }
        let with_unix_ends = |output: &'a Bytes| match memchr::memchr(b'\r', output) {
            Some(_) => Cow::Owned(output.replace("\r\n", "\n")),
            None => Cow::Borrowed(&output[..]),
        };
        Ok(Outputs(outputs.iter().map(|runs| runs.iter().map(with_unix_ends).collect()).collect()))
    }

    /// The header line that records this plan's generator and options.
    pub(crate) fn header(&self) -> String {
        let (marker, script) = (self.source.comment_marker(), self.generator.script);
        let suffix = self.options.header_suffix(self.generator.flags);
        format!("{marker} {}utils/{script}{suffix}", header::GENERATED_BY)
    }

    /// The directive for the lines of a function's body.
    pub(crate) fn body_kind(&self) -> Kind {
        if self.options.filters.leave_holes() { Kind::Plain } else { Kind::Next }
    }

    /// The line on disk of a generating line.
    pub(crate) fn line_of_run(&self, run: usize) -> usize {
        self.source.line_on_disk(self.lines[run].line)
    }
}

fn compare(old: &[u8], new: &[u8]) -> Change {
    if old == new {
        return Change::None;
    }
    let mut old_lines = old.lines_with_terminator().peekable();
    let mut new_lines = new.lines_with_terminator();
    let only_blanks = new_lines.all(|line| old_lines.next_if_eq(&line).is_some() || line == b"\n");
    if only_blanks && old_lines.next().is_none() { Change::OnlyBlankLines } else { Change::Real }
}

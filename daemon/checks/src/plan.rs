//! Chooses a test's generator, and the commands whose output that needs.

use std::borrow::Cow;
use std::sync::Arc;

use bstr::ByteSlice;
use bytes::Bytes;

use crate::combined::{self, Part};
use crate::diagnostic::quoted;
use crate::directive::Kind;
use crate::draft::Draft;
use crate::generators::{self, Generator, mc};
use crate::options::{Options, catalog};
use crate::outline::{Units, outline};
use crate::prefixes::{self, Prefixes};
use crate::run_line::names_temporary;
use crate::text::Scan;
use crate::{Diagnostic, GeneratingLine, RunLine, Source, Stdin, Vocabulary};
use crate::{convert, header, limits, run_line};

/// What the user asked for.
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanRequest<'a> {
    /// The scripts' flags, in order. Those that only other generators have are ignored.
    pub flags: &'a [String],
    /// The generator for a test with no header, or for any test under `--force-update`.
    pub generator: Option<&'a str>,
    /// Whether to repair the prefixes of the RUN lines first.
    pub fix_prefixes: bool,
    /// Whether to replace hand-written checks, and repair prefixes.
    pub convert: bool,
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
    /// For a test with the headers of several scripts, each one's share of `lines`. Else empty.
    pub(crate) parts: Vec<Part>,
    pub(crate) fixes_prefixes: bool,
    pub(crate) converts: bool,
    /// What the neighbouring tests call each option, for naming new prefixes.
    pub(crate) vocabulary: Option<Arc<Vocabulary>>,
    /// What to tell the user about edits that were made to `source` before anything ran.
    pub(crate) notes: Vec<Diagnostic>,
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

    /// The outputs of some of the lines.
    pub fn only(&self, runs: impl Iterator<Item = usize>) -> Outputs<'_> {
        Outputs(
            runs.map(|run| self.0[run].iter().map(|output| output[..].into()).collect()).collect(),
        )
    }
}

/// Chooses a test's generator (by its header, else the request, else its RUN lines) and the RUN
/// lines that generate checks. Fails with a warning if the test or the user wants it left out, and
/// with an error if it cannot be regenerated.
pub fn plan(
    source: Arc<Source>,
    run_lines: &[RunLine],
    request: &PlanRequest,
) -> Result<Plan, Diagnostic> {
    let first_line = source.text().first_line().0;
    if first_line.contains_str(header::KEEP_OUT) {
        return Err(Diagnostic::warning(Some(1), "the test says not to generate its checks"));
    }
    if run_lines.len() > limits::RUN_LINES {
        let message = format!("the test has over {} RUN lines; split it", limits::RUN_LINES);
        return Err(Diagnostic::error(None, message));
    }
    let script = header::script(first_line);
    let mut common = Options::new(script.is_some());
    let applied = common.apply_flags(&[catalog::FUNCTION], request.flags);
    applied.map_err(|why| Diagnostic::error(None, why))?;
    if common.version < 1 {
        return Err(Diagnostic::error(None, catalog::unknown_version(common.version)));
    }
    if common.update_only && script.is_none() {
        return Err(Diagnostic::warning(None, "the test has no generated header"));
    }
    let run_lines: Vec<_> = run_lines.iter().map(mc::expand_substitution).collect();
    let seen = run_line::seen_by_scripts(&source, &run_lines);
    let generator = generators::choose(script, request.generator, common.force_update, &seen)?;
    let options = options_for(generator, request, script.map(|_| (1, first_line)))?;
    let (parts, lines) = match combined::select(&source, generator, request, &seen)? {
        Some(selected) => selected,
        None => (Vec::new(), (generator.select)(&source, &options, &seen)?),
    };
    if lines.is_empty() && (script.is_none() || !source.text().contains_str("RUN:")) {
        return Err(generators::nothing_to_run());
    }
    if let Some(name) = options.function.as_ref().or(common.function.as_ref()) {
        check_defined(&source, generator.units, name)?;
    }
    let prefixes = Prefixes::new(lines.iter().map(|line| prefixes::used_by(&line.filecheck)));
    if prefixes.count() > limits::PREFIXES {
        let message = format!("the test has over {} prefixes; split it", limits::PREFIXES);
        return Err(Diagnostic::error(None, message));
    }
    let (fixes_prefixes, converts) = (request.fix_prefixes || request.convert, request.convert);
    let plan = Plan {
        source,
        generator,
        options,
        lines,
        prefixes,
        run_lines,
        parts,
        fixes_prefixes,
        converts,
        vocabulary: None,
        notes: Vec::new(),
    };
    Ok(if converts { convert::with_comments(plan) } else { plan })
}

/// The request's flags, then those of a header, which comes with its line number.
pub(crate) fn options_for(
    generator: &Generator,
    request: &PlanRequest,
    header: Option<(usize, &[u8])>,
) -> Result<Options, Diagnostic> {
    let mut options = Options::new(header.is_some());
    let applied = options.apply_flags(generator.flags, request.flags);
    applied.map_err(|why| Diagnostic::error(None, why))?;
    if let Some((number, line)) = header {
        let applied = options.apply_command(generator.flags, line);
        applied.map_err(|why| Diagnostic::error(Some(number), why))?;
    }
    Ok(options)
}

/// Fails unless the test has the function that `--function` names.
fn check_defined(source: &Source, units: Units, name: &str) -> Result<(), Diagnostic> {
    let mut defined = outline(source.text(), units).filter(|entry| entry.opens);
    if units != Units::Functions || defined.any(|entry| entry.unit == Some(name.as_bytes())) {
        return Ok(());
    }
    let name = quoted(name.as_bytes());
    let message =
        format!("--function names {name}, which the test does not define; correct the name");
    Err(Diagnostic::error(None, message))
}

impl Plan {
    /// The plan of a generated test of which only the text is known. Nothing is expanded.
    pub(crate) fn of_text(text: &[u8]) -> Option<Self> {
        let first_line = crate::without_byte_order_mark(text).first_line().0;
        let name = match first_line.first().filter(|_| header::script(first_line).is_some())? {
            b'/' => "test.s",
            b'#' if first_line.contains_str("update_mc_") => "test.txt",
            b'#' => "test.mir",
            _ => "test.ll",
        };
        let source = Source::parse(name, text).ok().filter(Source::has_lines_on_disk)?;
        let run_lines = run_line::as_written(source.text());
        plan(Arc::new(source), &run_lines, &PlanRequest::default()).ok()
    }

    /// One of [`crate::generator_names`].
    pub fn generator(&self) -> &'static str {
        self.generator.name
    }

    /// The commands to run.
    pub fn lines(&self) -> &[GeneratingLine] {
        &self.lines
    }

    /// The earlier RUN lines that must run first, as they may write what a line reads from `%t`.
    pub fn preparation(&self, line: &GeneratingLine) -> Vec<&RunLine> {
        let earlier = self.run_lines.iter().take_while(|run| run.line < line.line);
        let prepares = |run: &&RunLine| {
            !run.text.contains("FileCheck") && names_temporary(&run.text) && run.may_prepare()
        };
        if names_temporary(&line.command) { earlier.filter(prepares).collect() } else { Vec::new() }
    }

    /// Whether [`Plan::preparation`] leaves out an earlier line that uses `%t`. Those that it has
    /// may then fail for lack of a file.
    pub fn is_partly_prepared(&self, line: &GeneratingLine) -> bool {
        let earlier =
            self.run_lines.iter().filter(|run| run.line < line.line && names_temporary(&run.text));
        names_temporary(&line.command) && earlier.count() > self.preparation(line).len()
    }

    /// The generator of each header, with its options.
    pub(crate) fn generators(&self) -> impl Iterator<Item = (&'static Generator, &Options)> {
        let others = self.parts.iter().skip(1).map(|part| (part.generator, &part.options));
        [(self.generator, &self.options)].into_iter().chain(others)
    }

    /// Whether regenerating writes directives of this kind. Any other was written by hand.
    pub(crate) fn writes(&self, kind: Kind) -> bool {
        self.generators().any(|(generator, _)| generator.writes.contains(&kind))
    }

    /// The index in `lines` of a RUN line, if it generates checks.
    pub(crate) fn index_of(&self, run: &RunLine) -> Option<usize> {
        self.lines.iter().position(|line| line.line == run.line)
    }

    /// The prefixes of the RUN lines that generate nothing.
    pub(crate) fn other_prefixes(&self) -> impl Iterator<Item = String> {
        let others = self.run_lines.iter().filter(|run| self.index_of(run).is_none());
        others.flat_map(RunLine::prefixes).flatten()
    }

    pub(crate) fn draft(&self, outputs: &Outputs) -> Result<Draft, Diagnostic> {
        if !self.parts.is_empty() {
            return combined::draft(self, outputs);
        }
        self.write_into(Draft::for_source(&self.source), outputs)
    }

    pub(crate) fn write_into(
        &self,
        mut draft: Draft,
        outputs: &Outputs,
    ) -> Result<Draft, Diagnostic> {
        (self.generator.render)(self, outputs, &mut draft)?;
        self.options.overrun.check().map_err(|why| Diagnostic::error(None, why))?;
        Ok(draft)
    }

    /// A draft for tools that print nothing. It shows which lines any draft carries over.
    pub(crate) fn draft_without_output(&self) -> Result<Draft, Diagnostic> {
        self.draft(&Outputs(self.run_counts().map(|count| vec![Cow::default(); count]).collect()))
    }

    pub(crate) fn with_prefixes(&self, prefixes: Prefixes) -> Self {
        Self { prefixes, ..self.clone() }
    }

    /// The plan with a prefix of its own for each line, numbered as the lines are. Its draft shows
    /// what each line would check if it shared nothing.
    pub(crate) fn with_private_prefixes(&self) -> Self {
        let private = (0..self.lines.len()).map(|run| vec![format!("MIRCTL-LINE{run}")]);
        self.with_prefixes(Prefixes::new(private))
    }

    fn run_counts(&self) -> impl Iterator<Item = usize> {
        self.lines.iter().map(|line| match &line.stdin {
            Stdin::EachOf(inputs) => inputs.len(),
            Stdin::Test | Stdin::Nothing => 1,
        })
    }

    /// The outputs as generators read them. Fails unless there is one for each run.
    pub(crate) fn read<'a>(&self, outputs: &'a [Vec<Bytes>]) -> Result<Outputs<'a>, Diagnostic> {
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

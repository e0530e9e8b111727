//! Plans a generated test for one build, and runs the lines that generate its checks.

use std::collections::HashSet;
use std::sync::Arc;

use bstr::ByteSlice;
use bytes::Bytes;
use futures::future::join_all;
use futures::{StreamExt, stream};
use mirctl_checks::{
    Diagnostic, GeneratingLine, Plan, Source, Stdin, lacks_generator, undefined_substitution,
};
use mirctl_runline::{CommandList, RunLine, Script, Truth};

use crate::pipeline::job::{EarlyExit, Job, TestText};
use crate::pipeline::requirements::UnmetRequirement;
use crate::request::Folder;
use crate::run::{Style, TestFile, Trace};
use crate::shell::{Failure, Outcome, PastedInput, Shell};
use crate::verdict::Status;

/// What tools say when the build lacks the back end that they were asked for.
const MISSING_TARGET: [&str; 4] = [
    "unable to get target for",
    "invalid target '",
    "No available targets are compatible",
    "failed to create target machine",
];
/// How many runs of a line with one run for each instruction wait in the pool at once, for each job.
const EACH_AHEAD: usize = 4;

/// How many lines of its tools' warnings a test shows.
const WARNING_LINES: usize = 5;

/// A test with its plan.
pub struct Planned {
    pub plan: Plan,
    pub test: TestFile,
    pub run_lines: Vec<RunLine>,
    pub expected_to_fail: Truth,
}

/// What a generating line printed.
#[derive(Default)]
pub struct LineOutput {
    /// Standard output, for each of its runs.
    pub outputs: Vec<Bytes>,
    /// Standard error of each run that succeeded and wrote any.
    warnings: Vec<Bytes>,
}

/// A command to run, and the line on disk of its RUN line.
struct Step<'a> {
    at: usize,
    text: &'a str,
    list: CommandList,
}

/// A clean test that this build can regenerate, with its directives.
pub struct Parsed {
    pub source: Arc<Source>,
    pub test: TestFile,
    pub script: Script,
}

impl Parsed {
    pub fn run_lines(&self) -> Vec<mirctl_checks::RunLine> {
        let convert =
            |run: &RunLine| mirctl_checks::RunLine { line: run.line, text: run.text.clone() };
        self.script.run_lines.iter().map(convert).collect()
    }
}

pub fn read(job: Job, input: TestText) -> Result<Parsed, EarlyExit> {
    let (folder, settings) = (job.folder, job.settings());
    let name = input.path.file_name().unwrap_or_default().to_string_lossy();
    let source = Arc::new(Source::parse(&name, input.bytes)?);
    let is_clean = source.text() == input.bytes;
    let text = if is_clean { input.bytes.clone() } else { Bytes::copy_from_slice(source.text()) };
    let test = TestFile::new(
        input.path.to_owned(),
        text,
        input.is_on_disk && is_clean,
        Some(source.clone()),
    );
    let script = Script::parse(&test.text, &folder.features, &folder.substitutions)
        .map_err(|error| Diagnostic::error(Some(test.line_on_disk(error.line)), error.message))?;
    // Checks made without a feature that the test needs would be wrong for those who have it.
    if !settings.force
        && let Some(UnmetRequirement { line, message }) = find_unmet(folder, &script, &test)?
    {
        return Err(EarlyExit::skip(line, format!("{message}; use one that does")));
    }
    Ok(Parsed { source, test, script })
}

/// Fails for a test that is expected to fail, unless the write is forced.
pub fn check_expectation(job: Job, expected_to_fail: &Truth) -> Result<(), EarlyExit> {
    match expected_to_fail {
        _ if job.settings().force => Ok(()),
        Truth::Known(false) => Ok(()),
        Truth::Known(true) => {
            let message = "it is marked XFAIL, so its checks may show the wanted output, not today's; \
                           remove the mark to regenerate them";
            Err(EarlyExit::skip(None, message.to_owned()))
        }
        Truth::Unknown(feature) => Err(EarlyExit::undecided(None, feature)),
    }
}

pub fn plan(job: Job, input: TestText) -> Result<Planned, EarlyExit> {
    let (parsed, settings) = (read(job, input)?, job.settings());
    let run_lines = parsed.run_lines();
    let Parsed { source, test, script } = parsed;
    let plan = match (
        mirctl_checks::plan(source, &run_lines, &settings.plan_request()),
        undefined_substitution(&run_lines),
    ) {
        (Err(why), _) if !why.is_error() || lacks_generator(&test.text) => {
            return Err(EarlyExit::Answer(Status::Skipped, why));
        }
        (_, Some((line, name))) => {
            return Err(EarlyExit::undefined(test.line_on_disk(line), &name));
        }
        (plan, None) => plan?,
    };
    Ok(Planned {
        plan,
        test,
        run_lines: script.run_lines,
        expected_to_fail: script.expected_to_fail,
    })
}

/// Parses a command of the RUN line at a line on disk.
pub fn parse(line: usize, text: &str) -> Result<CommandList, EarlyExit> {
    let list =
        CommandList::parse(text).map_err(|message| Diagnostic::error(Some(line), message))?;
    match list.undefined_substitution() {
        Some(name) => Err(EarlyExit::undefined(line, name)),
        None => Ok(list),
    }
}

fn find_unmet(
    folder: &Folder,
    script: &Script,
    test: &TestFile,
) -> Result<Option<UnmetRequirement>, EarlyExit> {
    if let Some(unmet) = UnmetRequirement::of_folder(folder) {
        return Ok(Some(unmet));
    }
    if let Some(unmet) = UnmetRequirement::of_script(script, test)? {
        return Ok(Some(unmet));
    }
    let hidden = script.run_lines.iter().find_map(|run| Some((run, run.unmet.as_ref()?)));
    let Some((run, condition)) = hidden else { return Ok(None) };
    let line = Some(test.line_on_disk(run.line));
    match &run.undecided {
        Some(feature) => Err(EarlyExit::undecided(line, feature)),
        None => Ok(Some(UnmetRequirement::new(line, &format!("`%if {condition}`")))),
    }
}

impl Planned {
    /// The outputs of every line, and the tools' warnings. Lets every line finish, so that its
    /// result is cached and the first line's error is the one reported.
    pub async fn run_all(
        &self,
        job: Job<'_>,
        trace: &mut Trace,
    ) -> Result<(Vec<Vec<Bytes>>, Option<Diagnostic>), EarlyExit> {
        let results = join_all(self.plan.lines().iter().map(|line| self.run(job, line))).await;
        let printed = trace.gather(results).into_iter().collect::<Result<Vec<_>, _>>()?;
        let warning = self.warning(&printed);
        Ok((printed.into_iter().map(|printed| printed.outputs).collect(), warning))
    }

    /// The first lines that the tools wrote to standard error. Each is shown once, though a tool
    /// may repeat it for every function and RUN line.
    fn warning(&self, printed: &[LineOutput]) -> Option<Diagnostic> {
        let first = printed.iter().position(|printed| !printed.warnings.is_empty())?;
        let lines =
            printed.iter().flat_map(|printed| &printed.warnings).flat_map(|text| text.lines());
        let mut seen = HashSet::new();
        let mut distinct =
            lines.map(<[u8]>::trim_ascii).filter(|line| !line.is_empty() && seen.insert(*line));
        let shown = distinct.by_ref().take(WARNING_LINES);
        let mut message: String =
            shown.map(|line| format!("\n  {:.200}", line.to_str_lossy())).collect();
        message.extend(distinct.next().map(|_| "\n  (and more)"));
        let line = self.line_of(&self.plan.lines()[first]);
        Some(Diagnostic::warning(Some(line), format!("the tool succeeded, but said:{message}")))
    }

    pub async fn run(
        &self,
        job: Job<'_>,
        line: &GeneratingLine,
    ) -> (Result<LineOutput, EarlyExit>, Trace) {
        let steps = &match self.steps(line) {
            Ok(steps) => steps,
            Err(exit) => return (Err(exit), Trace::default()),
        };
        let inputs = match &line.stdin {
            Stdin::Test => vec![self.test.text.clone()],
            Stdin::Nothing => vec![Bytes::new()],
            Stdin::EachOf(inputs) => {
                inputs.iter().map(|input| Bytes::copy_from_slice(input)).collect()
            }
        };
        let run_one = |stdin: Bytes| async move {
            let mut shell = job.shell(&self.test, Style::Script);
            let outcome = self.run_steps(job, &mut shell, line, steps, &stdin).await;
            (outcome, shell.trace)
        };
        let mut results = stream::iter(inputs).map(run_one).buffered(job.quota().jobs * EACH_AHEAD);
        let (mut printed, mut trace) = (LineOutput::default(), Trace::default());
        while let Some((outcome, more)) = results.next().await {
            trace.merge(more);
            let Outcome { stdout, stderr, failure } = match outcome {
                Ok(outcome) => outcome,
                Err(exit) => return (Err(exit), trace),
            };
            printed.outputs.push(stdout);
            printed
                .warnings
                .extend((failure.is_none() && !stderr.trim_ascii().is_empty()).then_some(stderr));
        }
        (Ok(printed), trace)
    }

    /// The RUN lines that prepare a generating line's input, and then its own command.
    fn steps<'a>(&'a self, line: &'a GeneratingLine) -> Result<Vec<Step<'a>>, EarlyExit> {
        let earlier = self.plan.preparation(line).into_iter().map(|run| (run.line, &run.text));
        let step = |(line, text): (usize, &'a String)| {
            let at = self.test.line_on_disk(line);
            Ok(Step { at, text, list: parse(at, text)? })
        };
        earlier.chain([(line.line, &line.command)]).map(step).collect()
    }

    /// The outcome of the last step, which alone reads `stdin`.
    async fn run_steps(
        &self,
        job: Job<'_>,
        shell: &mut Shell<'_>,
        line: &GeneratingLine,
        steps: &[Step<'_>],
        stdin: &Bytes,
    ) -> Result<Outcome, EarlyExit> {
        let mut outcome = Outcome::default();
        for (done, Step { at, text, list }) in (1..).zip(steps) {
            let is_last = done == steps.len();
            let may_fail = if is_last { line.may_fail } else { self.plan.is_partly_prepared(line) };
            let stdin = if is_last { stdin.clone() } else { Bytes::new() };
            outcome = shell
                .run(*at, text, list, &stdin)
                .await
                .map_err(|error| EarlyExit::Error(Some(*at), error))?;
            let counts = |it: &&Failure| it.is_crash || !may_fail || lacks_target(it);
            if let Some(failure) = outcome.failure.as_ref().filter(counts) {
                return Err(self.explain_failure(job, line, &steps[..done], &stdin, failure));
            }
        }
        Ok(outcome)
    }

    pub fn line_of(&self, line: &GeneratingLine) -> usize {
        self.test.line_on_disk(line.line)
    }

    fn explain_failure(
        &self,
        job: Job,
        line: &GeneratingLine,
        steps: &[Step],
        stdin: &[u8],
        failure: &Failure,
    ) -> EarlyExit {
        let at = steps.last().map_or(self.line_of(line), |step| step.at);
        if lacks_target(failure) {
            let said = failure.message.lines().next().unwrap_or_default();
            if let Some(triple) = self.plan.unknown_triple(line) {
                let message =
                    format!("LLVM has no target for `{triple}`; correct the triple\n  {said}");
                return Diagnostic::error(Some(at), message).into();
            }
            return EarlyExit::skip(
                Some(at),
                format!(
                    "this build lacks the target of this RUN line; use one that has it\n  {said}"
                ),
            );
        }
        let input = match line.stdin {
            Stdin::Test => PastedInput::Test,
            Stdin::Nothing => PastedInput::Nothing,
            Stdin::EachOf(_) => PastedInput::Text(stdin),
        };
        let command =
            job.reproduction(&self.test, steps.iter().map(|step| &step.list).collect(), input);
        let advice = self.plan.advice_on_failure(line, stdin).map(|advice| format!("\n  {advice}"));
        let advice = advice.unwrap_or_default();
        let message = format!(
            "{}{advice}\n  to reproduce the RUN line at line {at}:{command}",
            failure.describe()
        );
        Diagnostic::error(Some(failure.line.unwrap_or(at)), message).into()
    }
}

fn lacks_target(failure: &Failure) -> bool {
    !failure.is_crash && MISSING_TARGET.iter().any(|phrase| failure.message.contains(phrase))
}

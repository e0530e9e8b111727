//! Regenerates one test's checks, and guards the result.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::join_all;
use futures::{StreamExt, stream};
use mirctl_checks::{Change, Diagnostic, GeneratingLine, Plan, Rendered, Severity, Source, Stdin};
use mirctl_runline::{CommandList, RunLine, Script};

use super::job::{EarlyExit, Job, TestText};
use super::requirements::UnmetRequirement;
use crate::request::Folder;
use crate::run::{Style, TestFile, Trace};
use crate::shell::{Failure, Outcome, PastedInput};
use crate::verdict::{Report, Status};

/// What tools say when the build lacks the back end that they were asked for.
const MISSING_TARGET: [&str; 4] = [
    "unable to get target for",
    "invalid target '",
    "No available targets are compatible",
    "failed to create target machine",
];
/// How many runs of a line with one run for each instruction wait in the pool at once, for each job.
const EACH_AHEAD: usize = 4;

pub struct Planned {
    pub plan: Plan,
    pub test: TestFile,
    pub run_lines: Vec<RunLine>,
}

pub async fn regenerate(
    job: Job<'_>,
    input: TestText<'_>,
    trace: &mut Trace,
) -> Result<Report, EarlyExit> {
    let (quota, settings) = (job.quota(), job.settings());
    let mut planned = quota.compute_on(input.bytes.len(), || plan(job, input)).await?;
    let mut outputs = planned.run_all(job, trace).await?;
    let mut is_repaired = false;
    if settings.fix_prefixes
        && let Some(repaired) = quota.compute(|| planned.plan.fix_prefixes(&outputs)).await
    {
        let repaired = TestText { bytes: &repaired.into(), is_on_disk: false, ..input };
        planned = quota.compute(|| plan(job, repaired)).await?;
        // The repair changes FileCheck's flags only, so these are the same runs, and are not counted again.
        let counted = trace.cached;
        outputs = planned.run_all(job, trace).await?;
        trace.cached = counted;
        is_repaired = true;
    }
    let bytes = input.bytes.len() + outputs.iter().flatten().map(Bytes::len).sum::<usize>();
    let Rendered { text, change, findings: mut diagnostics, verify } =
        quota.compute_on(bytes, || planned.plan.render(&outputs)).await?;
    let is_changed = match change {
        _ if is_repaired => text != input.bytes[..],
        Change::None => false,
        Change::OnlyBlankLines => settings.force,
        Change::Real => true,
    };
    let is_refused = |diagnostics: &[Diagnostic]| {
        diagnostics.iter().any(|found| found.severity == Severity::Error)
    };
    if !is_changed || settings.force {
        diagnostics.iter_mut().for_each(|found| found.severity = Severity::Warning);
    } else if !is_refused(&diagnostics) {
        let new = TestFile::new(input.path.to_owned(), Bytes::copy_from_slice(&text), false, None);
        let (planned, new, outputs) = (&planned, &new, &outputs);
        let checks = verify.into_iter().map(|index| async move {
            let mut trace = Trace::default();
            (planned.verify(job, new, index, &outputs[index], &mut trace).await, trace)
        });
        let failures =
            trace.gather(join_all(checks).await).into_iter().collect::<Result<Vec<_>, _>>()?;
        diagnostics.extend(failures.into_iter().flatten().next());
    }
    Ok(match is_changed {
        _ if is_refused(&diagnostics) => input.report(Status::Refused, diagnostics),
        true => Report { new_text: Some(text.into()), ..input.report(Status::Stale, diagnostics) },
        false => input.report(Status::Unchanged, diagnostics),
    })
}

pub fn plan(job: Job, input: TestText) -> Result<Planned, EarlyExit> {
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
        return Err(EarlyExit::skip(line, format!("{message}; use one that does, or --force")));
    }
    let run_lines: Vec<_> = script
        .run_lines
        .iter()
        .map(|run| mirctl_checks::RunLine { line: run.line, text: run.text.clone() })
        .collect();
    let request = mirctl_checks::Request {
        flags: &settings.script_flags,
        generator: settings.generator.as_deref(),
    };
    let plan = mirctl_checks::plan(source, &run_lines, &request)?;
    if plan.lines().is_empty() {
        // A substitution may stand for the generator's own tool.
        for run in &script.run_lines {
            if let Some(name) = CommandList::parse(&run.text)
                .as_ref()
                .ok()
                .and_then(CommandList::undefined_substitution)
            {
                return Err(EarlyExit::undefined(test.line_on_disk(run.line), name));
            }
        }
    }
    Ok(Planned { plan, test, run_lines: script.run_lines })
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
    /// Lets every line finish, so that its result is cached and the first line's error is the one reported.
    async fn run_all(&self, job: Job<'_>, trace: &mut Trace) -> Result<Vec<Vec<Bytes>>, EarlyExit> {
        let results = join_all(self.plan.lines().iter().map(|line| self.run(job, line))).await;
        trace.gather(results).into_iter().collect()
    }

    pub async fn run(
        &self,
        job: Job<'_>,
        line: &GeneratingLine,
    ) -> (Result<Vec<Bytes>, EarlyExit>, Trace) {
        let list = &match self.parse(line, &line.command) {
            Ok(list) => list,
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
            let mut trace = Trace::default();
            let outcome = self.execute(job, &self.test, line, list, &stdin, &mut trace).await;
            let counts = |it: &Failure| it.is_crash || !line.may_fail || lacks_target(it);
            let output = outcome.and_then(|outcome| match outcome.failure.filter(counts) {
                Some(failure) => Err(self.explain_failure(job, line, list, &stdin, &failure)),
                None => Ok(outcome.stdout),
            });
            (output, trace)
        };
        let mut results = stream::iter(inputs).map(run_one).buffered(job.quota().jobs * EACH_AHEAD);
        let (mut outputs, mut trace) = (Vec::new(), Trace::default());
        while let Some((output, more)) = results.next().await {
            trace.merge(more);
            match output {
                Ok(output) => outputs.push(output),
                Err(exit) => return (Err(exit), trace),
            }
        }
        (Ok(outputs), trace)
    }

    /// Runs the real FileCheck on the new text.
    async fn verify(
        &self,
        job: Job<'_>,
        new: &TestFile,
        index: usize,
        outputs: &[Bytes],
        trace: &mut Trace,
    ) -> Result<Option<Diagnostic>, EarlyExit> {
        let line = &self.plan.lines()[index];
        let checked = match (&line.stdin, outputs) {
            (Stdin::Test | Stdin::Nothing, [output]) => output.clone(),
            _ => {
                self.execute(job, new, line, &self.parse(line, &line.command)?, &new.text, trace)
                    .await?
                    .stdout
            }
        };
        let outcome = self
            .execute(job, new, line, &self.parse(line, &line.filecheck)?, &checked, trace)
            .await?;
        Ok(outcome.failure.map(|failure| {
            let advice = "the new checks would not pass, so nothing was written (--force writes them; lines below are the new text's)";
            Diagnostic::error(Some(self.line_of(line)), format!("{advice}: {}", failure.describe()))
        }))
    }

    pub fn line_of(&self, line: &GeneratingLine) -> usize {
        self.test.line_on_disk(line.line)
    }

    fn parse(&self, line: &GeneratingLine, text: &str) -> Result<CommandList, EarlyExit> {
        let at = self.line_of(line);
        let list =
            CommandList::parse(text).map_err(|message| Diagnostic::error(Some(at), message))?;
        match list.undefined_substitution() {
            Some(name) => Err(EarlyExit::undefined(at, name)),
            None => Ok(list),
        }
    }

    async fn execute(
        &self,
        job: Job<'_>,
        test: &TestFile,
        line: &GeneratingLine,
        list: &CommandList,
        stdin: &Bytes,
        trace: &mut Trace,
    ) -> Result<Outcome, EarlyExit> {
        let at = self.line_of(line);
        let mut shell = job.shell(test, Style::Script);
        let outcome = shell.run(at, &line.command, list, stdin).await;
        trace.merge(shell.trace);
        outcome.map_err(|error| EarlyExit::Error(Some(at), error))
    }

    fn explain_failure(
        &self,
        job: Job,
        line: &GeneratingLine,
        list: &CommandList,
        stdin: &[u8],
        failure: &Failure,
    ) -> EarlyExit {
        let at = self.line_of(line);
        if lacks_target(failure) {
            let said = failure.message.lines().next().unwrap_or_default();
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
        let command = job.reproduction(&self.test, vec![list], input);
        let message =
            format!("{}\n  to reproduce the RUN line at line {at}:{command}", failure.describe());
        Diagnostic::error(Some(failure.line.unwrap_or(at)), message).into()
    }
}

fn lacks_target(failure: &Failure) -> bool {
    !failure.is_crash && MISSING_TARGET.iter().any(|phrase| failure.message.contains(phrase))
}

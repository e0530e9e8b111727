//! Regenerates one test's checks, and guards the result.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::join_all;
use futures::{StreamExt, TryStreamExt, stream};
use mirctl_checks::{Change, Diagnostic, GeneratingLine, Plan, Rendered, Severity, Source, Stdin};
use mirctl_runline::{CommandList, RunLine, Script};

use super::Status;
use super::evaluate::Input;
use super::support::Lack;
use super::verdict::{Early, Finding};
use crate::exec::{Failure, Outcome, Runner, Shell, Style, Subject, pasteable, quote};
use crate::request::Folder;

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
    pub subject: Subject,
    pub run_lines: Vec<RunLine>,
}

pub async fn regenerate(runner: &Runner<'_>, input: Input<'_>) -> Result<Finding, Early> {
    let (engine, settings) = (&runner.request.engine, &runner.request.settings);
    let mut planned = engine.compute_on(input.bytes.len(), || plan(runner, input)).await?;
    let mut outputs = planned.run_all(runner).await?;
    let mut is_repaired = false;
    if settings.fix_prefixes
        && let Some(repaired) = engine.compute(|| planned.plan.fix_prefixes(&outputs)).await
    {
        let repaired = Input { bytes: &repaired.into(), is_on_disk: false, ..input };
        planned = engine.compute(|| plan(runner, repaired)).await?;
        // The repair changes FileCheck's flags only, so these are the same runs, and are not counted again.
        let counted = runner.trace.lock().cached;
        outputs = planned.run_all(runner).await?;
        runner.trace.lock().cached = counted;
        is_repaired = true;
    }
    let bytes = input.bytes.len() + outputs.iter().flatten().map(Bytes::len).sum::<usize>();
    let Rendered { text, change, findings: mut diagnostics, verify } =
        engine.compute_on(bytes, || planned.plan.render(&outputs)).await?;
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
        let new = Subject::new(input.path.to_owned(), Bytes::copy_from_slice(&text), false, None);
        let checks =
            verify.iter().map(|&index| planned.verify(runner, &new, index, &outputs[index]));
        let failures = join_all(checks).await.into_iter().collect::<Result<Vec<_>, _>>()?;
        diagnostics.extend(failures.into_iter().flatten().next());
    }
    Ok(match is_changed {
        _ if is_refused(&diagnostics) => {
            Finding { status: Status::Refused, diagnostics, new_text: None }
        }
        true => Finding { status: Status::Stale, diagnostics, new_text: Some(text) },
        false => Finding { status: Status::Unchanged, diagnostics, new_text: None },
    })
}

pub fn plan(runner: &Runner, input: Input) -> Result<Planned, Early> {
    let (folder, settings) = (runner.folder, &runner.request.settings);
    let name = input.path.file_name().unwrap_or_default().to_string_lossy();
    let source = Arc::new(Source::parse(&name, input.bytes)?);
    let is_clean = source.text() == input.bytes;
    let text = if is_clean { input.bytes.clone() } else { Bytes::copy_from_slice(source.text()) };
    let subject = Subject::new(
        input.path.to_owned(),
        text,
        input.is_on_disk && is_clean,
        Some(source.clone()),
    );
    let script =
        Script::parse(&subject.text, &folder.features, &folder.substitutions).map_err(|error| {
            Diagnostic::error(Some(subject.line_on_disk(error.line)), error.message)
        })?;
    // Checks made without a feature that the test needs would be wrong for those who have it.
    if !settings.force
        && let Some(Lack { line, message }) = find_lack(folder, &script, &subject)?
    {
        return Err(Early::skip(line, format!("{message}; use one that does, or --force")));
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
                return Err(Early::undefined(subject.line_on_disk(run.line), name));
            }
        }
    }
    Ok(Planned { plan, subject, run_lines: script.run_lines })
}

fn find_lack(folder: &Folder, script: &Script, subject: &Subject) -> Result<Option<Lack>, Early> {
    if let Some(lack) = Lack::of_folder(folder) {
        return Ok(Some(lack));
    }
    if let Some(lack) = Lack::of_script(script, subject)? {
        return Ok(Some(lack));
    }
    let hidden = script.run_lines.iter().find_map(|run| Some((run, run.unmet.as_ref()?)));
    let Some((run, condition)) = hidden else { return Ok(None) };
    let line = Some(subject.line_on_disk(run.line));
    match &run.undecided {
        Some(feature) => Err(Early::undecided(line, feature)),
        None => Ok(Some(Lack::new(line, &format!("`%if {condition}`")))),
    }
}

impl Planned {
    /// Lets every line finish, so that its result is cached and the first line's error is the one reported.
    async fn run_all(&self, runner: &Runner<'_>) -> Result<Vec<Vec<Bytes>>, Early> {
        join_all(self.plan.lines().iter().map(|line| self.run(runner, line)))
            .await
            .into_iter()
            .collect()
    }

    pub async fn run(
        &self,
        runner: &Runner<'_>,
        line: &GeneratingLine,
    ) -> Result<Vec<Bytes>, Early> {
        let list = &self.parse(line, &line.command)?;
        let inputs = match &line.stdin {
            Stdin::Test => vec![self.subject.text.clone()],
            Stdin::Nothing => vec![Bytes::new()],
            Stdin::EachOf(inputs) => {
                inputs.iter().map(|input| Bytes::copy_from_slice(input)).collect()
            }
        };
        let run_one = |stdin: Bytes| async move {
            let outcome = self.execute(runner, &self.subject, line, list, &stdin).await?;
            match outcome
                .failure
                .filter(|failure| failure.is_crash || !line.may_fail || lacks_target(failure))
            {
                Some(failure) => Err(self.explain_failure(runner, line, list, &stdin, &failure)),
                None => Ok(outcome.stdout),
            }
        };
        stream::iter(inputs)
            .map(run_one)
            .buffered(runner.request.quota.jobs * EACH_AHEAD)
            .try_collect()
            .await
    }

    /// Runs the real FileCheck on the new text.
    async fn verify(
        &self,
        runner: &Runner<'_>,
        new: &Subject,
        index: usize,
        outputs: &[Bytes],
    ) -> Result<Option<Diagnostic>, Early> {
        let line = &self.plan.lines()[index];
        let checked = match (&line.stdin, outputs) {
            (Stdin::Test | Stdin::Nothing, [output]) => output.clone(),
            _ => {
                self.execute(runner, new, line, &self.parse(line, &line.command)?, &new.text)
                    .await?
                    .stdout
            }
        };
        let outcome =
            self.execute(runner, new, line, &self.parse(line, &line.filecheck)?, &checked).await?;
        Ok(outcome.failure.map(|failure| {
            let advice = "the new checks would not pass, so nothing was written (--force writes them; lines below are the new text's)";
            Diagnostic::error(Some(self.line_of(line)), format!("{advice}: {}", failure.describe()))
        }))
    }

    pub fn line_of(&self, line: &GeneratingLine) -> usize {
        self.subject.line_on_disk(line.line)
    }

    fn parse(&self, line: &GeneratingLine, text: &str) -> Result<CommandList, Early> {
        let at = self.line_of(line);
        let list =
            CommandList::parse(text).map_err(|message| Diagnostic::error(Some(at), message))?;
        match list.undefined_substitution() {
            Some(name) => Err(Early::undefined(at, name)),
            None => Ok(list),
        }
    }

    async fn execute(
        &self,
        runner: &Runner<'_>,
        subject: &Subject,
        line: &GeneratingLine,
        list: &CommandList,
        stdin: &Bytes,
    ) -> Result<Outcome, Early> {
        let at = self.line_of(line);
        let mut shell = Shell::new(runner, subject, Style::Script);
        shell.run(at, &line.command, list, stdin).await.map_err(|halt| Early::Halt(Some(at), halt))
    }

    fn explain_failure(
        &self,
        runner: &Runner,
        line: &GeneratingLine,
        list: &CommandList,
        stdin: &[u8],
        failure: &Failure,
    ) -> Early {
        let at = self.line_of(line);
        if lacks_target(failure) {
            let said = failure.message.lines().next().unwrap_or_default();
            return Early::skip(
                Some(at),
                format!(
                    "this build lacks the target of this RUN line; use one that has it\n  {said}"
                ),
            );
        }
        let paste = |input| pasteable(list, &self.subject, &runner.folder.toolchain, input);
        let command = match line.stdin {
            Stdin::Test => paste(Some(format!("< {}", quote(&self.subject.path)))),
            Stdin::Nothing => paste(None),
            Stdin::EachOf(_) => format!(
                "printf '%s\\n' {} | {}",
                quote(String::from_utf8_lossy(stdin).trim_end()),
                paste(None)
            ),
        };
        let message = format!(
            "{}\n  to reproduce the RUN line at line {at}:\n    {command}",
            failure.describe()
        );
        Diagnostic::error(Some(failure.line.unwrap_or(at)), message).into()
    }
}

fn lacks_target(failure: &Failure) -> bool {
    !failure.is_crash && MISSING_TARGET.iter().any(|phrase| failure.message.contains(phrase))
}

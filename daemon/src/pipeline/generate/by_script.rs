//! Has the checkout's own script regenerate a test, where a generator cannot speak for it.

use bytes::Bytes;
use mirctl_checks::{
    ConflictProbe, Diagnostic, ScriptChoice, ScriptRuns, choose_script, has_generated_header,
};

use super::planned::{self, Parsed, plan};
use super::{Attempt, FORCE_ADVICE, Renderer, by_generator, clang};
use crate::pipeline::job::{EarlyExit, Job, TestText};
use crate::request::Folder;
use crate::run::{Style, Trace};
use crate::script::{Script, ScriptError, ScriptOutput, Session};
use crate::verdict::{Author, Report, Status};

/// How many of a script's warnings a test shows.
const WARNINGS_SHOWN: usize = 5;

/// A script that has the last word on a test.
pub struct Authority<'a> {
    script: Script<'a>,
    choice: ScriptChoice,
}

/// What came of asking the script.
enum Answer {
    Accepted(Report),
    /// The script failed.
    Failed(Diagnostic),
    /// Its result must not be written.
    Refused(Vec<Diagnostic>),
}

impl<'a> Authority<'a> {
    /// `None` if the checkout has no script for this text, or has one that a generator equals.
    pub fn of(folder: &'a Folder, text: &[u8]) -> Option<Authority<'a>> {
        let (scripts, settings) = (folder.scripts.as_ref()?, &folder.context.settings);
        let choice = choose_script(text, &settings.plan_request())?;
        let script = scripts.named(&choice.name)?;
        (!script.is_proven() || !settings.script_args.is_empty())
            .then_some(Authority { script, choice })
    }

    /// Who writes the test's checks, for `explain`.
    pub fn describe(&self) -> String {
        self.script.path.display().to_string()
    }

    pub async fn regenerate(
        &self,
        job: Job<'_>,
        input: TestText<'_>,
        trace: &mut Trace,
    ) -> Result<Report, EarlyExit> {
        let edits = job.settings().fix_prefixes || job.settings().convert;
        // No generator knows what the script's own flags ask for.
        if !self.choice.has_generator || !job.settings().script_args.is_empty() {
            if edits {
                let message = format!(
                    "{} alone regenerates it here, so leave out --convert and --fix-prefixes",
                    self.script.name
                );
                return Err(EarlyExit::unable(None, message));
            }
            return Ok(match self.ask(job, input, None, trace).await? {
                Answer::Accepted(report) => report,
                Answer::Failed(why) => input.report(Status::Refused, vec![why]),
                Answer::Refused(why) => input.report(Status::Refused, why),
            });
        }
        let own = match by_generator(job, input, trace).await {
            Ok(report) if report.status == Status::Unchanged && !input.is_named => {
                return Ok(Report { author: Author::Presumed, ..report });
            }
            Ok(report) => report,
            Err(EarlyExit::Answer(status, why)) if why.is_error() => {
                input.report(status, vec![why])
            }
            Err(exit) => return Err(exit),
        };
        let passes = matches!(own.status, Status::Unchanged | Status::Stale);
        // Only mirctl edits RUN lines, so the script starts from the edited text.
        let edited = own.new_text.as_ref().filter(|_| edits);
        let start = edited.map_or(input, |bytes| TestText { bytes, is_on_disk: false, ..input });
        let why = match self.ask(job, start, passes.then_some(&own), trace).await? {
            Answer::Accepted(report) if edited.is_some() => {
                let new_text = report.new_text.or(own.new_text).filter(|new| new != input.bytes);
                let status = if new_text.is_some() { Status::Stale } else { Status::Unchanged };
                let author = report.author;
                return Ok(Report { new_text, status, author, new_text_passes: false, ..own });
            }
            Answer::Accepted(report) => return Ok(report),
            Answer::Failed(why) if passes => why,
            // A generator that got as far as the tools says more about their failure.
            Answer::Failed(_) if plan(job, input).is_ok() => return Ok(own),
            Answer::Failed(why) => return Ok(input.report(Status::Refused, vec![why])),
            Answer::Refused(all) => match all.iter().find(|it| passes && it.is_error()) {
                Some(why) => why.clone(),
                // The generator's refusal of the same fault comes with remedies that it has tried.
                None if plan(job, input).is_ok() => return Ok(own),
                None => return Ok(input.report(Status::Refused, all)),
            },
        };
        let message = format!(
            "these checks are mirctl's own, since the checkout's script gave none that can be used: {}",
            why.message.lines().next().unwrap_or_default()
        );
        let mut report = own;
        report.diagnostics.insert(0, Diagnostic::warning(why.line, message));
        Ok(report)
    }

    /// Runs the script, and judges its result unless that is the generator's `own`.
    async fn ask(
        &self,
        job: Job<'_>,
        input: TestText<'_>,
        own: Option<&Report>,
        trace: &mut Trace,
    ) -> Result<Answer, EarlyExit> {
        let parsed =
            job.quota().compute_on(input.bytes.len(), || planned::read(job, input)).await?;
        planned::check_expectation(job, &parsed.script.expected_to_fail)?;
        let output = match self.run(job, &parsed, trace).await? {
            Ok(output) => output,
            Err(why) => return Ok(Answer::Failed(why)),
        };
        let author = Author::Script(self.script.name.clone());
        if let Some(own) =
            own.filter(|it| *it.new_text.as_ref().unwrap_or(input.bytes) == output.text)
        {
            return Ok(Answer::Accepted(Report { author, ..own.clone() }));
        }
        // With a generator's plan, the guard knows which checks are regenerated.
        if let Some(ConflictProbe(probe)) = ConflictProbe::of(&parsed.source)
            && !job.settings().force
            && plan(job, input).is_err()
        {
            let probe = TestText { bytes: &probe.into(), is_on_disk: false, ..input };
            let result = self.run(job, &planned::read(job, probe)?, trace).await?;
            let why = result.map_or_else(Some, |it| ConflictProbe::find_unsettled(&it.text));
            if let Some(why) = why {
                return Ok(Answer::Refused(vec![why]));
            }
        }
        let mut attempt = self.judge(job, input, &parsed, &output, trace).await?;
        // New checks move the code below them, and clang's output may hold its line numbers.
        if attempt.rejection.is_some() && !self.choice.has_generator {
            let moved = TestText { bytes: &output.text, is_on_disk: false, ..input };
            if let Ok(again) = self.run(job, &planned::read(job, moved)?, trace).await?
                && again.text != output.text
                && let second = self.judge(job, input, &parsed, &again, trace).await?
                && !second.is_refused()
            {
                attempt = second;
                let message = "its checks depend on line numbers, so the script ran twice";
                attempt.diagnostics.push(Diagnostic::warning(None, message));
            }
        }
        let is_refused = attempt.is_refused();
        let Attempt { new_text, mut diagnostics, rejection, passes } = attempt;
        if let Some(error) = diagnostics.iter_mut().rfind(|it| it.is_error()) {
            error.message.extend(passes.then_some(FORCE_ADVICE));
        }
        diagnostics.extend(rejection.map(|Diagnostic { line, message, .. }| {
            let what = "this RUN line would fail with the script's checks";
            Diagnostic::error(line, format!("{what}: in the new text, {message}"))
        }));
        diagnostics.extend(warnings(&output.said));
        if is_refused {
            return Ok(Answer::Refused(diagnostics));
        }
        let status = if new_text.is_some() { Status::Stale } else { Status::Unchanged };
        Ok(Answer::Accepted(Report { new_text, author, ..input.report(status, diagnostics) }))
    }

    /// The inner error is the script's own failure.
    async fn run(
        &self,
        job: Job<'_>,
        Parsed { test, script, .. }: &Parsed,
        trace: &mut Trace,
    ) -> Result<Result<ScriptOutput, Diagnostic>, EarlyExit> {
        // With a generator's style, the script's runs have that generator's keys. Other tools, such
        // as clang, may print the test's path or look beside it.
        let style = match self.choice.has_generator {
            true => Style::Script,
            false => Style::Lit { path_matters: true },
        };
        let session = Session {
            script: &self.script,
            flags: [&self.choice.flags[..], &job.settings().script_args].concat(),
            test,
            run_lines: &script.run_lines,
            runner: job.runner(),
            new_shell: &|| job.shell(test, style),
        };
        clang::run_ahead(job, test, style, &script.run_lines, trace).await;
        let mut more = Trace::default();
        let result = session.run(&mut more).await;
        // The runs that were made ahead of the script have been counted.
        more.cached = more.cached.saturating_sub(trace.compiled + trace.cached);
        more.notes.retain(|line, _| !trace.notes.contains_key(line));
        trace.merge(more);
        let name = &self.script.name;
        let why = match result {
            Ok(output) if has_generated_header(&output.text) => return Ok(Ok(output)),
            Ok(output) => format!("{name} wrote no checks: {:.500}", output.said.trim()),
            Err(ScriptError::Failed(why)) => {
                // Memory or space may suffice next time.
                trace.is_uncacheable |= why.contains("MemoryError") || why.contains("[Errno");
                format!("{name} failed: {why}")
            }
            Err(ScriptError::Run(error)) => return Err(EarlyExit::Error(None, error)),
            Err(ScriptError::NoPython) => {
                trace.is_uncacheable = true;
                let need = format!("only the checkout's {name} can tell what its checks should be");
                let remedy = "put Python 3.8 or later on PATH, as python3";
                return Err(EarlyExit::unable(None, format!("{need}; {remedy}")));
            }
        };
        Ok(Err(Diagnostic::error(None, why)))
    }

    /// Has the guard and FileCheck judge the script's text.
    async fn judge(
        &self,
        job: Job<'_>,
        input: TestText<'_>,
        parsed: &Parsed,
        output: &ScriptOutput,
        trace: &mut Trace,
    ) -> Result<Attempt, EarlyExit> {
        let planned = job.quota().compute_on(input.bytes.len(), || plan(job, input)).await.ok();
        let planned = planned.filter(|it| self.choice.has_generator && !it.plan.lines().is_empty());
        let mut outputs: Option<Vec<Vec<Bytes>>> = None;
        if let Some(planned) = &planned {
            let mut again = Trace::default();
            outputs = planned.run_all(job, &mut again).await.ok().map(|(outputs, _)| outputs);
            trace.merge(Trace { cached: 0, ..again });
        }
        let run_lines = parsed.run_lines();
        let runs = match planned.as_ref().zip(outputs.as_ref()) {
            Some((planned, outputs)) => ScriptRuns::Planned(&planned.plan, outputs),
            None => ScriptRuns::Unplanned(&run_lines, &output.definitions),
        };
        let judge = || mirctl_checks::judge_script(&parsed.source, output.text.to_vec(), runs);
        let rendered = job.quota().compute_on(output.text.len(), judge).await;
        let outputs = outputs.as_deref().unwrap_or_default();
        Renderer { job, input, outputs }.weigh(rendered, trace).await
    }
}

/// The script's first warnings, each once.
fn warnings(said: &str) -> Option<Diagnostic> {
    let mut seen = std::collections::HashSet::new();
    let lines = said.lines().filter_map(|line| line.strip_prefix("WARNING: "));
    let shown = lines.filter(|line| seen.insert(*line)).take(WARNINGS_SHOWN);
    let shown: String = shown.map(|line| format!("\n  {line:.200}")).collect();
    (!shown.is_empty()).then(|| Diagnostic::warning(None, format!("the script said:{shown}")))
}

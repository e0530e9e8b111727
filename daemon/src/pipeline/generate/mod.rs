//! Regenerates one test's checks, and decides whether the result may be written.

mod by_script;
mod clang;
mod cut_off;
mod planned;
mod verify;
mod vocabulary;

pub use by_script::Authority;
use bytes::Bytes;
use mirctl_checks::{Change, Diagnostic, Plan, Rendered, Severity};
pub use planned::plan;
use serde::{Deserialize, Serialize};

use super::job::{EarlyExit, Job, TestText};
use crate::run::Trace;
use crate::verdict::{Report, Status};

const FORCE_ADVICE: &str = "\n  to write it as it is, pass --force";

pub async fn regenerate(
    job: Job<'_>,
    input: TestText<'_>,
    trace: &mut Trace,
) -> Result<Report, EarlyExit> {
    if let Some(authority) = Authority::of(job.folder, input.bytes) {
        return authority.regenerate(job, input, trace).await;
    }
    // The checkout may gain the script that the header names.
    trace.is_uncacheable |= mirctl_checks::lacks_generator(input.bytes);
    if !job.settings().script_args.is_empty() {
        let message = "no script of its checkout regenerates it, so leave out --script-arg";
        return Err(EarlyExit::unable(None, message.to_owned()));
    }
    by_generator(job, input, trace).await
}

async fn by_generator(
    job: Job<'_>,
    input: TestText<'_>,
    trace: &mut Trace,
) -> Result<Report, EarlyExit> {
    let planned = job.quota().compute_on(input.bytes.len(), || plan(job, input)).await?;
    planned::check_expectation(job, &planned.expected_to_fail)?;
    let (outputs, warning) = planned.run_all(job, trace).await?;
    let renderer = Renderer { job, input, outputs: &outputs };
    let attempt = renderer.recall_or_settle(&planned.plan, trace).await?;
    let is_refused = attempt.is_refused();
    let Attempt { new_text, mut diagnostics, passes, .. } = attempt;
    let new_text_passes = passes && planned.plan.lines().len() == planned.run_lines.len();
    diagnostics.extend(warning);
    Ok(match new_text {
        _ if is_refused => input.report(Status::Refused, diagnostics),
        Some(text) => Report {
            new_text: Some(text),
            new_text_passes,
            ..input.report(Status::Stale, diagnostics)
        },
        None => input.report(Status::Unchanged, diagnostics),
    })
}

/// What came of rendering a plan.
#[derive(Clone, Default, Deserialize, Serialize)]
struct Attempt {
    /// `None` if the test would not change, or no text could be made.
    new_text: Option<Bytes>,
    diagnostics: Vec<Diagnostic>,
    /// How a RUN line fails on the new text.
    rejection: Option<Diagnostic>,
    /// Whether the new text is known to pass, so that only the guard can be in its way.
    passes: bool,
}

impl Attempt {
    fn is_refused(&self) -> bool {
        self.rejection.is_some() || self.diagnostics.iter().any(Diagnostic::is_error)
    }
}

/// A test, and what its generating lines printed.
#[derive(Clone, Copy)]
struct Renderer<'a> {
    job: Job<'a>,
    input: TestText<'a>,
    outputs: &'a [Vec<Bytes>],
}

impl Renderer<'_> {
    /// How much text there is to work through.
    fn bytes(self) -> usize {
        self.input.bytes.len() + self.outputs.iter().flatten().map(Bytes::len).sum::<usize>()
    }

    /// Attempts a plan, and looks for a remedy if that is refused.
    async fn settle(self, plan: &Plan, trace: &mut Trace) -> Result<Attempt, EarlyExit> {
        let plan = self.ready_to_edit(plan, trace).await;
        let attempt = self.attempt(&plan, trace).await?;
        if !attempt.is_refused() {
            return Ok(attempt);
        }
        let plan = self.with_vocabulary(&plan, trace).await;
        self.advise(&plan, attempt, trace).await
    }

    /// Renders a plan, and weighs the result.
    async fn attempt(self, plan: &Plan, trace: &mut Trace) -> Result<Attempt, EarlyExit> {
        match self.job.quota().compute_on(self.bytes(), || plan.render(self.outputs)).await {
            Ok(rendered) => self.weigh(rendered, trace).await,
            Err(why) => Ok(Attempt { diagnostics: vec![why], ..Attempt::default() }),
        }
    }

    /// Verifies a changed text, unless the write is forced.
    async fn weigh(self, rendered: Rendered, trace: &mut Trace) -> Result<Attempt, EarlyExit> {
        let Renderer { job, input, outputs } = self;
        let Rendered { text, change, findings: mut diagnostics, verify, is_repeatable } = rendered;
        let text = Bytes::from(text);
        if job.settings().force || change != Change::Real {
            diagnostics.iter_mut().for_each(|found| found.severity = Severity::Warning);
            let new_text = (job.settings().force && change != Change::None).then_some(text);
            return Ok(Attempt { new_text, diagnostics, ..Attempt::default() });
        }
        let rejection = verify::run(job, input.path, &text, &verify, outputs, trace).await?;
        let passes = rejection.is_none() && is_repeatable;
        Ok(Attempt { new_text: Some(text), diagnostics, rejection, passes })
    }

    /// Adds to a refusal the first remedy that is seen to work. `--convert` takes a harmless one.
    async fn advise(
        self,
        plan: &Plan,
        mut refused: Attempt,
        trace: &mut Trace,
    ) -> Result<Attempt, EarlyExit> {
        let mut working = None;
        for remedy in self.job.quota().compute(|| plan.remedies(self.outputs)).await {
            let mut attempt = self.attempt(&remedy.plan, trace).await?;
            if attempt.is_refused() {
                continue;
            }
            if self.job.settings().convert && remedy.is_harmless {
                let message =
                    format!("{}, so the conversion had to {}", remedy.cause, remedy.advice);
                attempt.diagnostics.insert(0, Diagnostic::warning(None, message));
                return Ok(attempt);
            }
            working = Some(remedy);
            break;
        }
        match (refused.diagnostics.iter_mut().rfind(|found| found.is_error()), &refused.rejection) {
            (Some(Diagnostic { message, .. }), _) => {
                message.extend(working.map(|remedy| format!("\n  to go on, {}", remedy.advice)));
                message.extend(refused.passes.then_some(FORCE_ADVICE));
            }
            (None, Some(Diagnostic { line, message: failure, .. })) => {
                let detail = match (working, plan.advice_on_rejection()) {
                    (Some(remedy), _) => format!("{}\n  to go on, {}", remedy.cause, remedy.advice),
                    (None, Some(advice)) => format!("{advice}\n  in the new text: {failure}"),
                    (None, None) => format!("in the new text, {failure}"),
                };
                let message = format!("this RUN line would fail with the new checks: {detail}");
                refused.diagnostics.insert(0, Diagnostic::error(*line, message));
            }
            (None, None) => {}
        }
        Ok(refused)
    }
}

//! Takes many tests through the pipeline, a bounded number of bytes at a time, and writes them.

use std::cmp::Reverse;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use blake3::Hash;
use futures::FutureExt;
use mirctl_checks::Diagnostic;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::approach::{Answers, Approach};
use super::evaluate::evaluate;
use super::job::TestText;
use super::{ATTEMPTS, Purpose, Review, Test, history};
use crate::files::{self, Replaced, Snapshot, Stamp};
use crate::request::Request;
use crate::run::RunError;
use crate::schedule::{Class, Priority};
use crate::settings::Policy;
use crate::verdict::{Report, Status};

/// The text of the tests in flight, in KiB. With their outputs and new texts they take a few times that.
const WINDOW_FOR_EACH_JOB: u32 = 6 << 10;
const SMALLEST_SHARE: u32 = 128;
/// A command on this many tests or fewer never queues.
const FEW: usize = 2;
/// How many of the longest tests, for each job, have their RUN lines run side by side although
/// they may well fail.
const SIDE_BY_SIDE_FOR_EACH_JOB: usize = 2;
const EDIT_POLL: Duration = Duration::from_millis(200);

/// Whether a stale test is written.
#[derive(Clone, Copy, PartialEq)]
pub enum Writing {
    Never,
    Always,
    /// If this is the change that the user accepted.
    Change(Hash),
    /// If the file is still this save of the user's.
    Save(Stamp),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    /// But ahead of all others come the tests that an earlier edit broke.
    LongestFirst,
    /// At idle priority, with the tests that the user has lately worked on first.
    Background,
}

#[derive(Clone)]
pub struct Batch {
    pub request: Arc<Request>,
    pub writing: Writing,
    pub review: Review,
    pub order: Order,
}

impl Batch {
    /// A batch that writes nothing and shows no change.
    pub fn new(request: Arc<Request>, order: Order) -> Batch {
        Batch { request, writing: Writing::Never, review: Review::default(), order }
    }

    /// Splits off the reports that need no more work. Blocks.
    pub fn triage(&self, tests: Vec<Test>) -> (Vec<Report>, Vec<Test>) {
        let engine = &self.request.engine;
        let (mut ready, mut work) = (Vec::with_capacity(tests.len()), Vec::new());
        for mut test in tests {
            match test.known.take().and_then(|report| self.answer(*report)) {
                Some(report) => ready.push(report),
                None => work.push(test),
            }
        }
        match self.order {
            Order::LongestFirst => work.sort_by_cached_key(|test| {
                let was_broken = engine.memory.last_unclean(&test.path).is_some();
                Reverse((was_broken, history::estimate(engine.cache(), test)))
            }),
            Order::Background => work.sort_by_cached_key(|test| {
                Reverse(engine.memory.last_unclean(&test.path).max(Some(test.stamp.modified())))
            }),
        }
        (ready, work)
    }

    fn answer(&self, known: Report) -> Option<Report> {
        let mut report = known.recalled();
        if self.review.dump && report.lacks_dump {
            return None;
        }
        if report.status == Status::Stale {
            (self.writing == Writing::Never).then_some(())?;
            self.review.recall(&self.request.engine, &mut report)?;
        }
        Some(report)
    }

    pub async fn process_all(
        &self,
        tests: Vec<Test>,
        report: impl Fn(Report) + Clone + Send + Sync + 'static,
    ) {
        self.for_each(tests, |test, priority| {
            let (batch, report) = (self.clone(), report.clone());
            async move {
                let (path, status) = (test.path.clone(), test.purpose.failure());
                let result = catch_panic(batch.process(test, priority)).await;
                report(result.unwrap_or_else(|message| Report::failure(path, status, message)));
            }
        })
        .await;
    }

    /// Starts `work` on each test in order. Dropping the future cancels all of it.
    pub async fn for_each<F>(&self, tests: Vec<Test>, work: impl Fn(Test, Priority) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let class = match self.order {
            Order::Background => Class::Background,
            Order::LongestFirst if tests.len() <= FEW => Class::SmallCommand,
            Order::LongestFirst => Class::Batch,
        };
        let jobs = self.request.quota.jobs.clamp(2, 64) as u32;
        let capacity = WINDOW_FOR_EACH_JOB * jobs;
        // However large the tests are, there is one in flight for each job. Background work keeps its queue short.
        let largest_share = capacity / jobs;
        let smallest_share =
            if class == Class::Background { largest_share / 2 } else { SMALLEST_SHARE };
        let (window, mut tasks) = (Arc::new(Semaphore::new(capacity as usize)), JoinSet::new());
        for (rank, test) in tests.into_iter().enumerate() {
            let share =
                (test.stamp.size() >> 10).clamp(smallest_share.into(), largest_share.into());
            let room = window.clone().acquire_many_owned(share as u32).await;
            let task = work(test, Priority { class, rank });
            tasks.spawn(async move {
                task.await;
                drop(room);
            });
            while tasks.try_join_next().is_some() {}
        }
        while tasks.join_next().await.is_some() {}
    }

    pub async fn process(&self, test: Test, priority: Priority) -> Report {
        let mut result = Err(RunError::Edited);
        for _ in 0..ATTEMPTS {
            result = self.attempt(&test, priority).await;
            if !matches!(result, Err(RunError::Edited)) {
                break;
            }
        }
        let status = test.purpose.failure();
        result.unwrap_or_else(|error| Report::failure(test.path, status, error.to_string()))
    }

    async fn attempt(&self, test: &Test, priority: Priority) -> Result<Report, RunError> {
        let (request, path) = (&self.request, &test.path);
        let old =
            (request.quota.compute_on(test.stamp.size() as usize, || files::read(path)).await)
                .map_err(|error| RunError::Failed(format!("cannot read it: {error}")))?;
        let text = TestText {
            path,
            bytes: &old.bytes,
            is_on_disk: true,
            is_named: test.is_named,
            purpose: test.purpose,
        };
        // Nobody could interrupt an endless run under a watch, so an edit to its test does.
        let mut report = tokio::select! {
            report = self.follow(test.approach, text, priority) => report?,
            () = edit_of(path, old.stamp), if request.policy == Policy::Unattended => {
                return Err(RunError::Edited);
            }
        };
        if !self.review.dump {
            report.dump = None;
        }
        let Some(new) = report.new_text.take() else { return Ok(report) };
        let finish = || {
            self.review.complete(&request.engine, &mut report, &old.bytes, &new);
            self.write(&mut report, &old, &new)
        };
        if request.quota.compute(finish).await? {
            let written =
                TestText { bytes: &new, is_named: false, purpose: Purpose::Generate, ..text };
            if test.approach != Approach::RegenerateFailing {
                // The next request then finds a verdict for the new text too.
                _ = evaluate(request, written, Policy::LookUp, priority).await;
            } else if !report.new_text_passes {
                return Ok(self.run_again(report, written, priority).await);
            }
        }
        Ok(report)
    }

    /// Evaluates a text for each purpose that the approach asks for.
    async fn follow(
        &self,
        approach: Approach,
        text: TestText<'_>,
        priority: Priority,
    ) -> Result<Report, RunError> {
        let request = &self.request;
        // After the longest tests, there are enough in flight to keep every core busy.
        let is_crowded = priority.rank >= SIDE_BY_SIDE_FOR_EACH_JOB * request.quota.jobs
            && request.remotes.workers.is_none();
        let mut answers = Answers::default();
        loop {
            let purpose = match approach.conclude(&answers) {
                Ok(report) => return Ok(report),
                Err(Purpose::Test) if is_crowded && approach == Approach::RegenerateFailing => {
                    Purpose::TestInOrder
                }
                Err(purpose) => purpose,
            };
            let text = TestText { purpose, ..text };
            answers.set(purpose, evaluate(request, text, request.policy, priority).await?);
        }
    }

    /// Adds an error if a test that was regenerated because it failed still does. A RUN line that
    /// generates no checks may be the cause.
    async fn run_again(
        &self,
        updated: Report,
        written: TestText<'_>,
        priority: Priority,
    ) -> Report {
        let text = TestText { purpose: Purpose::Test, ..written };
        let tested = evaluate(&self.request, text, self.request.policy, priority).await;
        let tested = tested.unwrap_or_else(|error| {
            Report::failure(updated.path.clone(), Status::Fail, error.to_string())
        });
        let mut report = Report { lacks_tool: tested.lacks_tool, ..updated }.with_runs_of(&tested);
        if self.review.dump {
            report.dump = tested.dump;
        }
        let errors = tested.diagnostics.into_iter().filter(Diagnostic::is_error);
        report.diagnostics.extend(errors.map(|Diagnostic { line, message, .. }| {
            Diagnostic::error(line, format!("it still fails: {message}"))
        }));
        report
    }

    fn write(&self, report: &mut Report, old: &Snapshot, new: &[u8]) -> Result<bool, RunError> {
        let engine = &self.request.engine;
        let is_wanted = match self.writing {
            Writing::Never => false,
            Writing::Always => true,
            Writing::Change(accepted) => report.change_id == Some(accepted),
            Writing::Save(stamp) => stamp.is_same_write(&old.stamp),
        };
        if !is_wanted {
            return Ok(false);
        }
        match files::replace(&engine.host.scratch, &report.path, old, new, |stamp| {
            engine.memory.note_own_write(&report.path, stamp)
        }) {
            Ok(Replaced::Done) => report.status = Status::Updated,
            Ok(Replaced::Edited) => return Err(RunError::Edited),
            Err(error) => {
                report.status = Status::Refused;
                report.diagnostics.push(Diagnostic::error(
                    None,
                    format!("cannot write it, so it is as it was: {error}"),
                ));
            }
        }
        Ok(report.status == Status::Updated)
    }
}

/// Resolves once the file no longer has this stamp.
async fn edit_of(path: &Path, stamp: Stamp) {
    loop {
        tokio::time::sleep(EDIT_POLL).await;
        if Stamp::of(path) != Some(stamp) {
            return;
        }
    }
}

/// Makes a fault in mirctl cost one file, and gives the message to report for it.
pub(super) async fn catch_panic<T>(work: impl Future<Output = T>) -> Result<T, String> {
    let result = AssertUnwindSafe(work).catch_unwind().await;
    result.map_err(|_| "mirctl has a fault; please report this file".to_owned())
}

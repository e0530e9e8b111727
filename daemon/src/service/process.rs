//! The streaming calls that work through many tests.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use mirctl_proto as proto;
use tokio::sync::mpsc;
use tokio::task::block_in_place;
use tokio::time::{Instant, interval_at};

use super::Sender;
use super::convert;
use super::name_filter::NameFilter;
use super::tally::Tally;
use crate::pipeline::{
    self, ATTEMPTS, Batch, Diff, LastFailed, Order, Purpose, Query, Review, Selection, Survey,
    Writing,
};
use crate::request::Request;
use crate::verdict::Report;

/// Keeps events small enough for a client with default limits.
const REPORTS_FOR_EACH_EVENT: usize = 128;
/// How often an event is sent while no test finishes.
const HEARTBEAT: Duration = Duration::from_secs(1);

pub async fn process(
    request: Arc<Request>,
    message: proto::ProcessRequest,
    sender: Sender<proto::ProcessEvent>,
) -> anyhow::Result<()> {
    let accepted = message
        .accept_change
        .as_deref()
        .map(blake3::Hash::from_slice)
        .transpose()
        .context("accept_change")?;
    let (selection, writing) = match message.mode() {
        proto::Mode::Check => (Selection::Generated, Writing::Never),
        proto::Mode::Update => {
            (Selection::Generated, accepted.map_or(Writing::Always, Writing::Change))
        }
        proto::Mode::Test => (Selection::Runnable, Writing::Never),
    };
    let diff = match message.diff() {
        proto::Diff::None => Diff::None,
        proto::Diff::Full => Diff::Full,
        proto::Diff::WithoutRenaming => Diff::WithoutRenaming,
    };
    let batch = Batch {
        request: request.clone(),
        writing,
        review: Review { diff, stat: message.stat, dump: message.dump },
        order: Order::LongestFirst,
    };
    let paths = convert::paths(&message.paths)?;
    let filter = NameFilter::of(&message)?;
    let last_failed = (selection == Selection::Runnable)
        .then(|| LastFailed::load(request.engine.host.cache.clone()));
    let tally = Tally::new(message.omit_clean);
    let mut progress = Progress { sender, tally, last_failed, total: 0 };
    let (mut warnings, mut runs_tests) = (Vec::new(), selection == Selection::Runnable);
    // After a relink, the tests that were already done are taken again, so that all are of one build.
    loop {
        let failed = progress.last_failed.as_ref().filter(|_| message.last_failed);
        let wanted = |test: &Path| {
            failed.is_none_or(|failed| failed.contains(test)) && filter.admits(&request, test)
        };
        let survey = block_in_place(|| {
            pipeline::budget_for_files(&request, &paths);
            Survey::take_some(&request, &paths, selection, message.only_tests, wanted)
        })?;
        // A mistyped pattern must not look like success.
        ensure!(
            !filter.is_set()
                || message.only_tests
                || message.last_failed
                || !survey.tests.is_empty(),
            "the filter leaves no test; it is matched against names such as CodeGen/X86/a.ll"
        );
        runs_tests |= survey.tests.iter().any(|test| test.purpose == Purpose::Test);
        if !progress.work_through(&batch, survey).await {
            break;
        }
        let Some(tool) = block_in_place(|| request.take_replaced_tool()) else { break };
        let tool = tool.display();
        ensure!(
            warnings.len() < ATTEMPTS,
            "{tool} keeps being replaced; wait for the build to finish, then run this again"
        );
        warnings.push(format!("{tool} was replaced meanwhile, so its tests were taken again"));
        progress.tally.start_over();
    }
    warnings.dedup();
    warnings.extend(request.lit_warning().filter(|_| runs_tests));
    warnings.extend(request.remotes.finish().await);

    // Saved before the caller can start its next command.
    progress.last_failed = None;
    let mut last = progress.event();
    last.summary = Some(proto::Summary {
        warnings,
        toolchains: request.toolchains().into_iter().collect(),
        tool_seconds: request.activity.tool_time.lock().as_secs_f64(),
        remote_hits: *request.activity.remote_hits.lock(),
        ..progress.tally.summary()
    });
    _ = progress.sender.send(Ok(last));
    if request.budget.has_gone_without() {
        tokio::spawn(pipeline::catch_up(request, paths, selection));
    }
    Ok(())
}

/// Tells the caller of each finished test, and of slow ones.
struct Progress {
    sender: Sender<proto::ProcessEvent>,
    tally: Tally,
    /// Only for `test`.
    last_failed: Option<LastFailed>,
    total: u32,
}

impl Progress {
    /// Says whether any test needed more than its cached verdict.
    async fn work_through(&mut self, batch: &Batch, survey: Survey) -> bool {
        let (mut ready, work) = block_in_place(|| batch.triage(survey.tests));
        ready.extend(survey.unreadable);
        self.total = (ready.len() + work.len()) as u32;
        self.send(&mut ready);
        let Some(purpose) = work.first().map(|test| test.purpose) else { return false };
        let (finished, mut reports) = mpsc::unbounded_channel();
        let forward = async {
            let mut heartbeat = interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
            loop {
                tokio::select! {
                    count = reports.recv_many(&mut ready, REPORTS_FOR_EACH_EVENT) => match count {
                        0 => break,
                        _ => self.send(&mut ready),
                    },
                    _ = heartbeat.tick() => {
                        let slow = pipeline::slow_tests(&batch.request, purpose);
                        let slow = slow.into_iter().map(Into::into).collect();
                        _ = self.sender.send(Ok(proto::ProcessEvent { slow, ..self.event() }));
                    }
                }
            }
        };
        tokio::join!(batch.process_all(work, move |report| _ = finished.send(report)), forward);
        true
    }

    fn send(&mut self, ready: &mut Vec<Report>) {
        if let Some(last_failed) = &mut self.last_failed {
            ready.iter().for_each(|report| last_failed.note(report));
        }
        let mut left = self.tally.take(ready.drain(..)).into_iter();
        loop {
            let reports = left.by_ref().take(REPORTS_FOR_EACH_EVENT).collect();
            _ = self.sender.send(Ok(proto::ProcessEvent { reports, ..self.event() }));
            if left.as_slice().is_empty() {
                break;
            }
        }
    }

    fn event(&self) -> proto::ProcessEvent {
        let (done, failures) = (self.tally.files(), self.tally.failures());
        proto::ProcessEvent { done, total: self.total, failures, ..Default::default() }
    }
}

pub async fn outputs(
    request: Arc<Request>,
    message: proto::OutputsRequest,
    sender: Sender<proto::RunOutput>,
) -> anyhow::Result<()> {
    let compile = |pattern: &str| regex::bytes::RegexBuilder::new(pattern).multi_line(true).build();
    let pattern = message
        .pattern
        .as_deref()
        .map(compile)
        .transpose()
        .context("the pattern is not a regular expression")?;
    let query = Arc::new(Query {
        run: message.run.map(|run| run as usize),
        function: message.function,
        pattern,
    });
    let mut survey = block_in_place(|| {
        Survey::take(&request, &convert::paths(&message.paths)?, Selection::Both, false)
    })?;
    for Report { path, diagnostics, .. } in survey.unreadable {
        _ = sender.send(Ok(convert::run_output(
            &path,
            pipeline::RunOutput { diagnostics, ..Default::default() },
        )));
    }
    survey.tests.sort_by(|a, b| a.path.cmp(&b.path));
    let batch = Batch::new(request.clone(), Order::LongestFirst);
    let work = |test, priority| {
        let (request, query, sender) = (request.clone(), query.clone(), sender.clone());
        async move {
            for output in pipeline::outputs(&request, &test, &query, priority).await {
                _ = sender.send(Ok(convert::run_output(&test.path, output)));
            }
        }
    };
    batch.for_each(survey.tests, work).await;
    let warnings = request.remotes.finish().await;
    if !warnings.is_empty() {
        _ = sender.send(Ok(proto::RunOutput { warnings, ..Default::default() }));
    }
    Ok(())
}

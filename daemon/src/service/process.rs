//! The streaming calls that work through many tests.

use std::sync::Arc;

use anyhow::Context;
use mirctl_proto as proto;
use tokio::sync::mpsc;
use tokio::task::block_in_place;

use super::Sender;
use super::convert::{self, Tally};
use crate::pipeline::{
    self, Batch, Diff, Order, Query, Report, Review, Selection, Survey, Writing,
};
use crate::request::Request;

/// Keeps events small enough for a client with default limits.
const REPORTS_FOR_EACH_EVENT: usize = 128;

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
        review: Review { diff, stat: message.stat },
        order: Order::LongestFirst,
    };
    let (mut ready, work) = block_in_place(|| {
        let survey = Survey::take(
            &request,
            &convert::paths(&message.paths)?,
            selection,
            message.only_tests,
        )?;
        let (mut ready, work) = batch.triage(survey.tests);
        ready.extend(survey.unreadable);
        anyhow::Ok((ready, work))
    })?;

    let total = (ready.len() + work.len()) as u32;
    let mut tally = Tally::new(message.omit_clean);
    let mut send = |reports: Vec<Report>| {
        let mut left = tally.take(reports).into_iter();
        loop {
            let reports = left.by_ref().take(REPORTS_FOR_EACH_EVENT).collect();
            let event = proto::ProcessEvent { reports, done: tally.files(), total, summary: None };
            _ = sender.send(Ok(event));
            if left.as_slice().is_empty() {
                break;
            }
        }
    };
    send(std::mem::take(&mut ready));
    let (finished, mut reports) = mpsc::unbounded_channel();
    let forward = async {
        while reports.recv_many(&mut ready, REPORTS_FOR_EACH_EVENT).await > 0 {
            send(std::mem::take(&mut ready));
        }
    };
    tokio::join!(batch.process_all(work, move |report| _ = finished.send(report)), forward);

    let summary = proto::Summary {
        warnings: request.remotes.finish().await,
        toolchains: request.toolchains().into_iter().collect(),
        tool_seconds: request.tool_time.lock().as_secs_f64(),
        ..tally.summary()
    };
    _ = sender.send(Ok(proto::ProcessEvent {
        reports: Vec::new(),
        done: total,
        total,
        summary: Some(summary),
    }));
    Ok(())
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

//! The streaming call that compares two compilers.

use std::cmp::Reverse;
use std::path::Path;
use std::sync::Arc;

use anyhow::bail;
use mirctl_checks::review::{ChangedFunction, Figure, Metric};
use mirctl_proto::{self as proto, encode_path};
use tokio::task::block_in_place;

use super::{Sender, convert};
use crate::pipeline::{
    Base, Batch, Comparer, Gap, GapKind, Order, Selection, Survey, TestComparison,
};
use crate::request::Request;

pub async fn compare(
    request: Arc<Request>,
    message: proto::CompareRequest,
    sender: Sender<proto::CompareEvent>,
) -> anyhow::Result<()> {
    let base = match &message.base {
        Some(path) => Base::Named(convert::path(path)?),
        None => Base::Earlier(message.builds_ago.max(1) as usize),
    };
    let comparer = Arc::new(Comparer::new(request.clone(), base));
    let Survey { mut tests, unreadable } = block_in_place(|| {
        let paths = convert::paths(&message.paths)?;
        let survey = Survey::take(&request, &paths, Selection::Runnable, false)?;
        survey.tests.iter().try_for_each(|test| comparer.check_base(test))?;
        anyhow::Ok(survey)
    })?;
    let total = (tests.len() + unreadable.len()) as u32;
    let event = move |path: &Path, result| proto::CompareEvent {
        test: Some(test_comparison(path, result)),
        total,
        ..Default::default()
    };
    for mut report in unreadable {
        let why = report.diagnostics.pop().map(|why| why.message).unwrap_or_default();
        _ = sender.send(Ok(event(&report.path, TestComparison::cannot_run(None, why))));
    }
    tests.sort_by_key(|test| Reverse(test.stamp.size()));
    let work = |test, priority| {
        let (comparer, sender) = (comparer.clone(), sender.clone());
        async move {
            let result = comparer.compare(&test, priority).await;
            _ = sender.send(Ok(event(&test.path, result)));
        }
    };
    Batch::new(request.clone(), Order::LongestFirst).for_each(tests, work).await;
    if let Some(tool) = block_in_place(|| comparer.replaced_tool()) {
        bail!("{} was replaced meanwhile; wait for the build, then run this again", tool.display());
    }
    let summary = proto::CompareSummary {
        bases: comparer.describe_bases().into_iter().collect(),
        toolchains: request.toolchains().into_iter().collect(),
        warnings: request.lit_warning().into_iter().chain(request.remotes.finish().await).collect(),
    };
    _ = sender.send(Ok(proto::CompareEvent { test: None, total, summary: Some(summary) }));
    Ok(())
}

fn test_comparison(path: &Path, result: TestComparison) -> proto::TestComparison {
    let runs = result.runs.into_iter().map(|run| proto::RunComparison {
        line: run.line as u32,
        target: run.target,
        totals: run.comparison.totals.into_iter().map(figure).collect(),
        changed: run.comparison.changed.into_iter().map(changed_function).collect(),
        neutral: run.comparison.neutral,
        unmatched: run.comparison.unmatched,
    });
    proto::TestComparison {
        path: encode_path(path),
        runs: runs.collect(),
        gaps: result.gaps.into_iter().map(gap).collect(),
        compiled: result.compiled,
        cached: result.cached,
    }
}

fn changed_function(function: ChangedFunction) -> proto::ChangedFunction {
    proto::ChangedFunction {
        name: function.name,
        figures: function.figures.into_iter().map(figure).collect(),
        added: convert::opcode_counts(function.added),
        removed: convert::opcode_counts(function.removed),
    }
}

fn figure((metric, Figure { base, new, functions }): (Metric, Figure)) -> proto::Figure {
    let metric = match metric {
        Metric::Instructions => proto::Metric::Instructions,
        Metric::Spills => proto::Metric::Spills,
        Metric::Reloads => proto::Metric::Reloads,
        Metric::StackBytes => proto::Metric::StackBytes,
        Metric::Vgprs => proto::Metric::Vgprs,
        Metric::Agprs => proto::Metric::Agprs,
        Metric::Sgprs => proto::Metric::Sgprs,
        Metric::ScratchBytes => proto::Metric::ScratchBytes,
        Metric::Occupancy => proto::Metric::Occupancy,
        Metric::CodeBytes => proto::Metric::CodeBytes,
    };
    proto::Figure { metric: metric.into(), base, new, functions }
}

fn gap(Gap { line, kind, message }: Gap) -> proto::Gap {
    use proto::gap::Kind;
    let kind = match kind {
        GapKind::NewFails => Kind::NewFails,
        GapKind::BaseFails => Kind::BaseFails,
        GapKind::BothFail => Kind::BothFail,
        GapKind::BaseNotCached => Kind::BaseNotCached,
        GapKind::CannotRun => Kind::CannotRun,
    };
    proto::Gap { line: line.map(|line| line as u32), kind: kind.into(), message }
}

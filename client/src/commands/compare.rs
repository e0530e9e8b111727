//! `compare`.

use std::time::Instant;

use mirctl_proto::{CompareRequest, ProcessEvent, encode_path};

use super::batch;
use crate::cli::{CompareArgs, CompareFormat, OutputArgs};
use crate::report::comparison::{Comparison, json, markdown, text};
use crate::report::{self, Reporter};
use crate::{Outcome, connection, paths};

pub async fn compare(args: &CompareArgs) -> anyhow::Result<Outcome> {
    let begun = Instant::now();
    let mut settings = args.remote.add_to(args.tools.settings()?)?;
    let (tests, namer) = batch::resolve(&args.paths, &mut settings)?;
    let base = args.base.as_deref().map(paths::absolute).transpose()?;
    let request = CompareRequest {
        settings: Some(settings),
        paths: tests.iter().map(|path| encode_path(path)).collect(),
        base: base.as_deref().map(encode_path),
        builds_ago: args.builds_ago,
    };
    let reporter = Reporter::new(OutputArgs::default(), namer, args.format != CompareFormat::Text);
    let answer = connection::call(async |mut client| {
        let mut events = client.compare(connection::request(request.clone())).await?.into_inner();
        let mut tests = Vec::new();
        while let Some(event) = events.message().await? {
            tests.extend(event.test);
            let (done, total) = (tests.len() as u32, event.total);
            reporter.progress(&ProcessEvent { done, total, ..Default::default() });
            if let Some(summary) = event.summary {
                return Ok((tests, summary));
            }
        }
        Err(connection::cut_short())
    });
    let answer = answer.await;
    reporter.clear_progress();
    let (mut tests, summary) = answer?;
    tests.sort_by(|a, b| a.path.cmp(&b.path));

    let comparison = Comparison::of(&tests, &summary, &reporter.namer);
    let page = match args.format {
        CompareFormat::Text => text(&comparison, args.top),
        CompareFormat::Json => json(&comparison),
        CompareFormat::Markdown => markdown(&comparison, args.top),
    };
    args.pager.show(page.as_bytes())?;
    report::warn(&summary.warnings);
    let (compiled, cached) = tests
        .iter()
        .fold((0, 0), |(compiled, cached), test| (compiled + test.compiled, cached + test.cached));
    let seconds = begun.elapsed().as_secs_f64();
    let counts = comparison.counts();
    reporter.print(&format!("{counts}; {compiled} compiled, {cached} cached; {seconds:.2} s\n"));
    Ok(Outcome::findings_if(!comparison.is_complete()))
}

//! `watch`, `unwatch` and `status`.

use std::io::{Write, stderr, stdout};
use std::path::PathBuf;
use std::time::Duration;

use mirctl_proto::{
    FileStatus, Report, StatusRequest, UnwatchRequest, WatchRequest, Watches, decode_path,
};

use crate::Outcome;
use crate::cli::{Format, StatusArgs, WatchArgs};
use crate::connection::{self, Client, request};
use crate::paths::{self, Namer};
use crate::report::{Changes, MANY_PENDING, Reporter, printable};

/// How long `status --wait` waits before it says what for.
const FIRST_PAUSE: Duration = Duration::from_secs(5);

pub async fn watch(args: &WatchArgs) -> anyhow::Result<Outcome> {
    let message = WatchRequest {
        settings: Some(args.tools.settings()?),
        folders: paths::encode(&args.folders)?,
        write: args.write,
    };
    let watches =
        connection::call(async |mut client| Ok(client.watch(request(message.clone())).await?))
            .await?;
    write!(stdout(), "{}", describe(watches.get_ref()))?;
    Ok(Outcome::AllWell)
}

pub async fn unwatch(folders: &[PathBuf]) -> anyhow::Result<Outcome> {
    let message = UnwatchRequest { folders: paths::encode(folders)? };
    let watches =
        connection::call(async |mut client| Ok(client.unwatch(request(message.clone())).await?))
            .await?;
    write!(stdout(), "{}", describe(watches.get_ref()))?;
    Ok(Outcome::AllWell)
}

pub fn describe(watches: &Watches) -> String {
    if watches.entries.is_empty() {
        return "nothing is watched; start with `mirctl watch DIR`\n".to_owned();
    }
    let lines = watches.entries.iter().map(|watch| {
        let (folder, bin) =
            (decode_path(&watch.folder).display(), decode_path(&watch.llvm_bin).display());
        let writing = if watch.write { ", writing on save" } else { "" };
        let problem = watch
            .problem
            .as_ref()
            .map(|problem| format!("  warning: {problem}\n"))
            .unwrap_or_default();
        format!("watching {folder} with the tools in {bin}{writing}\n{problem}")
    });
    printable(&lines.collect::<String>()).into_owned()
}

pub async fn status(args: &StatusArgs) -> anyhow::Result<Outcome> {
    let is_text = args.output.format == Format::Text;
    let message = StatusRequest {
        paths: paths::encode(&args.paths)?,
        wait: args.wait,
        follow: args.follow,
        failing: args.failing.choice(),
        omit_clean: is_text && !args.output.verbose,
    };
    connection::call(async |mut client| {
        let mut reporter = Reporter::new(args.output, Namer::like(&args.paths), false);
        let mut events = client.status(request(message.clone())).await?.into_inner();
        let mut outcome = Outcome::AllWell;
        let mut is_waiting = args.wait;
        // Programs get every event.
        let mut changes = message.omit_clean.then(Changes::default);
        while let Some(event) = tokio::select! {
            event = events.message() => event?,
            error = name_pending(client.clone(), &message, &reporter), if is_waiting => return Err(error),
        } {
            is_waiting = false;
            let Some(summary) = event.summary else {
                follow(&event.reports, changes.as_mut(), &reporter, args.output.quiet)?;
                continue;
            };
            if let Some(changes) = &mut changes {
                event.reports.iter().for_each(|report| _ = changes.is_news(report));
                changes.milestone();
            }
            let watches = event.watches.unwrap_or_default();
            if !args.output.quiet || has_trouble(&watches) {
                reporter.print(&describe(&watches));
            }
            // After a relink, every test is pending.
            let is_brief = !args.output.verbose
                && event
                    .reports
                    .iter()
                    .filter(|report| report.status() == FileStatus::Pending)
                    .count()
                    > MANY_PENDING;
            let listed = event
                .reports
                .iter()
                .filter(|report| !is_brief || report.status() != FileStatus::Pending);
            listed.for_each(|report| reporter.announce(report));
            if !watches.entries.is_empty() {
                reporter.shows_runs = false;
                outcome = reporter.finish(&event.reports, &summary);
            }
        }
        Ok(outcome)
    })
    .await
}

/// Whether the watches may be missing something.
fn has_trouble(watches: &Watches) -> bool {
    watches.entries.is_empty() || watches.entries.iter().any(|watch| watch.problem.is_some())
}

/// Prints one event of `status --follow`. With `changes`, it prints only the news.
fn follow(
    reports: &[Report],
    changes: Option<&mut Changes>,
    reporter: &Reporter,
    is_quiet: bool,
) -> std::io::Result<()> {
    let Some(changes) = changes else {
        return reports.iter().try_for_each(|report| reporter.follow(report));
    };
    // A cause is told once for each save or build, not once for all time.
    if changes.is_settled() {
        reporter.forget_causes();
    }
    let mut news = reports.iter().filter(|report| changes.is_news(report));
    news.try_for_each(|report| reporter.follow(report))?;
    match changes.milestone() {
        Some(line) if !is_quiet => stdout().write_all(line.as_bytes()),
        _ => Ok(()),
    }
}

/// Says what `status --wait` is waiting for, at doubling intervals. Ends only with an error.
async fn name_pending(
    mut client: Client,
    waiting: &StatusRequest,
    reporter: &Reporter,
) -> anyhow::Error {
    let message = StatusRequest { wait: false, follow: false, omit_clean: true, ..waiting.clone() };
    let mut pause = FIRST_PAUSE;
    loop {
        tokio::time::sleep(pause).await;
        pause *= 2;
        let look =
            async { client.status(request(message.clone())).await?.into_inner().message().await };
        let reports = match look.await {
            Ok(event) => event.unwrap_or_default().reports,
            Err(status) => return status.into(),
        };
        let mut pending = reports.iter().filter(|report| report.status() == FileStatus::Pending);
        if let Some(first) = pending.next() {
            let others = Some(pending.count()).filter(|count| *count > 0);
            let others = others.map(|count| format!(" and {count} more")).unwrap_or_default();
            let line =
                format!("waiting for {}{others}", reporter.namer.name(&first.path).display());
            _ = writeln!(stderr(), "{}", printable(&line));
        }
    }
}

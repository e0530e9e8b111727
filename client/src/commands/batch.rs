//! `update`, `check` and `test`.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use mirctl_proto::{
    Diff, FileStatus, Mode, ProcessRequest, Report, Settings, StatusCount, Summary, encode_path,
};

use crate::build_tree::BuildTrees;
use crate::cli::{BatchArgs, CheckArgs, Format, TestArgs};
use crate::paths::Namer;
use crate::report::{self, Reporter};
use crate::{Outcome, connection, git, paths};

/// What a file that has just been updated is found to be, without and with `--failing`.
const CURRENT: [FileStatus; 2] = [FileStatus::Unchanged, FileStatus::Pass];

/// The reports, by path, and their sum.
pub struct Results {
    pub reports: Vec<Report>,
    pub summary: Summary,
}

pub async fn regenerate(args: &CheckArgs, mode: Mode) -> anyhow::Result<Outcome> {
    let shows_diff = args.diff || args.hide_renaming;
    let (request, mut reporter) = regeneration(args, mode, shows_diff)?;
    // The summary of changes comes first, and names every changed file itself.
    (reporter.is_silent, reporter.lists_changed) = (args.stat, !args.stat);
    let results = process(request, &reporter).await?;
    let is_json = args.batch.output.format == Format::Json;
    if let Some(patch) = &args.patch {
        write_file(patch, |file| report::write_patch(file, &results.reports, false))?;
    }
    if shows_diff && !is_json {
        args.pager.show(&report::patch(&results.reports)?)?;
    }
    if args.stat && !is_json {
        let stat = report::stat(&results.reports, &reporter.namer);
        match shows_diff {
            // Standard output holds the patch alone.
            true => reporter.print(&stat),
            false => args.pager.show(report::printable(&stat).as_bytes())?,
        }
        reporter.is_silent = false;
        results.reports.iter().for_each(|report| reporter.announce(report));
    }
    Ok(reporter.finish(&results.reports, &results.summary))
}

pub fn regeneration(
    args: &CheckArgs,
    mode: Mode,
    shows_diff: bool,
) -> anyhow::Result<(ProcessRequest, Reporter)> {
    let given = [&args.batch.paths[..], &args.generator.script.swallowed_paths].concat();
    let (mut request, reporter) = prepare(&args.batch, &given, mode, shows_diff)?;
    request.settings = request.settings.map(|settings| Settings {
        failing: args.failing.choice(),
        ..args.generator.add_to(settings)
    });
    request.stat = args.stat;
    request.set_diff(match shows_diff || args.patch.is_some() {
        true if args.hide_renaming => Diff::WithoutRenaming,
        true => Diff::Full,
        false => Diff::None,
    });
    Ok((request, reporter))
}

pub async fn test(args: &TestArgs) -> anyhow::Result<Outcome> {
    let (mut request, mut reporter) = prepare(&args.batch, &args.batch.paths, Mode::Test, false)?;
    request.omit_clean &= args.junit.is_none();
    request.dump |= args.junit.is_some();
    (request.filter, request.filter_out) = (args.filter.clone(), args.filter_out.clone());
    request.last_failed = args.last_failed;
    if args.last_failed {
        reporter.if_no_tests = "none of these tests is known to have failed";
    }
    if let Some((folder, settings)) = args.keep_tmp.as_ref().zip(request.settings.as_mut()) {
        std::fs::create_dir_all(folder)
            .with_context(|| format!("{}: cannot make this folder", folder.display()))?;
        settings.keep_temporaries = Some(encode_path(&paths::absolute(folder)?));
    }
    let results = process(request, &reporter).await?;
    if let Some(junit) = &args.junit {
        write_file(junit, |file| report::write_junit(file, &results.reports, &reporter.namer))?;
    }
    Ok(reporter.finish(&results.reports, &results.summary))
}

/// The absolute paths of the tests and folders that some arguments mean. A path in a build tree also
/// chooses that build.
pub fn resolve(
    given: &[PathBuf],
    settings: &mut Settings,
) -> anyhow::Result<(Vec<PathBuf>, Namer)> {
    let mut paths = paths::expand(given)?;
    let namer = Namer::like(&paths);
    let mut build_trees = BuildTrees::default();
    for path in &mut paths {
        *path = paths::absolute(path)?;
        if let Some(source) = build_trees.source_of(path) {
            settings.working_folder = Some(encode_path(&std::mem::replace(path, source)));
        }
    }
    Ok((paths, namer))
}

fn prepare(
    args: &BatchArgs,
    given: &[PathBuf],
    mode: Mode,
    shows_diff: bool,
) -> anyhow::Result<(ProcessRequest, Reporter)> {
    let mut settings = args.remote.add_to(args.tools.settings()?)?;
    let (mut paths, namer) = resolve(given, &mut settings)?;
    if let Some(revision) = &args.changed {
        let scope = if given.is_empty() { vec![git::top_folder(".".as_ref())?] } else { paths };
        paths = scope
            .iter()
            .map(|path| git::changed_files(path, revision))
            .collect::<anyhow::Result<Vec<_>>>()?
            .concat();
    }
    // Old warnings on a folder's unchanged tests would bury the news.
    let omit_clean = args.output.format != Format::Json
        && !args.output.verbose
        && paths.iter().any(|path| path.is_dir());
    let request = ProcessRequest {
        settings: Some(settings),
        mode: mode.into(),
        paths: paths.iter().map(|path| encode_path(path)).collect(),
        only_tests: args.changed.is_some(),
        omit_clean,
        dump: args.output.verbose || args.output.format == Format::Json,
        ..Default::default()
    };
    let mut reporter = Reporter::new(args.output, namer, shows_diff);
    reporter.explains_unsupported = paths.len() == 1 && paths[0].is_file();
    Ok((request, reporter))
}

/// Reports each file as it is finished. Finishes the job with a new daemon if the first dies.
pub async fn process(request: ProcessRequest, reporter: &Reporter) -> anyhow::Result<Results> {
    let mut reports = BTreeMap::<Vec<u8>, Report>::new();
    let summary = connection::call(async |mut client| {
        let mut events = client.process(connection::request(request.clone())).await?.into_inner();
        while let Some(mut event) = events.message().await? {
            for report in std::mem::take(&mut event.reports) {
                let earlier = reports.get(&report.path).map(Report::status);
                let stays_updated =
                    earlier == Some(FileStatus::Updated) && CURRENT.contains(&report.status());
                if earlier != Some(report.status()) && !stays_updated {
                    reporter.announce(&report);
                }
                if !stays_updated {
                    reports.insert(report.path.clone(), report);
                }
            }
            reporter.progress(&event);
            if let Some(summary) = event.summary {
                return Ok(summary);
            }
        }
        Err(connection::cut_short())
    });
    let summary = summary.await;
    reporter.clear_progress();
    let mut results = Results { reports: reports.into_values().collect(), summary: summary? };
    results.count_updates(&CURRENT);
    Ok(results)
}

impl Results {
    /// Counts as updated the files that were written outside the summary's request, which took
    /// them for one of `others`.
    pub fn count_updates(&mut self, others: &[FileStatus]) {
        let updated =
            self.reports.iter().filter(|report| report.status() == FileStatus::Updated).count()
                as u32;
        let mut counts: BTreeMap<_, _> =
            self.summary.counts.iter().map(|count| (count.status(), count.files)).collect();
        let mut uncounted =
            updated.saturating_sub(counts.insert(FileStatus::Updated, updated).unwrap_or_default());
        for other in others {
            let files = counts.entry(*other).or_default();
            let moved = uncounted.min(*files);
            (*files, uncounted) = (*files - moved, uncounted - moved);
        }
        let counts = counts.into_iter().filter(|(_, files)| *files > 0);
        self.summary.counts =
            counts.map(|(status, files)| StatusCount { status: status.into(), files }).collect();
    }
}

fn write_file(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>,
) -> anyhow::Result<()> {
    let written = std::fs::File::create(path)
        .map(BufWriter::new)
        .and_then(|mut file| write(&mut file).and(file.flush()));
    written.with_context(|| format!("{}: cannot write it", path.display()))
}

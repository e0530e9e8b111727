//! Handles one saved file, and remembers why a save was not regenerated, for `status` to show.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::slice;
use std::sync::Arc;

use mirctl_checks::Diagnostic;
use parking_lot::Mutex;
use tokio::task::{block_in_place, spawn_blocking};

use super::Watch;
use crate::engine::Engine;
use crate::files::Stamp;
use crate::git;
use crate::pipeline::{self, Batch, Order, Selection, Survey, Writing};
use crate::schedule::{Class, Priority};
use crate::verdict::{Report, Status};

/// The saves that `--write` left as they were, each with the reason.
#[derive(Default)]
pub struct UnwrittenSaves(Mutex<HashMap<PathBuf, (Stamp, String)>>);

impl UnwrittenSaves {
    pub fn add(&self, path: &Path, stamp: Stamp, reason: String) {
        self.0.lock().insert(path.to_owned(), (stamp, reason));
    }

    /// Adds a warning to the report of a stale test, if its file is still such a save.
    pub fn explain(&self, report: &mut Report, now: &Stamp) {
        let saves = self.0.lock();
        if let Some((_, reason)) =
            saves.get(&report.path).filter(|(stamp, _)| stamp.is_same_write(now))
            && report.status == Status::Stale
        {
            let message = format!("not regenerated on save: {reason}; run `mirctl update` on it");
            report.diagnostics.push(Diagnostic::warning(None, message));
        }
    }
}

/// Evaluates a file that was saved with `stamp`, and regenerates it if the watch writes. One that
/// git wrote is left to the background sweep.
pub async fn handle_save(
    engine: &Arc<Engine>,
    watch: &Watch,
    path: &PathBuf,
    stamp: Stamp,
) -> anyhow::Result<()> {
    let (file, environment) = (path.clone(), watch.registration.settings.environment.clone());
    let by_git = spawn_blocking(move || git::has_written(&file, &stamp, &environment)).await?;
    if by_git.map_err(|error| error.context("cannot tell whether git wrote it"))? {
        watch.leave_unwritten(path, stamp, "git seems to have written it".to_owned());
        return Ok(());
    }
    let writing = if watch.registration.write { Writing::Save(stamp) } else { Writing::Never };
    let batch = Batch { writing, ..Batch::new(watch.request(engine)?, Order::LongestFirst) };
    let survey = block_in_place(|| {
        pipeline::budget_for_files(&batch.request, slice::from_ref(path));
        Survey::take(&batch.request, slice::from_ref(path), Selection::Both, true)
    })?;
    for test in survey.tests {
        // A failed write is in this report only: the verdict on the text is still `Stale`.
        let mut report = batch.process(test, Priority::first(Class::Save)).await;
        if let Some(cause) = report.diagnostics.pop().filter(|_| report.status == Status::Refused) {
            watch.leave_unwritten(path, stamp, cause.message);
        }
    }
    Ok(())
}

//! What the watches know, looked up afresh from the files and the cached verdicts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::{Watch, Watches, real_or_given};
use crate::pipeline::{Selection, Survey};
use crate::request::Request;
use crate::settings::{Policy, Settings};
use crate::verdict::{Report, Status};

#[derive(Default)]
pub struct StatusSnapshot {
    pub reports: BTreeMap<PathBuf, Report>,
    pub toolchains: BTreeSet<String>,
    pub warnings: BTreeSet<String>,
    /// A save is being handled, so a stale test may be about to be written.
    is_saving: bool,
}

impl StatusSnapshot {
    /// Blocks. No `paths` means every watched file. `failing` is as in [`Settings`].
    pub fn take(watches: &Watches, paths: &[PathBuf], failing: Option<bool>) -> StatusSnapshot {
        let mut snapshot = StatusSnapshot::default();
        let paths: Vec<_> = paths.iter().map(|path| real_or_given(path)).collect();
        for watch in watches.list() {
            let folder = &watch.registration.folder;
            let scope = match paths.is_empty() || paths.iter().any(|path| folder.starts_with(path))
            {
                true => vec![folder.clone()],
                false => paths.iter().filter(|path| path.starts_with(folder)).cloned().collect(),
            };
            if let Err(error) = snapshot.add(watches, &watch, &scope, failing) {
                snapshot.reports.insert(
                    folder.clone(),
                    Report::failure(folder.clone(), Status::Refused, format!("{error:#}")),
                );
            }
        }
        snapshot
    }

    fn add(
        &mut self,
        watches: &Watches,
        watch: &Watch,
        scope: &[PathBuf],
        failing: Option<bool>,
    ) -> anyhow::Result<()> {
        self.is_saving |= watch.saves.try_write().is_err();
        let settings = Settings { failing, ..watch.registration.settings.clone() };
        let request = Request::new(watches.engine.clone(), settings, Policy::Unattended)?;
        let survey = Survey::take(&request, scope, Selection::Status, true)?;
        if survey.tests.iter().any(|test| test.known.is_none()) {
            // Events are only hints, and one may have been missed.
            watch.sweep_wanted.notify_one();
        }
        let reports = survey.tests.into_iter().map(|test| match test.known {
            Some(mut report) => {
                watch.unwritten.explain(&mut report, &test.stamp);
                *report
            }
            None => Report::new(test.path, Status::Pending),
        });
        self.reports
            .extend(reports.chain(survey.unreadable).map(|report| (report.path.clone(), report)));
        self.warnings.extend(request.lit_warning());
        self.toolchains.extend(request.toolchains());
        Ok(())
    }

    pub fn is_settled(&self) -> bool {
        !self.is_saving && self.reports.values().all(|report| report.status != Status::Pending)
    }

    pub fn changes_since(&self, earlier: &StatusSnapshot) -> Vec<Report> {
        let is_as_before = |report: &Report| {
            let before = earlier.reports.get(&report.path);
            before.is_some_and(|before| {
                (before.status, &before.diagnostics) == (report.status, &report.diagnostics)
            })
        };
        let changed = self.reports.values().filter(|report| !is_as_before(report)).cloned();
        let removed = earlier.reports.keys().filter(|path| !self.reports.contains_key(*path));
        changed.chain(removed.map(|path| Report::new(path.clone(), Status::Removed))).collect()
    }
}

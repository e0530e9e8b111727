//! Counts reports on their way out.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use mirctl_proto as proto;

use crate::verdict::{Report, Status};

#[derive(Default)]
pub struct Tally {
    omit_clean: bool,
    counts: BTreeMap<Status, u32>,
    summary: proto::Summary,
    /// The last status sent for each file that was not clean.
    unclean: HashMap<PathBuf, Status>,
}

impl Tally {
    pub fn new(omit_clean: bool) -> Tally {
        Tally { omit_clean, ..Tally::default() }
    }

    /// Gives the reports that are to be sent.
    pub fn take(&mut self, reports: impl IntoIterator<Item = Report>) -> Vec<proto::Report> {
        reports.into_iter().filter_map(|report| self.count(report)).collect()
    }

    fn count(&mut self, mut report: Report) -> Option<proto::Report> {
        let earlier =
            if self.unclean.is_empty() { None } else { self.unclean.remove(&report.path) };
        let stays_updated = earlier == Some(Status::Updated)
            && matches!(report.status, Status::Unchanged | Status::Pass);
        if stays_updated {
            report.status = Status::Updated;
        }
        if !report.status.is_clean() {
            self.unclean.insert(report.path.clone(), report.status);
        }
        *self.counts.entry(report.status).or_default() += 1;
        self.summary.compiled += report.compiled;
        self.summary.cached += report.cached;
        self.summary.beyond_mirctl += u32::from(report.is_beyond_mirctl());
        self.summary.by_scripts += u32::from(report.author.script().is_some());
        self.summary.lacking_tools += u32::from(report.lacks_tool);
        self.summary.passing_as_they_are += u32::from(report.passes_as_it_is);
        self.summary.still_failing +=
            u32::from(report.status == Status::Updated && report.has_error());
        let is_omitted = self.omit_clean && report.status.is_clean() && earlier.is_none();
        let has_warnings = report.status == Status::Unchanged && !report.diagnostics.is_empty();
        self.summary.omitted_with_warnings += u32::from(is_omitted && has_warnings);
        (!is_omitted && !stays_updated).then(|| report.into())
    }

    /// Prepares to count every file again. A later report then replaces the one that was sent.
    pub fn start_over(&mut self) {
        self.counts.clear();
        self.summary = proto::Summary { compiled: self.summary.compiled, ..Default::default() };
    }

    pub fn files(&self) -> u32 {
        self.counts.values().sum()
    }

    /// How many files have failed or been refused.
    pub fn failures(&self) -> u32 {
        let failing = [Status::Fail, Status::Xpass, Status::Refused];
        failing.iter().filter_map(|status| self.counts.get(status)).sum()
    }

    pub fn summary(self) -> proto::Summary {
        let count = |(status, files)| proto::StatusCount {
            status: proto::FileStatus::from(status).into(),
            files,
        };
        proto::Summary { counts: self.counts.into_iter().map(count).collect(), ..self.summary }
    }
}

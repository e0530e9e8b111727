//! `status --follow`: picks out of the watches' events those that are news to a person.

use std::collections::{HashMap, HashSet};

use mirctl_proto::{FileStatus, Report};

/// With more pending files than this, as after a relink, they are counted and not named.
pub const MANY_PENDING: usize = 20;

/// What has been said of the watched files so far.
#[derive(Default)]
pub struct Changes {
    /// The last report of each file that needs attention.
    unclean: HashMap<Vec<u8>, Report>,
    pending: HashSet<Vec<u8>>,
    /// Many files have been pending, and some still are.
    is_busy: bool,
}

impl Changes {
    /// Takes a report in, and says whether the file is now other than it was last said to be.
    pub fn is_news(&mut self, report: &Report) -> bool {
        use FileStatus::{Pass, Pending, Removed, Unchanged, Unsupported, Xfail};
        if report.status() == Pending {
            self.pending.insert(report.path.clone());
            return false;
        }
        self.pending.remove(&report.path);
        match report.status() {
            Unchanged | Pass | Xfail | Unsupported | Removed => {
                self.unclean.remove(&report.path).is_some()
            }
            _ => self.unclean.insert(report.path.clone(), report.clone()).is_none_or(|before| {
                (before.status, &before.diagnostics) != (report.status, &report.diagnostics)
            }),
        }
    }

    pub fn is_settled(&self) -> bool {
        self.pending.is_empty()
    }

    /// A line for when work on many files has just begun or ended.
    pub fn milestone(&mut self) -> Option<String> {
        let was_busy = self.is_busy;
        self.is_busy = self.pending.len() > if was_busy { 0 } else { MANY_PENDING };
        let findings = self.unclean.values().filter(|report| report.status().is_finding());
        match (was_busy, self.is_busy) {
            (false, true) => Some(format!("checking {} tests\n", self.pending.len())),
            (true, false) => Some(format!("all checked; {} stale or failing\n", findings.count())),
            _ => None,
        }
    }
}

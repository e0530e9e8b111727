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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relink_is_told_in_two_lines_and_the_tests_that_it_changed() {
        let mut changes = Changes::default();
        let mut news_of = |status: fn(u8) -> FileStatus| {
            let report =
                |id| Report { path: vec![id], status: status(id).into(), ..Report::default() };
            let news: Vec<u8> = (0..30).filter(|&id| changes.is_news(&report(id))).collect();
            (news, changes.milestone().unwrap_or_default())
        };
        news_of(|id| if id < 2 { FileStatus::Stale } else { FileStatus::Pass });
        assert_eq!(news_of(|_| FileStatus::Pending), (vec![], "checking 30 tests\n".into()));
        assert_eq!(
            news_of(|id| if id == 1 || id == 2 { FileStatus::Stale } else { FileStatus::Pass }),
            (vec![0, 2], "all checked; 2 stale or failing\n".into())
        );
    }
}

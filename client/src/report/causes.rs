//! Tells each cause of failure once, and then only names the other files that have it.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use mirctl_proto::{Cause, Report};

use super::{counted, place};
use crate::paths::Namer;

/// How many of FileCheck's mismatches are shown in full. They are alike, but seldom the same.
const MISMATCHES_IN_FULL: usize = 3;
/// How many files are named for each cause.
const NAMED: usize = 10;
const DETAIL_WIDTH: usize = 100;

/// The causes that have been told so far.
#[derive(Default)]
pub struct Causes {
    /// By the cause's id.
    told: HashMap<Vec<u8>, Told>,
}

#[derive(Default)]
struct Told {
    paths: Vec<Vec<u8>>,
    /// Of the first of them.
    detail: String,
}

impl Causes {
    /// Whether this report is to be shown in full. If so, it is taken as shown.
    pub fn is_news(&mut self, report: &Report) -> bool {
        let Some(Cause { id, detail, is_mismatch }) = &report.cause else { return true };
        let new = || Told { paths: Vec::new(), detail: detail.clone() };
        let told = self.told.entry(id.clone()).or_insert_with(new);
        let is_news = told.paths.len() < if *is_mismatch { MISMATCHES_IN_FULL } else { 1 };
        told.paths.extend(is_news.then(|| report.path.clone()));
        is_news
    }

    /// For each cause, counts and names the files that were not shown. The most common comes last.
    pub fn recap(&self, reports: &[Report], namer: &Namer) -> String {
        let mut withheld = BTreeMap::<_, Vec<_>>::new();
        for report in reports {
            if let Some(cause) = &report.cause
                && self.told.get(&cause.id).is_some_and(|told| !told.paths.contains(&report.path))
            {
                withheld.entry(&cause.id).or_default().push((report, cause));
            }
        }
        let mut groups: Vec<_> = withheld.into_values().collect();
        groups.sort_by_key(Vec::len);
        let mut text = String::new();
        for group in groups {
            let ((_, cause), count) = (group[0], counted(group.len(), "more test"));
            let told = &self.told[&cause.id];
            let first = namer.name(&told.paths[0]).display();
            _ = match cause.is_mismatch {
                true => writeln!(text, "{count} whose checks do not match:"),
                false => writeln!(text, "{count} with the same cause as {first}:"),
            };
            for (report, cause) in group.iter().take(NAMED) {
                let is_own = cause.is_mismatch || cause.detail != told.detail;
                let detail = is_own.then(|| format!(": {:.DETAIL_WIDTH$}", cause.detail));
                let line = report.diagnostics.iter().find_map(|diagnostic| diagnostic.line);
                let (place, word) = (place(&report.path, line, namer), report.status().word());
                _ = writeln!(text, "  {place}: {word}{}", detail.unwrap_or_default());
            }
            if group.len() > NAMED {
                _ = writeln!(text, "  and {} more; -q names them all", group.len() - NAMED);
            }
        }
        if !text.is_empty() {
            text += "to see one in full, name it; -v shows them all\n";
        }
        text
    }
}

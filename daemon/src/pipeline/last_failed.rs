//! Which tests failed when they were last run, so that a command can take only those.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use blake3::Hash;
use mirctl_store::Table;
use parking_lot::Mutex;

use crate::cache::Cache;
use crate::key::Key;
use crate::verdict::{Report, Status};

/// Keeps two commands from losing each other's changes.
static SAVING: Mutex<()> = Mutex::new(());

/// The list as one command found it. What the command adds is saved when this is dropped, so an
/// interrupted command counts too.
pub struct LastFailed {
    cache: Arc<Cache>,
    known: BTreeSet<OsString>,
    /// Whether each test that has failed, now or before, fails now.
    changes: BTreeMap<OsString, bool>,
}

fn key() -> Hash {
    Key::new("last failed").finish()
}

fn load(cache: &Cache) -> BTreeSet<OsString> {
    cache.load(Table::History, &key()).unwrap_or_default()
}

impl LastFailed {
    pub fn load(cache: Arc<Cache>) -> LastFailed {
        LastFailed { known: load(&cache), changes: BTreeMap::new(), cache }
    }

    pub fn contains(&self, test: &Path) -> bool {
        self.known.contains(test.as_os_str())
    }

    pub fn note(&mut self, report: &Report) {
        let (path, fails) =
            (report.path.as_os_str(), matches!(report.status, Status::Fail | Status::Xpass));
        if fails || self.known.contains(path) || self.changes.contains_key(path) {
            self.changes.insert(path.to_owned(), fails);
        }
    }
}

impl Drop for LastFailed {
    fn drop(&mut self) {
        if self.changes.iter().all(|(path, &fails)| self.known.contains(path) == fails) {
            return;
        }
        let _turn = SAVING.lock();
        let mut failed = load(&self.cache);
        for (path, fails) in std::mem::take(&mut self.changes) {
            _ = if fails { failed.insert(path) } else { failed.remove(&path) };
        }
        failed.retain(|path| Path::new(path).exists());
        self.cache.save(Table::History, &key(), &failed);
    }
}

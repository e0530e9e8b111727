//! What one request's tools are doing, for its progress and its summary.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

#[derive(Default)]
pub struct Activity {
    /// The test of each run in progress, and when the run started.
    running: Mutex<Vec<(PathBuf, Instant)>>,
    pub tool_time: Mutex<Duration>,
    /// How many compiles the shared cache answered.
    pub remote_hits: Mutex<u32>,
}

/// Lists a run as in progress until it is dropped.
pub struct InProgress<'a>(&'a Activity, (PathBuf, Instant));

impl Activity {
    pub fn begin(&self, test: &Path) -> InProgress<'_> {
        let entry = (test.to_owned(), Instant::now());
        self.running.lock().push(entry.clone());
        InProgress(self, entry)
    }

    /// Each test with a run in progress, and how long its oldest one has taken so far.
    pub fn running(&self) -> Vec<(PathBuf, Duration)> {
        let mut running = self.running.lock().clone();
        running.sort();
        running.dedup_by(|later, earlier| later.0 == earlier.0);
        running.into_iter().map(|(test, start)| (test, start.elapsed())).collect()
    }
}

impl Drop for InProgress<'_> {
    fn drop(&mut self) {
        let mut running = self.0.running.lock();
        if let Some(index) = running.iter().position(|entry| *entry == self.1) {
            running.swap_remove(index);
        }
    }
}

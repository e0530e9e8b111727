//! A background pass over a watched folder, for the tests that have no verdict.

use std::path::PathBuf;
use std::slice;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::task::block_in_place;

use super::Watch;
use crate::engine::Engine;
use crate::pipeline::{Batch, Order, Selection, Survey};

/// The later rounds catch what changed during the one before.
const ROUNDS: usize = 3;

/// The tests that one round works on, which other sweeps leave alone until each is finished.
struct Claim {
    watch: Arc<Watch>,
    paths: Mutex<std::collections::HashSet<PathBuf>>,
}

impl Claim {
    fn release(&self, path: &PathBuf) {
        self.paths.lock().remove(path);
        self.watch.claimed.lock().remove(path);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.watch.claimed.lock().retain(|path| !self.paths.get_mut().contains(path));
    }
}

pub async fn sweep(engine: &Arc<Engine>, watch: &Arc<Watch>) -> anyhow::Result<()> {
    for _ in 0..ROUNDS {
        let batch = Batch::new(watch.request(engine)?, Order::Background);
        let (_, mut work) = block_in_place(|| {
            let folder = slice::from_ref(&watch.registration.folder);
            let survey = Survey::take(&batch.request, folder, Selection::Watched, true)?;
            anyhow::Ok(batch.triage(survey.tests))
        })?;
        engine.status_changed.send_replace(());
        work.retain(|test| watch.claimed.lock().insert(test.path.clone()));
        if work.is_empty() {
            break;
        }
        let paths = Mutex::new(work.iter().map(|test| test.path.clone()).collect());
        let claim = Arc::new(Claim { watch: watch.clone(), paths });
        batch.process_all(work, move |report| claim.release(&report.path)).await;
        block_in_place(|| engine.cache().flush());
    }
    Ok(())
}

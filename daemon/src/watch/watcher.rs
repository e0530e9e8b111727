//! One watch's loop: saves are handled at once, and everything else by a background sweep.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::Watch;
use super::events::{Events, Hint};
use super::saves::handle_save;
use super::sweep::sweep;
use crate::engine::Engine;
use crate::files::Stamp;

/// Long enough for the steps of one save to arrive together.
const SAVE_SETTLES: Duration = Duration::from_millis(3);
const FOLDER_SETTLES: Duration = Duration::from_millis(200);
const TOOLCHAIN_SETTLES: Duration = Duration::from_millis(500);
/// More files than this, each within `FOLDER_SETTLES` of the last, are no person's saves.
const MOST_SAVES_AT_ONCE: usize = 16;
/// How long a sweep may keep the next one waiting.
const BETWEEN_SWEEPS: Duration = Duration::from_secs(2);
/// How often to look when events cannot be had.
const POLL: Duration = Duration::from_secs(3);

struct Watcher {
    engine: Arc<Engine>,
    watch: Arc<Watch>,
    events: Events,
    tool_files: Vec<PathBuf>,
    must_arm: bool,
    /// Saves that have yet to settle.
    saved: BTreeSet<PathBuf>,
    saves_due: Option<Instant>,
    /// The files saved without a pause, and when the last one was.
    burst: (BTreeSet<PathBuf>, Instant),
    saves: HashMap<PathBuf, AbortOnDropHandle<()>>,
    sweeps: JoinSet<()>,
    last_sweep: Instant,
    sweep_due: Option<Instant>,
}

/// Blocks until events are being collected, so that a save right after `mirctl watch` is seen.
pub fn start(engine: Arc<Engine>, watch: Arc<Watch>) -> impl Future<Output = ()> {
    let mut watcher = Watcher {
        events: Events::new(watch.registration.folder.clone()),
        engine,
        watch,
        tool_files: Vec::new(),
        must_arm: true,
        saved: BTreeSet::new(),
        saves_due: None,
        burst: (BTreeSet::new(), Instant::now()),
        saves: HashMap::new(),
        sweeps: JoinSet::new(),
        last_sweep: Instant::now(),
        sweep_due: Some(Instant::now()),
    };
    tokio::task::block_in_place(|| watcher.arm());
    watcher.run()
}

async fn when(due: Option<Instant>) {
    match due {
        Some(due) => sleep_until(due).await,
        None => std::future::pending().await,
    }
}

impl Watcher {
    async fn run(mut self) {
        loop {
            // Sweeps under way are left to finish. A later one takes the tests that they have not.
            let next_turn = (!self.sweeps.is_empty()).then(|| self.last_sweep + BETWEEN_SWEEPS);
            let sweep_due = self.sweep_due.map(|due| next_turn.map_or(due, |turn| due.max(turn)));
            tokio::select! {
                biased;
                hints = self.events.next() => hints.into_iter().for_each(|hint| self.take(hint)),
                () = when(self.saves_due) => self.start_saves(),
                () = when(sweep_due) => self.start_sweep(),
                Some(_) = self.sweeps.join_next() => {}
                () = self.watch.sweep_wanted.notified() => { self.sweep_due.get_or_insert_with(Instant::now); }
            }
        }
    }

    fn take(&mut self, hint: Hint) {
        let now = Instant::now();
        let mut settles = FOLDER_SETTLES;
        match hint {
            Hint::Saved(path) => {
                if now > self.burst.1 + FOLDER_SETTLES {
                    self.burst.0.clear();
                }
                self.burst.0.insert(path.clone());
                self.burst.1 = now;
                self.saved.insert(path);
                self.saves_due = Some(now + SAVE_SETTLES);
                if self.burst.0.len() > MOST_SAVES_AT_ONCE {
                    self.drop_saves();
                }
            }
            Hint::Writing(path) => {
                self.saved.remove(&path);
                self.saves.remove(&path);
            }
            Hint::Toolchain => {
                self.sweeps.abort_all();
                self.must_arm = true;
                settles = TOOLCHAIN_SETTLES;
            }
            Hint::Lost(problem) => {
                self.must_arm = true;
                *self.watch.problem.lock() = problem;
            }
            Hint::Other => {}
        }
        let is_polling = self.watch.problem.lock().is_some();
        self.sweep_due = Some(now + settles).max(self.sweep_due.filter(|_| !is_polling));
    }

    /// Gives up all saves under way, since some program is writing many files.
    fn drop_saves(&mut self) {
        self.sweeps.abort_all();
        let under_way = self.saves.drain().filter(|(_, task)| !task.is_finished());
        for path in under_way.map(|(path, _)| path).chain(std::mem::take(&mut self.saved)) {
            let Some(stamp) = Stamp::of(&path) else { continue };
            let reason = format!("more than {MOST_SAVES_AT_ONCE} files changed at once");
            self.watch.leave_unwritten(&path, stamp, reason);
        }
    }

    fn arm(&mut self) {
        let registration = &self.watch.registration;
        let folder = self
            .watch
            .request(&self.engine)
            .and_then(|request| request.folder(&registration.folder));
        // While the tool is missing or half linked, the files that it had are the ones to wait for.
        if let Ok(folder) = folder {
            self.tool_files =
                folder.context.toolchain.main.program.files().map(PathBuf::from).collect();
        }
        let bin = registration.settings.llvm_bin.clone().unwrap_or_default();
        let problem = self.events.arm(&bin, self.tool_files.iter().cloned()).err();
        self.must_arm = problem.is_some();
        *self.watch.problem.lock() = problem;
    }

    fn start_sweep(&mut self) {
        if self.must_arm {
            tokio::task::block_in_place(|| self.arm());
        }
        self.sweep_due = self.must_arm.then(|| Instant::now() + POLL);
        let (engine, watch) = (self.engine.clone(), self.watch.clone());
        self.last_sweep = Instant::now();
        self.sweeps.spawn(async move {
            if let Err(error) = sweep(&engine, &watch).await {
                tracing::info!("{}: {error:#}", watch.registration.folder.display());
            }
            engine.status_changed.send_replace(());
        });
    }

    fn start_saves(&mut self) {
        self.saves_due = None;
        self.saves.retain(|_, task| !task.is_finished());
        for path in std::mem::take(&mut self.saved) {
            let Some(stamp) = Stamp::of(&path) else { continue };
            if self.engine.memory.is_own_write(&path, &stamp) {
                continue;
            }
            let (engine, watch, saved) = (self.engine.clone(), self.watch.clone(), path.clone());
            // Replacing the handle kills the runs of the save before.
            let task = tokio::spawn(async move {
                let _busy = watch.saves.read().await;
                if let Err(error) = handle_save(&engine, &watch, &saved, stamp).await {
                    watch.leave_unwritten(&saved, stamp, format!("{error:#}"));
                    tracing::info!("{}: {error:#}", saved.display());
                }
                engine.status_changed.send_replace(());
            });
            self.saves.insert(path, AbortOnDropHandle::new(task));
        }
    }
}

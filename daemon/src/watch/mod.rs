//! Standing watches. They only warm the caches: what `status` says is looked up afresh.

mod events;
mod saves;
mod snapshot;
mod sweep;
mod watcher;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use saves::UnwrittenSaves;
use serde::{Deserialize, Serialize};
pub use snapshot::StatusSnapshot;
use tokio::sync::{Notify, RwLock};
use tokio_util::task::AbortOnDropHandle;

use crate::engine::Engine;
use crate::files::{self, Stamp};
use crate::request::Request;
use crate::settings::{Policy, Settings};

/// What the user registered. Stored, so fields may be added but not renamed.
#[derive(Clone, Deserialize, Serialize)]
pub struct Registration {
    pub folder: PathBuf,
    pub write: bool,
    /// Its `llvm_bin` is always set, so no later `mirctl.toml` can change the tools.
    pub settings: Settings,
}

pub struct Watch {
    pub registration: Registration,
    /// Why it may be missing changes.
    pub problem: Mutex<Option<String>>,
    /// Asks for a look at every file.
    sweep_wanted: Notify,
    /// Each save holds it for reading until it is handled.
    saves: RwLock<()>,
    unwritten: UnwrittenSaves,
    /// The tests that some sweep has yet to finish.
    claimed: Mutex<HashSet<PathBuf>>,
}

pub struct Watches {
    engine: Arc<Engine>,
    running: Mutex<Running>,
}

type Running = BTreeMap<PathBuf, (Arc<Watch>, AbortOnDropHandle<()>)>;

impl Watch {
    /// Notes why the save with `stamp` is not regenerated, if the user expects that it is.
    fn leave_unwritten(&self, path: &Path, stamp: Stamp, reason: String) {
        if self.registration.write {
            self.unwritten.add(path, stamp, reason);
        }
    }

    fn request(&self, engine: &Arc<Engine>) -> anyhow::Result<Arc<Request>> {
        Request::new(engine.clone(), self.registration.settings.clone(), Policy::Unattended)
    }
}

impl Watches {
    /// Resumes the watches of an earlier daemon.
    pub fn resume(engine: Arc<Engine>) -> Watches {
        let path = engine.home.watches();
        let stored =
            std::fs::read(&path).map(|json| serde_json::from_slice::<Vec<Registration>>(&json));
        let watches = Watches { engine, running: Mutex::default() };
        match stored {
            Ok(Ok(stored)) => stored
                .into_iter()
                .for_each(|entry| watches.start(&mut watches.running.lock(), entry)),
            Ok(Err(error)) => {
                tracing::warn!(%error, "the list of watches is damaged, and was moved aside");
                _ = std::fs::rename(&path, path.with_extension("damaged"));
            }
            Err(_) => {}
        }
        watches
    }

    fn start(&self, running: &mut Running, registration: Registration) {
        let watch = Arc::new(Watch {
            registration,
            problem: Mutex::default(),
            sweep_wanted: Notify::new(),
            saves: RwLock::new(()),
            unwritten: UnwrittenSaves::default(),
            claimed: Mutex::default(),
        });
        let task = AbortOnDropHandle::new(tokio::spawn(watcher::start(
            self.engine.clone(),
            watch.clone(),
        )));
        running.insert(watch.registration.folder.clone(), (watch, task));
    }

    /// Blocks. A watch replaces those of the same folder and of folders inside it.
    pub fn add(&self, request: &Request, folders: &[PathBuf], write: bool) -> anyhow::Result<()> {
        let registrations = folders.iter().map(|folder| {
            let real = folder.canonicalize().ok().filter(|real| real.is_dir());
            let folder = real.with_context(|| format!("{}: no such folder", folder.display()))?;
            let bin = request.folder(&folder)?.context.toolchain.finder.bin.clone();
            Ok(Registration {
                folder,
                write,
                settings: Settings { llvm_bin: Some(bin), ..(*request.settings).clone() },
            })
        });
        let registrations = registrations.collect::<anyhow::Result<Vec<_>>>()?;
        let mut running = self.running.lock();
        for Registration { folder, .. } in &registrations {
            if let Some(outer) =
                running.keys().find(|outer| folder.starts_with(outer) && folder != *outer)
            {
                anyhow::bail!(
                    "{} is inside the watched {}; unwatch that first",
                    folder.display(),
                    outer.display()
                );
            }
        }
        for registration in registrations {
            if !running.keys().any(|outer| {
                registration.folder.starts_with(outer) && registration.folder != *outer
            }) {
                running.retain(|inner, _| !inner.starts_with(&registration.folder));
                self.start(&mut running, registration);
            }
        }
        self.save(&running)
    }

    pub fn remove(&self, folders: &[PathBuf]) -> anyhow::Result<()> {
        let folders: Vec<_> = folders.iter().map(|folder| real_or_given(folder)).collect();
        let mut running = self.running.lock();
        for folder in &folders {
            ensure!(
                running.contains_key(folder),
                "{} is not watched; `mirctl status` lists the watches",
                folder.display()
            );
        }
        running.retain(|folder, _| !folders.contains(folder));
        self.save(&running)
    }

    fn save(&self, running: &Running) -> anyhow::Result<()> {
        self.engine.status_changed.send_replace(());
        let registrations: Vec<_> =
            running.values().map(|(watch, _)| &watch.registration).collect();
        files::save_json(&self.engine.host.scratch, &self.engine.home.watches(), &registrations)
            .context("cannot save the list of watches")
    }

    pub fn list(&self) -> Vec<Arc<Watch>> {
        self.running.lock().values().map(|(watch, _)| watch.clone()).collect()
    }

    /// Ends the work, but keeps the list for the next daemon.
    pub fn pause(&self) {
        self.running.lock().values().for_each(|(_, task)| task.abort());
    }
}

fn real_or_given(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

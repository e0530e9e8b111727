//! The tool folders that the user's commands have used. Editors may run only those.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use crate::files::{self, Scratch};

pub struct Registry {
    file: PathBuf,
    bins: Mutex<BTreeSet<PathBuf>>,
}

impl Registry {
    pub fn load(file: PathBuf) -> Registry {
        let bins = std::fs::read(&file).ok().and_then(|json| serde_json::from_slice(&json).ok());
        Registry { file, bins: Mutex::new(bins.unwrap_or_default()) }
    }

    pub fn contains(&self, bin: &Path) -> bool {
        bin.canonicalize().is_ok_and(|bin| self.bins.lock().contains(&bin))
    }

    pub fn add(&self, scratch: &Scratch, bin: &Path) {
        let mut bins = self.bins.lock();
        if bin.canonicalize().is_ok_and(|bin| bins.insert(bin))
            && let Err(error) = files::save_json(scratch, &self.file, &*bins)
        {
            tracing::warn!(%error, "cannot save the list of toolchains");
        }
    }
}

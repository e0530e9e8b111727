//! Short-lived files, kept so that the next daemon clears what a killed one left.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tempfile::{TempDir, TempPath};

const MOST_SPARE_FOLDERS: usize = 64;
const TEMPORARY_PREFIX: &str = ".mirctl-";

pub struct Scratch {
    root: PathBuf,
    next: AtomicU64,
    /// Making and removing a folder is a large part of what a run costs the daemon.
    spare: Mutex<Vec<TempDir>>,
}

impl Scratch {
    pub fn open(root: PathBuf) -> Scratch {
        for entry in root.read_dir().into_iter().flatten().flatten() {
            // A RUN line may have left a link of its own here.
            if let Ok(leftover) = entry.path().read_link()
                && leftover.ends_with(format!("{TEMPORARY_PREFIX}{}", entry.file_name().display()))
            {
                _ = std::fs::remove_file(leftover);
            }
        }
        _ = std::fs::remove_dir_all(&root);
        // Runs are observed by their real paths.
        let real = std::fs::create_dir_all(&root).and_then(|()| root.canonicalize());
        Scratch { root: real.unwrap_or(root), next: AtomicU64::new(0), spare: Mutex::default() }
    }

    /// Keeps an empty folder, which no process can still be using, for a later run.
    pub fn take_back(&self, folder: TempDir) {
        let mut spare = self.spare.lock();
        if spare.len() < MOST_SPARE_FOLDERS {
            spare.push(folder);
        }
    }

    /// An empty private folder.
    pub fn folder(&self) -> io::Result<TempDir> {
        let spare = self.spare.lock().pop();
        if let Some(folder) = spare.filter(|folder| folder.path().is_dir()) {
            return Ok(folder);
        }
        TempDir::with_prefix_in("", &self.root).or_else(|_| {
            std::fs::create_dir_all(&self.root)?;
            TempDir::with_prefix_in("", &self.root)
        })
    }

    /// A new private folder of this name, or with a number after it while that one is in use.
    pub fn named_folder(&self, name: &str) -> io::Result<TempDir> {
        let mut number = 0;
        loop {
            let name = format!("{name}-{number}");
            match tempfile::Builder::new().prefix(&name).rand_bytes(0).tempdir_in(&self.root) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
                Err(_) if !self.root.exists() => std::fs::create_dir_all(&self.root)?,
                made => return made,
            }
        }
    }

    /// A name for a temporary file beside `path`, and a note of it. Dropping them removes both.
    pub fn name_beside(&self, path: &Path) -> io::Result<(TempPath, TempPath)> {
        let unique =
            format!("{}-{}", std::process::id(), self.next.fetch_add(1, Ordering::Relaxed));
        let temporary = path.with_file_name(format!("{TEMPORARY_PREFIX}{unique}"));
        let note = self.root.join(unique);
        std::fs::create_dir_all(&self.root)?;
        std::os::unix::fs::symlink(&temporary, &note)?;
        Ok((TempPath::try_from_path(temporary)?, TempPath::try_from_path(note)?))
    }
}

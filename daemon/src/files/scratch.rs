//! Short-lived files, kept so that the next daemon clears what a killed one left.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use tempfile::{TempDir, TempPath};

pub struct Scratch {
    root: PathBuf,
    next: AtomicU64,
}

impl Scratch {
    pub fn open(root: PathBuf) -> Scratch {
        for entry in root.read_dir().into_iter().flatten().flatten() {
            if let Ok(litter) = entry.path().read_link() {
                _ = std::fs::remove_file(litter);
            }
        }
        _ = std::fs::remove_dir_all(&root);
        Scratch { root, next: AtomicU64::new(0) }
    }

    /// A new private folder.
    pub fn folder(&self) -> io::Result<TempDir> {
        TempDir::with_prefix_in("", &self.root).or_else(|_| {
            std::fs::create_dir_all(&self.root)?;
            TempDir::with_prefix_in("", &self.root)
        })
    }

    /// A name for a temporary file beside `path`, and a note of it. Dropping them removes both.
    pub fn name_beside(&self, path: &Path) -> io::Result<(TempPath, TempPath)> {
        let unique =
            format!("{}-{}", std::process::id(), self.next.fetch_add(1, Ordering::Relaxed));
        let temporary = path.with_file_name(format!(".mirctl-{unique}"));
        let note = self.root.join(unique);
        std::fs::create_dir_all(&self.root)?;
        std::os::unix::fs::symlink(&temporary, &note)?;
        Ok((TempPath::try_from_path(temporary)?, TempPath::try_from_path(note)?))
    }
}

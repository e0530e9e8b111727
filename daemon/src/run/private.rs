//! The private folder that a test's commands run in.

use std::fs::{Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use blake3::Hash;
use tempfile::TempDir;

use super::record::Change;
use crate::files::Scratch;

/// The folder of `%t`, in the private folder. Some tests rely on lit's name for it.
pub const TEMPORARY_FOLDER: &str = "Output";
const NAME_DIGITS: usize = 16;
/// How far a file system's clock may be from ours.
const CLOCK_SLACK: Duration = Duration::from_secs(2);

/// Made on first use: most cached runs never need it.
#[derive(Clone)]
pub struct PrivateFolder(Arc<Lease>);

struct Lease {
    scratch: Arc<Scratch>,
    folder: OnceLock<TempDir>,
    /// Its path within `folder`, if that has a fixed name and so is not for other tests.
    named: OnceLock<PathBuf>,
    begun: SystemTime,
    may_have_strays: AtomicBool,
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(folder) = self.folder.take()
            && !*self.may_have_strays.get_mut()
            && self.named.get().is_none()
            && is_empty(folder.path())
        {
            self.scratch.take_back(folder);
        }
    }
}

fn is_empty(folder: &Path) -> bool {
    folder.read_dir().is_ok_and(|mut entries| entries.next().is_none())
}

impl PrivateFolder {
    pub fn new(scratch: Arc<Scratch>) -> PrivateFolder {
        let (folder, named, may_have_strays) = Default::default();
        PrivateFolder(Arc::new(Lease {
            scratch,
            folder,
            named,
            begun: SystemTime::now(),
            may_have_strays,
        }))
    }

    /// Makes the folder ready for `%t`, unless it is in use already. Runs then hold its path, so it
    /// gets the same one whenever `name` is the same. It ends in `tail`, as lit's does and some tests check.
    pub fn prepare_for_temporaries(&self, name: &Hash, tail: &Path) -> io::Result<()> {
        if self.0.folder.get().is_none() {
            let folder = self.0.scratch.named_folder(&name.to_hex()[..NAME_DIGITS])?;
            self.0.named.get_or_init(|| folder.path().iter().chain(tail).collect());
            self.0.folder.get_or_init(|| folder);
        }
        std::fs::create_dir_all(self.path()?.join(TEMPORARY_FOLDER))
    }

    /// Its real path.
    pub fn path(&self) -> io::Result<&Path> {
        if let Some(path) = self.path_if_made() {
            return Ok(path);
        }
        let folder = self.0.scratch.folder()?;
        Ok(self.0.folder.get_or_init(|| folder).path())
    }

    fn path_if_made(&self) -> Option<&Path> {
        let folder = self.0.folder.get()?;
        Some(self.0.named.get().map_or(folder.path(), PathBuf::as_path))
    }

    /// Copies the folder of `%t`, if it was made, into `target`.
    pub fn copy_temporaries(&self, target: &Path) -> io::Result<()> {
        let source = self.path_if_made().map(|folder| folder.join(TEMPORARY_FOLDER));
        source.filter(|it| it.is_dir()).map_or(Ok(()), |it| crate::files::copy_folder(&it, target))
    }

    /// An absolute path as it is named from this folder, if it is in here.
    pub(super) fn relative<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.strip_prefix(self.path_if_made()?).ok()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.path_if_made().is_none_or(is_empty)
    }

    /// Keeps the folder from serving another test, since a process may have been left in it.
    pub(super) fn forbid_reuse(&self) {
        self.0.may_have_strays.store(true, Relaxed);
    }

    /// Whether `path` is a file in here with a second name, or with times that a command has set.
    /// A tool may act on either, and records describe neither.
    pub(super) fn is_unusual(&self, path: &Path, metadata: &Metadata) -> bool {
        let is_natural = |time: io::Result<SystemTime>| {
            let span = self.0.begun - CLOCK_SLACK..SystemTime::now() + CLOCK_SLACK;
            time.is_ok_and(|time| span.contains(&time))
        };
        self.relative(path).is_some()
            && (metadata.nlink() > 1
                || ![metadata.modified(), metadata.accessed()].into_iter().all(is_natural))
    }

    /// Makes a recorded run's changes again.
    pub(super) fn replay(&self, changes: &[(PathBuf, Change)]) -> io::Result<()> {
        // A result may have come from another machine.
        let mut parts = changes.iter().flat_map(|(path, _)| path.components());
        if !parts.all(|part| matches!(part, Component::Normal(_))) {
            return Err(io::Error::other(
                "a cached result names a file outside the private folder",
            ));
        }
        for (inner, change) in changes {
            let path = self.path()?.join(inner);
            match (change, path.symlink_metadata().map(|found| found.is_dir())) {
                (Change::Folder { .. }, Ok(true)) => continue,
                (_, Ok(true)) => std::fs::remove_dir_all(&path)?,
                (_, Ok(false)) => std::fs::remove_file(&path)?,
                (_, Err(_)) => {}
            }
            match change {
                Change::Removed => {}
                Change::Folder { .. } => std::fs::create_dir(&path)?,
                Change::File { bytes, .. } => std::fs::write(&path, bytes)?,
            }
        }
        // Last, and innermost first, since a mode may forbid writing.
        for (inner, change) in changes.iter().rev() {
            if let Change::Folder { mode } | Change::File { mode, .. } = change {
                std::fs::set_permissions(self.path()?.join(inner), Permissions::from_mode(*mode))?;
            }
        }
        Ok(())
    }
}

/// The shell's current folder: absolute, or relative to the private folder.
#[derive(Clone, Debug, Default)]
pub struct WorkingFolder(PathBuf);

impl WorkingFolder {
    /// Where `path` leads from here. Resolved by its text, as `cd` does.
    pub fn join(&self, path: impl AsRef<Path>, private: &PrivateFolder) -> WorkingFolder {
        let (mut joined, path) = (PathBuf::new(), self.0.join(path));
        for part in private.relative(&path).unwrap_or(&path).components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir if joined.file_name().is_some() => _ = joined.pop(),
                _ => joined.push(part),
            }
        }
        WorkingFolder(joined)
    }

    /// Its path relative to the private folder, if it is in there.
    pub fn inside(&self) -> Option<&Path> {
        (self.0.is_relative() && !self.0.starts_with("..")).then_some(&self.0)
    }

    pub fn on_disk(&self, private: &PrivateFolder) -> io::Result<PathBuf> {
        Ok(if self.0.is_absolute() { self.0.clone() } else { private.path()?.join(&self.0) })
    }
}

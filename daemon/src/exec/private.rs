//! The private folder that tools run in, and the changes that a run makes to it.

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::engine::Engine;
use crate::files::{self, Stamp};

/// Made on first use: most cached runs never need it.
#[derive(Clone)]
pub struct PrivateFolder(Arc<Lease>);

struct Lease {
    engine: Arc<Engine>,
    folder: OnceLock<TempDir>,
    /// It was last seen empty, and its path has not been given out since.
    is_empty: AtomicBool,
    is_exposed: AtomicBool,
}

impl Drop for Lease {
    fn drop(&mut self) {
        let is_reusable = *self.is_empty.get_mut() && !*self.is_exposed.get_mut();
        if let Some(folder) = self.folder.take().filter(|_| is_reusable) {
            self.engine.scratch.take_back(folder);
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Folder,
    File(Bytes, Stamp),
    /// A link, or anything else that a cached result cannot reproduce.
    Special,
}

/// Paths are relative to the folder, and a folder comes before what it holds.
pub type Listing = BTreeMap<PathBuf, Entry>;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Change {
    Removed,
    Folder,
    File(Bytes),
}

pub type Changes = Vec<(PathBuf, Change)>;

impl PrivateFolder {
    pub fn new(engine: Arc<Engine>) -> PrivateFolder {
        let (is_empty, is_exposed, folder) = Default::default();
        PrivateFolder(Arc::new(Lease { engine, folder, is_empty, is_exposed }))
    }

    pub fn path(&self) -> io::Result<&Path> {
        self.0.is_empty.store(false, Relaxed);
        if let Some(folder) = self.0.folder.get() {
            return Ok(folder.path());
        }
        let folder = self.0.engine.scratch.folder()?;
        Ok(self.0.folder.get_or_init(|| folder).path())
    }

    /// Notes that an unknown program runs here, which could leave a process behind.
    pub fn expose(&self) {
        self.0.is_exposed.store(true, Relaxed);
    }

    pub fn list(&self) -> io::Result<Listing> {
        let Some(root) = self.0.folder.get().map(TempDir::path) else { return Ok(Listing::new()) };
        let mut listing = Listing::new();
        for found in WalkDir::new(root).min_depth(1) {
            let found = found?;
            let entry = match found.file_type() {
                kind if kind.is_dir() => Entry::Folder,
                kind if kind.is_file() => files::read(found.path())
                    .map_or(Entry::Special, |file| Entry::File(file.bytes, file.stamp)),
                _ => Entry::Special,
            };
            listing.insert(
                found.path().strip_prefix(root).map_err(io::Error::other)?.to_owned(),
                entry,
            );
        }
        self.0.is_empty.store(listing.is_empty(), Relaxed);
        Ok(listing)
    }

    pub fn apply(&self, changes: &Changes) -> io::Result<()> {
        for (inner, change) in changes {
            // A result may have come from another machine.
            if !inner.components().all(|part| matches!(part, Component::Normal(_))) {
                return Err(io::Error::other(
                    "a cached result names a file outside the private folder",
                ));
            }
            let path = self.path()?.join(inner);
            _ = std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path));
            match change {
                Change::Removed => {}
                Change::Folder => std::fs::create_dir_all(&path)?,
                Change::File(bytes) => {
                    std::fs::create_dir_all(path.with_file_name(""))?;
                    std::fs::write(&path, bytes)?;
                }
            }
        }
        Ok(())
    }
}

/// What turns `before` into `after`, if that can be replayed.
pub fn changes(before: &Listing, after: Listing) -> Option<Changes> {
    let gone = before.keys().filter(|path| !after.contains_key(*path));
    let mut changes: Changes = gone.map(|path| (path.clone(), Change::Removed)).collect();
    for (path, entry) in after.into_iter().filter(|(path, entry)| before.get(path) != Some(entry)) {
        match entry {
            Entry::Folder => changes.push((path, Change::Folder)),
            Entry::File(bytes, _) => changes.push((path, Change::File(bytes))),
            Entry::Special => return None,
        }
    }
    Some(changes)
}

/// The shell's current folder.
#[derive(Clone, Debug, Default)]
pub struct Place(PathBuf);

impl Place {
    /// Where `path` leads from here. Resolved by its text, as `cd` does.
    pub fn join(&self, path: impl AsRef<Path>) -> Place {
        let mut place = PathBuf::new();
        for part in self.0.join(path).components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir if place.file_name().is_some() => _ = place.pop(),
                _ => place.push(part),
            }
        }
        Place(place)
    }

    /// Its path relative to the private folder, if it is in there.
    pub fn inside(&self) -> Option<&Path> {
        (self.0.is_relative() && !self.0.starts_with("..")).then_some(&self.0)
    }

    /// The way from here to the private folder's top.
    pub fn way_back(&self, private: &PrivateFolder) -> io::Result<PathBuf> {
        match self.inside() {
            Some(inner) => Ok(inner.iter().map(|_| "..").collect()),
            None => private.path().map(Path::to_owned),
        }
    }

    pub fn on_disk(&self, private: &PrivateFolder) -> io::Result<PathBuf> {
        Ok(if self.0.is_absolute() { self.0.clone() } else { private.path()?.join(&self.0) })
    }
}

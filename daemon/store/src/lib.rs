//! The size-capped store of cached results. `docs/store.md` describes its format.
//!
//! Keys and values are opaque bytes. Every call blocks. A read gives a value that was put under
//! its key, or nothing.

mod disk;
mod files;
mod generation;
mod index;
mod memory;
mod record;

use std::io;
use std::path::{Path, PathBuf};

use parking_lot::{Mutex, RwLock};

use crate::disk::Disk;
use crate::memory::MemoryStore;
use crate::record::TableKey;

/// A smaller cap is raised to this.
pub const MIN_CAP_BYTES: u64 = 4 << 20;

/// A separate space of keys. The numbers are part of the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Table {
    /// Results of tool runs.
    Runs = 1,
    /// Outcomes for whole test files.
    Verdicts = 2,
    /// Texts that other values refer to.
    Texts = 3,
    /// Hashes of files.
    Digests = 4,
    /// What earlier requests did.
    History = 5,
    /// The cache server's action results.
    Actions = 6,
    /// The cache server's content-addressed blobs.
    Blobs = 7,
}

/// The store's size and condition.
#[derive(Clone, Debug)]
pub struct Stats {
    /// Keys held. One that is in two generations counts twice.
    pub entries: u64,
    /// What `du` reports for the folder.
    pub disk_bytes: u64,
    /// The size that eviction keeps it under.
    pub cap_bytes: u64,
    /// The format version that this build uses.
    pub format: u32,
    /// Why new values are not reaching the disk, if they are not.
    pub notice: Option<String>,
}

/// A persistent cache that evicts what was least recently used.
pub struct Store {
    folder: PathBuf,
    cap_bytes: u64,
    disk: RwLock<io::Result<Disk>>,
    memory: Mutex<MemoryStore>,
    /// Why the last write to an open disk failed.
    write_failure: Mutex<Option<String>>,
}

impl Store {
    /// Opens or creates the store in `folder`. If the folder cannot be used, values are held in
    /// memory, [`Stats::notice`] says why, and each [`Self::flush`] tries the folder again.
    pub fn open(folder: &Path, cap_bytes: u64) -> Self {
        let cap_bytes = cap_bytes.max(MIN_CAP_BYTES);
        let store = Self {
            folder: folder.into(),
            cap_bytes,
            disk: RwLock::new(Disk::open(folder, cap_bytes)),
            memory: Mutex::default(),
            write_failure: Mutex::default(),
        };
        store.note(&store.on_disk(|_| files::ensure_room(folder, 0)));
        store
    }

    /// Like [`Self::open`], but fails if the folder is locked, read-only or from a newer release.
    pub fn try_open(folder: &Path, cap_bytes: u64) -> io::Result<Self> {
        let store = Self::open(folder, cap_bytes);
        store.on_disk(|_| Ok(()))?;
        Ok(store)
    }

    /// The value of `key`.
    pub fn get(&self, table: Table, key: &[u8]) -> Option<Vec<u8>> {
        let key = TableKey::new(table, key);
        let held = self.memory.lock().get(&key);
        match held {
            Some(record) => record::decode(&record),
            None => record::decode(&self.disk.read().as_ref().ok()?.get(&key)?),
        }
    }

    /// Whether `key` has a value, usually without reading it. This counts as a use.
    pub fn contains(&self, table: Table, key: &[u8]) -> bool {
        let key = TableKey::new(table, key);
        let held = self.memory.lock().get(&key).is_some();
        held || self.disk.read().as_ref().is_ok_and(|disk| disk.contains(&key))
    }

    /// Sets the value of `key`, in memory if the disk will not take it.
    pub fn put(&self, table: Table, key: &[u8], value: &[u8]) {
        let key = TableKey::new(table, key);
        match record::encode(&key, value) {
            Ok(record) if self.write(&key, &record).is_err() => {
                self.memory.lock().put(key, record);
            }
            Ok(_) => {}
            Err(error) => tracing::warn!(%error, "did not store a value"),
        }
    }

    /// Sets the value of `key` on disk, or fails.
    pub fn try_put(&self, table: Table, key: &[u8], value: &[u8]) -> io::Result<()> {
        let key = TableKey::new(table, key);
        self.write(&key, &record::encode(&key, value)?)
    }

    /// Writes the indexes out, so that the next open is quick, and starts again if the folder was
    /// deleted. Values survive a killed process with or without it.
    pub fn flush(&self) {
        self.reopen_if_needed();
        if let Ok(disk) = &*self.disk.read()
            && let Err(error) = disk.flush()
        {
            tracing::warn!(%error, "could not flush the store");
        }
    }

    /// The store's size and condition.
    pub fn stats(&self) -> Stats {
        let on_disk = self.on_disk(|disk| Ok(disk.entries()));
        let failure = on_disk.as_ref().err().map(ToString::to_string);
        let failure = failure.or_else(|| self.write_failure.lock().clone());
        Stats {
            entries: on_disk.unwrap_or(0) + self.memory.lock().entries(),
            disk_bytes: files::disk_bytes(&self.folder),
            cap_bytes: self.cap_bytes,
            format: mirctl_migrations::CURRENT,
            notice: failure
                .map(|failure| format!("{failure}; new results are kept in memory only")),
        }
    }

    /// Evicts down to the cap now, and deletes anything that was moved aside.
    pub fn gc(&self) -> io::Result<()> {
        self.reopen_if_needed();
        self.on_disk(Disk::gc)
    }

    /// Deletes every value.
    pub fn clear(&self) -> io::Result<()> {
        *self.memory.lock() = MemoryStore::default();
        self.reopen_if_needed();
        self.on_disk(Disk::clear)
    }

    fn write(&self, key: &TableKey, record: &[u8]) -> io::Result<()> {
        let mut result = self.on_disk(|disk| disk.put(key, record));
        if result.is_err() && self.disk.read().is_ok() {
            self.reopen_if_needed();
            result = self.on_disk(|disk| disk.put(key, record));
        }
        match &result {
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                tracing::warn!(%error, "did not store a value");
            }
            _ => self.note(&result),
        }
        result.inspect(|()| self.memory.lock().remove(key))
    }

    fn on_disk<T>(&self, call: impl FnOnce(&Disk) -> io::Result<T>) -> io::Result<T> {
        let explain = |error: &io::Error| {
            let message = format!("cannot use the store in {}: {error}", self.folder.display());
            io::Error::new(error.kind(), message)
        };
        call(self.disk.read().as_ref().map_err(explain)?).map_err(|error| explain(&error))
    }

    /// Remembers whether writing works, and logs when it stops working.
    fn note(&self, result: &io::Result<()>) {
        let failure = result.as_ref().err().map(ToString::to_string);
        let previous = std::mem::replace(&mut *self.write_failure.lock(), failure);
        if let (None, Err(error)) = (previous, result) {
            tracing::warn!("{error}");
        }
    }

    fn reopen_if_needed(&self) {
        let usable = |disk: &io::Result<Disk>| disk.as_ref().is_ok_and(Disk::is_whole);
        if usable(&self.disk.read()) {
            return;
        }
        let mut disk = self.disk.write();
        if !usable(&disk) {
            // The old lock must go before the new one is taken.
            *disk = Err(io::Error::other("it is closed"));
            *disk = Disk::open(&self.folder, self.cap_bytes);
            if disk.is_ok() {
                *self.write_failure.lock() = None;
            }
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if let Ok(disk) = self.disk.get_mut()
            && disk.is_whole()
        {
            let _ = disk.flush();
        }
    }
}

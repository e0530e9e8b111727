//! A locked store folder: its generations, and eviction.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mirctl_migrations as migrations;
use parking_lot::{Mutex, RwLock};

use crate::files;
use crate::generation::Generation;
use crate::index::LogRange;
use crate::record::TableKey;

/// How many generations share the cap. Eviction deletes one at a time.
const GENERATIONS: usize = 8;
/// Bounds sled's page tables, which stay in memory.
const MAX_ENTRIES_PER_GENERATION: u64 = 250_000;
/// An estimate of an index entry's size. It decides how soon the real size is measured again.
const INDEX_BYTES_PER_ENTRY: u64 = 200;
/// The folder for generations of an unknown format. It gets deleted, so the name is a distinctive
/// one.
const DAMAGED: &str = "damaged-generations";

/// The generations, newest first.
type Generations = Arc<[Arc<Generation>]>;

/// A store folder that this process has locked.
pub struct Disk {
    folder: PathBuf,
    cap_bytes: u64,
    generations: RwLock<Generations>,
    /// Bytes that may be written before sizes are measured again. Writers hold its lock.
    allowance: Mutex<u64>,
    /// Declared last, so that the lock is released after the generations have closed.
    lock: FolderLock,
}

/// A record that an index points to.
struct IndexedRecord {
    generation: Arc<Generation>,
    range: LogRange,
    /// Whether it is in the half of the cap that eviction reaches first.
    is_near_eviction: bool,
}

impl Disk {
    /// Locks `folder`, and creates, upgrades or restarts the store in it.
    pub fn open(folder: &Path, cap_bytes: u64) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let lock = FolderLock::acquire(folder)?;
        rustix::fs::access(folder, rustix::fs::Access::WRITE_OK)?;
        match migrations::upgrade(folder, migrations::STEPS) {
            Err(migrations::Error::Unmarked) => start_afresh(folder)?,
            result => result.map_err(io::Error::other)?,
        }
        let numbers = Generation::list(folder)?.into_iter().rev();
        let generations = numbers.map(|(number, _)| Generation::open(folder, number).map(Arc::new));
        let generations = RwLock::new(generations.collect::<io::Result<_>>()?);
        Ok(Self { folder: folder.into(), cap_bytes, generations, allowance: 0.into(), lock })
    }

    /// The verified record of `key`.
    pub fn get(&self, key: &TableKey) -> Option<Vec<u8>> {
        self.read(key, &self.find(key)?)
    }

    /// Whether `key` has a record. This counts as a use of it.
    pub fn contains(&self, key: &TableKey) -> bool {
        self.find(key)
            .is_some_and(|found| !found.is_near_eviction || self.read(key, &found).is_some())
    }

    /// Appends `record` to the newest generation, evicting first if necessary.
    pub fn put(&self, key: &TableKey, record: &[u8]) -> io::Result<()> {
        self.append(&mut self.allowance.lock(), key, record)
    }

    /// Writes every open index out.
    pub fn flush(&self) -> io::Result<()> {
        self.generations().iter().try_for_each(|generation| generation.flush())
    }

    /// Deletes what was moved aside, and evicts down to the cap.
    pub fn gc(&self) -> io::Result<()> {
        let mut allowance = self.allowance.lock();
        *allowance = 0;
        files::remove(&self.folder.join(DAMAGED))?;
        self.evict(0)
    }

    /// Deletes every value.
    pub fn clear(&self) -> io::Result<()> {
        let mut allowance = self.allowance.lock();
        *allowance = 0;
        files::remove(&self.folder.join(DAMAGED))?;
        self.keep_newest(0)
    }

    /// The number of keys, summed over the generations.
    pub fn entries(&self) -> u64 {
        self.generations().iter().map(|generation| generation.entries()).sum()
    }

    /// Whether the files that are open are still the ones in the folder.
    pub fn is_whole(&self) -> bool {
        let _no_eviction = self.allowance.lock();
        self.lock.covers(&self.folder)
            && self.folder.join(migrations::MARKER).exists()
            && self.generations().iter().all(|generation| generation.is_whole())
    }

    fn generations(&self) -> Generations {
        self.generations.read().clone()
    }

    fn find(&self, key: &TableKey) -> Option<IndexedRecord> {
        let mut newer_bytes = 0;
        for (age, generation) in self.generations().iter().enumerate() {
            // An index that cannot be read may hide a newer value, so the search ends there.
            if let Some(range) = generation.find(key).ok()? {
                let is_near_eviction = age >= GENERATIONS / 2 || newer_bytes >= self.cap_bytes / 2;
                let found =
                    IndexedRecord { generation: generation.clone(), range, is_near_eviction };
                return (range != LogRange::TOMBSTONE).then_some(found);
            }
            newer_bytes += generation.bytes();
        }
        None
    }

    fn read(&self, key: &TableKey, found: &IndexedRecord) -> Option<Vec<u8>> {
        let record = found.generation.read(key, found.range)?;
        if found.is_near_eviction
            && let Err(error) = self.renew(key, &record, found)
        {
            tracing::debug!(%error, "could not renew a value");
        }
        Some(record)
    }

    /// Copies a record to the newest generation, unless a writer has replaced it meanwhile.
    fn renew(&self, key: &TableKey, record: &[u8], found: &IndexedRecord) -> io::Result<()> {
        let mut allowance = self.allowance.lock();
        match self.find(key) {
            Some(now) if now.generation.number == found.generation.number => {
                self.append(&mut allowance, key, record)
            }
            _ => Ok(()),
        }
    }

    fn append(&self, allowance: &mut u64, key: &TableKey, record: &[u8]) -> io::Result<()> {
        let cost = record.len() as u64 + INDEX_BYTES_PER_ENTRY;
        if cost > self.cap_bytes / 2 {
            let message = "the value would take over half of the store's size cap";
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
        }
        if *allowance < cost {
            let next = cost.max((self.cap_bytes / 128).min(1 << 20));
            self.evict(next)?;
            files::ensure_room(&self.folder, next)?;
            self.start_generation_if_due()?;
            *allowance = next;
        }
        *allowance -= cost;
        self.generations()[0].append(key, record).inspect_err(|_| *allowance = 0)
    }

    /// Deletes the oldest generations until `room` more bytes fit under the cap.
    fn evict(&self, room: u64) -> io::Result<()> {
        let generations = self.generations();
        generations.iter().for_each(|generation| generation.measure());
        let mut total = room;
        let fitting = generations.iter().take(GENERATIONS).take_while(|generation| {
            total += generation.bytes();
            total <= self.cap_bytes
        });
        let fitting = fitting.count();
        let damaged = self.folder.join(DAMAGED);
        if total + files::disk_bytes(&damaged) > self.cap_bytes {
            files::remove(&damaged)?;
        }
        self.keep_newest(fitting)
    }

    fn keep_newest(&self, count: usize) -> io::Result<()> {
        let generations = self.generations();
        *self.generations.write() = generations[..count].into();
        generations[count..].iter().rev().try_for_each(|generation| generation.delete())
    }

    fn start_generation_if_due(&self) -> io::Result<()> {
        let older = self.generations();
        let mut number = 1;
        if let Some(newest) = older.first() {
            if newest.bytes() < self.cap_bytes / GENERATIONS as u64
                && newest.entries() < MAX_ENTRIES_PER_GENERATION
            {
                return Ok(());
            }
            newest.flush()?;
            number += newest.number;
        }
        let fresh = Arc::new(Generation::open(&self.folder, number)?);
        *self.generations.write() = [fresh].into_iter().chain(older.iter().cloned()).collect();
        Ok(())
    }
}

/// Marks `folder` with the current format, after moving aside generations of an unknown one.
fn start_afresh(folder: &Path) -> io::Result<()> {
    let unknown = Generation::list(folder)?;
    if !unknown.is_empty() {
        let aside = folder.join(DAMAGED);
        tracing::warn!(to = %aside.display(), "moved a damaged store aside");
        files::remove(&aside)?;
        fs::create_dir(&aside)?;
        for (number, path) in unknown {
            fs::rename(path, aside.join(number.to_string()))?;
        }
    }
    migrations::write_format(folder, migrations::CURRENT)
}

/// A lock on the folder itself, so that taking it changes nothing on disk.
struct FolderLock(File);

impl FolderLock {
    fn acquire(folder: &Path) -> io::Result<Self> {
        let file = File::open(folder)?;
        match file.try_lock() {
            Ok(()) => Ok(Self(file)),
            Err(TryLockError::WouldBlock) => Err(io::Error::other("another process has locked it")),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn covers(&self, folder: &Path) -> bool {
        let identity = |metadata: fs::Metadata| (metadata.dev(), metadata.ino());
        fs::metadata(folder).map(identity).ok() == self.0.metadata().map(identity).ok()
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        // Closing is not enough while a child that is about to exec shares the descriptor.
        let _ = self.0.unlock();
    }
}

//! An append-only log of records, and an index that can always be rebuilt from it.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;

use crate::files;
use crate::index::{Index, LogRange};
use crate::record::{self, HEADER_BYTES, Header, TableKey};

const PREFIX: &str = "generation-";
const LOG: &str = "log";
const INDEX: &str = "index";

/// The records written during one stretch of the store's life.
pub struct Generation {
    /// Later generations have higher numbers.
    pub number: u64,
    folder: PathBuf,
    log: File,
    log_bytes: AtomicU64,
    /// The folder's size without the log, as last measured.
    index_bytes: AtomicU64,
    /// Opened on first use. Its lock is held for every change to the log or the index.
    index: Mutex<Option<Arc<Index>>>,
}

impl Generation {
    /// The numbers and folders of the generations in `store`, oldest first.
    pub fn list(store: &Path) -> io::Result<Vec<(u64, PathBuf)>> {
        let mut found = Vec::new();
        for entry in fs::read_dir(store)? {
            let name = entry?.file_name();
            let number = name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.parse().ok());
            found.extend(number.map(|number| (number, store.join(name))));
        }
        found.sort();
        Ok(found)
    }

    /// Opens a generation of `store`, creating it if need be.
    pub fn open(store: &Path, number: u64) -> io::Result<Self> {
        let folder = store.join(format!("{PREFIX}{number}"));
        if !folder.is_dir() {
            files::remove(&folder)?;
            fs::create_dir(&folder)?;
        }
        let mut options = File::options();
        let log = options.read(true).write(true).create(true).open(folder.join(LOG))?;
        let log_bytes = log.metadata()?.len().into();
        let generation =
            Self { number, folder, log, log_bytes, index_bytes: 0.into(), index: None.into() };
        generation.measure();
        Ok(generation)
    }

    /// Where `key` was last written in this generation.
    pub fn find(&self, key: &TableKey) -> io::Result<Option<LogRange>> {
        let index = self.index()?;
        index.get(key.as_bytes()).or_else(|error| {
            self.discard(&mut self.index.lock(), &index, &error);
            self.index()?.get(key.as_bytes())
        })
    }

    /// The record of `key` at `range`. A damaged one is forgotten.
    pub fn read(&self, key: &TableKey, range: LogRange) -> Option<Vec<u8>> {
        let mut record = vec![0; range.bytes as usize];
        if self.log.read_exact_at(&mut record, range.offset).is_ok() && record::verify(key, &record)
        {
            return Some(record);
        }
        tracing::warn!(folder = %self.folder.display(), "dropped a damaged value from the store");
        let _ = self.change(|index| match index.get(key.as_bytes())? {
            Some(current) if current == range => index.insert(key.as_bytes(), LogRange::TOMBSTONE),
            _ => Ok(()),
        });
        None
    }

    /// Adds `record` under `key`.
    pub fn append(&self, key: &TableKey, record: &[u8]) -> io::Result<()> {
        self.change(|index| {
            let offset = self.log_bytes.load(SeqCst);
            self.log.write_all_at(record, offset)?;
            self.log_bytes.store(offset + record.len() as u64, SeqCst);
            index.insert(key.as_bytes(), LogRange { offset, bytes: record.len() as u64 })
        })
    }

    /// Writes the index out, so that the next process need not replay the log.
    pub fn flush(&self) -> io::Result<()> {
        if self.index.lock().is_none() {
            return Ok(());
        }
        self.change(|index| index.checkpoint(self.log_bytes.load(SeqCst)))
    }

    /// Deletes the files. Reads that are under way still finish.
    pub fn delete(&self) -> io::Result<()> {
        let _no_changes = self.index.lock();
        files::remove(&self.folder)
    }

    /// The number of keys.
    pub fn entries(&self) -> u64 {
        self.index().map_or(0, |index| index.entries())
    }

    /// The space taken, with the index as of the last [`Self::measure`].
    pub fn bytes(&self) -> u64 {
        self.log_bytes.load(SeqCst) + self.index_bytes.load(SeqCst)
    }

    /// Asks the file system how much space the index takes.
    pub fn measure(&self) {
        let log = self.log.metadata().map_or(0, |metadata| metadata.blocks() * 512);
        self.index_bytes.store(files::disk_bytes(&self.folder).saturating_sub(log), SeqCst);
    }

    /// Whether the log is still on disk, and at least as long as it was written.
    pub fn is_whole(&self) -> bool {
        let written = self.log_bytes.load(SeqCst);
        self.log.metadata().is_ok_and(|log| log.nlink() > 0 && log.len() >= written)
    }

    fn index(&self) -> io::Result<Arc<Index>> {
        self.load(&mut self.index.lock())
    }

    fn change(&self, change: impl FnOnce(&Index) -> io::Result<()>) -> io::Result<()> {
        let mut slot = self.index.lock();
        let index = self.load(&mut slot)?;
        change(&index).inspect_err(|error| self.discard(&mut slot, &index, error))
    }

    fn discard(&self, slot: &mut Option<Arc<Index>>, failed: &Arc<Index>, error: &io::Error) {
        if slot.take_if(|current| Arc::ptr_eq(current, failed)).is_some() {
            tracing::warn!(folder = %self.folder.display(), %error, "discarded a failing index");
            let _ = files::remove(&self.folder.join(INDEX));
        }
    }

    fn load(&self, slot: &mut Option<Arc<Index>>) -> io::Result<Arc<Index>> {
        if let Some(index) = slot {
            return Ok(index.clone());
        }
        if self.log.metadata()?.nlink() == 0 {
            return Err(io::Error::new(io::ErrorKind::NotFound, "its files were deleted"));
        }
        // Even opening a sled tree writes to it.
        files::ensure_room(&self.folder, 0)?;
        let index = self.open_index().or_else(|error| {
            tracing::warn!(folder = %self.folder.display(), %error, "rebuilding an index");
            files::remove(&self.folder.join(INDEX))?;
            self.open_index()
        })?;
        Ok(slot.insert(Arc::new(index)).clone())
    }

    /// Opens the index and adds the records after its checkpoint. The log is cut at the first
    /// of them that is torn or has a damaged header.
    fn open_index(&self) -> io::Result<Index> {
        let index = Index::open(&self.folder.join(INDEX))?;
        let (mut offset, end) = (index.indexed_bytes(), self.log.metadata()?.len());
        if offset > end {
            return Err(io::Error::other("its log was truncated"));
        }
        let mut reader = BufReader::new(&self.log);
        reader.seek(SeekFrom::Start(offset))?;
        let (mut header, mut key) = ([0; HEADER_BYTES], Vec::new());
        while offset + HEADER_BYTES as u64 <= end {
            reader.read_exact(&mut header)?;
            let Some(header) = Header::parse(&header) else { break };
            let bytes = header.record_bytes();
            if offset + bytes > end {
                break;
            }
            key.resize(header.key_bytes as usize, 0);
            reader.read_exact(&mut key)?;
            reader.seek_relative(bytes as i64 - (HEADER_BYTES + key.len()) as i64)?;
            index.insert(&key, LogRange { offset, bytes })?;
            offset += bytes;
        }
        if offset < end {
            self.log.set_len(offset)?;
        }
        index.checkpoint(offset)?;
        self.log_bytes.store(offset, SeqCst);
        Ok(index)
    }
}

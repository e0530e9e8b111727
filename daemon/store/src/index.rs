//! A generation's sled tree, from keys to byte ranges of its log.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The key under which sled holds how much of the log is indexed, and the number of keys in that
/// part.
const CHECKPOINT: &[u8] = b"checkpoint";
/// The size of sled's page cache. It counts pages at their size on disk; in memory they take
/// several times as much.
const CACHE_BYTES: u64 = 1 << 20;
const SEGMENT_BYTES: usize = 128 << 10;

/// Where a record lies in the log.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct LogRange {
    /// The offset of its header.
    pub offset: u64,
    /// Its whole length.
    pub bytes: u64,
}

impl LogRange {
    /// Marks a damaged record, so that a look-up does not fall back to an older value.
    pub const TOMBSTONE: Self = Self { offset: 0, bytes: 0 };
}

/// An open index.
pub struct Index {
    tree: sled::Db,
    entries: AtomicU64,
    indexed_bytes: AtomicU64,
}

impl Index {
    /// Opens the index in `folder`, or starts an empty one.
    pub fn open(folder: &Path) -> io::Result<Self> {
        let config = sled::Config::new()
            .path(folder)
            .cache_capacity(CACHE_BYTES)
            .segment_size(SEGMENT_BYTES)
            .flush_every_ms(None);
        let tree = catch_panic(|| config.open())?;
        let (indexed_bytes, entries) =
            unpack(catch_panic(|| tree.get(CHECKPOINT))?).unwrap_or((0, 0));
        Ok(Self { tree, entries: entries.into(), indexed_bytes: indexed_bytes.into() })
    }

    /// The range last given for `key`.
    pub fn get(&self, key: &[u8]) -> io::Result<Option<LogRange>> {
        let found = unpack(catch_panic(|| self.tree.get(shorten(key)))?);
        Ok(found.map(|(offset, bytes)| LogRange { offset, bytes }))
    }

    /// Points `key` at `range`.
    pub fn insert(&self, key: &[u8], range: LogRange) -> io::Result<()> {
        let pair = (range.offset, range.bytes);
        let previous = unpack(catch_panic(|| self.tree.insert(shorten(key), pack(pair)))?);
        // The same range comes again when the log is replayed past the checkpoint.
        if previous.is_none_or(|previous| previous == pair) {
            self.entries.fetch_add(1, Relaxed);
        }
        Ok(())
    }

    /// The number of keys.
    pub fn entries(&self) -> u64 {
        self.entries.load(Relaxed)
    }

    /// The length of the log at the last checkpoint.
    pub fn indexed_bytes(&self) -> u64 {
        self.indexed_bytes.load(Relaxed)
    }

    /// Notes that `log_bytes` of the log are indexed, and writes the tree out.
    pub fn checkpoint(&self, log_bytes: u64) -> io::Result<()> {
        if self.indexed_bytes.swap(log_bytes, Relaxed) != log_bytes {
            catch_panic(|| self.tree.insert(CHECKPOINT, pack((log_bytes, self.entries()))))?;
        }
        catch_panic(|| self.tree.flush()).map(drop)
    }
}

/// The index's key for a record. The record holds the whole key, so a collision is only a miss.
fn shorten(key: &[u8]) -> [u8; 16] {
    let mut short = [0; 16];
    short.copy_from_slice(&blake3::hash(key).as_bytes()[..16]);
    short
}

/// Packs two numbers into 48 bits each. Short values keep sled's write amplification down.
fn pack((first, second): (u64, u64)) -> Vec<u8> {
    [&first.to_le_bytes()[..6], &second.to_le_bytes()[..6]].concat()
}

fn unpack(value: Option<sled::IVec>) -> Option<(u64, u64)> {
    let value = value?;
    let ([first, second], []) = value.as_chunks() else { return None };
    let widen = |&[a, b, c, d, e, f]: &[u8; 6]| u64::from_le_bytes([a, b, c, d, e, f, 0, 0]);
    Some((widen(first), widen(second)))
}

/// sled panics on some damaged files; this makes that an error.
fn catch_panic<T>(call: impl FnOnce() -> sled::Result<T>) -> io::Result<T> {
    let result = catch_unwind(AssertUnwindSafe(call));
    // sled frees memory lazily, for each thread. Without this, an idle thread would keep its share.
    crossbeam_epoch::pin().flush();
    Ok(result.map_err(|_| io::Error::other("sled panicked"))??)
}

//! Typed values in the store, and the digests of files.

mod digests;

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use blake3::Hash;
use mirctl_store::{Store, Table};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::files::{self, Stamp};
use crate::key::Key;

/// The digests of larger files outlast the daemon.
const LARGE_BYTES: u64 = 4 << 20;
const MAX_DIGESTS: usize = 100_000;

pub struct Cache {
    pub store: Store,
    /// Only of files that were quiet. Two threads that want one digest compute it once.
    digests: quick_cache::sync::Cache<Stamp, Hash>,
    has_saved: AtomicBool,
}

impl Cache {
    pub fn new(store: Store) -> Cache {
        let digests = quick_cache::sync::Cache::new(MAX_DIGESTS);
        Cache { store, digests, has_saved: AtomicBool::new(false) }
    }

    /// A stored value. One that does not decode is a miss.
    pub fn load<T: DeserializeOwned>(&self, table: Table, key: &Hash) -> Option<T> {
        postcard::from_bytes(&self.store.get(table, key.as_bytes())?).ok()
    }

    pub fn save(&self, table: Table, key: &Hash, value: &impl Serialize) {
        self.has_saved.store(true, Relaxed);
        match postcard::to_stdvec(value) {
            Ok(bytes) => self.store.put(table, key.as_bytes(), &bytes),
            Err(error) => tracing::debug!(%error, "not cached"),
        }
    }

    /// Writes the store's index out, and frees the memory that new results took. Blocks.
    pub fn flush(&self) {
        self.store.flush();
        if self.has_saved.swap(false, Relaxed) {
            mirctl_launch::machine::release_free_memory();
        }
    }

    /// The digest of a file that has just been found with `stamp`. Fails if it changes meanwhile.
    pub fn digest(&self, path: &Path, stamp: Stamp) -> io::Result<Hash> {
        if stamp.size() > LARGE_BYTES && stamp.time_to_quiet().is_zero() {
            return self.stored_digest(path, stamp);
        }
        let hash = || digests::hash_file(path, stamp);
        if stamp.time_to_quiet().is_zero() {
            self.digests.get_or_insert_with(&stamp, hash)
        } else {
            hash()
        }
    }

    /// The digest of a tool or library. These are large, so it is also stored, and a file that has
    /// just been linked is given a moment to become quiet.
    pub fn digest_of_code(&self, path: &Path) -> io::Result<Hash> {
        let (_, stamp) = files::open(path)?;
        if !stamp.wait_until_quiet() {
            return digests::hash_file(path, stamp);
        }
        self.stored_digest(path, stamp)
    }

    fn stored_digest(&self, path: &Path, stamp: Stamp) -> io::Result<Hash> {
        self.digests.get_or_insert_with(&stamp, || {
            let key = digest_key(path);
            match self.load::<(Stamp, Hash)>(Table::Digests, &key) {
                Some((stored, digest)) if stored == stamp => Ok(digest),
                _ => digests::hash_file(path, stamp)
                    .inspect(|digest| self.save(Table::Digests, &key, &(stamp, digest))),
            }
        })
    }

    /// Whether a tool or library has been at this path before.
    pub fn has_seen_code(&self, path: &Path) -> bool {
        self.store.contains(Table::Digests, digest_key(path).as_bytes())
    }
}

fn digest_key(path: &Path) -> Hash {
    Key::new("digest").text(path).finish()
}

//! Content hashes of tools, libraries and named files, each computed once for each version.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use blake3::{Hash, Hasher};
use mirctl_store::Table;
use parking_lot::Mutex;

use super::Stamp;
use crate::engine::Engine;
use crate::key::Key;

const CHUNK_BYTES: usize = 4 << 20;
const MAX_REMEMBERED: usize = 50_000;

#[derive(Default)]
pub struct Digests {
    /// Held while hashing, so that two requests do not both hash a new `libLLVM`.
    known: Mutex<HashMap<PathBuf, (Stamp, Hash)>>,
}

impl Engine {
    /// The hash of a file, with the stamp that it belongs to.
    pub fn digest(&self, path: &Path) -> io::Result<(Stamp, Hash)> {
        let (mut file, stamp) = super::open(path)?;
        let mut known = self.digests.known.lock();
        let key = Key::new("digest").text(path).finish();
        let remembered = known.get(path).copied().or_else(|| self.load(Table::Digests, &key));
        let entry = match remembered.filter(|(then, _)| *then == stamp) {
            Some(entry) => entry,
            None => {
                let is_quiet = stamp.wait_until_quiet();
                let entry = (stamp, hash_on_all_cores(&mut file)?);
                if !is_quiet || Stamp::of(path) != Some(stamp) {
                    return Ok(entry);
                }
                self.save(Table::Digests, &key, &entry);
                entry
            }
        };
        if known.len() >= MAX_REMEMBERED {
            known.clear();
        }
        known.insert(path.to_owned(), entry);
        Ok(entry)
    }
}

/// Reads instead of mapping: a linker may cut the file short at any time.
fn hash_on_all_cores(file: &mut impl Read) -> io::Result<Hash> {
    let mut hasher = Hasher::new();
    let mut chunk = Vec::with_capacity(CHUNK_BYTES);
    while file.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk)? > 0 {
        hasher.update_rayon(&chunk);
        chunk.clear();
    }
    Ok(hasher.finalize())
}

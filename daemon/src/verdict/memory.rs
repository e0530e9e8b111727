//! What the daemon remembers of each test between requests, so that `stat` is all a warm one needs.

use std::convert::Infallible;
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use blake3::Hash;
use parking_lot::Mutex;

use super::Verdict;
use crate::files::{self, Snapshot, Stamp};

const MAX_FILES: usize = 250_000;
/// Enough for `check` and `test` under two toolchains.
const VERDICTS_FOR_EACH_FILE: usize = 4;
const HEADER_BYTES: u64 = 4096;

pub struct Memory {
    files: quick_cache::sync::Cache<OsString, Arc<Mutex<Remembered>>>,
}

impl Default for Memory {
    fn default() -> Memory {
        Memory { files: quick_cache::sync::Cache::new(MAX_FILES) }
    }
}

#[derive(Default)]
struct Remembered {
    /// Kept only if the file was quiet when it was read.
    content: Option<(Stamp, Content)>,
    /// By key, newest first.
    verdicts: Vec<(Hash, Arc<Verdict>)>,
    last_unclean: Option<SystemTime>,
    own_write: Option<Stamp>,
}

#[derive(Clone, Copy)]
pub struct Content {
    pub is_generated: bool,
    /// Left out until it is needed.
    pub digest: Option<Hash>,
}

impl Memory {
    fn update(&self, path: &Path, change: impl FnOnce(&mut Remembered)) {
        let new = || Ok::<_, Infallible>(Arc::default());
        let Ok(file) = self.files.get_or_insert_with(path.as_os_str(), new);
        change(&mut file.lock());
    }

    fn get<T>(&self, path: &Path, take: impl FnOnce(&Remembered) -> Option<T>) -> Option<T> {
        take(&self.files.get(path.as_os_str())?.lock())
    }

    /// Reads as little of the file as it can. It is hashed if `wanted` says so of its kind.
    pub fn content(
        &self,
        path: &Path,
        stamp: Stamp,
        wanted: impl Fn(bool) -> bool,
    ) -> io::Result<Content> {
        let content = match self.get(path, |file| file.content).filter(|(then, _)| *then == stamp) {
            Some((_, content)) => content,
            None => {
                let start = files::read_start(path, HEADER_BYTES)?;
                self.note(path, &start, None)
            }
        };
        if content.digest.is_some() || !wanted(content.is_generated) {
            return Ok(content);
        }
        let whole = files::read(path)?;
        Ok(self.note(path, &whole, Some(blake3::hash(&whole.bytes))))
    }

    fn note(&self, path: &Path, snapshot: &Snapshot, digest: Option<Hash>) -> Content {
        let content =
            Content { is_generated: mirctl_checks::has_generated_header(&snapshot.bytes), digest };
        if snapshot.is_quiet {
            self.update(path, |file| file.content = Some((snapshot.stamp, content)));
        }
        content
    }

    pub fn verdict(&self, path: &Path, key: &Hash) -> Option<Arc<Verdict>> {
        self.get(path, |file| {
            file.verdicts.iter().find(|(known, _)| known == key).map(|(_, verdict)| verdict.clone())
        })
    }

    /// `None` forgets the one under this key.
    pub fn set_verdict(&self, path: &Path, key: Hash, verdict: Option<Arc<Verdict>>) {
        self.update(path, |file| {
            file.verdicts.retain(|(known, _)| *known != key);
            let Some(verdict) = verdict else { return };
            if !verdict.status.is_clean() {
                file.last_unclean = Some(SystemTime::now());
            }
            file.verdicts.truncate(VERDICTS_FOR_EACH_FILE - 1);
            file.verdicts.insert(0, (key, verdict));
        });
    }

    /// When it was last found stale or failing.
    pub fn last_unclean(&self, path: &Path) -> Option<SystemTime> {
        self.get(path, |file| file.last_unclean)
    }

    pub fn note_own_write(&self, path: &Path, stamp: Stamp) {
        self.update(path, |file| file.own_write = Some(stamp));
    }

    pub fn is_own_write(&self, path: &Path, stamp: &Stamp) -> bool {
        self.get(path, |file| file.own_write).is_some_and(|written| written.is_same_write(stamp))
    }

    pub fn clear(&self) {
        self.files.clear();
    }
}

//! Reads the RUN lines of a folder's tests, to learn what they call each option.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use foldhash::HashMap;
use mirctl_checks::Vocabulary;
use parking_lot::Mutex;

use crate::files::{self, walk};

/// How much of each test is read. RUN lines are at the top.
const START_BYTES: u64 = 8 << 10;

/// The vocabulary of each folder. It is read once in a request, so that the tests which a command
/// has rewritten do not sway the names in its other tests.
#[derive(Default)]
pub struct Neighbours(Mutex<HashMap<PathBuf, Arc<Vocabulary>>>);

impl Neighbours {
    /// Blocks the first time. A file that cannot be read teaches nothing.
    pub fn vocabulary(&self, test: &Path) -> Arc<Vocabulary> {
        let folder = test.parent().unwrap_or(test);
        let learn = || {
            let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
            let tests =
                paths.filter(|it| walk::has_test_extension(it) && walk::reaches(folder, it));
            Arc::new(Vocabulary::of(tests.filter_map(|path| {
                let start = files::read_start(&path, START_BYTES).ok()?.bytes;
                Some(start.slice(..start.rfind_byte(b'\n')?))
            })))
        };
        self.0.lock().entry(folder.to_owned()).or_insert_with(learn).clone()
    }
}

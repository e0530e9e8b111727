//! Which files of a folder can be tests.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

/// Copies that editors, `patch`, merge tools and test suites leave beside a test.
const COPY_ENDINGS: [&str; 9] =
    ["~", "#", ".bak", ".expected", ".orig", ".rej", ".swp", ".swx", ".tmp"];
/// What lit takes for a test in LLVM's tree.
const TEST_EXTENSIONS: [&str; 7] = ["c", "ll", "mir", "s", "test", "txt", "yaml"];
/// The names that lit itself or LLVM's `lit.cfg.py` excludes. Tests read `Inputs` and write
/// `Output`.
const EXCLUDED_NAMES: [&str; 5] =
    ["CMakeLists.txt", "Inputs", "LICENSE.txt", "Output", "README.txt"];

/// A hidden, swap or backup file, which is neither a test nor a test's input.
pub fn is_clutter(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    name.starts_with(b".") || COPY_ENDINGS.iter().any(|ending| name.ends_with(ending.as_bytes()))
}

fn is_left_out(name: &OsStr) -> bool {
    is_clutter(name) || EXCLUDED_NAMES.iter().any(|excluded| name == *excluded)
}

/// Whether a walk of `root` would come to `path`.
pub fn reaches(root: &Path, path: &Path) -> bool {
    path.strip_prefix(root).is_ok_and(|inner| !inner.iter().any(is_left_out))
}

pub fn has_test_extension(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| TEST_EXTENSIONS.iter().any(|known| extension == *known))
}

/// The files under `root`, and the folders that could not be listed.
pub fn files(root: &Path) -> impl Iterator<Item = Result<PathBuf, (PathBuf, io::Error)>> {
    let entries = WalkDir::new(root)
        .min_depth(1)
        .into_iter()
        .filter_entry(|entry| !is_left_out(entry.file_name()));
    entries.filter_map(|entry| match entry {
        Ok(entry) if entry.file_type().is_dir() => None,
        Ok(entry) => Some(Ok(entry.into_path())),
        Err(error) => {
            let path = error.path()?.to_owned();
            let error =
                error.into_io_error().filter(|error| error.kind() != io::ErrorKind::NotFound)?;
            Some(Err((path, error)))
        }
    })
}

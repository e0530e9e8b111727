//! Copies a folder.

use std::path::Path;
use std::{fs, io};

use walkdir::WalkDir;

/// Copies the files, links and folders in `source` over those in `target`. A link in `target` is
/// replaced, never written through.
pub fn copy_folder(source: &Path, target: &Path) -> io::Result<()> {
    fs::create_dir_all(target)?;
    for entry in WalkDir::new(source).min_depth(1) {
        let entry = entry?;
        let (kind, copy) = (entry.file_type(), target.join(entry.relative_path()));
        if copy.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
            fs::remove_file(&copy)?;
        }
        if kind.is_dir() {
            fs::create_dir_all(&copy)?;
        } else if kind.is_symlink() {
            std::os::unix::fs::symlink(entry.path().read_link()?, &copy)?;
        } else if kind.is_file() {
            fs::copy(entry.path(), &copy)?;
        }
    }
    Ok(())
}

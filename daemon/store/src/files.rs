//! Small file-system helpers.

use std::{fs, io, path::Path};

use walkdir::os::unix::MetadataExt;

/// The store stops writing when the disk has less room than this.
const RESERVE_BYTES: u64 = 32 << 20;

/// Removes a file or a folder, if it exists.
pub fn remove(path: &Path) -> io::Result<()> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

/// What `du` reports for `path`, in bytes.
pub fn disk_bytes(path: &Path) -> u64 {
    let entries = walkdir::WalkDir::new(path).into_iter().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).map(|metadata| metadata.blocks() * 512).sum()
}

/// Fails unless `bytes` can be written under `folder` with room to spare.
pub fn ensure_room(folder: &Path, bytes: u64) -> io::Result<()> {
    let disk = rustix::fs::statvfs(folder)?;
    // Some file systems report no size at all.
    if disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < bytes + RESERVE_BYTES {
        return Err(io::Error::new(io::ErrorKind::StorageFull, "its disk is full"));
    }
    Ok(())
}

//! Reading, recognising and replacing files on disk.

mod copy;
mod scratch;
pub mod walk;
mod write;

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
pub use copy::copy_folder;
pub use mirctl_probe::Stamp;
pub use scratch::Scratch;
pub use write::{Replaced, replace, save_json};

/// The largest file that is read whole.
pub const MAX_FILE_BYTES: u64 = mirctl_checks::limits::FILE_BYTES as u64;

/// A file's bytes at one moment.
pub struct Snapshot {
    pub bytes: Bytes,
    pub stamp: Stamp,
    /// The same stamp, later, means the same bytes.
    pub is_quiet: bool,
}

pub fn read(path: &Path) -> io::Result<Snapshot> {
    read_start(path, u64::MAX)
}

/// Reads at most the first `length` bytes.
pub fn read_start(path: &Path, length: u64) -> io::Result<Snapshot> {
    let (file, stamp) = open(path)?;
    let is_quiet = stamp.time_to_quiet().is_zero();
    let expected = stamp.size().min(length);
    if expected > MAX_FILE_BYTES {
        return Err(io::Error::other(format!(
            "it is larger than {} MiB; split it",
            MAX_FILE_BYTES >> 20
        )));
    }
    let mut bytes = Vec::with_capacity(expected as usize);
    file.take(length.min(MAX_FILE_BYTES + 1)).read_to_end(&mut bytes)?;
    Ok(Snapshot { bytes: bytes.into(), stamp, is_quiet })
}

/// The real paths of what `path` leads to and of `path` itself, which differ if it is a link.
pub fn real_paths(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let own = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().into_iter().chain(own())
}

/// Opens a regular file. A FIFO would block and a device might never end.
pub fn open(path: &Path) -> io::Result<(File, Stamp)> {
    let file = File::options()
        .read(true)
        .custom_flags(rustix::fs::OFlags::NONBLOCK.bits() as i32)
        .open(path);
    let file = match file {
        // Only a regular file has a lease, such as the one held while it is rewritten in place.
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => File::open(path)?,
        file => file?,
    };
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok((file, Stamp::from(&metadata)))
}

//! Atomic writes that never overwrite an edit.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;

use rustix::fs::{Access, CWD, RenameFlags};

use super::{Scratch, Snapshot, Stamp};

pub enum Replaced {
    Done,
    /// The file no longer holds the old text, and was left as it is.
    Edited,
}

/// Replaces the text of `path` if it is still `old`. Follows symlinks and keeps the mode.
/// `announce` gets the new file's stamp before any watch can see it.
pub fn replace(
    scratch: &Scratch,
    path: &Path,
    old: &Snapshot,
    new: &[u8],
    announce: impl FnOnce(Stamp),
) -> io::Result<Replaced> {
    let path = path.canonicalize()?;
    rustix::fs::access(&path, Access::WRITE_OK)?;
    let metadata = path.metadata()?;
    let (temporary, _note) = scratch.name_beside(&path)?;
    let file = create_private(&temporary, new)?;
    // Only root can give a file away, and for anyone else the owner is usually right already.
    _ = fchown(&file, Some(metadata.uid()), Some(metadata.gid()));
    file.set_permissions(metadata.permissions())?;
    file.sync_data()?;
    let written = Stamp::from(&file.metadata()?);
    drop(file);
    announce(written);

    let holds_old = |path: &Path| {
        super::read(path)
            .is_ok_and(|now| now.stamp.is_same_write(&old.stamp) && now.bytes == old.bytes)
    };
    if !holds_old(&path) {
        return Ok(Replaced::Edited);
    }
    let swap = || rustix::fs::renameat_with(CWD, &*temporary, CWD, &path, RenameFlags::EXCHANGE);
    match swap() {
        // The swap keeps what it displaced, so a save just before it can be put back.
        Ok(()) if !holds_old(&temporary) => {
            swap()?;
            if !Stamp::of(&temporary).is_some_and(|now| now.is_same_write(&written)) {
                swap()?;
            }
            return Ok(Replaced::Edited);
        }
        Ok(()) => {}
        Err(rustix::io::Errno::NOENT) => return Ok(Replaced::Edited),
        // Some file systems cannot swap.
        Err(_) => std::fs::rename(&temporary, &path)?,
    }
    Ok(Replaced::Done)
}

/// Writes one of the daemon's own state files.
pub fn save_json(scratch: &Scratch, path: &Path, value: &impl serde::Serialize) -> io::Result<()> {
    let (temporary, _note) = scratch.name_beside(path)?;
    create_private(&temporary, &serde_json::to_vec_pretty(value)?)?.sync_data()?;
    std::fs::rename(&temporary, path)
}

fn create_private(path: &Path, bytes: &[u8]) -> io::Result<File> {
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    file.write_all(bytes)?;
    Ok(file)
}

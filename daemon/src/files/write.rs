//! Writes that never overwrite an edit, and that are atomic wherever the file allows it.
//!
//! A test is normally swapped with a new file. If a new file could not have all that the old one
//! has (its other hard links, its owner or its extended attributes), it is rewritten in place.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;
use std::time::{Duration, Instant};

use mirctl_launch::{Excluding, Lease, NoLease};
use parking_lot::Mutex;
use rustix::fs::{Access, CWD, RenameFlags, XattrFlags};
use rustix::io::Errno;

use super::{Scratch, Snapshot, Stamp};

/// How long to wait for another program to close the file, as an editor in mid-save soon does.
const WRITER_WAIT: Duration = Duration::from_millis(500);
const WRITER_POLL: Duration = Duration::from_millis(5);
/// Linux's limit for an extended attribute's value, and for the list of their names.
const ATTRIBUTE_BYTES: usize = 64 << 10;

pub enum Replaced {
    Done,
    /// The file no longer holds the old text, and was left as it is.
    Edited,
}

/// Replaces the text of `path` if it is still `old`, and keeps all else about the file. Follows
/// symlinks. Fails if another program has it open for writing, since what that program writes next
/// would be lost or would land in the wrong place. `announce` gets the new file's stamp before a
/// watch can act on it.
pub fn replace(
    scratch: &Scratch,
    path: &Path,
    old: &Snapshot,
    new: &[u8],
    announce: impl FnOnce(Stamp),
) -> io::Result<Replaced> {
    let path = &path.canonicalize()?;
    rustix::fs::access(path, Access::WRITE_OK)?;
    let (original, _) = super::open(path)?;
    let lease = exclude_writers(&original)?;
    if !holds(&original, old) {
        return Ok(Replaced::Edited);
    }
    let metadata = original.metadata()?;
    if metadata.nlink() == 1 {
        let (temporary, _note) = scratch.name_beside(path)?;
        let file = create_private(&temporary, new)?;
        if copy_metadata(&original, &metadata, &file).is_ok() {
            file.sync_data()?;
            let written = Stamp::from(&file.metadata()?);
            drop(file);
            announce(written);
            let is_old = |path: &Path| {
                super::open(path).is_ok_and(|(now, _)| holds(&now, old))
                    && !lease.as_ref().is_some_and(Lease::is_contested)
            };
            return swap(path, &temporary, written, is_old);
        }
    }
    drop(lease);
    drop(original);
    overwrite(path, old, new, announce)
}

/// Whether an open file is the one that `old` was read from, and is unchanged.
fn holds(mut file: &File, old: &Snapshot) -> bool {
    let mut bytes = Vec::with_capacity(old.bytes.len());
    file.metadata().is_ok_and(|now| Stamp::from(&now).is_same_write(&old.stamp))
        && file.rewind().and_then(|()| file.read_to_end(&mut bytes)).is_ok()
        && bytes == old.bytes
}

/// Waits until no program has the file open for writing. The lease, where there can be one, holds
/// up any that opens it later.
fn exclude_writers(file: &File) -> io::Result<Option<Lease<'_>>> {
    let begun = Instant::now();
    loop {
        match Lease::take(file, Excluding::Writers) {
            Ok(lease) => return Ok(Some(lease)),
            Err(NoLease::Unsupported) if !has_visible_writer(file) => return Ok(None),
            Err(_) if begun.elapsed() < WRITER_WAIT => std::thread::sleep(WRITER_POLL),
            Err(_) => {
                let message =
                    "another program has it open for writing; run again once that has closed it";
                return Err(io::Error::other(message));
            }
        }
    }
}

/// Whether `/proc` shows another process that has the file open for writing. This is slower than a
/// lease, and sees only the user's own processes.
fn has_visible_writer(file: &File) -> bool {
    let identity = |file: io::Result<Metadata>| file.ok().map(|file| (file.dev(), file.ino()));
    let (wanted, own) = (identity(file.metadata()), std::process::id());
    let entries = |folder: &Path| folder.read_dir().into_iter().flatten().flatten();
    let others = entries("/proc".as_ref()).filter(|entry| {
        entry.file_name().to_string_lossy().parse().is_ok_and(|pid: u32| pid != own)
    });
    // A descriptor's link has the write permission if the descriptor has.
    others.flat_map(|process| entries(&process.path().join("fd"))).any(|link| {
        link.metadata().is_ok_and(|link| link.mode() & 0o200 != 0)
            && identity(link.path().metadata()) == wanted
    })
}

/// Gives `to` the owner, mode and extended attributes of `from`. The attributes include its ACL.
fn copy_metadata(from: &File, metadata: &Metadata, to: &File) -> io::Result<()> {
    let created = to.metadata()?;
    if (created.uid(), created.gid()) != (metadata.uid(), metadata.gid()) {
        fchown(to, Some(metadata.uid()), Some(metadata.gid()))?;
    }
    // A new file inherits some, such as its folder's default ACL.
    let (wanted, inherited) = (attributes(from)?, attributes(to)?);
    for name in inherited.keys().filter(|name| !wanted.contains_key(*name)) {
        rustix::fs::fremovexattr(to, name.as_slice())?;
    }
    for (name, value) in wanted.iter().filter(|(name, value)| inherited.get(*name) != Some(value)) {
        rustix::fs::fsetxattr(to, name.as_slice(), value, XattrFlags::empty())?;
    }
    // File systems without modes refuse this, and give every file the same one anyway.
    if to.metadata()?.mode() != metadata.mode() {
        to.set_permissions(metadata.permissions())?;
    }
    Ok(())
}

/// A file's extended attributes, by name.
fn attributes(file: &File) -> io::Result<BTreeMap<Vec<u8>, Vec<u8>>> {
    let mut names = vec![0; ATTRIBUTE_BYTES];
    let length = match rustix::fs::flistxattr(file, &mut names[..]) {
        Err(Errno::NOTSUP | Errno::NOSYS) => 0,
        length => length?,
    };
    let names = names[..length].split(|&byte| byte == 0).filter(|name| !name.is_empty());
    let with_value = |name: &[u8]| {
        let mut value = vec![0; ATTRIBUTE_BYTES];
        let length = rustix::fs::fgetxattr(file, name, &mut value[..])?;
        Ok((name.to_vec(), value[..length].to_vec()))
    };
    names.map(with_value).collect()
}

/// Puts `temporary`, whose stamp is `written`, in the place of `path` if `is_old` holds of that
/// file.
fn swap(
    path: &Path,
    temporary: &Path,
    written: Stamp,
    is_old: impl Fn(&Path) -> bool,
) -> io::Result<Replaced> {
    if !is_old(path) {
        return Ok(Replaced::Edited);
    }
    let exchange = || rustix::fs::renameat_with(CWD, temporary, CWD, path, RenameFlags::EXCHANGE);
    match exchange() {
        // The exchange keeps the file that it displaced, so a save just before it can be put back.
        Ok(()) if !is_old(temporary) => {
            exchange()?;
            if !Stamp::of(temporary).is_some_and(|now| now.is_same_write(&written)) {
                exchange()?;
            }
            return Ok(Replaced::Edited);
        }
        Ok(()) => {}
        Err(Errno::NOENT) => return Ok(Replaced::Edited),
        // Some file systems cannot exchange files.
        Err(_) => std::fs::rename(temporary, path)?,
    }
    Ok(Replaced::Done)
}

/// Rewrites a file in place. Meanwhile a backup lies beside it, which stays if the daemon is
/// killed.
fn overwrite(
    path: &Path,
    old: &Snapshot,
    new: &[u8],
    announce: impl FnOnce(Stamp),
) -> io::Result<Replaced> {
    /// Two tests of a batch may be links to one file.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();

    let mut backup = tempfile::Builder::new()
        .prefix("mirctl-")
        .suffix(".orig")
        .tempfile_in(path.parent().unwrap_or(path))?;
    backup.write_all(&old.bytes)?;
    backup.as_file().sync_data()?;

    let file = File::options().read(true).write(true).open(path)?;
    // A mere reader prevents this lease too, and need not stop the write.
    let lease = Lease::take(&file, Excluding::Everyone);
    if lease.is_err() && has_visible_writer(&file) || !holds(&file, old) {
        return Ok(Replaced::Edited);
    }
    let write = |text: &[u8]| {
        file.write_all_at(text, 0)?;
        file.set_len(text.len() as u64)?;
        file.sync_data()
    };
    let written = write(new);
    if let Err(error) = &written
        && write(&old.bytes).is_err()
    {
        let (_, backup) = backup.keep()?;
        return Err(io::Error::other(format!("{error}; restore it from {}", backup.display())));
    }
    // Also after a failure, or a watch would take the restored text for a save and try again.
    announce(Stamp::from(&file.metadata()?));
    written?;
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

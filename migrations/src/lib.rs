//! The store's format version and its ordered upgrade steps.
//!
//! To change the format, append a [`Step`] to [`STEPS`] and add a fixture beside
//! `daemon/store/tests/fixtures/format-1`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

/// The file that names a store's format. Its syntax is the same in every release.
pub const MARKER: &str = "FORMAT";

/// Every upgrade, in order: the first takes format 1 to format 2.
pub const STEPS: &[Step] = &[];

/// The format that this build reads and writes.
pub const CURRENT: u32 = newest_format(STEPS);

/// An upgrade from one format to the next.
pub struct Step {
    /// What the step does, for messages.
    pub name: &'static str,
    /// Rewrites the store's folder. It may be killed at any point and is then run again, so it
    /// must accept its own partial or complete output.
    pub run: fn(&Path) -> io::Result<()>,
}

/// Why a store is not in the current format.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The marker is absent or fails its checksum.
    #[error("its format is unknown")]
    Unmarked,
    /// A later release wrote the store.
    #[error("it has format {0}, from a newer release of mirctl")]
    Newer(u32),
    /// A step failed, and will run again next time.
    #[error("the upgrade step `{name}` failed: {source}")]
    Step {
        /// The step's name.
        name: &'static str,
        /// What went wrong.
        source: io::Error,
    },
    /// The marker could not be read or written.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Brings the store in `folder` to the format that `steps` end at. The caller holds its lock.
pub fn upgrade(folder: &Path, steps: &[Step]) -> Result<(), Error> {
    let found = read_format(folder)?.ok_or(Error::Unmarked)?;
    let pending = steps.get(found as usize - 1..).ok_or(Error::Newer(found))?;
    for (step, done) in pending.iter().zip(1..) {
        (step.run)(folder).map_err(|source| Error::Step { name: step.name, source })?;
        write_format(folder, found + done)?;
    }
    Ok(())
}

/// The format of the store in `folder`, or `None` if its marker is absent or damaged.
pub fn read_format(folder: &Path) -> io::Result<Option<u32>> {
    let bytes = match fs::read(folder.join(MARKER)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        result => result?,
    };
    let text = String::from_utf8_lossy(&bytes);
    let format = text.split(' ').nth(1).and_then(|word| word.parse().ok());
    Ok(format.filter(|&format| format > 0 && text == marker_text(format)))
}

/// Marks the store in `folder` as having `format`, atomically and durably.
pub fn write_format(folder: &Path, format: u32) -> io::Result<()> {
    let staged = folder.join(MARKER).with_extension("new");
    let mut file = File::create(&staged)?;
    file.write_all(marker_text(format).as_bytes())?;
    file.sync_all()?;
    fs::rename(staged, folder.join(MARKER))?;
    File::open(folder)?.sync_all()
}

const fn newest_format(steps: &[Step]) -> u32 {
    steps.len() as u32 + 1
}

/// The marker's text. With its checksum, a flipped bit is not mistaken for a newer format.
fn marker_text(format: u32) -> String {
    let text = format!("mirctl-store {format}");
    format!("{text} {:08x}\n", crc32fast::hash(text.as_bytes()))
}

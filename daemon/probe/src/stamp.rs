//! What `stat` says of a file, and when that can stand for its content.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// A change within one tick of the file system's clock may leave the times as they were.
const FINE_TICK: Duration = Duration::from_millis(50);
const COARSE_TICK: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Stamp {
    device: u64,
    inode: u64,
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl From<&Metadata> for Stamp {
    fn from(metadata: &Metadata) -> Stamp {
        Stamp {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.size(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

impl Stamp {
    /// Follows symlinks. `None` if nothing is there.
    pub fn of(path: &Path) -> Option<Stamp> {
        path.metadata().ok().as_ref().map(Stamp::from)
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn modified(&self) -> SystemTime {
        time(self.modified)
    }

    /// How long ago it last changed.
    pub fn age(&self) -> Duration {
        time(self.changed).elapsed().unwrap_or_default()
    }

    /// Whether the two are one write of one file, though a rename may lie between them.
    pub fn is_same_write(&self, other: &Stamp) -> bool {
        Stamp { changed: other.changed, ..*self } == *other
    }

    /// How long from now a further change could still go unseen.
    pub fn time_to_quiet(&self) -> Duration {
        self.time_to_quiet_at(SystemTime::now())
    }

    fn time_to_quiet_at(&self, now: SystemTime) -> Duration {
        let tick = if self.changed.1 == 0 { COARSE_TICK } else { FINE_TICK };
        (time(self.changed) + tick).duration_since(now).unwrap_or_default()
    }

    /// Waits for the file to be quiet, unless its clock is far ahead of ours.
    pub fn wait_until_quiet(&self) -> bool {
        let wait = self.time_to_quiet();
        let is_near = wait <= COARSE_TICK;
        if is_near {
            std::thread::sleep(wait);
        }
        is_near
    }
}

fn time((seconds, nanoseconds): (i64, i64)) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(seconds.clamp(0, 1 << 40) as u64, nanoseconds as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_quiet_only_a_whole_tick_after_its_change() {
        let changed_at =
            |changed| Stamp { device: 1, inode: 1, size: 1, modified: (0, 0), changed };
        let is_quiet = |changed, now| changed_at(changed).time_to_quiet_at(time(now)).is_zero();
        assert!(!is_quiet((100, 5), (100, 1_000_000)));
        assert!(is_quiet((100, 5), (101, 0)));
        assert!(!is_quiet((100, 0), (101, 0)), "whole seconds mean a coarse clock");
        assert!(!is_quiet((200, 5), (101, 0)), "a time in the future is never trusted");
    }
}

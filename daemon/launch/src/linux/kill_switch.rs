//! Ties a process group's life to this process, even if this one is killed outright.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd};

/// A pipe that a new process arms to signal its own group with `SIGKILL` instead of `SIGIO`.
///
/// The kernel sends the signal when a byte arrives, or when either end is closed. Unlike a
/// parent-death signal it reaches grandchildren, and unlike `kill` it cannot hit a reused number.
pub(super) struct KillSwitch(PipeReader, PipeWriter);

impl KillSwitch {
    pub fn new() -> io::Result<Self> {
        io::pipe().map(|(reader, writer)| Self(reader, writer))
    }

    pub fn ends(&self) -> [BorrowedFd<'_>; 2] {
        [self.0.as_fd(), self.1.as_fd()]
    }

    /// Kills the group now. Closing would wait for any process that briefly shares the ends.
    pub fn pull(&self) {
        _ = (&self.1).write(&[0]);
    }
}

impl Drop for KillSwitch {
    fn drop(&mut self) {
        self.pull();
    }
}

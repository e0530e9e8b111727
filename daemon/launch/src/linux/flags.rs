//! The memory in which an instrumented run leaves its flags. It outlasts the run, however that ends.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;

use mirctl_hook::wire::{RECORDING, SPOILED};
use rustix::fs::{MemfdFlags, memfd_create};

use crate::Instrumentation;
use crate::instrumentation::PAGE;

pub(super) struct Flags<'a> {
    file: File,
    instrumentation: &'a Instrumentation,
}

impl<'a> Flags<'a> {
    pub fn new(instrumentation: &'a Instrumentation) -> io::Result<Self> {
        let file = File::from(memfd_create("mirctl-flags", MemfdFlags::CLOEXEC)?);
        let room: usize = instrumentation.flags.iter().map(|(_, room)| room).sum();
        file.set_len((PAGE + room) as u64)?;
        Ok(Self { file, instrumentation })
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    fn status(&self) -> Option<u8> {
        let mut status = [0];
        self.file.read_exact_at(&mut status, 0).ok().map(|()| status[0])
    }

    /// Whether the run did something that a stub could have disturbed.
    pub fn is_spoiled(&self) -> bool {
        self.status() == Some(SPOILED)
    }

    /// All files' flags, end to end. `None` unless they tell of every function that was entered.
    pub fn read(&self) -> Option<Vec<u8>> {
        self.status().filter(|&status| status == RECORDING)?;
        let (mut flags, mut offset) = (Vec::new(), PAGE);
        for &(count, room) in &self.instrumentation.flags {
            let start = flags.len();
            flags.resize(start + count, 0);
            self.file.read_exact_at(&mut flags[start..], offset as u64).ok()?;
            offset += room;
        }
        Some(flags)
    }
}

//! A request to stop that `poll` can wait for.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Stops the runs that were given it or one of its clones.
#[derive(Clone, Debug)]
pub struct Cancel(Arc<Flag>);

#[derive(Debug)]
struct Flag {
    raised: AtomicBool,
    reader: PipeReader,
    writer: PipeWriter,
}

impl Cancel {
    /// A token that is not cancelled. It holds two descriptors.
    pub fn new() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        Ok(Self(Arc::new(Flag { raised: AtomicBool::new(false), reader, writer })))
    }

    /// Kills each run's whole process group at once, and keeps later runs from starting.
    pub fn cancel(&self) {
        if !self.0.raised.swap(true, Ordering::SeqCst) {
            // One byte always fits in an empty pipe whose reader is open.
            let _ = (&self.0.writer).write(&[0]);
        }
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.0.raised.load(Ordering::SeqCst)
    }

    /// Readable from the moment of cancelling.
    pub(crate) fn event(&self) -> BorrowedFd<'_> {
        self.0.reader.as_fd()
    }
}

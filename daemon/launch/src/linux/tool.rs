//! What a running tool needs on Linux, however it was started.

use std::io;
use std::os::fd::BorrowedFd;

use rustix::process::Pid;

use super::confine::Warden;
use super::idle;
use crate::supervise::{Exit, Process};

pub(super) struct Tool<P> {
    pub process: P,
    pub pid: Pid,
    pub warden: Option<Warden>,
    /// It leads a session that has yet to be niced.
    pub awaits_nice: bool,
}

impl<P: Process> Process for Tool<P> {
    fn exit_event(&self) -> BorrowedFd<'_> {
        self.process.exit_event()
    }

    fn exited(&mut self) {
        self.process.exited();
    }

    fn finish(&mut self) -> io::Result<Exit> {
        self.process.finish()
    }

    fn question_event(&self) -> Option<BorrowedFd<'_>> {
        self.warden.as_ref()?.event()
    }

    fn answer(&mut self) -> io::Result<()> {
        self.warden.as_mut().map_or(Ok(()), Warden::answer)
    }

    fn is_disturbed(&self) -> bool {
        self.warden.as_ref().is_some_and(Warden::has_denied)
    }

    fn tend(&mut self) {
        self.awaits_nice = self.awaits_nice && !idle::nice_session(self.pid);
    }

    fn resident_bytes(&self) -> Option<u64> {
        Some(family_pages(&self.pid.to_string())? * rustix::param::page_size() as u64)
    }
}

/// The resident pages of a process and its descendants: a wrapper script's tool counts too.
fn family_pages(pid: &str) -> Option<u64> {
    let sizes = std::fs::read_to_string(format!("/proc/{pid}/statm")).ok()?;
    let own: u64 = sizes.split(' ').nth(1)?.parse().ok()?;
    let children =
        std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    Some(own + children.split_whitespace().filter_map(family_pages).sum::<u64>())
}

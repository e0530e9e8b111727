//! What a running tool needs on Linux, however it was started.

use std::io;
use std::os::fd::BorrowedFd;

use rustix::process::Pid;

use super::idle;
use super::monitor::Monitor;
use crate::supervise::{Exit, Process};

pub(super) struct Running<'a, P> {
    pub process: P,
    pub pid: Pid,
    pub monitor: Option<Monitor<'a>>,
    /// It leads a session that has yet to be niced.
    pub awaits_nice: bool,
}

impl<P: Process> Process for Running<'_, P> {
    fn exit_event(&self) -> BorrowedFd<'_> {
        self.process.exit_event()
    }

    fn exited(&mut self) {
        self.process.exited();
    }

    fn finish(&mut self) -> io::Result<Exit> {
        self.process.finish()
    }

    fn held_call_event(&self) -> Option<BorrowedFd<'_>> {
        self.monitor.as_ref()?.event()
    }

    fn answer(&mut self) -> io::Result<()> {
        self.monitor.as_mut().map_or(Ok(()), Monitor::answer)
    }

    fn was_denied(&self) -> bool {
        self.monitor.as_ref().is_some_and(|monitor| monitor.has_denied)
    }

    fn tick(&mut self) {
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

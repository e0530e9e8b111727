//! A child of this process that leads its own process group.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::thread;
use std::time::Duration;

use rustix::io::{Errno, retry_on_intr};
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid,
};

use crate::supervise::{Exit, Process};

/// Left unreaped until it is finished, the child keeps its group's number from being reused.
pub(crate) struct Child {
    unreaped: Option<Pid>,
    exited: OwnedFd,
}

impl Child {
    pub fn new(pid: Pid) -> io::Result<Self> {
        let exited = exit_event(pid).inspect_err(|_| _ = kill_and_reap(pid))?;
        Ok(Self { unreaped: Some(pid), exited })
    }
}

impl Process for Child {
    fn exit_event(&self) -> BorrowedFd<'_> {
        self.exited.as_fd()
    }

    fn finish(&mut self) -> io::Result<Exit> {
        kill_and_reap(self.unreaped.take().ok_or(Errno::CHILD)?)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        _ = self.finish();
    }
}

fn exit_event(pid: Pid) -> io::Result<OwnedFd> {
    #[cfg(target_os = "linux")]
    if let Ok(event) = rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty()) {
        return Ok(event);
    }
    let (event, notifier) = io::pipe()?;
    thread::Builder::new().spawn(move || {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        _ = retry_on_intr(|| waitid(WaitId::Pid(pid), options));
        drop(notifier);
    })?;
    Ok(event.into())
}

fn kill_and_reap(pid: Pid) -> io::Result<Exit> {
    // Either may be gone already, and the leader may have left its group.
    _ = kill_process_group(pid, Signal::KILL);
    _ = kill_process(pid, Signal::KILL);
    reap(pid)
}

/// Waits for a child to end.
#[expect(unsafe_code, reason = "only wait4 gives the CPU time of one child")]
fn reap(pid: Pid) -> io::Result<Exit> {
    let mut status = 0;
    // SAFETY: `rusage` holds only integers, for which zero is valid.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers are to live locals of the right types.
    while unsafe { libc::wait4(pid.as_raw_pid(), &mut status, 0, &mut usage) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != ErrorKind::Interrupted {
            return Err(error);
        }
    }
    let duration = |time: libc::timeval| {
        Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64)
    };
    Ok(Exit::new(status, duration(usage.ru_utime) + duration(usage.ru_stime)))
}

//! The descriptor on which a seccomp filter announces the system calls that it holds.

#![expect(unsafe_code, reason = "rustix does not wrap seccomp notifications")]

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use libc::{c_int, seccomp_notif, seccomp_notif_resp};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// `None` once no thread is left that could be held.
pub(super) struct Listener(Option<OwnedFd>);

impl Listener {
    pub fn new(fd: OwnedFd) -> Self {
        // Linux 6.6 can hand the core straight from the held thread to us, and back.
        const SYNC_WAKE_UP: libc::c_ulong = 1;
        // SAFETY: this request takes an integer.
        unsafe { libc::ioctl(fd.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
        Self(Some(fd))
    }

    pub fn event(&self) -> Option<BorrowedFd<'_>> {
        self.0.as_ref().map(AsFd::as_fd)
    }

    /// The call that is held, if one still is. Never waits.
    pub fn receive(&mut self) -> io::Result<Option<seccomp_notif>> {
        let Some(fd) = &self.0 else { return Ok(None) };
        // On older kernels, receiving blocks for ever once the process has gone.
        let mut state = [PollFd::new(fd, PollFlags::IN)];
        _ = poll(&mut state, Some(&Timespec::default()));
        let state = state[0].revents();
        if !state.contains(PollFlags::IN) {
            self.0.take_if(|_| state.contains(PollFlags::HUP));
            return Ok(None);
        }
        // SAFETY: the structure holds only integers, and is the one that the request fills.
        unsafe {
            let mut held: seccomp_notif = std::mem::zeroed();
            let result = libc::ioctl(fd.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut held);
            Ok(is_still_held(result)?.then_some(held))
        }
    }

    /// Lets the call go on, or fails it with `error`.
    pub fn respond(&self, held: &seccomp_notif, error: Option<c_int>) -> io::Result<()> {
        let Some(fd) = &self.0 else { return Ok(()) };
        let flags = if error.is_none() { libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32 } else { 0 };
        let answer = seccomp_notif_resp { id: held.id, val: 0, error: -error.unwrap_or(0), flags };
        loop {
            // SAFETY: the structure is the one that the request reads.
            let result =
                unsafe { libc::ioctl(fd.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) };
            if result == 0 || io::Error::last_os_error().kind() != ErrorKind::Interrupted {
                return is_still_held(result).map(drop);
            }
        }
    }
}

/// A signal may withdraw a call at any moment.
fn is_still_held(result: c_int) -> io::Result<bool> {
    let error = io::Error::last_os_error();
    match error.kind() {
        _ if result == 0 => Ok(true),
        ErrorKind::NotFound | ErrorKind::Interrupted => Ok(false),
        _ => Err(error),
    }
}

/// Checks that a listener can be had and can let calls go on. A filter binds only the thread that
/// installs it, so a short-lived one tries.
pub(super) fn try_out() -> io::Result<()> {
    let attempt = || {
        let allow_all = [u64::from(libc::BPF_RET) | u64::from(libc::SECCOMP_RET_ALLOW) << 32];
        let fd = mirctl_hook::setup::install_filter(None, &allow_all)
            .map_err(io::Error::from_raw_os_error)?;
        // SAFETY: the descriptor is new, and `seccomp_notif` holds only integers.
        let (listener, no_call) =
            unsafe { (Listener::new(OwnedFd::from_raw_fd(fd)), std::mem::zeroed()) };
        listener.respond(&no_call, None)
    };
    std::thread::spawn(attempt).join().unwrap_or_else(|_| Err(ErrorKind::Other.into()))
}

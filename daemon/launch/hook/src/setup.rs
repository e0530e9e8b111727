//! Turns a newly forked process into a run, the same way for the fork server and plain spawn.

use core::ffi::c_int;

use crate::sys::{self, check};
use crate::wire::Report;

/// For kernels before 5.9, which cannot close a range.
const FDS_CLOSED_SINGLY: c_int = 2048;

/// What a new process is given.
pub struct Setup<'a> {
    /// These become descriptors 0, 1, 2 and so on. They, the ruleset and the channel must be
    /// above all of those numbers.
    pub fds: &'a [c_int],
    /// The working folder.
    pub cwd: c_int,
    /// Both ends of a pipe. Writing to it, or closing an end, kills the process group.
    pub kill_switch: [c_int; 2],
    /// Whether to lead a session, and not just a process group.
    pub new_session: bool,
    /// A seccomp filter, unless empty.
    pub filter: &'a [u64],
    /// A Landlock ruleset, to go with the filter.
    pub ruleset: Option<c_int>,
    /// Where to send [`Report::Started`].
    pub channel: Option<c_int>,
}

impl Setup<'_> {
    /// Applies it all, without allocating or locking. Fails with an error number.
    ///
    /// # Safety
    /// The process must be a new one, with no use for any other descriptor.
    pub unsafe fn enter(&self) -> Result<(), c_int> {
        check(if self.new_session { sys::setsid() } else { sys::setpgid(0, 0) })?;
        let pid = sys::getpid();
        for end in self.kill_switch {
            // SAFETY: these commands take an integer.
            unsafe {
                check(sys::fcntl(end, sys::F_SETOWN, -pid))?;
                check(sys::fcntl(end, sys::F_SETSIG, sys::SIGKILL))?;
                check(sys::fcntl(end, sys::F_SETFL, sys::O_ASYNC))?;
            }
        }
        check(sys::fchdir(self.cwd))?;
        for (to, &from) in (0..).zip(self.fds) {
            // SAFETY: the caller has no use for `to`.
            check(unsafe { sys::dup2(from, to) })?;
        }
        let listener = (!self.filter.is_empty())
            .then(|| install_filter(self.ruleset, self.filter))
            .transpose()?;
        if let Some(channel) = self.channel {
            Report::Started { pid }.send(channel, listener)?;
        }
        // Nothing may fail from here on: the launcher would take it for the tool's result.
        sys::sigprocmask(sys::SIG_SETMASK, &[0; 16], None);
        // SAFETY: the caller has no use for the other descriptors.
        unsafe {
            if sys::syscall(sys::SYS_CLOSE_RANGE, self.fds.len(), c_int::MAX, 0) < 0 {
                (self.fds.len() as c_int..FDS_CLOSED_SINGLY).for_each(|fd| _ = sys::close(fd));
            }
        }
        Ok(())
    }
}

/// Binds this thread to a seccomp filter, and to any Landlock ruleset. Returns the descriptor on
/// which held system calls are announced.
pub fn install_filter(ruleset: Option<c_int>, filter: &[u64]) -> Result<c_int, c_int> {
    let program = sys::FilterProgram { length: filter.len() as u16, instructions: filter.as_ptr() };
    // Without SPEC_ALLOW, kernels before 5.16 turn off speculation and slow the tool down.
    let flags = sys::SECCOMP_FILTER_FLAG_NEW_LISTENER | sys::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: the only pointer is to `program`, which the kernel copies.
    unsafe {
        check(sys::prctl(sys::PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize))?;
        if let Some(ruleset) = ruleset {
            check(sys::syscall(sys::SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0_usize))?;
        }
        check(sys::syscall(sys::SYS_SECCOMP, sys::SECCOMP_SET_MODE_FILTER, flags, &program))
    }
}

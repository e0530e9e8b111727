//! Decides on the system calls that the filter holds, and remembers whether it denied any.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;

use libc::{c_int, seccomp_notif, seccomp_notif_resp};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Pid;

use super::calls::{Call, Name};
use super::rules::Rules;
use super::tracee::Tracee;

pub(in super::super) struct Warden {
    rules: Rules,
    pid: c_int,
    tracee: Tracee,
    /// Gone once the process has no threads left to ask.
    listener: Option<OwnedFd>,
    has_denied: bool,
}

enum Verdict {
    Allow,
    /// Fails the call in a way that cannot change the run's result.
    Fail(c_int),
    Deny,
}

impl Warden {
    pub(super) fn new(rules: Rules, pid: Pid, listener: OwnedFd) -> Self {
        let pid = pid.as_raw_pid();
        Self { rules, pid, tracee: Tracee::new(pid), listener: Some(listener), has_denied: false }
    }

    pub fn event(&self) -> Option<BorrowedFd<'_>> {
        self.listener.as_ref().map(AsFd::as_fd)
    }

    pub fn has_denied(&self) -> bool {
        self.has_denied
    }

    pub fn answer(&mut self) -> io::Result<()> {
        let Some(listener) = &self.listener else { return Ok(()) };
        // On older kernels, receiving blocks for ever once the process has gone.
        let mut state = [PollFd::new(listener, PollFlags::IN)];
        _ = poll(&mut state, Some(&Timespec::default()));
        let state = state[0].revents();
        if !state.contains(PollFlags::IN) {
            self.listener.take_if(|_| state.contains(PollFlags::HUP));
            return Ok(());
        }
        let Some(question) = receive(listener)? else { return Ok(()) };
        let call = Call::decode(question.data.nr.into(), question.data.args);
        let (error, flags) = match self.judge(call).unwrap_or(Verdict::Deny) {
            Verdict::Allow => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Verdict::Fail(error) => (-error, 0),
            Verdict::Deny => {
                self.has_denied = true;
                (-libc::EACCES, 0)
            }
        };
        respond(listener, seccomp_notif_resp { id: question.id, val: 0, error, flags })
    }

    /// `None` if the call's arguments make no sense.
    fn judge(&self, call: Call) -> Option<Verdict> {
        let Self { rules, tracee, .. } = self;
        let may_change = |name| tracee.locate(name).is_some_and(|path| rules.may_change(&path));
        let is_allowed = match call {
            Call::Open { name, flags } => return self.judge_open(name, flags),
            Call::MakeFolder(name) | Call::Remove(name) if may_change(name) => true,
            Call::MakeFolder(name) => {
                let exists = tracee.locate(name)?.symlink_metadata().is_ok();
                return exists.then_some(Verdict::Fail(libc::EEXIST));
            }
            Call::Remove(name) => return absence(&tracee.locate(name)?).map(Verdict::Fail),
            Call::Move(from, to) => may_change(from) && may_change(to),
            // Landlock does not stand behind these two.
            Call::Alter(name) => tracee.has_one_thread() && may_change(name),
            Call::MapCode { fd } => {
                tracee.has_one_thread() && rules.may_load(&tracee.descriptor(fd)?)
            }
            Call::Signal { pid } => pid == self.pid,
            Call::Avoidable => return Some(Verdict::Fail(libc::ENOSYS)),
            Call::Forbidden => false,
        };
        is_allowed.then_some(Verdict::Allow)
    }

    fn judge_open(&self, name: Name, flags: c_int) -> Option<Verdict> {
        let Self { rules, tracee, .. } = self;
        let path = tracee.locate(name)?;
        let writes = flags & (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) != 0;
        let is_allowed = if writes {
            rules.may_write(&path)
        } else {
            rules.may_read(&path) || tracee.is_described_by(&path)
        };
        if is_allowed || tracee.has_pipe(&path) {
            return Some(Verdict::Allow);
        }
        // Searches, such as the loader's, try many names that a free run would not find either.
        let cannot_be_made =
            flags & libc::O_CREAT == 0 || path.parent().and_then(absence).is_some();
        absence(&path).filter(|_| cannot_be_made).map(Verdict::Fail)
    }
}

/// The error that says there is no such file.
fn absence(path: &Path) -> Option<c_int> {
    let error = path.symlink_metadata().err()?.raw_os_error()?;
    [libc::ENOENT, libc::ENOTDIR].contains(&error).then_some(error)
}

#[expect(unsafe_code, reason = "neither rustix nor seccompiler wraps seccomp notifications")]
fn receive(listener: &OwnedFd) -> io::Result<Option<seccomp_notif>> {
    // SAFETY: the structure holds only integers, and is the one that the request fills.
    unsafe {
        let mut question: seccomp_notif = std::mem::zeroed();
        let result =
            libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut question);
        Ok(still_asked(result)?.then_some(question))
    }
}

#[expect(unsafe_code, reason = "neither rustix nor seccompiler wraps seccomp notifications")]
fn respond(listener: &OwnedFd, answer: seccomp_notif_resp) -> io::Result<()> {
    loop {
        // SAFETY: the structure is the one that the request reads.
        let result =
            unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) };
        if result == 0 || io::Error::last_os_error().kind() != ErrorKind::Interrupted {
            return still_asked(result).map(drop);
        }
    }
}

/// A signal may withdraw a question at any moment.
fn still_asked(result: c_int) -> io::Result<bool> {
    let error = io::Error::last_os_error();
    match error.kind() {
        _ if result == 0 => Ok(true),
        ErrorKind::NotFound | ErrorKind::Interrupted => Ok(false),
        _ => Err(error),
    }
}

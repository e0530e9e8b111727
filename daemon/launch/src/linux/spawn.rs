//! Executes a program in a new process, without the cost of copying this one's page tables.

#![expect(unsafe_code, reason = "std forks whenever a child needs setting up")]

use std::ffi::{CString, OsStr, OsString, c_char, c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{null, null_mut};

use mirctl_hook::setup::Setup;
use rustix::fs::{Mode, OFlags};
use rustix::io::fcntl_dupfd_cloexec;
use rustix::process::Pid;

use super::idle;
use super::kill_switch::KillSwitch;
use super::monitor::{Monitoring, exec_password};
use crate::Ulimits;
use crate::child::Child;

const STACK_BYTES: usize = 64 << 10;

pub(super) struct Spawn<'a> {
    pub executable: &'a Path,
    pub argv: &'a [OsString],
    pub env: &'a [(OsString, OsString)],
    pub cwd: &'a Path,
    /// These become descriptors 0, 1, 2 and so on.
    pub fds: &'a [BorrowedFd<'a>],
    pub kill_switch: &'a KillSwitch,
    /// Also gives the process its own session.
    pub idle_priority: bool,
    pub ulimits: Ulimits,
    /// With the channel that the seccomp listener is sent down.
    pub monitoring: Option<(&'a Monitoring<'a>, BorrowedFd<'a>)>,
}

/// Shared with the new process until it executes the program.
struct Plan<'a> {
    setup: Setup<'a>,
    executable: CString,
    argv: Vec<*const c_char>,
    env: Vec<*const c_char>,
    ulimits: Ulimits,
    password: u64,
    error: c_int,
}

pub(super) fn open_folder(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?)
}

impl Spawn<'_> {
    pub fn start(&self) -> io::Result<(Pid, Child)> {
        let argv = c_strings(self.argv)?;
        let env =
            c_strings(self.env.iter().map(|(name, value)| [&**name, value].join(OsStr::new("="))))?;
        let cwd = open_folder(self.cwd)?;
        let raised = self.fds.iter().map(|fd| fcntl_dupfd_cloexec(fd, self.fds.len() as c_int));
        let raised = raised.collect::<Result<Vec<_>, _>>()?;
        let fds: Vec<_> = raised.iter().map(AsRawFd::as_raw_fd).collect();
        let pointers = |strings: &[CString]| {
            strings.iter().map(|string| string.as_ptr()).chain([null()]).collect()
        };
        let mut plan = Plan {
            setup: Setup {
                fds: &fds,
                cwd: cwd.as_raw_fd(),
                kill_switch: self.kill_switch.ends().map(|end| end.as_raw_fd()),
                new_session: self.idle_priority,
                filter: self.monitoring.map_or(&[], |(it, _)| it.filter),
                ruleset: self.monitoring.and_then(|(it, _)| Some(it.ruleset.as_ref()?.as_raw_fd())),
                channel: self.monitoring.map(|(_, channel)| channel.as_raw_fd()),
            },
            executable: CString::new(self.executable.as_os_str().as_bytes())?,
            argv: pointers(&argv),
            env: pointers(&env),
            ulimits: self.ulimits,
            password: if self.monitoring.is_some() { exec_password() } else { 0 },
            error: 0,
        };
        let pid = vfork(&mut plan)?;
        let child = Child::new(pid)?;
        match plan.error {
            0 => Ok((pid, child)),
            error => Err(io::Error::from_raw_os_error(error)),
        }
    }
}

fn c_strings(texts: impl IntoIterator<Item: AsRef<OsStr>>) -> io::Result<Vec<CString>> {
    texts.into_iter().map(|text| Ok(CString::new(text.as_ref().as_bytes())?)).collect()
}

fn vfork(plan: &mut Plan) -> io::Result<Pid> {
    let mut stack = Box::<[u128]>::new_uninit_slice(STACK_BYTES / size_of::<u128>());
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: this thread sleeps until the child has executed or ended, so the child has the plan
    // and the stack to itself. Signals are blocked, so that none of our handlers runs in it.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        let top = stack.as_mut_ptr_range().end.cast();
        let pid = libc::clone(execute, top, flags, (&raw mut *plan).cast());
        let error = io::Error::last_os_error();
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), null_mut());
        Pid::from_raw(pid.max(0)).ok_or(error)
    }
}

extern "C" fn execute(plan: *mut c_void) -> c_int {
    // SAFETY: `vfork` passes the plan, whose strings and lists are terminated. The process is
    // new, and nothing here allocates, locks or unwinds.
    unsafe {
        let plan = &mut *plan.cast::<Plan>();
        for signal in 1..=libc::SIGRTMAX() {
            libc::signal(signal, libc::SIG_DFL);
        }
        if plan.setup.new_session {
            idle::enter_idle_classes();
        }
        plan.error = match plan.setup.enter() {
            Err(error) => error,
            Ok(()) => {
                plan.ulimits.apply();
                let (argv, env) = (plan.argv.as_ptr(), plan.env.as_ptr());
                libc::syscall(libc::SYS_execve, plan.executable.as_ptr(), argv, env, plan.password);
                *libc::__errno_location()
            }
        };
        // Not `_exit`, which a filter may hold: the thread that would answer is asleep.
        libc::syscall(libc::SYS_exit, 127) as c_int
    }
}

//! Observes and confines a run, by holding its system calls.
//!
//! A seccomp filter holds each call that names a file, and the [`Monitor`] reports it to the run's
//! observer before it goes on. For a confined run the filter holds every call that is not
//! harmless. Landlock enforces the rules for files, but tells nobody of a denial, so the monitor
//! also denies and records whatever the rules forbid.

mod bpf;
mod calls;
mod confine;
mod filter;
mod listener;
mod observe;
mod rules;
mod tracee;

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::LazyLock;

use calls::Call;
use confine::Decision;
pub(super) use filter::exec_password;
use listener::Listener;
use observe::Observation;
use rules::Rules;
use rustix::process::Pid;
use tracee::Tracee;

use crate::Run;

/// What a new process must install so that it can be monitored.
pub(super) struct Monitoring<'a> {
    pub filter: &'static [u64],
    /// The Landlock rules of a confined run.
    pub ruleset: Option<OwnedFd>,
    rules: Option<Rules>,
    observation: Option<Observation<'a>>,
}

/// Answers the held system calls of one process.
pub(super) struct Monitor<'a> {
    listener: Listener,
    tracee: Tracee,
    rules: Option<Rules>,
    observation: Option<Observation<'a>>,
    pub has_denied: bool,
}

impl<'a> Monitoring<'a> {
    /// `None` if the run is neither observed nor confined. `loads_tool` is false for a forked run,
    /// which has its tool and libraries already.
    pub fn of(run: &Run<'a>, loads_tool: bool) -> io::Result<Option<Self>> {
        let observation = Observation::of(run, loads_tool);
        let (filter, rules) = match run.confine {
            Some(readable) => {
                confinement_support().map_err(io::Error::other)?;
                let rules = Rules::new(run.folder, readable, loads_tool.then_some(run.program))?;
                (filter::confining(), Some(rules))
            }
            None if observation.is_some() => (filter::observing(run.has_large_stack()), None),
            None => return Ok(None),
        };
        let ruleset = rules.as_ref().map(Rules::ruleset).transpose()?;
        Ok(Some(Self { filter, ruleset, rules, observation }))
    }

    pub fn start(self, pid: Pid, listener: Option<OwnedFd>) -> io::Result<Monitor<'a>> {
        let listener = listener.ok_or_else(|| io::Error::other("too many open files"))?;
        Ok(Monitor {
            listener: Listener::new(listener),
            tracee: Tracee::new(pid.as_raw_pid()),
            rules: self.rules,
            observation: self.observation,
            has_denied: false,
        })
    }
}

impl Monitor<'_> {
    /// Readable while a call is held.
    pub fn event(&self) -> Option<BorrowedFd<'_>> {
        self.listener.event()
    }

    /// Deals with one held call.
    pub fn answer(&mut self) -> io::Result<()> {
        let Some(held) = self.listener.receive()? else { return Ok(()) };
        let call = Call::decode(held.data.nr.into(), held.data.args);
        let decision = match &self.rules {
            Some(rules) => confine::decide(rules, &self.tracee, call),
            None => Decision::Allow,
        };
        if let Some(observation) = &mut self.observation {
            observation.report(&self.tracee, held.pid as i32, call);
        }
        self.has_denied |= decision == Decision::Deny;
        let error = match decision {
            Decision::Allow => None,
            Decision::Fail(error) => Some(error),
            Decision::Deny => Some(libc::EACCES),
        };
        self.listener.respond(&held, error)
    }
}

pub(crate) fn observation_support() -> Result<(), String> {
    static SUPPORT: LazyLock<Result<(), String>> = LazyLock::new(|| {
        let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
        if scope.is_ok_and(|scope| !matches!(scope.trim(), "0" | "1")) {
            return Err("kernel.yama.ptrace_scope must be 0 or 1".into());
        }
        listener::try_out().map_err(|error| {
            format!("it takes Linux 5.5 or later, and no other seccomp supervisor ({error})")
        })
    });
    SUPPORT.clone()
}

pub(crate) fn confinement_support() -> Result<(), String> {
    static SUPPORT: LazyLock<Result<(), String>> = LazyLock::new(|| {
        if rules::empty_ruleset().is_err() {
            return Err("confinement needs Linux 5.19 or later, with Landlock enabled".into());
        }
        observation_support()
    });
    SUPPORT.clone()
}

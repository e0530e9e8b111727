//! Confines a run to its private folder, and notices when that makes a difference.
//!
//! Landlock enforces the rules for files, but tells nobody of a denial. So a seccomp filter lets
//! harmless system calls through and holds all others for the [`Warden`], which denies and
//! records whatever the rules forbid.

mod calls;
mod filter;
mod rules;
mod tracee;
mod warden;

use std::io;
use std::os::fd::OwnedFd;
use std::sync::LazyLock;

pub(super) use filter::exec_password;
use rules::Rules;
use rustix::process::Pid;
pub(super) use warden::Warden;

use crate::Run;

pub(super) struct Confinement {
    pub ruleset: OwnedFd,
    pub filter: &'static [u64],
    rules: Rules,
}

impl Confinement {
    /// `loads_tool` is false for a forked run, which has its tool and libraries already.
    pub fn of(run: &Run, loads_tool: bool) -> io::Result<Option<Self>> {
        let Some(readable) = run.confine else { return Ok(None) };
        support().map_err(io::Error::other)?;
        let rules = Rules::new(run.folder, readable, loads_tool.then_some(run.program))?;
        let filter = filter::instructions().map_err(io::Error::other)?;
        Ok(Some(Self { ruleset: rules.ruleset()?, filter, rules }))
    }

    pub fn warden(self, pid: Pid, listener: Option<OwnedFd>) -> io::Result<Warden> {
        let listener = listener.ok_or_else(|| io::Error::other("too many open files"))?;
        Ok(Warden::new(self.rules, pid, listener))
    }
}

pub(crate) fn support() -> Result<(), String> {
    static SUPPORT: LazyLock<Result<(), String>> = LazyLock::new(|| {
        let setting = |name| std::fs::read_to_string(format!("/proc/sys/kernel/{name}"));
        if rules::empty_ruleset().is_err() {
            return Err("confinement needs Linux 5.19 or later, with Landlock enabled".into());
        }
        if !setting("seccomp/actions_avail").is_ok_and(|actions| actions.contains("user_notif")) {
            return Err("confinement needs a kernel with seccomp filters".into());
        }
        if setting("yama/ptrace_scope").is_ok_and(|scope| !matches!(scope.trim(), "0" | "1")) {
            return Err("confinement needs kernel.yama.ptrace_scope to be 0 or 1".into());
        }
        filter::instructions().map(drop)
    });
    SUPPORT.clone()
}

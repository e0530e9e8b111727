//! Plain spawn for any Unix: no fork server, confinement, memory limit or idle priority.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::thread;

use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use crate::supervise::{Exit, Process, Streams, supervise};
use crate::{Cancel, Finished, Run};

const REQUIREMENT: &str = "Linux 5.11 or later with glibc, on x86-64 or AArch64";

#[derive(Default)]
pub(crate) struct Launcher {}

impl Launcher {
    pub fn run(&self, run: &Run, cancel: &Cancel) -> io::Result<Finished> {
        if run.confine.is_some() {
            confinement_support().map_err(io::Error::other)?;
        }
        let (streams, [stdin, stdout, stderr]) = Streams::open(run)?;
        let (exited, exit_notifier) = io::pipe()?;
        let mut command = Command::new(&run.program.executable);
        if let Some((name, arguments)) = run.argv.split_first() {
            command.arg0(name).args(arguments);
        }
        command.env_clear().envs(run.env.iter().cloned()).current_dir(run.cwd).process_group(0);
        let pid = Pid::from_child(&command.stdin(stdin).stdout(stdout).stderr(stderr).spawn()?);
        drop(command);

        let mut child = Child { unreaped: Some(pid), exited };
        thread::Builder::new().spawn(move || {
            // Left unreaped, the child keeps its group's number from being reused.
            let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            let _ = retry_on_intr(|| waitid(WaitId::Pid(pid), options));
            drop(exit_notifier);
        })?;
        Ok(supervise(&mut child, streams, run, cancel)?.finished)
    }

    pub fn describe(&self) -> Vec<String> {
        vec![format!("all tools: plain spawn (the fork server needs {REQUIREMENT})")]
    }

    pub fn retire(&self, _executable: &Path) {}
}

pub(crate) fn confinement_support() -> Result<(), String> {
    Err("confinement needs Linux with Landlock and glibc, on x86-64 or AArch64".into())
}

/// A child of this process that leads its own process group.
pub(crate) struct Child {
    pub unreaped: Option<Pid>,
    pub exited: PipeReader,
}

impl Process for Child {
    fn exit_event(&self) -> BorrowedFd<'_> {
        self.exited.as_fd()
    }

    fn finish(&mut self) -> io::Result<Exit> {
        let pid = self.unreaped.take().ok_or(rustix::io::Errno::CHILD)?;
        // Either may be gone already, and the leader may have left its group.
        let _ = kill_process_group(pid, Signal::KILL);
        let _ = rustix::process::kill_process(pid, Signal::KILL);
        Exit::reap(pid)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.finish();
    }
}

//! A run that executes its tool afresh.

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;

use rustix::fs::Access;

use super::channel;
use super::kill_switch::KillSwitch;
use super::monitor::Monitoring;
use super::running::Running;
use super::spawn::Spawn;
use crate::supervise::{Process, Streams, supervise};
use crate::{Cancel, End, Finished, Run};

/// What a shell reports of a command that it may not execute.
const CANNOT_EXECUTE: i32 = 126;

pub(super) fn run(run: &Run, cancel: &Cancel) -> io::Result<Finished> {
    let executable = &run.program.executable;
    let monitoring = Monitoring::of(run, true)?;
    let channel = monitoring.as_ref().map(|_| channel::pair()).transpose()?;
    let (streams, fds) = Streams::open(run)?;
    let kill_switch = KillSwitch::new()?;
    let spawn = Spawn {
        executable,
        argv: run.argv,
        env: run.env,
        cwd: run.cwd,
        fds: &fds.each_ref().map(AsFd::as_fd),
        kill_switch: &kill_switch,
        idle_priority: run.idle_priority,
        ulimits: run.ulimits,
        monitoring: monitoring.as_ref().zip(channel.as_ref().map(|ends| ends.1.as_fd())),
    };
    let (pid, process) = match spawn.start() {
        // A script needs its interpreter, which is another program.
        Err(error)
            if error.kind() == ErrorKind::PermissionDenied
                && run.confine.is_some()
                && rustix::fs::access(executable, Access::EXEC_OK).is_ok() =>
        {
            let refused = Finished::without_output(End::Exited(CANNOT_EXECUTE));
            return Ok(Finished { was_denied: true, ..refused });
        }
        started => started?,
    };
    drop(fds);

    let listener = channel.and_then(|(ours, _)| channel::receive(&ours)?.1);
    let monitor = monitoring.map(|it| it.start(pid, listener)).transpose()?;
    let mut tool = Running { process, pid, monitor, awaits_nice: run.idle_priority };
    tool.tick();
    Ok(supervise(&mut tool, streams, run, cancel)?.finished)
}

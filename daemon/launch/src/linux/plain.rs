//! A run that executes its tool afresh.

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;

use rustix::fs::Access;

use super::channel;
use super::confine::Confinement;
use super::leash::Leash;
use super::spawn::Spawn;
use super::tool::Tool;
use crate::supervise::{Process, Streams, supervise};
use crate::{Cancel, End, Finished, Run};

/// What a shell reports of a command that it may not execute.
const CANNOT_EXECUTE: i32 = 126;

pub(super) fn run(run: &Run, cancel: &Cancel) -> io::Result<Finished> {
    let executable = &run.program.executable;
    let confinement = Confinement::of(run, true)?;
    let channel = confinement.as_ref().map(|_| channel::pair()).transpose()?;
    let (streams, fds) = Streams::open(run)?;
    let leash = Leash::new()?;
    let spawn = Spawn {
        executable,
        argv: run.argv,
        env: run.env,
        cwd: run.cwd,
        fds: &fds.each_ref().map(AsFd::as_fd),
        leash: &leash,
        idle_priority: run.idle_priority,
        confinement: confinement.as_ref().zip(channel.as_ref().map(|ends| ends.1.as_fd())),
    };
    let (pid, process) = match spawn.start() {
        // A script needs its interpreter, which is another program.
        Err(error)
            if error.kind() == ErrorKind::PermissionDenied
                && confinement.is_some()
                && rustix::fs::access(executable, Access::EXEC_OK).is_ok() =>
        {
            let refused = Finished::without_output(End::Exited(CANNOT_EXECUTE));
            return Ok(Finished { disturbed: true, ..refused });
        }
        started => started?,
    };
    drop(fds);

    let listener = channel.and_then(|(ours, _)| channel::receive(&ours)?.1);
    let warden = confinement.map(|it| it.warden(pid, listener)).transpose()?;
    let mut tool = Tool { process, pid, warden, awaits_nice: run.idle_priority };
    tool.tend();
    Ok(supervise(&mut tool, streams, run, cancel)?.finished)
}

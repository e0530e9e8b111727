//! Plain spawn for any Unix: no fork server, observation, confinement, memory limit or idle priority.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::Pid;

use crate::child::Child;
use crate::supervise::{Streams, supervise};
use crate::{Cancel, Finished, Run};

const REQUIREMENT: &str = "Linux with glibc, on x86-64 or AArch64";

#[derive(Default)]
pub(crate) struct Launcher {}

impl Launcher {
    pub fn run(&self, run: &Run, cancel: &Cancel) -> io::Result<Finished> {
        if run.confine.is_some() {
            confinement_support().map_err(io::Error::other)?;
        }
        let (streams, [stdin, stdout, stderr]) = Streams::open(run)?;
        let mut command = Command::new(&run.program.executable);
        if let Some((name, arguments)) = run.argv.split_first() {
            command.arg0(name).args(arguments);
        }
        command.env_clear().envs(run.env.iter().cloned()).current_dir(run.cwd).process_group(0);
        let ulimits = run.ulimits;
        let prepare = move || {
            ulimits.apply();
            Ok(())
        };
        #[expect(unsafe_code, reason = "std has no other way to set a child's limits")]
        // SAFETY: applying limits neither allocates nor locks.
        unsafe {
            command.pre_exec(prepare)
        };
        let pid = Pid::from_child(&command.stdin(stdin).stdout(stdout).stderr(stderr).spawn()?);
        drop(command);

        let mut child = Child::new(pid)?;
        Ok(supervise(&mut child, streams, run, cancel)?.finished)
    }

    pub fn describe(&self) -> Vec<String> {
        vec![format!("all tools: plain spawn (the fork server needs {REQUIREMENT})")]
    }
}

/// What only Linux is asked about.
pub mod machine {
    pub fn memory_bytes() -> Option<u64> {
        None
    }

    /// Unknown, so it is equal to no other.
    pub fn processor() -> Vec<String> {
        vec![format!("{:?}", std::time::SystemTime::now())]
    }

    pub fn release_free_memory() {}
}

pub(crate) fn observation_support() -> Result<(), String> {
    Err(format!("it takes {REQUIREMENT}"))
}

pub(crate) fn confinement_support() -> Result<(), String> {
    Err(format!("confinement needs {REQUIREMENT}"))
}

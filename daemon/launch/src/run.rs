//! What to run, and what came of it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use mirctl_probe::Program;

use crate::{Event, Instrumentation, Ulimits};

/// One run of a tool.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    /// The tool. A confined run can load no other code.
    pub program: &'a Program,
    /// Whether a fork server may be used.
    pub forkable: bool,
    /// Whether its `main` starts by registering every back end, which a fork server then does once.
    pub registers_targets: bool,
    /// Has a fork server record which functions the run enters.
    pub instrumentation: Option<&'a Arc<Instrumentation>>,
    /// The arguments, starting with the tool's name.
    pub argv: &'a [OsString],
    /// The whole environment.
    pub env: &'a [(OsString, OsString)],
    /// The private folder: the only place where a confined run can write.
    pub folder: &'a Path,
    /// The working folder.
    pub cwd: &'a Path,
    /// What the tool reads from its standard input, which is a pipe.
    pub stdin: &'a [u8],
    /// Sends standard error down the same pipe as standard output, like `2>&1`.
    pub merge_stderr: bool,
    /// Gives the tool only the CPU and disk time that nothing else wants.
    pub idle_priority: bool,
    /// Confines the run, and lists the extra files and folders it may read.
    pub confine: Option<&'a [PathBuf]>,
    /// Is told what the run does. Give one only where [`crate::observation_support`] succeeds.
    pub observer: Option<&'a dyn Fn(Event)>,
    /// The resource limits and umask that the tool gets.
    pub ulimits: Ulimits,
    /// When to give up on the run.
    pub limits: Limits,
}

impl<'a> Run<'a> {
    /// A run with no input and an empty environment, by plain spawn, unobserved and unconfined.
    pub fn new(
        program: &'a Program,
        argv: &'a [OsString],
        folder: &'a Path,
        limits: Limits,
    ) -> Self {
        Run {
            program,
            forkable: false,
            registers_targets: false,
            instrumentation: None,
            argv,
            env: &[],
            folder,
            cwd: folder,
            stdin: &[],
            merge_stderr: false,
            idle_priority: false,
            confine: None,
            observer: None,
            ulimits: Ulimits::current(),
            limits,
        }
    }

    #[cfg(full_linux)]
    pub(crate) fn has_large_stack(&self) -> bool {
        let [stack, ..] = self.ulimits.decisive();
        stack > crate::USUAL_STACK_BYTES
    }
}

/// A run that passes one of these is killed.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Wall time.
    pub time: Duration,
    /// Standard output and standard error together.
    pub output_bytes: usize,
    /// Resident memory. A run that passes it ends as `Signalled(SIGKILL)`.
    pub memory_bytes: Option<u64>,
}

/// The result of a run.
#[derive(Debug)]
pub struct Finished {
    /// How it ended.
    pub end: End,
    /// What it wrote to standard output.
    pub stdout: Vec<u8>,
    /// What it wrote to standard error.
    pub stderr: Vec<u8>,
    /// User and system time.
    pub cpu: Duration,
    /// Confinement denied something, so a free run might give another result.
    pub was_denied: bool,
    /// For each instrumented function, 1 if the run entered it. `None` if that was not recorded.
    pub entered: Option<Vec<u8>>,
}

impl Finished {
    pub(crate) fn without_output(end: End) -> Self {
        let (stdout, stderr) = Default::default();
        Self { end, stdout, stderr, cpu: Duration::ZERO, was_denied: false, entered: None }
    }
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// By itself, with this status.
    Exited(i32),
    /// By this signal.
    Signalled(i32),
    /// Killed at the time limit.
    TimedOut,
    /// Killed at the output limit.
    Flooded,
    /// Killed by [`Cancel::cancel`](crate::Cancel::cancel).
    Cancelled,
}

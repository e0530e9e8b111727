//! Really runs one invocation, on this machine.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bstr::ByteSlice;
use bytes::Bytes;
use mirctl_launch::{Cancel, End, Limits, Run, machine};
use mirctl_probe::LIBRARY_PATH;
use serde::{Deserialize, Serialize};

use super::invocation::{Invocation, STAGING_FOLDER};
use super::pool::Slot;
use super::private::{self, Change, Changes, PrivateFolder};
use super::{Class, Halt};
use crate::files::{self, MAX_FILE_BYTES};
use crate::request::{Folder, Request};

/// Failures that are the machine's, and may not happen next time.
const MACHINE_TROUBLE: [&str; 6] = [
    "No space left on device",
    "Disk quota exceeded",
    "Cannot allocate memory",
    "out of memory",
    "Too many open files",
    "Resource temporarily unavailable",
];

/// Three quarters of the machine's memory, so that a runaway tool fails before the machine does.
static MEMORY_LIMIT: LazyLock<Option<u64>> =
    LazyLock::new(|| Some(machine::memory_bytes()? / 4 * 3));

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

/// The result of a run. Changing its layout needs a new kind of key for runs.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Output {
    pub exit: Exit,
    pub stdout: Bytes,
    pub stderr: Bytes,
    pub changes: Changes,
}

impl Output {
    pub fn bytes(&self) -> usize {
        let written = self.changes.iter().map(|(_, change)| match change {
            Change::File(bytes) => bytes.len(),
            Change::Folder | Change::Removed => 0,
        });
        self.stdout.len() + self.stderr.len() + written.sum::<usize>()
    }
}

pub struct Ran {
    pub output: Output,
    pub is_repeatable: bool,
    /// It wrote to a copy of an input, so the file it meant was an output.
    pub wrote_to_copy: bool,
    pub cpu: Duration,
}

impl Ran {
    /// A result from a cache or a remote worker.
    pub fn elsewhere(output: Output) -> Ran {
        Ran { output, is_repeatable: true, wrote_to_copy: false, cpu: Duration::ZERO }
    }
}

pub struct Process {
    pub request: Arc<Request>,
    pub folder: Arc<Folder>,
    pub private: PrivateFolder,
    pub invocation: Arc<Invocation>,
    pub class: Class,
    pub is_confined: bool,
}

/// Kills the run when the future that waits for it is dropped.
struct KillOnDrop(Cancel);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl Process {
    pub async fn run(self, slot: Slot) -> Result<Ran, Halt> {
        let cancel = Cancel::new()?;
        let _kill = KillOnDrop(cancel.clone());
        let task = tokio::task::spawn_blocking(move || self.run_blocking(slot, &cancel));
        task.await.map_err(|error| Halt::Failed(error.to_string()))?
    }

    fn run_blocking(self, slot: Slot, cancel: &Cancel) -> Result<Ran, Halt> {
        let Process { request, folder, private, invocation, .. } = &self;
        if invocation.opacity.is_some() {
            private.expose();
        }
        let cwd = invocation.cwd.on_disk(private)?;
        if !invocation.staged.is_empty() && invocation.cwd.inside().is_none() {
            return Err(Halt::Failed(
                "its RUN lines leave the private folder; save it with LF and no BOM".to_owned(),
            ));
        }
        for (path, bytes) in &invocation.staged {
            std::fs::create_dir_all(cwd.join(path).with_file_name(""))?;
            std::fs::write(cwd.join(path), bytes)?;
        }
        let readable: Vec<_> = invocation
            .outside
            .iter()
            .filter(|(_, found)| found.is_some())
            .map(|(path, _)| path.clone())
            .collect();
        let argv: Vec<_> = [OsString::from(&invocation.name)]
            .into_iter()
            .chain(invocation.arguments.clone())
            .collect();
        let run = Run {
            program: &invocation.tool.program,
            forkable: self.may_fork(),
            argv: &argv,
            env: &self.environment(),
            folder: private.path()?,
            cwd: &cwd,
            stdin: &invocation.stdin.text,
            merge_stderr: invocation.merge_stderr,
            idle_priority: self.class == Class::Background,
            confine: self.is_confined.then_some(&readable),
            limits: Limits {
                time: folder.timeout,
                output_bytes: MAX_FILE_BYTES as usize,
                memory_bytes: *MEMORY_LIMIT,
            },
        };
        let finished = request.engine.launcher.run(&run, cancel);
        drop(slot);

        let is_intact = |(path, bytes): &(PathBuf, Bytes)| {
            files::read(&cwd.join(path)).is_ok_and(|now| now.bytes == bytes)
        };
        let wrote_to_copy = !invocation.staged.iter().all(is_intact);
        if !invocation.staged.is_empty() {
            _ = std::fs::remove_dir_all(cwd.join(STAGING_FOLDER));
        }
        if !invocation.are_tools_current() {
            return Err(Halt::ToolChanged);
        }
        let name = &invocation.name;
        let finished =
            finished.map_err(|error| Halt::Failed(format!("cannot start {name}: {error}")))?;
        *request.tool_time.lock() += finished.cpu;
        if finished.disturbed {
            return Err(Halt::Held(format!("{name} reaches outside its private folder")));
        }
        let exit = exit_of(finished.end, name, folder.timeout)?;
        let changes = match invocation.opacity {
            None => private::changes(&invocation.private, private.list()?),
            Some(_) => None,
        };
        let is_repeatable =
            changes.is_some() && !wrote_to_copy && invocation.is_outside_untouched();
        let (stdout, stderr) = (shrunk(finished.stdout), shrunk(finished.stderr));
        let output = Output { exit, stdout, stderr, changes: changes.unwrap_or_default() };
        let is_repeatable = is_repeatable && is_the_tools_own_doing(&output, invocation);
        Ok(Ran { output, is_repeatable, wrote_to_copy, cpu: finished.cpu })
    }

    fn may_fork(&self) -> bool {
        let Process { request, folder, invocation, .. } = self;
        // A server loads its tool unconfined, so no checkout may choose its environment.
        let is_safe =
            !self.is_confined || invocation.environment == request.settings.keyed_environment();
        is_safe
            && folder.fork_server
            && invocation.kind.is_llvm()
            && invocation.opacity.is_none()
            && !invocation.expects_crash
    }

    fn environment(&self) -> Vec<(OsString, OsString)> {
        let settings = &self.request.settings;
        let mut environment = match self.invocation.opacity {
            None => (settings.library_path().map(|path| (LIBRARY_PATH, path)).into_iter())
                // A crash would start another program, which takes seconds and cannot be confined.
                .chain([("LLVM_DISABLE_SYMBOLIZATION", "1")])
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .collect(),
            Some(_) => {
                let mut environment = settings.environment.clone();
                let inherited = environment.remove("PATH").unwrap_or_default();
                environment.insert(
                    "PATH".to_owned(),
                    format!("{}:{inherited}", self.folder.toolchain.bin.display()),
                );
                environment
            }
        };
        environment.extend(self.invocation.environment.clone());
        environment.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
    }
}

fn shrunk(bytes: Vec<u8>) -> Bytes {
    bytes.into_boxed_slice().into()
}

fn exit_of(end: End, name: &str, timeout: Duration) -> Result<Exit, Halt> {
    Err(Halt::Failed(match end {
        End::Exited(code) => return Ok(Exit::Code(code)),
        End::Signalled(signal) => return Ok(Exit::Signal(signal)),
        End::TimedOut => format!(
            "{name} ran for more than {} s; if it needs longer, raise --timeout",
            timeout.as_secs()
        ),
        End::Flooded => {
            format!("{name} printed more than {} MiB; make it print less", MAX_FILE_BYTES >> 20)
        }
        End::Cancelled => format!("{name} was cancelled"),
    }))
}

fn is_the_tools_own_doing(output: &Output, invocation: &Invocation) -> bool {
    use rustix::process::Signal;
    let messages = if invocation.merge_stderr { &output.stdout } else { &output.stderr };
    let faults = [Signal::ABORT, Signal::FPE, Signal::ILL, Signal::SEGV, Signal::TRAP];
    match output.exit {
        Exit::Code(0) => true,
        _ if MACHINE_TROUBLE.iter().any(|trouble| messages.contains_str(trouble)) => false,
        // The loader and the shell use the codes from 126 up.
        Exit::Code(code) => code < 126,
        Exit::Signal(signal) => {
            invocation.expects_crash && faults.iter().any(|fault| fault.as_raw() == signal)
        }
    }
}

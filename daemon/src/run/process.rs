//! Really runs one invocation, on this machine, and records what it touches.

use std::cell::RefCell;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bstr::ByteSlice;
use mirctl_launch::{Cancel, End, Finished, Limits, Run, USUAL_STACK_BYTES, machine};
use mirctl_probe::LIBRARY_PATH;
use rustix::process::Signal;

use super::invocation::{COPY_FOLDER, Invocation};
use super::recorder::{Recorder, Recording};
use super::{Context, Exit, Input, Output, PrivateFolder, RunError, Scope, Uncacheable};
use crate::reuse::Executed;
use crate::schedule::{Class, Slot};
use crate::settings::{Environment, Policy};
use crate::toolchain::{HOST_CPU, clang};

/// Some of LLVM's own tests pipe an object of over 256 MiB, to try a long branch.
const MAX_OUTPUT_BYTES: usize = 512 << 20;
/// Failures that are the machine's, and may not happen next time.
const MACHINE_TROUBLE: [&str; 7] = [
    "No space left on device",
    "Disk quota exceeded",
    "File too large",
    "Cannot allocate memory",
    "out of memory",
    "Too many open files",
    "Resource temporarily unavailable",
];
/// The signals by which a program crashes, as opposed to being killed.
const FAULTS: [Signal; 5] = [Signal::ABORT, Signal::FPE, Signal::ILL, Signal::SEGV, Signal::TRAP];

/// Three quarters of the machine's memory, so that a runaway tool fails before the machine does.
static MEMORY_LIMIT: LazyLock<Option<u64>> =
    LazyLock::new(|| Some(machine::memory_bytes()? / 4 * 3));

/// A run that was made, and not found in a cache.
pub struct Execution {
    pub output: Result<Output, RunError>,
    pub recording: Recording,
    pub cpu: Duration,
    /// `None` if it was not instrumented.
    pub code: Option<Executed>,
}

pub struct Process {
    pub context: Arc<Context>,
    pub private: PrivateFolder,
    pub invocation: Arc<Invocation>,
    pub class: Class,
    pub policy: Policy,
    /// Whether to record the code that it executes, if its tool allows that.
    pub records_code: bool,
}

/// Kills the run when the future that waits for it is dropped.
struct KillOnDrop(Cancel);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl Process {
    pub async fn run(self, slot: Slot) -> Result<Execution, RunError> {
        let cancel = Cancel::new()?;
        let _kill = KillOnDrop(cancel.clone());
        let task = tokio::task::spawn_blocking(move || self.run_blocking(slot, &cancel));
        task.await.map_err(|error| RunError::Failed(error.to_string()))?
    }

    fn run_blocking(self, slot: Slot, cancel: &Cancel) -> Result<Execution, RunError> {
        let Process { context, private, invocation, .. } = &self;
        let cwd = invocation.cwd.on_disk(private)?;
        self.write_copy(&cwd)?;
        let scope = Scope { context, test_folder: &invocation.test_folder, private: Some(private) };
        let recorder = RefCell::new(Recorder::new(scope, private.path()?, Some(invocation)));
        let observer = |event| recorder.borrow_mut().note(event);
        let is_observed = invocation.uncacheable.is_none() && !invocation.entry.has_no_other_input;

        let name = &invocation.name;
        let path = context.toolchain.finder.bin.join(name);
        let own_name = if invocation.sees_own_path { path.into() } else { name.into() };
        let argv: Vec<_> = [own_name].into_iter().chain(invocation.arguments.clone()).collect();
        let readable = self.policy.confines().then(|| invocation.readable());
        let (builds, forkable) = (&context.host.builds, self.may_fork());
        let mapped = (forkable && self.records_code)
            .then(|| builds.map_within(&invocation.tool, &context.budget))
            .flatten();
        let run = Run {
            program: &invocation.tool.program,
            forkable,
            instrumentation: mapped.as_ref().map(|it| &it.map.instrumentation),
            registers_targets: invocation.entry.reads_ir,
            argv: &argv,
            env: &self.environment(),
            folder: private.path()?,
            cwd: &cwd,
            stdin: &invocation.stdin.text,
            merge_stderr: invocation.merge_stderr,
            idle_priority: self.class == Class::Background,
            confine: readable.as_deref(),
            observer: is_observed.then_some(&observer),
            ulimits: context.ulimits,
            limits: Limits {
                time: context.timeout,
                output_bytes: MAX_OUTPUT_BYTES,
                memory_bytes: *MEMORY_LIMIT,
            },
        };
        let finished = context.host.launcher.run(&run, cancel);
        drop(slot);

        if invocation.copy.is_some() {
            _ = std::fs::remove_dir_all(cwd.join(COPY_FOLDER));
        }
        if !invocation.tool.program.is_current() {
            return Err(RunError::ToolChanged);
        }
        let mut finished =
            finished.map_err(|error| RunError::Failed(format!("cannot start {name}: {error}")))?;
        let (mut recording, cpu) = (recorder.into_inner().finish(), finished.cpu);
        *context.activity.tool_time.lock() += cpu;
        if let Some(why) = &invocation.uncacheable {
            recording.has_written = true;
            recording.rule_out(why.clone());
        }
        if recording.uncacheable.is_some() {
            private.forbid_reuse();
        }
        let entered = finished.entered.take();
        let output = self.output_of(finished, &mut recording);
        match &output {
            Ok(output) => self.inspect_output(output, private.path()?, &mut recording),
            Err(_) => recording.rule_out(Uncacheable::Unfinished),
        }
        let code = mapped.zip(entered).map(|(build, flags)| builds.keep(&build, &flags));
        Ok(Execution { output, recording, cpu, code })
    }

    fn write_copy(&self, cwd: &Path) -> Result<(), RunError> {
        let Some((path, copy)) = &self.invocation.copy else { return Ok(()) };
        if self.invocation.cwd.inside().is_none() {
            let message = "its RUN lines leave the private folder; save it with LF and no BOM";
            return Err(RunError::Failed(message.to_owned()));
        }
        let path = cwd.join(path);
        std::fs::create_dir_all(path.with_file_name(""))?;
        std::fs::write(&path, &copy.text)?;
        // Its mode is in no key, so it must not follow the daemon's umask.
        Ok(std::fs::set_permissions(path, PermissionsExt::from_mode(0o644))?)
    }

    fn may_fork(&self) -> bool {
        let Process { context, invocation, .. } = self;
        // A server loads its tool unconfined, so no checkout may choose its environment.
        let is_safe = !self.policy.confines() || context.settings.has_all(&invocation.environment);
        is_safe
            && context.fork_server
            && invocation.entry.is_llvm()
            && invocation.uncacheable.is_none()
            && !invocation.expects_crash
    }

    fn environment(&self) -> Vec<(OsString, OsString)> {
        let settings = &self.context.settings;
        let inherited = match self.invocation.uncacheable {
            None => (settings.library_path().map(|path| (LIBRARY_PATH, path)).into_iter())
                // A crash would start another program, which takes seconds and cannot be confined.
                .chain([("LLVM_DISABLE_SYMBOLIZATION", "1")])
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .collect(),
            Some(_) => settings.environment.clone(),
        };
        let convert = |all: Environment| all.into_iter().map(|(name, it)| (name.into(), it.into()));
        let search_path = std::env::join_paths(self.context.search_path()).ok();
        let environment: std::collections::BTreeMap<OsString, OsString> = convert(inherited)
            .chain(search_path.map(|folders| ("PATH".into(), folders)))
            .chain(convert(self.invocation.environment.clone()))
            .collect();
        environment.into_iter().collect()
    }

    fn output_of(&self, finished: Finished, recording: &mut Recording) -> Result<Output, RunError> {
        let (name, seconds) = (&self.invocation.name, self.context.timeout.as_secs());
        if finished.was_denied {
            return Err(RunError::Held(format!("{name} reaches outside its private folder")));
        }
        let fail = |why: String| Err(RunError::Failed(format!("{name} {why}")));
        let exit = match finished.end {
            End::Exited(code) => Exit::Code(code),
            End::Signalled(signal) => Exit::Signal(signal),
            End::TimedOut => {
                recording.depend_on(Input::Timeout(seconds));
                return fail(format!(
                    "ran for more than {seconds} s; if it needs longer, raise --timeout"
                ));
            }
            End::Flooded => {
                return fail(format!(
                    "printed more than {} MiB; make it print less",
                    MAX_OUTPUT_BYTES >> 20
                ));
            }
            End::Cancelled => return fail("was cancelled".to_owned()),
        };
        let [stdout, stderr] =
            [finished.stdout, finished.stderr].map(|it| it.into_boxed_slice().into());
        let output =
            Output { exit, stdout, stderr, changes: std::mem::take(&mut recording.changes) };
        let messages = if self.invocation.merge_stderr { &output.stdout } else { &output.stderr };
        let is_trouble = match exit {
            Exit::Code(0) => false,
            _ if MACHINE_TROUBLE.iter().any(|trouble| messages.contains_str(trouble)) => true,
            // The loader and the shell use the codes from 126 up.
            Exit::Code(code) => code >= 126,
            Exit::Signal(signal) => !FAULTS.iter().any(|fault| fault.as_raw() == signal),
        };
        if is_trouble && self.policy == Policy::Unattended {
            return Err(RunError::Held(format!(
                "{name} was killed, or ran out of memory or space"
            )));
        }
        if is_trouble || matches!(exit, Exit::Signal(_)) && !self.invocation.expects_crash {
            recording.rule_out(Uncacheable::Unfinished);
        }
        Ok(output)
    }

    /// Adds the inputs that no system call shows.
    fn inspect_output(&self, output: &Output, private: &Path, recording: &mut Recording) {
        let Process { context, invocation, .. } = self;
        let shows = |path: &Path| {
            let finder = memchr::memmem::Finder::new(path.as_os_str().as_bytes());
            output.texts().any(|text| finder.find(text).is_some())
        };
        if shows(private) {
            recording.depend_on(Input::PrivateFolder(private.to_owned()));
        }
        let tools = &context.toolchain.finder.bin;
        if invocation.sees_own_path && shows(tools) {
            recording.depend_on(Input::ToolsFolder(tools.clone()));
        }
        if invocation.is_relocatable && shows(&invocation.test_folder) {
            recording.depend_on(Input::TestFolder(invocation.test_folder.clone()));
        }
        if invocation.entry.reads_c
            && !output.changes.is_empty()
            && clang::STAMPING_OPTIONS.iter().any(|option| invocation.mentions(option))
        {
            let what = "writes its sources' times or inodes into a file";
            recording.rule_out(Uncacheable::Unreplayable(what.to_owned()));
        }
        if invocation.uses_host_cpu() {
            recording.depend_on(Input::HostCpu(*HOST_CPU));
        }
        if !output.changes.is_empty() {
            recording.depend_on(Input::Umask(context.ulimits.umask));
        }
        let mut limits = context.ulimits.decisive();
        if let Exit::Signal(_) = output.exit {
            return recording.depend_on(Input::LimitsExactly(limits));
        }
        // So that a CI machine with a large stack limit can serve developers with the usual one.
        let used = recording.stack_bytes.or(invocation.entry.has_no_other_input.then_some(0));
        if used.is_some_and(|bytes| bytes < USUAL_STACK_BYTES) {
            limits[0] = limits[0].min(USUAL_STACK_BYTES);
        }
        recording.depend_on(Input::LimitsAtLeast(limits));
    }
}

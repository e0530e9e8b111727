//! Looks a run up, locally and then remotely, or has it made.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use blake3::Hash;
use mirctl_launch::{Access, Event};
use mirctl_probe::Resolver;
use mirctl_store::Table;

use super::input::{Root, State};
use super::invocation::Invocation;
use super::key::KeyParts;
use super::look_up::{Hit, LookUp};
use super::process::{Execution, Process};
use super::record::Record;
use super::recorder::{Recorder, Recording};
use super::remote::SharedCache;
use super::{
    Call, Context, Input, Output, PrivateFolder, RunError, RunNote, Scope, TestFile, Trace,
    Uncacheable,
};
use crate::reuse::Executed;
use crate::schedule::{Priority, Slot};
use crate::settings::Policy;
use crate::toolchain::{Kind, Tool, ToolEntry, is_built_with_llvm};

/// Makes the runs of one test.
#[derive(Clone, Copy)]
pub struct Runner<'a> {
    pub context: &'a Arc<Context>,
    pub policy: Policy,
    pub priority: Priority,
}

/// A run that has a result.
pub struct Completed {
    pub output: Output,
    pub invocation: Arc<Invocation>,
}

/// One invocation, on its way to a result.
struct Attempt<'a> {
    runner: Runner<'a>,
    test: &'a TestFile,
    private: &'a PrivateFolder,
    invocation: Arc<Invocation>,
    parts: KeyParts,
    key: Hash,
}

enum Obtained {
    Cached(Hit),
    Executed(Execution),
}

impl Obtained {
    fn code(&self) -> Option<Executed> {
        match self {
            Obtained::Cached(Hit { code, .. }) | Obtained::Executed(Execution { code, .. }) => {
                *code
            }
        }
    }
}

impl Runner<'_> {
    /// Gives the result, and what it depended on. `line` and `command` are the RUN line's.
    pub async fn run(
        self,
        (line, command): (usize, &str),
        call: &Call<'_>,
        private: &PrivateFolder,
    ) -> (Result<Completed, RunError>, Trace) {
        let mut trace = Trace::default();
        let tool = match self.tool(&call.name, &mut trace) {
            Ok(tool) => tool,
            Err(error) => return (Err(error), trace),
        };
        let mut prefers_copy = true;
        loop {
            let prepare = || {
                let invocation = Arc::new(Invocation::new(call, tool.clone(), prefers_copy));
                let parts = KeyParts::of(&invocation, private);
                let attempt = Attempt {
                    runner: self,
                    test: call.test,
                    private,
                    invocation,
                    key: parts.key(),
                    parts,
                };
                let found = attempt.look_up();
                (attempt, found)
            };
            let (attempt, found) = self.context.quota.compute_on(call.input_bytes(), prepare).await;
            let mut note = RunNote {
                command: command.to_owned(),
                parts: attempt.parts.clone(),
                was_cached: false,
                is_reused: false,
                why_outdated: found.as_ref().err().cloned().flatten(),
                uncacheable: attempt.invocation.uncacheable.clone(),
            };
            let obtained = match found {
                Ok(hit) => Ok(Obtained::Cached(hit)),
                Err(_) => attempt.fetch_or_execute().await,
            };
            if let Ok(Obtained::Executed(execution)) = &obtained
                && execution.recording.has_outgrown_copy
                && call.test.is_on_disk
                && std::mem::take(&mut prefers_copy)
            {
                continue;
            }
            trace.inputs.insert(match obtained.as_ref().ok().and_then(Obtained::code) {
                Some(code) => Input::Code(call.name.clone(), code),
                None => Input::Tool(call.name.clone(), Some(tool.identity)),
            });
            let output =
                obtained.and_then(|obtained| attempt.accept(obtained, &mut note, &mut trace));
            if attempt.invocation.is_compile() || note.uncacheable.is_some() {
                trace.notes.insert(line, note);
            }
            let output = output.map_err(|error| self.under_policy(error));
            return (
                output.map(|output| Completed { output, invocation: attempt.invocation }),
                trace,
            );
        }
    }

    /// What a test depends on when the shell itself reads `path`, as for a redirection.
    pub fn trace_access(
        self,
        access: Access,
        path: &Path,
        test: &TestFile,
        private: &PrivateFolder,
    ) -> Result<Trace, RunError> {
        let scope =
            Scope { context: self.context, test_folder: test.folder(), private: Some(private) };
        let mut recorder = Recorder::new(scope, private.path()?, None);
        let resolver = Resolver { base: private.path()?, follows: true, process: None };
        let route = resolver.resolve(path.strip_prefix(private.path()?).unwrap_or(path));
        match route {
            // What is in the private folder follows from the test's earlier commands.
            Some(route) if route.via.is_empty() && route.end.starts_with(private.path()?) => {}
            Some(route) => recorder.note(Event::File(access, route)),
            None => recorder.note(Event::Escape("follows a loop of links")),
        }
        let Recording { inputs, uncacheable, .. } = recorder.finish();
        let mut trace = Trace { is_uncacheable: uncacheable.is_some(), ..Trace::default() };
        add_inputs(&mut trace, inputs, test)?;
        Ok(trace)
    }

    /// Fails unless the policy allows what cannot be confined.
    pub fn allow_unconfined(self, why: &Uncacheable) -> Result<(), RunError> {
        match self.policy.confines() {
            true => Err(self.under_policy(RunError::Held(why.to_string()))),
            false => Ok(()),
        }
    }

    /// A look-up holds nothing back for a later command.
    fn under_policy(self, error: RunError) -> RunError {
        match error {
            RunError::Held(_) if self.policy == Policy::LookUp => RunError::NotCached,
            other => other,
        }
    }

    fn tool(self, name: &str, trace: &mut Trace) -> Result<Arc<Tool>, RunError> {
        if ToolEntry::of(name).kind == Kind::Unknown && self.policy == Policy::Unattended {
            return Err(RunError::Held(format!("it runs `{name}`")));
        }
        let tool = self.context.toolchain.tool(name);
        trace.inputs.extend(tool.is_err().then(|| Input::Tool(name.to_owned(), None)));
        tool.map_err(if is_built_with_llvm(name) {
            RunError::MissingTool
        } else {
            RunError::Failed
        })
    }
}

impl Attempt<'_> {
    fn scope(&self) -> Scope<'_> {
        let (context, private) = (self.runner.context, Some(self.private));
        Scope { context, test_folder: self.test.folder(), private }
    }

    fn shared_cache(&self) -> Option<&Arc<SharedCache>> {
        self.runner.context.shared_cache.as_ref().filter(|_| self.invocation.entry.is_llvm())
    }

    fn place(&self) -> LookUp<'_> {
        let reuses = self.runner.context.reuse && self.invocation.is_compile();
        LookUp { scope: self.scope(), tool: &self.invocation.tool, parts: &self.parts, reuses }
    }

    /// The local record that holds, or else why the newest one does not. Blocks.
    fn look_up(&self) -> Result<Hit, Option<String>> {
        if self.invocation.uncacheable.is_some() {
            return Err(None);
        }
        let hit = self.place().find()?;
        // Others take a shared result on trust, so only one that this very build made is offered.
        if let Some(shared) = self.shared_cache().filter(|_| !hit.is_reused) {
            shared.offer(self.key, &hit.record.inputs, self.runner.context, true);
        }
        Ok(hit)
    }

    async fn save(&self, record: Record, code: Option<Executed>) {
        let bytes = record.output.bytes();
        self.runner.context.quota.compute_on(bytes, || self.place().save(record, code)).await;
    }

    async fn fetch_or_execute(&self) -> Result<Obtained, RunError> {
        let Runner { context, policy, priority } = self.runner;
        if let Some(why) = &self.invocation.uncacheable {
            self.runner.allow_unconfined(why)?;
            return self.execute_here(self.slot().await).await.map(Obtained::Executed);
        }
        if policy == Policy::LookUp && self.invocation.entry.kind != Kind::Filter {
            return Err(RunError::NotCached);
        }
        let mut is_key_shared = false;
        if let Some(shared) = self.shared_cache()
            && let Some(records) = shared.get(&self.key).await
        {
            is_key_shared = true;
            if let Ok(record) = records.find(self.scope()) {
                *context.activity.remote_hits.lock() += u32::from(self.invocation.is_compile());
                self.save(record.clone(), None).await;
                return Ok(Obtained::Cached(Hit { record, code: None, is_reused: false }));
            }
        }
        let mut has_waited = false;
        loop {
            let executor = self.executor().await;
            let flight = context.host.flights.begin(self.key, priority.class);
            // An identical run may have ended while this one was queued.
            if context.host.cache.store.contains(Table::Runs, self.key.as_bytes())
                && let Ok(hit) = self.look_up()
            {
                return Ok(Obtained::Cached(hit));
            }
            let _flight = match flight {
                Err(landing) if !std::mem::replace(&mut has_waited, true) => {
                    drop(executor);
                    let _listed = context.activity.begin(&self.test.path);
                    _ = tokio::time::timeout(context.timeout, landing).await;
                    continue;
                }
                flight => flight.ok(),
            };
            let mut execution = self.execute(executor).await?;
            let recording = &mut execution.recording;
            if recording.has_outgrown_copy {
                recording.rule_out(Uncacheable::Escapes("uses files beside the test".to_owned()));
            }
            if let (Ok(output), None) = (&execution.output, &recording.uncacheable) {
                let record = Record { inputs: recording.inputs.clone(), output: output.clone() };
                self.save(record, execution.code).await;
                if let Some(shared) = self.shared_cache() {
                    shared.offer(self.key, &recording.inputs, context, is_key_shared);
                }
            }
            return Ok(Obtained::Executed(execution));
        }
    }

    async fn slot(&self) -> Slot {
        let context = self.runner.context;
        context.host.pool.acquire(self.runner.priority, &context.quota).await
    }

    /// A remote worker if one is free, else whichever comes free first.
    async fn executor(&self) -> Executor<'_> {
        let workers = self.runner.context.workers.as_ref();
        let Some(workers) =
            workers.filter(|_| super::remote::is_self_contained(&self.invocation, self.private))
        else {
            return Executor::Local(self.slot().await);
        };
        tokio::select! {
            biased;
            worker = workers.acquire() => Executor::Remote(worker),
            slot = self.slot() => Executor::Local(slot),
        }
    }

    async fn execute(&self, executor: Executor<'_>) -> Result<Execution, RunError> {
        let Runner { context, priority, .. } = self.runner;
        let worker = match executor {
            Executor::Local(slot) => return self.execute_here(slot).await,
            Executor::Remote(worker) => worker,
        };
        let last = Priority { rank: usize::MAX, ..priority };
        let spare_slot = context.host.pool.acquire(last, &context.quota);
        let listed = context.activity.begin(&self.test.path);
        let output = worker.run(&self.invocation, context.timeout, spare_slot).await;
        drop(listed);
        match output {
            Ok(_) if !self.invocation.tool.program.is_current() => Err(RunError::ToolChanged),
            Ok(output) => {
                // The worker saw nothing but an empty folder.
                let folder = self.scope().state_of(self.private.path()?, true).0;
                let inputs = vec![Input::Path(Root::PrivateFolder, "".into(), folder)];
                let recording = Recording { inputs, ..Recording::default() };
                Ok(Execution { output: Ok(output), recording, cpu: Duration::ZERO, code: None })
            }
            Err(Some(slot)) => self.execute_here(slot).await,
            Err(None) => self.execute_here(self.slot().await).await,
        }
    }

    async fn execute_here(&self, slot: Slot) -> Result<Execution, RunError> {
        let Runner { context, policy, priority } = self.runner;
        if policy.confines() {
            mirctl_launch::confinement_support()
                .map_err(|why| RunError::Held(format!("tools cannot be confined here: {why}")))?;
        }
        let _listed = context.activity.begin(&self.test.path);
        let (private, invocation) = (self.private.clone(), self.invocation.clone());
        let process = Process {
            context: context.clone(),
            private,
            invocation,
            class: priority.class,
            policy,
            records_code: self.place().reuses,
        };
        process.run(slot).await
    }

    /// Puts a result into effect, and accounts for it.
    fn accept(
        &self,
        obtained: Obtained,
        note: &mut RunNote,
        trace: &mut Trace,
    ) -> Result<Output, RunError> {
        let is_compile = u32::from(self.invocation.is_compile());
        match obtained {
            Obtained::Cached(Hit { record: Record { inputs, output }, is_reused, .. }) => {
                (note.was_cached, note.is_reused) = (true, is_reused);
                add_inputs(trace, inputs, self.test)?;
                self.private.replay(&output.changes)?;
                trace.cached += is_compile;
                trace.has_written = !output.changes.is_empty();
                Ok(output)
            }
            Obtained::Executed(Execution { output, recording, cpu, .. }) => {
                add_inputs(trace, recording.inputs, self.test)?;
                trace.compiled += if output.is_ok() { is_compile } else { 0 };
                trace.compile_time = cpu;
                trace.has_written = recording.has_written;
                trace.is_uncacheable =
                    recording.uncacheable.as_ref().is_some_and(Uncacheable::affects_verdict);
                note.uncacheable = recording.uncacheable;
                output
            }
        }
    }
}

enum Executor<'a> {
    Local(Slot),
    Remote(super::remote::Worker<'a>),
}

/// Keeps those of a run's inputs that the verdict's own key does not cover.
fn add_inputs(trace: &mut Trace, inputs: Vec<Input>, test: &TestFile) -> Result<(), RunError> {
    for input in inputs {
        let (path, state) = match input {
            Input::Path(Root::FileSystem, path, state) => (path, state),
            Input::Path(Root::TestFolder, path, state) => (test.folder().join(path), state),
            Input::Path(Root::PrivateFolder, ..)
            | Input::TestFolder(_)
            | Input::PrivateFolder(_)
            | Input::ToolsFolder(_)
            | Input::Umask(_)
            | Input::LimitsAtLeast(_)
            | Input::LimitsExactly(_) => continue,
            other => {
                trace.inputs.insert(other);
                continue;
            }
        };
        match state {
            State::File { digest: Some(digest), .. } if test.is_at(&path) => {
                if digest != test.digest() {
                    return Err(RunError::Edited);
                }
            }
            _ => _ = trace.inputs.insert(Input::Path(Root::FileSystem, path, state)),
        }
    }
    Ok(())
}

//! One invocation on its way to a result: looked up here, then in a shared cache, and else executed.

use std::sync::Arc;
use std::time::Duration;

use blake3::Hash;
use mirctl_store::Table;

use super::input::Root;
use super::invocation::Invocation;
use super::key::KeyParts;
use super::look_up::{Hit, LookUp};
use super::process::{Execution, Process};
use super::record::Record;
use super::recorder::Recording;
use super::remote::SharedCache;
use super::{
    Input, Output, PrivateFolder, RunError, RunNote, Runner, Scope, TestFile, Trace, Uncacheable,
};
use crate::reuse::Executed;
use crate::schedule::{Priority, Slot};
use crate::settings::Policy;
use crate::toolchain::{Kind, records_code};

pub struct Attempt<'a> {
    pub runner: Runner<'a>,
    pub test: &'a TestFile,
    pub private: &'a PrivateFolder,
    pub invocation: Arc<Invocation>,
    pub parts: KeyParts,
    pub key: Hash,
}

pub enum Obtained {
    Cached(Hit),
    Executed(Execution),
}

impl Obtained {
    pub fn code(&self) -> Option<Executed> {
        match self {
            Obtained::Cached(Hit { code, .. }) | Obtained::Executed(Execution { code, .. }) => {
                *code
            }
        }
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
        let reuses = self.runner.context.reuse && records_code(&self.invocation.name);
        LookUp { scope: self.scope(), tool: &self.invocation.tool, parts: &self.parts, reuses }
    }

    /// The local record that holds, or else why the newest one does not. Blocks.
    pub fn look_up(&self) -> Result<Hit, Option<String>> {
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

    pub async fn fetch_or_execute(&self) -> Result<Obtained, RunError> {
        let Runner { context, policy, priority } = self.runner;
        if let Some(why) = &self.invocation.uncacheable {
            self.runner.allow_unconfined(why)?;
            return self.execute_here(self.slot().await).await.map(Obtained::Executed);
        }
        if policy == Policy::LookUp && self.invocation.entry.kind != Kind::Filter {
            return Err(RunError::NotCached);
        }
        let mut is_key_shared = false;
        if let Some(shared) = self.shared_cache().filter(|_| !self.place().needs_code())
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
        let workers = self.runner.context.workers.as_ref().filter(|_| !self.place().needs_code());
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
    pub fn accept(
        &self,
        obtained: Obtained,
        note: &mut RunNote,
        trace: &mut Trace,
    ) -> Result<Output, RunError> {
        let is_compile = u32::from(self.invocation.is_compile());
        match obtained {
            Obtained::Cached(Hit { record: Record { inputs, output }, is_reused, .. }) => {
                (note.was_cached, note.is_reused) = (true, is_reused);
                trace.add_inputs(inputs, self.test)?;
                self.private.replay(&output.changes)?;
                trace.cached += is_compile;
                trace.has_written = !output.changes.is_empty();
                Ok(output)
            }
            Obtained::Executed(Execution { output, recording, cpu, .. }) => {
                trace.add_inputs(recording.inputs, self.test)?;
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

//! Looks a run up, locally and then remotely, or has it made.

use std::sync::Arc;

use blake3::Hash;
use bstr::ByteSlice;
use mirctl_store::Table;
use parking_lot::Mutex;

use super::call::{Argument, Call};
use super::invocation::Invocation;
use super::private::PrivateFolder;
use super::process::{Exit, Output, Process, Ran};
use super::{Class, Dependency, Halt, Priority, RunRecord, Trace};
use crate::request::{Folder, Request, Trust};
use crate::toolchain::{Kind, Tool};

/// Makes the runs of one test.
pub struct Runner<'a> {
    pub request: &'a Arc<Request>,
    pub folder: &'a Arc<Folder>,
    /// `None` only looks: it runs confined filters, but no LLVM tool and nothing unknown.
    pub priority: Option<Priority>,
    pub trace: Mutex<Trace>,
}

/// The RUN line that a call belongs to.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub line: usize,
    pub command: &'a str,
}

impl<'a> Runner<'a> {
    pub fn new(
        request: &'a Arc<Request>,
        folder: &'a Arc<Folder>,
        priority: Option<Priority>,
    ) -> Runner<'a> {
        Runner { request, folder, priority, trace: Mutex::default() }
    }

    pub(super) fn tool(&self, name: &str) -> Result<Arc<Tool>, Halt> {
        let tool = self.folder.toolchain.tool(self.request, name)?;
        self.trace
            .lock()
            .depend_on(Dependency::Tool { name: name.to_owned(), identity: tool.identity });
        Ok(tool)
    }

    /// Lets through something that no cache can stand for and no confinement can hold.
    pub(super) fn allow_unseen(&self, why: &str) -> Result<(), Halt> {
        self.trace.lock().is_volatile = true;
        if self.is_confined() { Err(self.held(why.to_owned())) } else { Ok(()) }
    }

    pub(super) async fn call(
        &self,
        origin: Origin<'_>,
        mut call: Call<'_>,
        private: &PrivateFolder,
    ) -> Result<(Output, Arc<Invocation>), Halt> {
        if Kind::of(&call.name) == Kind::Unknown && self.request.trust == Trust::Confined {
            return Err(Halt::Held(format!("it runs `{}`", call.name)));
        }
        let mut transparent = call.clone();
        if call.name == "sed" {
            // GNU sed then refuses the commands that would touch files or start programs.
            transparent
                .arguments
                .insert(0, Argument { text: "--sandbox".into(), is_from_checkout: false });
        }
        let (ran, invocation) = self.attempt(origin, &transparent, private).await?;
        let refused_sandbox = call.name == "sed"
            && ran.output.exit != Exit::Code(0)
            && [&ran.output.stderr, &ran.output.stdout]
                .iter()
                .any(|text| text.contains_str("sandbox"));
        if !refused_sandbox && !ran.wrote_to_copy {
            return Ok((ran.output, invocation));
        }
        call.opacity = Some(format!("{} reaches outside its private folder", call.name));
        let (ran, invocation) = self.attempt(origin, &call, private).await?;
        Ok((ran.output, invocation))
    }

    async fn attempt(
        &self,
        origin: Origin<'_>,
        call: &Call<'_>,
        private: &PrivateFolder,
    ) -> Result<(Ran, Arc<Invocation>), Halt> {
        let engine = &self.request.engine;
        let (invocation, parts, hit) = engine
            .compute_on(call.input_bytes(), || {
                let invocation = Invocation::prepare(self, call, private.list()?)?;
                let parts = invocation.key_parts();
                let hit = invocation
                    .opacity
                    .is_none()
                    .then(|| self.look_up(&parts.key(), &invocation))
                    .flatten();
                Ok::<_, Halt>((Arc::new(invocation), parts, hit))
            })
            .await?;
        let key = parts.key();
        let result = match (hit, &invocation.opacity) {
            (Some(output), _) => Ok(Found::Cached(output)),
            (None, None) => self.find_or_run(key, &invocation, private).await,
            (None, Some(why)) => match self.allow_unseen(why) {
                Ok(()) => self.run_here(&invocation, private).await.map(Found::Ran),
                Err(halt) => Err(halt),
            },
        };
        let mut record = RunRecord {
            command: origin.command.to_owned(),
            parts,
            was_cached: false,
            opacity: invocation.opacity.clone(),
        };
        let result = match result {
            Ok(Found::Cached(output)) => {
                record.was_cached = true;
                private.apply(&output.changes).map(|()| Ran::elsewhere(output)).map_err(Halt::from)
            }
            Ok(Found::Ran(ran)) => Ok(ran),
            Err(halt) => Err(halt),
        };
        let mut trace = self.trace.lock();
        let (is_compile, was_cached) = (invocation.kind == Kind::Compiler, record.was_cached);
        if is_compile || record.opacity.is_some() {
            trace.record(origin.line, record);
        }
        let ran = result?;
        trace.is_volatile |= !ran.is_repeatable;
        trace.compile_time += ran.cpu;
        *(if was_cached { &mut trace.cached } else { &mut trace.compiled }) +=
            u32::from(is_compile);
        Ok((ran, invocation))
    }

    fn look_up(&self, key: &Hash, invocation: &Invocation) -> Option<Output> {
        let output = self.request.engine.load(Table::Runs, key)?;
        if let Some(shared) =
            self.folder.shared_cache.as_ref().filter(|_| invocation.kind.is_llvm())
        {
            shared.offer(*key, &self.request.engine, true);
        }
        Some(output)
    }

    async fn find_or_run(
        &self,
        key: Hash,
        invocation: &Arc<Invocation>,
        private: &PrivateFolder,
    ) -> Result<Found, Halt> {
        if self.priority.is_none() && invocation.kind != Kind::Filter {
            return Err(Halt::NotCached);
        }
        let engine = &self.request.engine;
        let member = engine.flights.join(key, self.priority().class != Class::Background);
        loop {
            let _turn = member.turn().await;
            if engine.store.contains(Table::Runs, key.as_bytes())
                && let Some(output) = engine.compute(|| self.look_up(&key, invocation)).await
            {
                return Ok(Found::Cached(output));
            }
            tokio::select! {
                found = self.fetch_or_run(key, invocation, private) => return found,
                () = member.displaced() => {}
            }
        }
    }

    async fn fetch_or_run(
        &self,
        key: Hash,
        invocation: &Arc<Invocation>,
        private: &PrivateFolder,
    ) -> Result<Found, Halt> {
        let engine = &self.request.engine;
        let shared = self.folder.shared_cache.as_ref().filter(|_| invocation.kind.is_llvm());
        if let Some(shared) = shared
            && let Some(encoded) = shared.get(&key).await
            && let Ok(output) = postcard::from_bytes(&encoded)
        {
            engine
                .compute_on(encoded.len(), || {
                    engine.store.put(Table::Runs, key.as_bytes(), &encoded)
                })
                .await;
            return Ok(Found::Cached(output));
        }
        let ran = self.run_anywhere(invocation, private).await?;
        if ran.is_repeatable {
            engine
                .compute_on(ran.output.bytes(), || engine.save(Table::Runs, &key, &ran.output))
                .await;
            if let Some(shared) = shared {
                shared.offer(key, engine, false);
            }
        }
        Ok(Found::Ran(ran))
    }

    /// Takes a remote worker if one is free, else whichever comes free first.
    async fn run_anywhere(
        &self,
        invocation: &Arc<Invocation>,
        private: &PrivateFolder,
    ) -> Result<Ran, Halt> {
        let Some(farm) = self.request.remotes.farm_for(invocation) else {
            return self.run_here(invocation, private).await;
        };
        let worker = tokio::select! {
            biased;
            worker = farm.worker() => worker,
            slot = self.request.engine.pool.acquire(self.priority(), &self.request.quota) => {
                return self.process(invocation, private).run(slot).await;
            }
        };
        let last = Priority { rank: usize::MAX, ..self.priority() };
        let spare_slot = self.request.engine.pool.acquire(last, &self.request.quota);
        let output = farm.run(invocation, self.folder.timeout, spare_slot).await;
        drop(worker);
        match output {
            Ok(_) if !invocation.are_tools_current() => Err(Halt::ToolChanged),
            Ok(output) => Ok(Ran::elsewhere(output)),
            Err(Some(slot)) => self.process(invocation, private).run(slot).await,
            Err(None) => self.run_here(invocation, private).await,
        }
    }

    async fn run_here(
        &self,
        invocation: &Arc<Invocation>,
        private: &PrivateFolder,
    ) -> Result<Ran, Halt> {
        if self.is_confined() {
            mirctl_launch::confinement_support()
                .map_err(|why| self.held(format!("tools cannot be confined here: {why}")))?;
        }
        let slot = self.request.engine.pool.acquire(self.priority(), &self.request.quota).await;
        self.process(invocation, private).run(slot).await.map_err(|halt| match halt {
            Halt::Held(why) => self.held(why),
            other => other,
        })
    }

    fn process(&self, invocation: &Arc<Invocation>, private: &PrivateFolder) -> Process {
        Process {
            request: self.request.clone(),
            folder: self.folder.clone(),
            private: private.clone(),
            invocation: invocation.clone(),
            class: self.priority().class,
            is_confined: self.is_confined(),
        }
    }

    fn is_confined(&self) -> bool {
        self.request.trust == Trust::Confined || self.priority.is_none()
    }

    /// A typed command that only looks has nothing to wait for.
    fn held(&self, why: String) -> Halt {
        match self.request.trust {
            Trust::Confined => Halt::Held(why),
            Trust::Typed | Trust::Looking => Halt::NotCached,
        }
    }

    fn priority(&self) -> Priority {
        self.priority.unwrap_or(Priority::INTERACTIVE)
    }
}

enum Found {
    Cached(Output),
    Ran(Ran),
}

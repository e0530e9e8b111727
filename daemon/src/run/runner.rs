//! Makes the runs of one test, and tells what each depended on.

use std::path::Path;
use std::sync::Arc;

use mirctl_launch::{Access, Event};
use mirctl_probe::Resolver;

use super::attempt::{Attempt, Obtained};
use super::invocation::Invocation;
use super::key::KeyParts;
use super::recorder::{Recorder, Recording};
use super::{
    Call, Context, Input, Output, PrivateFolder, RunError, RunNote, Scope, TestFile, Trace,
    Uncacheable,
};
use crate::schedule::Priority;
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
        trace.add_inputs(inputs, test)?;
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

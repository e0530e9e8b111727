//! Gets the assembly that a test's RUN lines have `llc` print, and runs little else.

use bstr::ByteSlice;
use bytes::Bytes;
use futures::future::join_all;
use mirctl_runline::{Command, CommandList, Prefix, RunLine, Word};

use crate::pipeline::job::Job;
use crate::pipeline::lit::{Prepared, looks_stateless};
use crate::run::{Completed, RunError, Runner, Trace};
use crate::shell::Shell;

/// The starts of the options with which `llc` prints something else, or mixes it in.
const OTHER_OUTPUT: [&str; 8] = [
    "debug-only",
    "debug-pass",
    "filetype=null",
    "filetype=obj",
    "passes",
    "print-",
    "run-pass",
    "stop-",
];

const UNKNOWN_PROCESSOR: &str = "is not a recognized processor";

/// A RUN line that is to be run.
pub struct Step<'a> {
    pub run: &'a RunLine,
    list: CommandList,
    /// It ends with an `llc` that prints assembly. Otherwise it may prepare a later line's input.
    is_measured: bool,
}

/// Why a RUN line gave no assembly.
pub enum NoAssembly {
    NotCached,
    /// With `llc`'s warning.
    UnknownProcessor(String),
    Failed(String),
}

pub type Assembly = Result<Bytes, NoAssembly>;

fn options(command: &Command) -> impl Iterator<Item = &str> {
    let dashed = command.words.iter().filter_map(Word::text).filter(|word| word.starts_with('-'));
    dashed.map(|word| word.trim_start_matches('-'))
}

fn prints_assembly(command: &Command) -> bool {
    let is_negation = |prefix: &Prefix| matches!(prefix, Prefix::Not | Prefix::NotCrash);
    let is_other =
        |it: &str| it == "debug" || OTHER_OUTPUT.iter().any(|start| it.starts_with(start));
    command.program() == Some("llc")
        && !command.split_prefixes().0.iter().any(is_negation)
        && !options(command).any(is_other)
}

impl<'a> Step<'a> {
    fn of((run, list): &'a (RunLine, CommandList)) -> Step<'a> {
        let mut list = list.clone();
        let last = list.pipelines.iter().enumerate().rev().find_map(|(at, pipeline)| {
            Some((at, pipeline.commands.iter().rposition(prints_assembly)?))
        });
        if let Some((pipeline, command)) = last {
            list.pipelines.truncate(pipeline + 1);
            list.pipelines[pipeline].commands.truncate(command + 1);
        }
        Step { run, list, is_measured: last.is_some() }
    }

    /// What `llc` compiles for: its `-mcpu`, or else its `-mtriple`.
    pub fn target(&self) -> &str {
        let llc = self.list.commands().last();
        let value = |name| options(llc?).find_map(|option| option.strip_prefix(name));
        value("mcpu=").or(value("mtriple=")).unwrap_or_default()
    }

    async fn run(&self, shell: &mut Shell<'_>) -> Assembly {
        (shell.checked, shell.completed) = (Some(Vec::new()), Some(Vec::new()));
        let outcome = shell.run(self.run.line, &self.run.text, &self.list, &Bytes::new()).await;
        let outcome = outcome.map_err(|error| {
            shell.trace.is_uncacheable = true;
            match error {
                RunError::NotCached => NoAssembly::NotCached,
                other => NoAssembly::Failed(other.to_string()),
            }
        })?;
        if let Some(failure) = outcome.failure {
            return Err(NoAssembly::Failed(failure.headline()));
        }
        let last = shell.completed.take().into_iter().flatten().next_back();
        let Some(Completed { output, invocation }) = last.filter(|it| it.invocation.name == "llc")
        else {
            return Ok(Bytes::new());
        };
        // `llc` goes on with a generic processor, whose code says nothing about the real one.
        let mut said = output.stderr.lines();
        if let Some(warning) = said.find(|line| line.contains_str(UNKNOWN_PROCESSOR)) {
            return Err(NoAssembly::UnknownProcessor(warning.to_str_lossy().into_owned()));
        }
        let Some(file) = invocation.output_file() else { return Ok(output.stdout) };
        let folder = invocation.cwd.on_disk(shell.private_folder());
        // It may be a device, such as `/dev/null`.
        let written = folder.and_then(|folder| crate::files::read(&folder.join(file)));
        Ok(written.map_or(output.stdout, |written| written.bytes))
    }
}

/// The lines of a test that `compare` runs.
pub struct Steps<'a> {
    test: &'a Prepared,
    steps: Vec<Step<'a>>,
}

impl<'a> Steps<'a> {
    pub fn of(test: &'a Prepared) -> Steps<'a> {
        let mut steps: Vec<_> = test.lines.iter().map(Step::of).collect();
        steps.truncate(steps.iter().rposition(|step| step.is_measured).map_or(0, |last| last + 1));
        steps.retain(|step| step.is_measured || !step.list.commands().all(looks_stateless));
        Steps { test, steps }
    }

    pub fn measured(&self) -> impl Iterator<Item = &Step<'a>> {
        self.steps.iter().filter(|step| step.is_measured)
    }

    /// The assembly of each measured line, from `runner`'s tools.
    pub async fn run(&self, job: Job<'_>, runner: Runner<'_>) -> (Vec<Assembly>, Trace) {
        let length = if self.test.looks_independent { 1 } else { self.steps.len().max(1) };
        let chains = self.steps.chunks(length).map(|chain| async move {
            let (mut shell, mut printed) = (self.test.shell_with(job, runner), Vec::new());
            // If this fails, so does each line that needs it.
            _ = shell.prepare_for("", chain.iter().map(|step| &step.list));
            for step in chain {
                let assembly = step.run(&mut shell).await;
                printed.extend(step.is_measured.then_some(assembly));
            }
            (printed, shell.trace)
        });
        let mut trace = Trace::default();
        let printed = trace.gather(join_all(chains.collect::<Vec<_>>()).await);
        (printed.into_iter().flatten().collect(), trace)
    }
}

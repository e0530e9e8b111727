//! One run of a script on one test: its copy, and the answers to what it asks for.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use bytes::Bytes;
use mirctl_runline::{CommandList, RunLine};
use serde::{Deserialize, Serialize};

use super::Script;
use super::channel::{Channel, Message};
use super::record::{Exchange, Record, digest_of};
use crate::files;
use crate::run::{Input, RunError, Runner, Scope, TestFile, Trace};
use crate::schedule::Class;
use crate::settings::Policy;
use crate::shell::{Outcome, Shell};

/// Starts the path of a test's copy, so that this path can be told from other text in a command.
const COPY_FOLDER: &str = "mirctl-copy";
/// How much of the test's path the copy's has, for scripts that go by a test's folder.
const PATH_PARTS_KEPT: usize = 5;

/// A script, and the test that it is to regenerate.
pub struct Session<'a> {
    pub script: &'a Script<'a>,
    pub flags: Vec<String>,
    pub test: &'a TestFile,
    pub run_lines: &'a [RunLine],
    pub runner: Runner<'a>,
    /// Makes a shell for the script's commands.
    pub new_shell: &'a (dyn Fn() -> Shell<'a> + Sync),
}

/// What a script that succeeded left.
#[derive(Deserialize, Serialize)]
pub struct ScriptOutput {
    pub text: Bytes,
    /// What it printed.
    pub said: String,
    /// The first line of each IR function that its commands printed.
    pub definitions: Bytes,
}

pub enum ScriptError {
    NoPython,
    /// The script, or a command that it needs, failed. The text says how.
    Failed(String),
    Run(RunError),
}

impl From<RunError> for ScriptError {
    fn from(error: RunError) -> ScriptError {
        ScriptError::Run(error)
    }
}

impl From<io::Error> for ScriptError {
    fn from(error: io::Error) -> ScriptError {
        RunError::Failed(format!("cannot run the checkout's script: {error}")).into()
    }
}

impl<'a> Session<'a> {
    /// The script's result, from its record if that holds.
    pub async fn run(&self, trace: &mut Trace) -> Result<ScriptOutput, ScriptError> {
        if let Some(output) = self.replay(trace).await? {
            return Ok(output);
        }
        if self.runner.policy == Policy::LookUp {
            return Err(RunError::NotCached.into());
        }
        let (mut shell, mut touched) = (self.shell(), Trace::default());
        let record = self.converse(&mut shell, &mut touched).await;
        if let Ok(Some(record)) = record.as_ref().map(|(record, is_kept)| is_kept.then_some(record))
        {
            self.save(record).await;
        }
        trace.merge(shell.trace);
        trace.merge(touched);
        record.map(|(record, _)| record.output)
    }

    /// Runs the script. Gives its record, and whether that may be kept.
    async fn converse(
        &self,
        shell: &mut Shell<'_>,
        touched: &mut Trace,
    ) -> Result<(Record, bool), ScriptError> {
        let Runner { context, priority, .. } = self.runner;
        // Python takes its turn on a core as a tool does, and gives it up while a tool runs.
        let take_turn = async || {
            let slot = context.host.pool.acquire(priority, &context.quota).await;
            (slot, context.activity.begin(&self.test.path))
        };
        let mut turn = take_turn().await;
        let (stage, copy) = (context.host.scratch.folder()?, path_of_copy(&self.test.path));
        std::fs::create_dir_all(stage.path().join(&copy).with_file_name(""))?;
        std::fs::write(stage.path().join(&copy), &self.test.text)?;

        let mut fork = self.script.scripts.interpreters.fork(self, touched).await?;
        let niceness: &[u8] = if priority.class == Class::Background { b"19" } else { b"0" };
        let paths = [stage.path(), &copy, self.test.folder(), shell.private_folder().path()?];
        let paths = paths.map(|path| path.as_os_str().as_bytes());
        let flags = self.flags.iter().map(String::as_bytes);
        fork.channel
            .send(&Vec::from_iter([niceness].into_iter().chain(paths).chain(flags)))
            .await?;

        let (mut commands, mut definitions) = (Vec::new(), Vec::new());
        let (mut last_failure, mut is_repeatable) = (None, true);
        let said = loop {
            match self.next_message(&mut fork.channel).await? {
                Message::Run { command, stdin } => {
                    drop(turn);
                    let stdin = (stdin != self.test.text).then_some(stdin);
                    let outcome = self.execute(shell, &command, stdin.as_ref()).await?;
                    let digest = || {
                        definitions.extend(definitions_in(&outcome.stdout).flatten());
                        digest_of(&outcome)
                    };
                    let answer = context.quota.compute_on(outcome.stdout.len(), digest).await;
                    last_failure = outcome.failure.as_ref().map(|it| it.describe());
                    commands.push(Exchange { command, stdin, answer });
                    turn = take_turn().await;
                    let status = if last_failure.is_some() { b"1" } else { b"0" };
                    fork.channel.send(&[status, &outcome.stdout, &outcome.stderr]).await?;
                }
                Message::Unrepeatable => {
                    is_repeatable = false;
                    fork.channel.send(&[]).await?;
                }
                Message::End { has_failed, said } => {
                    let said =
                        said.replace(&*copy.to_string_lossy(), &self.test.path.to_string_lossy());
                    match has_failed {
                        true => return Err(last_failure.map_or(failed(&said), ScriptError::Failed)),
                        false => break said,
                    }
                }
                message => self.answer(message, &mut fork.channel, touched).await?,
            }
        };
        let text = files::read(&stage.path().join(&copy))?.bytes;
        let output = ScriptOutput { text, said, definitions: definitions.into() };
        let inputs = touched.inputs.iter().cloned().collect();
        let is_kept = is_repeatable && !touched.is_uncacheable && !shell.trace.is_uncacheable;
        Ok((Record { inputs, commands, output }, is_kept))
    }

    pub(super) async fn next_message(&self, channel: &mut Channel) -> Result<Message, ScriptError> {
        let limit = self.runner.context.timeout;
        let why = match tokio::time::timeout(limit, channel.receive()).await {
            Ok(Ok(message)) => return Ok(message),
            Ok(Err(error)) if error.kind() == io::ErrorKind::Other => format!("failed: {error}"),
            Ok(Err(_)) => "was ended before it had finished".to_owned(),
            Err(_) => format!(
                "ran for more than {} s; if it needs longer, raise --timeout",
                limit.as_secs()
            ),
        };
        Err(RunError::Failed(format!("{} {why}", self.script.name)).into())
    }

    /// Answers a message about a file, which may come while the script is loaded too.
    pub(super) async fn answer(
        &self,
        message: Message,
        channel: &mut Channel,
        touched: &mut Trace,
    ) -> Result<(), ScriptError> {
        let answer = match message {
            Message::Load(path) => self.load(&path, touched)?,
            Message::Read(path) => self.note_read(&path, touched).map(|()| Bytes::new())?,
            Message::End { said, .. } => return Err(failed(&said)),
            Message::Run { .. } | Message::Unrepeatable => {
                return Err(io::Error::other("it asked for a command too early").into());
            }
        };
        Ok(channel.send(&[&answer]).await?)
    }

    pub(super) fn shell(&self) -> Shell<'a> {
        (self.new_shell)()
    }

    /// Runs one of the script's commands. A crash ends the script, which might take it for output.
    pub(super) async fn execute(
        &self,
        shell: &mut Shell<'_>,
        command: &str,
        stdin: Option<&Bytes>,
    ) -> Result<Outcome, ScriptError> {
        let Runner { context, policy, .. } = self.runner;
        let stand_in = context.toolchain.confined_stand_in(command).filter(|_| policy.confines());
        let list = CommandList::parse(stand_in.as_deref().unwrap_or(command))
            .map_err(|why| ScriptError::Failed(format!("in `{command}`, {why}")))?;
        let (line, text) = self.origin_of(command);
        let outcome = shell.run(line, text, &list, stdin.unwrap_or(&self.test.text)).await?;
        match &outcome.failure {
            Some(failure) if failure.is_crash => Err(ScriptError::Failed(failure.describe())),
            _ => Ok(outcome),
        }
    }

    /// The RUN line that shares most words with a command, for `explain`.
    fn origin_of<'c>(&'c self, command: &'c str) -> (usize, &'c str) {
        let likeness = |run: &&RunLine| {
            let words = run.text.split_whitespace().take_while(|word| *word != "|");
            words.map(|word| if command.contains(word) { 1 } else { -1 }).sum::<i32>()
        };
        let likest = self.run_lines.iter().rev().max_by_key(likeness);
        likest.map_or((1, command), |run| (self.test.line_on_disk(run.line), &run.text))
    }

    /// Whether these inputs are all as they were.
    pub(super) fn hold(&self, inputs: &[Input]) -> bool {
        let context = self.runner.context;
        let scope = Scope { context, test_folder: self.test.folder(), private: None };
        inputs.iter().all(|input| scope.holds(input))
    }
}

/// The failure of a script, by the last line that it printed.
fn failed(said: &str) -> ScriptError {
    let last = said.lines().rfind(|line| !line.trim().is_empty());
    ScriptError::Failed(format!("{:.500}", last.unwrap_or("it gave no reason")))
}

fn definitions_in(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    let starts = output.find_iter("\ndefine ");
    starts.filter_map(|at| output[at + 1..].lines_with_terminator().next())
}

/// A relative path that ends as the test's does. Scripts paste it into shell commands and glob
/// patterns, so it has no character that is special in either.
fn path_of_copy(test: &Path) -> PathBuf {
    let is_special = |c: char| !c.is_ascii_alphanumeric() && !"+-._".contains(c);
    let parts: Vec<_> = test.iter().rev().take(PATH_PARTS_KEPT).filter(|it| *it != "..").collect();
    let parts = parts.into_iter().rev().map(|it| it.to_string_lossy().replace(is_special, "_"));
    [COPY_FOLDER.to_owned()].into_iter().chain(parts).collect()
}

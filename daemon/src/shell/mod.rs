//! Runs a parsed RUN line as lit's shell does, one command after another, with pipes held in memory.

mod builtin;
mod expectation;
mod failure;
mod glob;
mod paste;
mod redirect;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use builtin::BUILTINS;
use bytes::Bytes;
use expectation::Expectation;
pub use failure::{Cause, Failure};
use mirctl_launch::Access;
use mirctl_runline::{Command, CommandList, Connector, Paths, Prefix, Word};
pub use paste::{PastedInput, Reproduction, quote};

use crate::key::Key;
use crate::run::{
    Argument, Call, Completed, Context, Exit, Output, PrivateFolder, RunError, Runner, StdinForm,
    Style, TestFile, Trace, Uncacheable, WorkingFolder, stack_of,
};
use crate::settings::{Environment, find_program, search_path};
use crate::toolchain::is_built_with_llvm;

/// The state that one RUN line leaves to the next.
pub struct Shell<'a> {
    runner: Runner<'a>,
    /// The runner's, with the limits that `ulimit` and `umask` have set.
    context: Arc<Context>,
    test: &'a TestFile,
    private: PrivateFolder,
    cwd: WorkingFolder,
    /// Where `popd` returns to.
    earlier_folders: Vec<WorkingFolder>,
    style: Style,
    environment: Environment,
    /// The test is marked XFAIL, so a crash is no surprise.
    pub may_crash: bool,
    /// When set, FileCheck is not run, and its inputs are collected here.
    pub checked: Option<Vec<Bytes>>,
    /// When set, each run of a tool is collected here.
    pub completed: Option<Vec<Completed>>,
    /// Of all that has run so far.
    pub trace: Trace,
}

#[derive(Default)]
pub struct Outcome {
    pub stdout: Bytes,
    /// What went to standard error and was not redirected.
    pub stderr: Bytes,
    /// The first command that failed in the last pipeline that ran.
    pub failure: Option<Failure>,
}

impl<'a> Shell<'a> {
    pub fn new(
        runner: Runner<'a>,
        test: &'a TestFile,
        style: Style,
        environment: Environment,
    ) -> Shell<'a> {
        let private = PrivateFolder::new(runner.context.host.scratch.clone());
        Shell {
            runner,
            context: runner.context.clone(),
            earlier_folders: Vec::new(),
            test,
            private,
            cwd: WorkingFolder::default(),
            style,
            environment,
            may_crash: false,
            checked: None,
            completed: None,
            trace: Trace::default(),
        }
    }

    /// Prepares for these lines' use of `%t`, if any. `name` tells this shell from the test's others.
    pub fn prepare_for<'l>(
        &self,
        name: &str,
        lines: impl IntoIterator<Item = &'l CommandList>,
    ) -> std::io::Result<()> {
        if !lines.into_iter().any(CommandList::mentions_temporary) {
            return Ok(());
        }
        // The same in every checkout, so that they can share results.
        let folder = Key::new("private folder").list(self.test.path_tail(), Key::text).text(name);
        self.private.prepare_for_temporaries(&folder.finish(), &self.test.folder_in_suite())
    }

    fn runner(&self) -> Runner<'_> {
        Runner { context: &self.context, ..self.runner }
    }

    /// The folder that its commands start in.
    pub fn private_folder(&self) -> &PrivateFolder {
        &self.private
    }

    /// `line` and `text` are those of the RUN line, for the record.
    pub async fn run(
        &mut self,
        line: usize,
        text: &str,
        list: &CommandList,
        stdin: &Bytes,
    ) -> Result<Outcome, RunError> {
        let origin = (line, text);
        self.prepare_for(text, [list])?;
        let mut outcome = Outcome::default();
        for pipeline in &list.pipelines {
            match (pipeline.connector, &outcome.failure) {
                (Connector::OnSuccess, Some(_)) | (Connector::OnFailure, None) => continue,
                _ => {}
            }
            let (mut piped, mut failure) = (stdin.clone(), None);
            for command in &pipeline.commands {
                let stage = self.command(origin, command, piped).await?;
                (piped, failure) = (stage.stdout, failure.or(stage.failure));
                append(&mut outcome.stderr, stage.stderr);
            }
            append(&mut outcome.stdout, piped);
            outcome.failure = failure;
        }
        Ok(outcome)
    }

    async fn command(
        &mut self,
        origin: (usize, &str),
        command: &Command,
        piped: Bytes,
    ) -> Result<Outcome, RunError> {
        let (prefixes, words) = command.split_prefixes();
        let (expectation, environment) = self.apply(&prefixes)?;
        let expanded = self.expand(words)?;
        let Some((name, arguments)) = expanded.split_first() else {
            return Ok(Outcome::failed("`not` or `env` has no command after it".to_owned()));
        };
        let name = name.text.to_string_lossy().into_owned();
        let mut streams = match self.open_streams(command)? {
            Ok(streams) => streams,
            Err(what) => return Ok(Outcome::failed(what)),
        };
        let mut stdin = streams.input.take().unwrap_or(piped);
        let merge_stderr = streams.output == streams.error;
        let mut stack = Vec::new();
        let (output, completed) = match self.builtin(&name, &words[1..], arguments)? {
            None if name == "FileCheck" && self.checked.is_some() => {
                let input = self.input_file(arguments)?.unwrap_or_else(|| stdin.clone());
                self.checked.get_or_insert_default().push(input);
                (Output::printed(0, Bytes::new()), None)
            }
            Some(output) => (output, None),
            None => {
                let call = Call {
                    name: self.program(&name, &environment)?,
                    arguments: arguments.to_vec(),
                    environment,
                    stdin: stdin.clone(),
                    cwd: self.cwd.clone(),
                    merge_stderr,
                    uses_stderr: streams.uses_stderr(),
                    expects_crash: expectation.crash || self.may_crash,
                    test: self.test,
                    style: self.style,
                };
                let completed;
                (completed, stdin) = self.run_tool(origin, &call).await?;
                // Whoever collects runs has no use for a stack.
                if matches!(completed.output.exit, Exit::Signal(_))
                    && !call.expects_crash
                    && self.completed.is_none()
                {
                    stack = stack_of(&completed, &call, self.runner(), &self.private).await;
                }
                (completed.output.clone(), Some(completed))
            }
        };
        let failure = (!expectation.is_met(output.exit)).then(|| {
            let what = match output.exit {
                Exit::Signal(signal) => format!("{name} crashed with signal {signal}"),
                Exit::Code(_) if expectation.crash => format!("{name} did not crash"),
                Exit::Code(0) => format!("{name} succeeded under `not`"),
                Exit::Code(code) => format!("{name} failed with exit code {code}"),
            };
            let message = if merge_stderr { &output.stdout } else { &output.stderr };
            let (message, line) = self.relocate(message, completed.as_ref(), &stdin);
            Failure { what, message, line, is_crash: matches!(output.exit, Exit::Signal(_)), stack }
        });
        if let Some(all) = &mut self.completed {
            all.extend(completed);
        }
        let stdout = streams.deliver(&output.stdout, &output.stderr)?;
        let stderr = if streams.shows_stderr() { output.stderr } else { Bytes::new() };
        Ok(Outcome { stdout, stderr, failure })
    }

    /// Makes a call, in the form that generators use if that gives the same output. Also gives what
    /// the tool had on standard input.
    async fn run_tool(
        &mut self,
        origin: (usize, &str),
        call: &Call<'_>,
    ) -> Result<(Completed, Bytes), RunError> {
        if let Some(form) = StdinForm::of(call, &self.context.quota).await {
            let mut completed = self.make(origin, &form.call).await?;
            if let Some(stdout) = form.translate(&completed.output) {
                completed.output.stdout = stdout;
                return Ok((completed, form.call.stdin));
            }
        }
        Ok((self.make(origin, call).await?, call.stdin.clone()))
    }

    async fn make(
        &mut self,
        origin: (usize, &str),
        call: &Call<'_>,
    ) -> Result<Completed, RunError> {
        let (completed, trace) = self.runner().run(origin, call, &self.private).await;
        self.trace.merge(trace);
        completed
    }

    /// What `not` and `env` ask of a command, and the environment that it gets.
    fn apply(&self, prefixes: &[Prefix]) -> Result<(Expectation, Environment), RunError> {
        let (mut expectation, mut environment) = (Expectation::default(), self.environment.clone());
        let text = |word| self.resolve(word).map(|text| text.to_string_lossy().into_owned());
        for prefix in prefixes {
            match prefix {
                Prefix::Not => expectation.negations += 1,
                Prefix::NotCrash => {
                    expectation = Expectation { negations: expectation.negations + 1, crash: true };
                    // As LLVM's `not` does: a symbolized stack trace takes seconds.
                    for name in ["LLVM_DISABLE_CRASH_REPORT", "LLVM_DISABLE_SYMBOLIZATION"] {
                        environment.insert(name.to_owned(), "1".to_owned());
                    }
                }
                Prefix::ClearEnvironment => environment.clear(),
                Prefix::Unset(name) => _ = environment.remove(&text(name)?),
                Prefix::Set(pair) => environment.extend(
                    text(pair)?.split_once('=').map(|(name, value)| (name.into(), value.into())),
                ),
            }
        }
        Ok((expectation, environment))
    }

    /// Marks the test as uncacheable. Fails if the request is confined.
    fn mark_uncacheable(&mut self, why: &Uncacheable) -> Result<(), RunError> {
        self.trace.is_uncacheable = true;
        self.runner.allow_unconfined(why)
    }

    /// Notes a path that the shell itself is about to use.
    fn depend_on(&mut self, access: Access, path: &Path) -> Result<(), RunError> {
        self.trace.merge(self.runner.trace_access(access, path, self.test, &self.private)?);
        Ok(())
    }

    /// What FileCheck's `--input-file` names.
    fn input_file(&self, arguments: &[Argument]) -> Result<Option<Bytes>, RunError> {
        let mut words = arguments.iter().map(|argument| argument.text.to_string_lossy());
        let value = words.find_map(|word| {
            Some(word.trim_start_matches('-').strip_prefix("input-file")?.to_owned())
        });
        let path = value.and_then(|value| {
            value.strip_prefix('=').map(str::to_owned).or_else(|| words.next().map(Into::into))
        });
        let Some(path) = path else { return Ok(None) };
        Ok(crate::files::read(&self.cwd.on_disk(&self.private)?.join(path))
            .ok()
            .map(|file| file.bytes))
    }

    /// A name with a slash is a path from the current folder. Another is looked for on the PATH
    /// that the test has set, if any, unless lit would have made it a path to one of LLVM's tools.
    fn program(&self, name: &str, environment: &Environment) -> Result<String, RunError> {
        let path = match () {
            () if name.contains('/') => Some(self.cwd.on_disk(&self.private)?.join(name)),
            () if is_built_with_llvm(name) || !environment.contains_key("PATH") => None,
            () => find_program(name, search_path(environment)),
        };
        Ok(path.map_or_else(|| name.to_owned(), |path| path.to_string_lossy().into_owned()))
    }

    fn resolve(&self, word: &Word) -> Result<OsString, RunError> {
        let mut temporary = PathBuf::new();
        if word.mentions_temporary() {
            temporary = self.private.path()?.join(self.test.temporary_name());
        }
        let (test, folder) = (&self.test.path, self.test.folder());
        Ok(word.resolve(&Paths {
            test,
            folder,
            temporary: &temporary,
            tools: &self.context.toolchain.finder.bin,
        }))
    }

    fn expand(&mut self, words: &[Word]) -> Result<Vec<Argument>, RunError> {
        let mut arguments = Vec::new();
        for word in words {
            let text = self.resolve(word)?;
            let matches = if word.is_glob { self.glob(Path::new(&text))? } else { Vec::new() };
            if matches.is_empty() {
                arguments.push(Argument { text, ends_with_test: word.ends_with_test() });
            }
            arguments
                .extend(matches.into_iter().map(|text| Argument { text, ends_with_test: false }));
        }
        Ok(arguments)
    }

    /// Turns the lines that a tool's message names into lines of the test on disk.
    fn relocate(
        &self,
        message: &[u8],
        run: Option<&Completed>,
        stdin: &[u8],
    ) -> (String, Option<usize>) {
        let (message, test) = (message.to_str_lossy(), self.test);
        let Some(Completed { invocation, .. }) = run else { return (message.into_owned(), None) };
        match &invocation.copy {
            Some((name, copy)) => {
                test.relocate(&message, &name.to_string_lossy(), copy.lines.as_deref())
            }
            None if invocation.mentions(&test.path) => {
                test.relocate(&message, &test.path.to_string_lossy(), None)
            }
            None if test.lines_up_with(stdin) => {
                test.relocate(&message, "<stdin>", invocation.stdin.lines.as_deref())
            }
            None => (message.into_owned(), None),
        }
    }
}

fn append(text: &mut Bytes, more: Bytes) {
    if text.is_empty() {
        *text = more;
    } else if !more.is_empty() {
        *text = [&text[..], &more].concat().into();
    }
}

impl Outcome {
    fn failed(what: String) -> Outcome {
        let failure = Failure { what, ..Failure::default() };
        Outcome { failure: Some(failure), ..Outcome::default() }
    }
}

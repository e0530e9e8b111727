//! Runs a parsed RUN line as lit's shell does, one command after another, with pipes held in memory.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use bytes::Bytes;
use mirctl_runline::{Command, CommandList, Connector, Paths, Word};

use super::builtin;
use super::call::{Argument, Call};
use super::invocation::Invocation;
use super::private::{Place, PrivateFolder};
use super::process::{Exit, Output};
use super::run::Origin;
use super::{Halt, Runner, Subject};
use crate::request::Environment;

/// How a tool is shown the test.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// As a copy, so that no key holds a path of the checkout.
    Script,
    /// By its path. `path_matters`: the RUN lines use that path as text too.
    Lit { path_matters: bool },
}

pub struct Shell<'a> {
    pub(super) runner: &'a Runner<'a>,
    pub(super) subject: &'a Subject,
    pub(super) private: PrivateFolder,
    pub(super) cwd: Place,
    style: Style,
    environment: Environment,
    /// The test is marked XFAIL, so a crash is no surprise.
    pub may_crash: bool,
    /// When set, FileCheck is not run, and its inputs are collected here.
    pub checked: Option<Vec<Bytes>>,
}

#[derive(Default)]
pub struct Outcome {
    pub stdout: Bytes,
    /// The first command that failed in the last pipeline that ran.
    pub failure: Option<Failure>,
}

pub struct Failure {
    /// Such as "llc crashed with signal 6".
    pub what: String,
    /// The command's own words, with places in the test turned into places on disk.
    pub message: String,
    pub line: Option<usize>,
    pub is_crash: bool,
}

impl<'a> Shell<'a> {
    pub fn new(runner: &'a Runner<'a>, subject: &'a Subject, style: Style) -> Shell<'a> {
        let private = PrivateFolder::new(runner.request.engine.clone());
        let environment = runner.folder.environment.clone();
        Shell {
            runner,
            subject,
            private,
            cwd: Place::default(),
            style,
            environment,
            may_crash: false,
            checked: None,
        }
    }

    /// `line` and `text` are those of the RUN line, for the record.
    pub async fn run(
        &mut self,
        line: usize,
        text: &str,
        list: &CommandList,
        stdin: &Bytes,
    ) -> Result<Outcome, Halt> {
        let origin = Origin { line, command: text };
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
            }
            let stdout = if outcome.stdout.is_empty() {
                piped
            } else {
                [outcome.stdout, piped].concat().into()
            };
            outcome = Outcome { stdout, failure };
        }
        Ok(outcome)
    }

    async fn command(
        &mut self,
        origin: Origin<'_>,
        command: &Command,
        piped: Bytes,
    ) -> Result<Outcome, Halt> {
        let words = self.expand(command)?;
        let mut environment = self.environment.clone();
        let (expectation, prefixes) = builtin::take_prefixes(&words, &mut environment);
        let Some((name, arguments)) = words[prefixes..].split_first() else {
            return Ok(Outcome::failed("`not` or `env` has no command after it".to_owned()));
        };
        let name = name.text.to_string_lossy().into_owned();
        let mut streams = match self.open_streams(command)? {
            Ok(streams) => streams,
            Err(what) => return Ok(Outcome::failed(what)),
        };
        let stdin = streams.input.take().unwrap_or(piped);
        let merge_stderr = streams.output == streams.error;
        let (output, invocation) = match self.builtin(&name, arguments, &stdin)? {
            Some((code, stdout)) => (
                Output {
                    exit: Exit::Code(code),
                    stdout,
                    stderr: Bytes::new(),
                    changes: Vec::new(),
                },
                None,
            ),
            None => {
                let call = Call {
                    name: self.program(&name)?,
                    arguments: arguments.to_vec(),
                    environment,
                    stdin: stdin.clone(),
                    cwd: self.cwd.clone(),
                    merge_stderr,
                    uses_stderr: streams.uses_stderr(),
                    expects_crash: expectation.crash || self.may_crash,
                    subject: self.subject,
                    style: self.style,
                    opacity: None,
                };
                let (output, invocation) = self.runner.call(origin, call, &self.private).await?;
                (output, Some(invocation))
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
            let (message, line) = self.relocate(message, invocation.as_deref(), &stdin);
            Failure { what, message, line, is_crash: matches!(output.exit, Exit::Signal(_)) }
        });
        Ok(Outcome { stdout: streams.deliver(&output.stdout, &output.stderr)?, failure })
    }

    /// Gives the exit code and output, if `name` is a builtin.
    fn builtin(
        &mut self,
        name: &str,
        arguments: &[Argument],
        stdin: &Bytes,
    ) -> Result<Option<(i32, Bytes)>, Halt> {
        let mut result = (0, Bytes::new());
        match (name, arguments) {
            (":", _) => {}
            ("echo", _) => result.1 = builtin::echo(arguments).into(),
            ("export", _) => _ = builtin::assign(arguments, &mut self.environment),
            ("cd", [folder]) => {
                self.cwd = self.cwd.join(&folder.text);
                if self.cwd.inside().is_none() {
                    self.runner.allow_unseen("it leaves the private folder")?;
                }
                result.0 = (!self.cwd.on_disk(&self.private)?.is_dir()).into();
            }
            ("FileCheck", _) if self.checked.is_some() => {
                let named = self.input_file(arguments)?;
                self.checked.get_or_insert_default().push(named.unwrap_or_else(|| stdin.clone()));
            }
            _ => return Ok(None),
        }
        Ok(Some(result))
    }

    /// What FileCheck's `--input-file` names.
    fn input_file(&self, arguments: &[Argument]) -> Result<Option<Bytes>, Halt> {
        let mut words = arguments.iter().map(|argument| argument.text.to_string_lossy());
        let value = words.find_map(|word| {
            Some(word.trim_start_matches('-').strip_prefix("input-file")?.to_owned())
        });
        let path = value.and_then(|value| {
            value.strip_prefix('=').map(str::to_owned).or_else(|| words.next().map(Into::into))
        });
        let Some(path) = path else { return Ok(None) };
        Ok(crate::files::read(&self.cwd.join(path).on_disk(&self.private)?)
            .ok()
            .map(|file| file.bytes))
    }

    /// A name with a slash is a path from the current folder.
    fn program(&self, name: &str) -> Result<String, Halt> {
        Ok(match name.contains('/') {
            true => self.cwd.on_disk(&self.private)?.join(name).to_string_lossy().into_owned(),
            false => name.to_owned(),
        })
    }

    pub(super) fn resolve(&self, word: &Word) -> Result<OsString, Halt> {
        let mut temporary = PathBuf::new();
        if word.mentions_temporary() {
            temporary = self.cwd.way_back(&self.private)?.join(self.subject.temporary_name());
        }
        let test = &self.subject.path;
        Ok(word.resolve(&Paths {
            test,
            folder: test.parent().unwrap_or(test),
            temporary: &temporary,
        }))
    }

    fn expand(&self, command: &Command) -> Result<Vec<Argument>, Halt> {
        let mut arguments = Vec::new();
        for word in &command.words {
            let text = self.resolve(word)?;
            let mut matches = if word.is_glob { self.glob(Path::new(&text))? } else { Vec::new() };
            if matches.is_empty() {
                matches.push(text);
            }
            let is_from_checkout = word.text().is_none();
            arguments.extend(matches.into_iter().map(|text| Argument { text, is_from_checkout }));
        }
        Ok(arguments)
    }

    fn glob(&self, pattern: &Path) -> Result<Vec<OsString>, Halt> {
        // A new file could match next time.
        self.runner.trace.lock().is_volatile |= self.cwd.join(pattern).inside().is_none();
        let cwd = self.cwd.on_disk(&self.private)?;
        // As in lit, `**` is no more than `*`, and neither matches a hidden file.
        let mut wildcards: Vec<char> = pattern.to_string_lossy().chars().collect();
        wildcards.dedup_by(|this, previous| *this == '*' && *previous == '*');
        let whole = Path::new(&glob::Pattern::escape(&cwd.to_string_lossy()))
            .join(String::from_iter(wildcards));
        let is_hidden = |name: &OsStr| name.as_encoded_bytes().starts_with(b".");
        let is_meant = |path: &PathBuf| {
            let mut parts = path.iter().rev().zip(pattern.iter().rev());
            parts.all(|(name, wanted)| !is_hidden(name) || is_hidden(wanted))
        };
        let matches =
            glob::glob(&whole.to_string_lossy()).into_iter().flatten().flatten().filter(is_meant);
        Ok(matches.map(|path| path.strip_prefix(&cwd).unwrap_or(&path).into()).collect())
    }

    fn relocate(
        &self,
        message: &[u8],
        invocation: Option<&Invocation>,
        stdin: &[u8],
    ) -> (String, Option<usize>) {
        let message = message.to_str_lossy();
        match invocation {
            Some(Invocation { test_name: Some((name, lines)), .. }) => {
                self.subject.relocate(&message, &name.to_string_lossy(), lines.as_deref())
            }
            Some(invocation) if self.subject.lines_up_with(stdin) => {
                self.subject.relocate(&message, "<stdin>", invocation.stdin.lines.as_deref())
            }
            _ => (message.into_owned(), None),
        }
    }
}

impl Outcome {
    fn failed(what: String) -> Outcome {
        Outcome {
            stdout: Bytes::new(),
            failure: Some(Failure { what, message: String::new(), line: None, is_crash: false }),
        }
    }
}

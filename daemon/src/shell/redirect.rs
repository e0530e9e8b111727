//! Where a command's input comes from and its output goes.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use mirctl_launch::Access;
use mirctl_runline::{Command, Redirect, Stream, Word};

use super::Shell;
use crate::files;
use crate::run::{Argument, RunError, Uncacheable};

#[derive(Clone, Copy, PartialEq)]
pub enum Sink {
    Pipe,
    /// Shown if the command fails, and otherwise unused.
    Console,
    Nowhere,
    /// An index into `Streams::files`.
    File(usize),
}

pub struct Streams {
    /// Replaces what the pipe would give.
    pub input: Option<Bytes>,
    pub output: Sink,
    pub error: Sink,
    files: Vec<File>,
}

impl Streams {
    pub fn uses_stderr(&self) -> bool {
        matches!(self.error, Sink::Pipe | Sink::File(_))
    }

    pub fn shows_stderr(&self) -> bool {
        self.error == Sink::Console
    }

    /// Sends each stream to its sink, and gives what goes down the pipe.
    pub fn deliver(&self, stdout: &Bytes, stderr: &Bytes) -> io::Result<Bytes> {
        let mut piped = Bytes::new();
        for (sink, bytes) in [(self.output, stdout), (self.error, stderr)] {
            match sink {
                Sink::Pipe if !bytes.is_empty() => piped = bytes.clone(),
                Sink::File(index) => (&self.files[index]).write_all(bytes)?,
                _ => {}
            }
        }
        Ok(piped)
    }
}

impl Shell<'_> {
    /// The inner error is the command's own: a file that cannot be opened.
    pub(super) fn open_streams(
        &mut self,
        command: &Command,
    ) -> Result<Result<Streams, String>, RunError> {
        let mut streams =
            Streams { input: None, output: Sink::Pipe, error: Sink::Console, files: Vec::new() };
        for redirect in &command.redirects {
            let (file, opened) = match redirect {
                Redirect::Join(Stream::Error) => {
                    streams.error = streams.output;
                    continue;
                }
                Redirect::Join(Stream::Output) => {
                    streams.output = streams.error;
                    continue;
                }
                Redirect::Input(file) => {
                    (file, self.read(file)?.map(|bytes| streams.input = Some(bytes)))
                }
                Redirect::Write { stream, file, append } => {
                    let opened =
                        self.create(file, *append, &mut streams.files)?.map(|sink| match stream {
                            Stream::Output => streams.output = sink,
                            Stream::Error => streams.error = sink,
                        });
                    (file, opened)
                }
            };
            if let Err(error) = opened {
                return Ok(Err(format!("cannot open {}: {error}", self.resolve(file)?.display())));
            }
        }
        Ok(Ok(streams))
    }

    /// `None` for `/dev/null`.
    fn path_of(&mut self, file: &Word) -> Result<Option<PathBuf>, RunError> {
        let [Argument { text: path, .. }] = &self.expand(std::slice::from_ref(file))?[..] else {
            let pattern = self.resolve(file)?;
            let message =
                format!("a redirection needs one file, but {} matches several", pattern.display());
            return Err(RunError::Failed(message));
        };
        if Path::new(&path) == Path::new("/dev/null") {
            return Ok(None);
        }
        Ok(Some(self.cwd.on_disk(&self.private)?.join(path)))
    }

    fn read(&mut self, file: &Word) -> Result<io::Result<Bytes>, RunError> {
        if file.is_test() {
            return Ok(Ok(self.test.text.clone()));
        }
        let Some(path) = self.path_of(file)? else { return Ok(Ok(Bytes::new())) };
        // Both before and after: if it changes in between, the two can never hold together.
        self.depend_on(Access::Read, &path)?;
        let bytes = files::read(&path).map(|file| file.bytes);
        self.depend_on(Access::Read, &path)?;
        Ok(bytes)
    }

    fn create(
        &mut self,
        file: &Word,
        append: bool,
        files: &mut Vec<File>,
    ) -> Result<io::Result<Sink>, RunError> {
        let Some(path) = self.path_of(file)? else { return Ok(Ok(Sink::Nowhere)) };
        if self.cwd.join(&path, &self.private).inside().is_none() {
            self.mark_uncacheable(&Uncacheable::WritesOutside(path.clone()))?;
        }
        self.trace.has_written = true;
        let is_new = !path.exists();
        let mut open = || {
            let mut options = File::options();
            let file =
                options.create(true).write(true).append(append).truncate(!append).open(&path)?;
            if is_new {
                let mode = 0o666 & !self.runner().context.ulimits.umask;
                file.set_permissions(PermissionsExt::from_mode(mode))?;
            }
            files.push(file);
            Ok(Sink::File(files.len() - 1))
        };
        let opened = open();
        // A full disk may have room next time.
        self.trace.is_uncacheable |= opened.is_err();
        Ok(opened)
    }
}

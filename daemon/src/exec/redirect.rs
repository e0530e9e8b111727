//! Where a command's input comes from and its output goes.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use bytes::Bytes;
use mirctl_runline::{Command, Redirect, Stream, Word};

use super::private::Place;
use super::{Dependency, Halt, Shell};
use crate::files;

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
    pub(super) fn open_streams(&self, command: &Command) -> Result<Result<Streams, String>, Halt> {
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
                self.runner.trace.lock().is_volatile = true;
                return Ok(Err(format!("cannot open {}: {error}", self.resolve(file)?.display())));
            }
        }
        Ok(Ok(streams))
    }

    fn place_of(&self, file: &Word) -> Result<Option<Place>, Halt> {
        let path = self.resolve(file)?;
        Ok((Path::new(&path) != Path::new("/dev/null")).then(|| self.cwd.join(path)))
    }

    fn read(&self, file: &Word) -> Result<io::Result<Bytes>, Halt> {
        if file.is_test() {
            return Ok(Ok(self.subject.text.clone()));
        }
        let Some(place) = self.place_of(file)? else { return Ok(Ok(Bytes::new())) };
        // Not `place`: the file system decides where `..` leads after a symlink.
        let path = self.cwd.on_disk(&self.private)?.join(self.resolve(file)?);
        let bytes = files::read(&path).map(|file| file.bytes);
        if place.inside().is_none() {
            let digest = bytes.as_ref().ok().map(|bytes| blake3::hash(bytes));
            self.runner.trace.lock().depend_on(Dependency::File { path, digest });
        }
        Ok(bytes)
    }

    fn create(
        &self,
        file: &Word,
        append: bool,
        files: &mut Vec<File>,
    ) -> Result<io::Result<Sink>, Halt> {
        let Some(place) = self.place_of(file)? else { return Ok(Ok(Sink::Nowhere)) };
        if place.inside().is_none() {
            self.runner.allow_unseen("it writes outside its private folder")?;
        }
        let path = place.on_disk(&self.private)?;
        Ok(File::options()
            .create(true)
            .write(true)
            .append(append)
            .truncate(!append)
            .open(path)
            .map(|file| {
                files.push(file);
                Sink::File(files.len() - 1)
            }))
    }
}

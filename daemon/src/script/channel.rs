//! The messages between the daemon and `driver.py`.
//!
//! A message is a count of fields, and then each field's length and bytes. Numbers have 32 bits,
//! low byte first. The driver asks, and the daemon answers all but its last message.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream as StdStream;
use std::path::PathBuf;

use bytes::{Buf, Bytes};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufStream};
use tokio::net::UnixStream;

use crate::files::MAX_FILE_BYTES;

pub enum Message {
    /// Asks for the source of a module of the checkout.
    Load(PathBuf),
    /// The script is about to read a file, or to list a folder.
    Read(PathBuf),
    /// The script reads what a command wrote, which its record would not cover.
    Unrepeatable,
    /// Asks for the status and both outputs of a RUN line.
    Run { command: String, stdin: Bytes },
    /// The script has ended, or has been loaded. `said` is what it printed.
    End { has_failed: bool, said: String },
}

pub struct Channel(BufStream<UnixStream>);

impl Channel {
    /// A channel, and the socket for its other end.
    pub fn pair() -> io::Result<(Channel, StdStream)> {
        let (ours, theirs) = StdStream::pair()?;
        ours.set_nonblocking(true)?;
        Ok((Channel(BufStream::new(UnixStream::from_std(ours)?)), theirs))
    }

    pub fn into_socket(self) -> UnixStream {
        self.0.into_inner()
    }

    pub async fn send(&mut self, fields: &[&[u8]]) -> io::Result<()> {
        self.0.write_u32_le(fields.len() as u32).await?;
        for field in fields {
            self.0.write_u32_le(field.len() as u32).await?;
            self.0.write_all(field).await?;
        }
        self.0.flush().await
    }

    pub async fn receive(&mut self) -> io::Result<Message> {
        let mut fields = Vec::new();
        for _ in 0..self.0.read_u32_le().await? {
            let length = self.0.read_u32_le().await?;
            if u64::from(length) > MAX_FILE_BYTES {
                return Err(io::Error::other("it sent too much at once"));
            }
            let mut field = vec![0; length as usize];
            self.0.read_exact(&mut field).await?;
            fields.push(Bytes::from(field));
        }
        let path = |field| PathBuf::from(OsStr::from_bytes(field));
        let text = |field| String::from_utf8_lossy(field).into_owned();
        Ok(match fields.split_first().map(|(verb, rest)| (verb.chunk(), rest)) {
            Some((b"load", [file])) => Message::Load(path(file)),
            Some((b"read", [file])) => Message::Read(path(file)),
            Some((b"unrepeatable", [])) => Message::Unrepeatable,
            Some((b"run", [command, stdin])) => {
                Message::Run { command: text(command), stdin: stdin.clone() }
            }
            Some((verb @ (b"done" | b"failed"), [said])) => {
                Message::End { has_failed: verb == b"failed", said: text(said) }
            }
            _ => return Err(io::Error::other("it sent an unknown message")),
        })
    }
}

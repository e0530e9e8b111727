//! Python processes that have loaded a script, and fork for each test.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream as StdStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use blake3::Hash;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use tokio::io::Interest;
use tokio::net::UnixStream;
use tokio::sync::Mutex;

use super::channel::{Channel, Message};
use super::{ScriptError, Session};
use crate::key::Key;
use crate::run::{Input, Trace};
use crate::settings::{find_program, search_path};

const DRIVER: &str = include_str!("driver.py");
/// Enough for every script of one checkout.
const MOST_LOADED: usize = 12;

/// The loaded interpreters, by script.
pub struct Interpreters(quick_cache::sync::Cache<Hash, Arc<Loaded>>);

type Loaded = Mutex<Option<Interpreter>>;

impl Default for Interpreters {
    fn default() -> Interpreters {
        Interpreters(quick_cache::sync::Cache::new(MOST_LOADED))
    }
}

struct Interpreter {
    process: Process,
    socket: UnixStream,
    /// What loading read, beyond the files that its key covers.
    inputs: Vec<Input>,
}

/// Ends when it is dropped. Its forks go on.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// A forked interpreter, which the kernel ends when this is dropped.
pub(super) struct Fork {
    pub channel: Channel,
    _lifeline: StdStream,
}

impl Interpreters {
    /// Forks the session's script, loading it first if need be.
    pub(super) async fn fork(
        &self,
        session: &Session<'_>,
        touched: &mut Trace,
    ) -> Result<Fork, ScriptError> {
        let folders = search_path(&session.runner.context.settings.environment);
        let python = find_program("python3", folders).ok_or(ScriptError::NoPython)?;
        let script = &session.script;
        let key = Key::new("interpreter").text(&python).text(&script.path);
        let key = key.hash(&script.scripts.digest).finish();
        let entry = self.0.get_or_insert_with(&key, || io::Result::Ok(Arc::default()))?;
        let mut loaded = entry.lock().await;
        let mut current = loaded.take().filter(|it| session.hold(&it.inputs));
        current.take_if(|it| !matches!(it.process.0.try_wait(), Ok(None)));
        let interpreter = match current {
            Some(interpreter) => loaded.insert(interpreter),
            None => loaded.insert(Interpreter::start(&python, session).await?),
        };
        touched.inputs.extend(interpreter.inputs.iter().cloned());
        Ok(interpreter.fork().await?)
    }
}

impl Interpreter {
    async fn start(python: &Path, session: &Session<'_>) -> Result<Interpreter, ScriptError> {
        let (mut channel, theirs) = Channel::pair()?;
        let process = Command::new(python)
            .args(["-B", "-X", "utf8", "-c", DRIVER])
            .args([&session.script.scripts.checkout, &session.script.path])
            .env_clear()
            .envs(&session.runner.context.settings.environment)
            // The order of a set must not differ from one result to the next.
            .env("PYTHONHASHSEED", "0")
            .current_dir("/")
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        let process = Process(process.map_err(|_| ScriptError::NoPython)?);
        let (mut touched, mut has_spoken) = (Trace::default(), false);
        loop {
            match session.next_message(&mut channel).await {
                Err(_) if !has_spoken => return Err(ScriptError::NoPython),
                Ok(Message::End { has_failed: false, .. }) => break,
                message => session.answer(message?, &mut channel, &mut touched).await?,
            }
            has_spoken = true;
        }
        let inputs = touched.inputs.into_iter().collect();
        Ok(Interpreter { process, socket: channel.into_socket(), inputs })
    }

    async fn fork(&self) -> io::Result<Fork> {
        let ((channel, theirs), (_lifeline, held)) = (Channel::pair()?, StdStream::pair()?);
        let send = || {
            let sockets = [theirs.as_fd(), held.as_fd()];
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
            let mut attached = SendAncillaryBuffer::new(&mut space);
            attached.push(SendAncillaryMessage::ScmRights(&sockets));
            Ok(sendmsg(&self.socket, &[IoSlice::new(&[0])], &mut attached, SendFlags::empty())?)
        };
        self.socket.async_io(Interest::WRITABLE, send).await?;
        Ok(Fork { channel, _lifeline })
    }
}

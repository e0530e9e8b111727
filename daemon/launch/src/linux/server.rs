//! One fork server: its start, its handshake and its end.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};
use std::thread;
use std::time::{Duration, Instant};

use mirctl_hook::wire::{LOADER_SETTINGS, Report};
use mirctl_probe::Program;
use parking_lot::Mutex;
use rustix::event::PollFlags;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::net::{Shutdown, shutdown};
use rustix::process::Pid;

use super::kill_switch::KillSwitch;
use super::spawn::Spawn;
use super::suitability::{self, StartPlan};
use super::{channel, idle};
use crate::child::Child;
use crate::supervise::{Process, wait};
use crate::{Instrumentation, Run, Ulimits};

const HOOK: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/hook.so"));
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(60);
/// A refusal may have had a passing cause, such as a shortage of memory.
const REFUSAL_LIFETIME: Duration = Duration::from_secs(300);
const FILE_CHECK_INTERVAL: Duration = Duration::from_secs(10);
const NICE_RETRY: Duration = Duration::from_millis(110);
/// The standard streams, the control socket, and the one that announces exits.
const SERVER_FDS: usize = 5;

/// Dropping it ends the server's process, once that has no runs left.
pub(super) struct Server {
    pub program: Program,
    pub env: Vec<(OsString, OsString)>,
    pub idle_priority: bool,
    /// Its runs inherit them. The stack limit also decides where the kernel maps the tool.
    pub ulimits: Ulimits,
    pub instrumentation: Option<Arc<Instrumentation>>,
    registers_targets: bool,
    control: OwnedFd,
    /// Its other end closes when the handshake is over.
    settled: PipeReader,
    refusal: OnceLock<String>,
    activity: Mutex<Activity>,
}

#[derive(Clone, Copy)]
pub(super) struct Activity {
    pub pid: Option<Pid>,
    pub has_ended: bool,
    pub runs: u64,
    pub last_run: Instant,
}

impl Server {
    /// Returns at once. A thread starts the process, and stays to end and reap it.
    pub fn start(run: &Run, idle_lifetime: Duration) -> io::Result<Arc<Self>> {
        let (control, their_control) = channel::pair()?;
        let (settled, unsettled) = io::pipe()?;
        let activity = Activity { pid: None, has_ended: false, runs: 0, last_run: Instant::now() };
        let server = Arc::new(Self {
            program: run.program.clone(),
            env: run.env.to_vec(),
            idle_priority: run.idle_priority,
            ulimits: run.ulimits,
            instrumentation: run.instrumentation.cloned(),
            registers_targets: run.registers_targets,
            control,
            settled,
            refusal: OnceLock::new(),
            activity: Mutex::new(activity),
        });
        let kept = server.clone();
        thread::Builder::new()
            .name("fork server".into())
            .spawn(move || keep(kept, their_control, unsettled, idle_lifetime))?;
        Ok(server)
    }

    /// Readable once the server is ready, or known to be of no use.
    pub fn settled_event(&self) -> BorrowedFd<'_> {
        self.settled.as_fd()
    }

    pub fn is_ready(&self) -> bool {
        self.activity().pid.is_some()
    }

    /// Why the tool cannot have a server.
    pub fn refusal(&self) -> Option<&str> {
        self.refusal.get().map(String::as_str)
    }

    pub fn activity(&self) -> Activity {
        *self.activity.lock()
    }

    /// Whether it is time for another server to take this one's place.
    pub fn needs_replacing(&self) -> bool {
        let Activity { has_ended, last_run, .. } = self.activity();
        has_ended || self.refusal().is_some() && last_run.elapsed() > REFUSAL_LIFETIME
    }

    pub fn request(&self, packet: &[u8], fds: &[BorrowedFd]) -> io::Result<()> {
        channel::send(&self.control, packet, fds)?;
        let mut activity = self.activity.lock();
        activity.runs += 1;
        activity.last_run = Instant::now();
        Ok(())
    }

    /// Starts the tool through its loader: a file that is executed directly cannot be rewritten.
    fn spawn(&self, plan: StartPlan, control: OwnedFd) -> io::Result<Started> {
        let hook = in_memory("mirctl-hook", HOOK)?;
        let stubs = self.instrumentation.as_ref().map(|it| in_memory("mirctl-plan", &it.plan));
        let stubs = stubs.transpose()?;
        // Pipes, as in a run, because LLVM's initialisers look at standard error.
        let (stdin, _) = io::pipe()?;
        let (output, their_output) = io::pipe()?;
        let settings = LOADER_SETTINGS
            .map(|(name, value)| (OsStr::from_bytes(name.to_bytes()).into(), value.into()));
        let tool = self.program.executable.canonicalize()?;
        // If the hook does not take hold, `--version` keeps the tool harmless.
        let mut argv = vec![plan.loader.clone().into(), tool.into(), "--version".into()];
        argv.extend(plan.target_initializers.into_iter().filter(|_| self.registers_targets));
        let kill_switch = KillSwitch::new()?;
        let their_output = their_output.as_fd();
        let fds = [stdin.as_fd(), their_output, their_output, control.as_fd(), hook.as_fd()];
        let spawn = Spawn {
            executable: &plan.loader,
            argv: &argv,
            env: &[&self.env[..], &settings].concat(),
            cwd: Path::new("/"),
            fds: &Vec::from_iter(fds.into_iter().chain(stubs.as_ref().map(AsFd::as_fd))),
            kill_switch: &kill_switch,
            idle_priority: self.idle_priority,
            ulimits: self.ulimits,
            monitoring: None,
        };
        let (pid, child) = spawn.start()?;
        Ok(Started { pid, child, output, _kill_switch: kill_switch })
    }

    fn handshake(&self, control: OwnedFd) -> Result<Started, String> {
        let plan = suitability::start_plan(&self.program)?;
        let started = self.spawn(plan, control).map_err(|error| error.to_string())?;
        let deadline = Instant::now() + HANDSHAKE_PATIENCE;
        let events =
            [self.control.as_fd(), started.output.as_fd()].map(|fd| (Some(fd), PollFlags::IN));
        while let Some(left) = deadline.checked_duration_since(Instant::now())
            && wait(events, left).is_ok_and(|ready| ready == [false; 2])
        {}
        let count =
            |what| std::fs::read_dir(format!("/proc/{}/{what}", started.pid)).map(Iterator::count);
        if rustix::io::ioctl_fionread(&started.output) != Ok(0) {
            Err("it prints while it loads".into())
        } else if !matches!(channel::receive(&self.control), Some((Report::Ready, _))) {
            Err("it did not answer the handshake".into())
        } else if !matches!((count("task"), count("fd")), (Ok(1), Ok(SERVER_FDS))) {
            Err("it starts a thread or opens a file while it loads".into())
        } else if !self.program.is_current() {
            Err("it changed while it loaded".into())
        } else {
            Ok(started)
        }
    }
}

fn in_memory(name: &str, bytes: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create(name, MemfdFlags::CLOEXEC)?);
    file.write_all(bytes).map(|()| file)
}

struct Started {
    pid: Pid,
    child: Child,
    output: PipeReader,
    _kill_switch: KillSwitch,
}

fn keep(server: Arc<Server>, control: OwnedFd, unsettled: PipeWriter, idle_lifetime: Duration) {
    let started = match server.handshake(control) {
        Ok(started) => started,
        Err(reason) => {
            _ = server.refusal.set(reason);
            return;
        }
    };
    let mut awaits_nice = server.idle_priority && !idle::nice_session(started.pid);
    server.activity.lock().pid = Some(started.pid);
    let weak = Arc::downgrade(&server);
    drop((server, unsettled));

    loop {
        let timeout = if awaits_nice { NICE_RETRY } else { expire(&weak, idle_lifetime) };
        if !matches!(
            wait([(Some(started.child.exit_event()), PollFlags::IN)], timeout),
            Ok([false])
        ) {
            break;
        }
        awaits_nice = awaits_nice && !idle::nice_session(started.pid);
    }
    if let Some(server) = weak.upgrade() {
        server.activity.lock().has_ended = true;
    }
}

/// Tells a server to exit if it has long been idle or its tool has changed. Returns when to look
/// again.
fn expire(server: &Weak<Server>, idle_lifetime: Duration) -> Duration {
    let Some(server) = server.upgrade() else { return Duration::MAX };
    match idle_lifetime.checked_sub(server.activity().last_run.elapsed()) {
        Some(left) if server.program.is_current() => left.min(FILE_CHECK_INTERVAL),
        _ => {
            server.activity.lock().has_ended = true;
            _ = shutdown(&server.control, Shutdown::Write);
            Duration::MAX
        }
    }
}

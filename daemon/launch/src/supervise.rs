//! Feeds a started process, collects its output and holds it to its limits.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::{Cancel, End, Finished, Run};

const CHECK_INTERVAL: Duration = Duration::from_millis(100);
const READ_BYTES: usize = 64 << 10;
/// LLVM writes 4 KiB at a time. Waking for each write would take a core from the tool.
const GATHER: Duration = Duration::from_millis(4);
/// Holds what a tool prints while output is left to gather.
#[cfg(full_linux)]
const PIPE_BYTES: usize = 256 << 10;

/// A started tool. Dropping it kills its process group.
pub(crate) trait Process {
    /// Readable once the process has ended.
    fn exit_event(&self) -> BorrowedFd<'_>;

    /// Called once, when [`exit_event`](Self::exit_event) has fired.
    fn exited(&mut self) {}

    /// Kills the process group if it is still there, and says how its leader ended.
    fn finish(&mut self) -> io::Result<Exit>;

    /// Readable while the process waits for [`answer`](Self::answer).
    fn held_call_event(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Decides on a system call that the seccomp filter has held.
    fn answer(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Whether confinement has denied anything.
    fn was_denied(&self) -> bool {
        false
    }

    /// Called at intervals while the process runs.
    fn tick(&mut self) {}

    /// The memory in use, where the platform can tell.
    fn resident_bytes(&self) -> Option<u64> {
        None
    }
}

/// What the kernel reports of an ended process.
pub(crate) struct Exit {
    pub end: End,
    pub cpu: Duration,
}

impl Exit {
    pub fn new(wait_status: i32, cpu: Duration) -> Self {
        let end = if libc::WIFEXITED(wait_status) {
            End::Exited(libc::WEXITSTATUS(wait_status))
        } else {
            End::Signalled(libc::WTERMSIG(wait_status))
        };
        Self { end, cpu }
    }
}

/// Our ends of a tool's standard streams.
pub(crate) struct Streams<'a> {
    stdin: Option<PipeWriter>,
    unsent: &'a [u8],
    outputs: [Output; 2],
}

struct Output {
    pipe: Option<PipeReader>,
    bytes: Vec<u8>,
}

impl<'a> Streams<'a> {
    /// Opens the pipes of a run. Also returns the tool's ends: input, output and error.
    pub fn open(run: &Run<'a>) -> io::Result<(Self, [OwnedFd; 3])> {
        let (tool_stdin, stdin) = io::pipe()?;
        let (stdout, tool_stdout) = io::pipe()?;
        let (stderr, tool_stderr) = if run.merge_stderr {
            (None, tool_stdout.try_clone()?)
        } else {
            io::pipe().map(|(ours, theirs)| (Some(ours), theirs))?
        };
        rustix::io::ioctl_fionbio(&stdin, true)?;
        // A smaller pipe only costs time.
        #[cfg(full_linux)]
        let _ = rustix::pipe::fcntl_setpipe_size(&stdout, PIPE_BYTES);
        let outputs = [Some(stdout), stderr].map(|pipe| Output { pipe, bytes: Vec::new() });
        let mut streams = Self { stdin: Some(stdin), unsent: run.stdin, outputs };
        streams.feed()?;
        Ok((streams, [tool_stdin.into(), tool_stdout.into(), tool_stderr.into()]))
    }

    fn feed(&mut self) -> io::Result<()> {
        let Some(pipe) = &mut self.stdin else { return Ok(()) };
        match pipe.write(self.unsent) {
            Ok(sent) => self.unsent = &self.unsent[sent..],
            Err(error) => match error.kind() {
                ErrorKind::BrokenPipe => self.unsent = &[],
                ErrorKind::WouldBlock | ErrorKind::Interrupted => {}
                _ => return Err(error),
            },
        }
        if self.unsent.is_empty() {
            self.stdin = None;
        }
        Ok(())
    }
}

impl Output {
    fn event(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().map(AsFd::as_fd)
    }

    /// Returns whether more may be waiting already.
    fn collect(&mut self) -> io::Result<bool> {
        let Some(pipe) = &self.pipe else { return Ok(false) };
        self.bytes.reserve(READ_BYTES);
        match rustix::io::read(pipe, spare_capacity(&mut self.bytes)) {
            Ok(0) => self.pipe = None,
            Ok(length) => return Ok(length >= READ_BYTES / 2),
            Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(false)
    }
}

/// A finished run, and whether it was we who ended it.
pub(crate) struct Outcome {
    pub finished: Finished,
    #[cfg_attr(not(full_linux), expect(dead_code, reason = "only forked runs are repeated"))]
    pub stopped: bool,
}

/// Waits until the process has ended and its output is closed, or until it must be stopped.
pub(crate) fn supervise(
    process: &mut impl Process,
    mut streams: Streams,
    run: &Run,
    cancel: &Cancel,
) -> io::Result<Outcome> {
    let stop = pump(process, &mut streams, run, cancel)?;
    let Exit { end, cpu } = process.finish()?;
    let [stdout, stderr] = streams.outputs.map(|Output { mut bytes, .. }| {
        bytes.truncate(run.limits.output_bytes);
        bytes.shrink_to_fit();
        bytes
    });
    let was_denied = process.was_denied();
    let finished =
        Finished { end: stop.unwrap_or(end), stdout, stderr, cpu, was_denied, entered: None };
    Ok(Outcome { finished, stopped: stop.is_some() })
}

/// Moves bytes until the run is over. Returns the reason if it has to be stopped.
fn pump(
    process: &mut impl Process,
    streams: &mut Streams,
    run: &Run,
    cancel: &Cancel,
) -> io::Result<Option<End>> {
    let started = Instant::now();
    let (mut next_check, mut next_read) = (CHECK_INTERVAL, GATHER);
    let mut running = true;
    while running || streams.outputs.iter().any(|output| output.pipe.is_some()) {
        let elapsed = started.elapsed();
        if elapsed >= run.limits.time {
            return Ok(Some(End::TimedOut));
        }
        if elapsed >= next_check {
            process.tick();
            // Sampled, because a limit on address space would break sanitizer builds.
            if let Some(limit) = run.limits.memory_bytes
                && process.resident_bytes().is_some_and(|bytes| bytes > limit)
            {
                return Ok(Some(End::Signalled(libc::SIGKILL)));
            }
            next_check = elapsed + CHECK_INTERVAL;
        }

        let is_gathering = running && elapsed < next_read;
        let wake = if is_gathering { next_check.min(next_read) } else { next_check };
        let [cancelled, exited, is_held, wants_input, wrote @ ..] = wait(
            [
                (Some(cancel.event()), PollFlags::IN),
                (running.then(|| process.exit_event()), PollFlags::IN),
                (process.held_call_event(), PollFlags::IN),
                (streams.stdin.as_ref().map(AsFd::as_fd), PollFlags::OUT),
                (streams.outputs[0].event().filter(|_| !is_gathering), PollFlags::IN),
                (streams.outputs[1].event().filter(|_| !is_gathering), PollFlags::IN),
            ],
            run.limits.time.min(wake) - elapsed,
        )?;
        if cancelled {
            return Ok(Some(End::Cancelled));
        }
        if exited {
            running = false;
            process.exited();
        }
        if is_held {
            process.answer()?;
        }
        if wants_input {
            streams.feed()?;
        }
        let mut is_behind = false;
        for (output, _) in streams.outputs.iter_mut().zip(wrote).filter(|(_, wrote)| *wrote) {
            is_behind |= output.collect()?;
        }
        if wrote.contains(&true) && !is_behind {
            next_read = started.elapsed() + GATHER;
        }
        let collected: usize = streams.outputs.iter().map(|output| output.bytes.len()).sum();
        if collected > run.limits.output_bytes {
            return Ok(Some(End::Flooded));
        }
    }
    Ok(None)
}

/// Says which descriptors are ready or closed. None is after a time-out or a signal.
pub(crate) fn wait<const N: usize>(
    events: [(Option<BorrowedFd>, PollFlags); N],
    timeout: Duration,
) -> io::Result<[bool; N]> {
    let mut polled: Vec<_> = events
        .iter()
        .filter_map(|&(fd, flags)| Some(PollFd::from_borrowed_fd(fd?, flags)))
        .collect();
    match poll(&mut polled, Timespec::try_from(timeout).ok().as_ref()) {
        Ok(_) | Err(Errno::INTR) => {}
        Err(error) => return Err(error.into()),
    }
    let mut ready = polled.iter().map(|fd| !fd.revents().is_empty());
    Ok(events.map(|(fd, _)| fd.is_some() && ready.next() == Some(true)))
}

//! A run that a fork server starts.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use mirctl_hook::wire::{MAX_ARGUMENTS, MAX_REQUEST_BYTES, Report};
use rustix::event::PollFlags;
use rustix::process::Pid;

use super::channel;
use super::flags::Flags;
use super::kill_switch::KillSwitch;
use super::monitor::Monitoring;
use super::running::Running;
use super::server::Server;
use super::spawn::open_folder;
use crate::supervise::{Exit, Outcome, Process, Streams, supervise, wait};
use crate::{Cancel, End, Finished, Run};

/// A killed run executes nothing more, but on a busy machine an idle one is slow to be reaped.
const REPORT_PATIENCE: Duration = Duration::from_millis(50);

/// Returns `None` if the server did not start the run.
pub(super) fn run(
    server: &Server,
    run: &Run,
    flags: Option<&Flags>,
    cancel: &Cancel,
) -> io::Result<Option<Outcome>> {
    let stopped =
        |end| Ok(Some(Outcome { finished: Finished::without_output(end), stopped: true }));
    if let Some(end) = wait_for(server.settled_event(), run, cancel)? {
        return stopped(end);
    }
    if !server.is_ready() {
        return Ok(None);
    }
    let monitoring = Monitoring::of(run, false)?;
    let Some(packet) = packet(run, monitoring.as_ref().map_or(&[], |it| it.filter)) else {
        return Ok(None);
    };
    let (streams, [stdin, stdout, stderr]) = Streams::open(run)?;
    let (channel, their_channel) = channel::pair()?;
    let forked = Forked { channel, kill_switch: KillSwitch::new()? };

    let given = [their_channel, stdin, stdout, stderr, open_folder(run.cwd)?];
    let ruleset = monitoring.as_ref().and_then(|it| it.ruleset.as_ref()).map(AsFd::as_fd);
    let fds: Vec<_> = given
        .iter()
        .map(AsFd::as_fd)
        .chain(forked.kill_switch.ends())
        .chain(flags.map(Flags::fd).into_iter().chain(ruleset))
        .collect();
    if server.request(&packet, &fds).is_err() {
        return Ok(None);
    }
    drop(given);

    if let Some(end) = wait_for(forked.channel.as_fd(), run, cancel)? {
        return stopped(end);
    }
    let Some((Report::Started { pid }, listener)) = channel::receive(&forked.channel) else {
        return Ok(None);
    };
    let Some(pid) = Pid::from_raw(pid) else { return Ok(None) };
    let monitor = monitoring.map(|it| it.start(pid, listener)).transpose()?;
    let mut tool = Running { process: forked, pid, monitor, awaits_nice: false };
    supervise(&mut tool, streams, run, cancel).map(Some)
}

fn packet(run: &Run, filter: &[u64]) -> Option<Vec<u8>> {
    let header = [filter.len() as u64].into_iter().chain(filter.iter().copied());
    let mut packet: Vec<_> = header.flat_map(u64::to_ne_bytes).collect();
    for argument in run.argv.iter().map(|argument| argument.as_bytes()) {
        if argument.contains(&0) {
            return None;
        }
        packet.extend(argument);
        packet.push(0);
    }
    let fits = packet.len() <= MAX_REQUEST_BYTES && (1..=MAX_ARGUMENTS).contains(&run.argv.len());
    fits.then_some(packet)
}

/// Waits for an event before the run has started. Returns the reason if it has to give up.
fn wait_for(event: BorrowedFd, run: &Run, cancel: &Cancel) -> io::Result<Option<End>> {
    let started = Instant::now();
    while let Some(left) = run.limits.time.checked_sub(started.elapsed()) {
        match wait([cancel.event(), event].map(|fd| (Some(fd), PollFlags::IN)), left)? {
            [true, _] => return Ok(Some(End::Cancelled)),
            [_, true] => return Ok(None),
            _ => {}
        }
    }
    Ok(Some(End::TimedOut))
}

struct Forked {
    channel: OwnedFd,
    kill_switch: KillSwitch,
}

impl Process for Forked {
    fn exit_event(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }

    fn exited(&mut self) {
        // With its server gone, nobody would learn how the run ends.
        if channel::is_drained(&self.channel) {
            self.kill_switch.pull();
        }
    }

    fn finish(&mut self) -> io::Result<Exit> {
        self.kill_switch.pull();
        wait([(Some(self.channel.as_fd()), PollFlags::IN)], REPORT_PATIENCE)?;
        Ok(match channel::receive(&self.channel) {
            Some((Report::Ended { wait_status, cpu_micros }, _)) => {
                Exit::new(wait_status, Duration::from_micros(cpu_micros))
            }
            _ => Exit { end: End::Signalled(libc::SIGKILL), cpu: Duration::ZERO },
        })
    }
}

//! The fork server's loop. It runs none of the tool's code, which may be rewritten under it.

use core::ffi::{c_char, c_int};

use super::pages::Remapper;
use super::{heap, recording};
use crate::setup::Setup;
use crate::sys::{self, IoVec, MessageHeader, PollFd, Rights};
use crate::wire::{CONTROL_FD, MAX_ARGUMENTS, MAX_REQUEST_BYTES, MAX_REQUEST_FDS, Report};

const MAX_RUNS: usize = 1024;
/// Remapping costs as much as it saves a hundred runs, so it waits for the sign of a batch: this
/// many runs with no pause between one's start or end and the next.
const STREAK_BEFORE_REMAPPING: usize = 24;
const PAUSE_MILLISECONDS: c_int = 50;

/// Static, because a run's arguments must last until its exit handlers have run.
static mut PACKET: [u64; MAX_REQUEST_BYTES / 8] = [0; _];
static mut ARGUMENTS: [*mut c_char; MAX_ARGUMENTS + 1] = [core::ptr::null_mut(); _];

struct Request {
    length: usize,
    fds: [c_int; MAX_REQUEST_FDS],
}

/// The process and the channel of each run in progress.
struct Runs {
    slots: [(c_int, c_int); MAX_RUNS],
    count: usize,
}

/// Serves until the control socket closes and the last run ends. Returns only in a run's
/// process, with its arguments.
///
/// # Safety
/// Call it once, in a process with one thread.
pub unsafe fn serve() -> &'static mut [*mut c_char] {
    let mut child_signal = [0; 16];
    child_signal[0] = 1 << (sys::SIGCHLD - 1);
    sys::sigprocmask(sys::SIG_SETMASK, &child_signal, None);
    let exits = sys::signalfd(-1, &child_signal, 0);
    let mut remapper = Remapper::new();
    if exits < 0 || Report::Ready.send(CONTROL_FD, None).is_err() {
        sys::_exit(1);
    }

    let mut runs = Runs { slots: [(0, 0); _], count: 0 };
    let mut events = [CONTROL_FD, exits].map(|fd| PollFd { fd, events: sys::POLLIN, ready: 0 });
    let (mut streak, mut served) = (0, 0);
    while events[0].fd >= 0 || runs.count > 0 {
        let is_remapping = streak >= STREAK_BEFORE_REMAPPING;
        let timeout = match () {
            () if remapper.is_done() || streak == 0 => -1,
            () if is_remapping => 0,
            () => PAUSE_MILLISECONDS,
        };
        // SAFETY: the count is the array's.
        match unsafe { sys::poll(events.as_mut_ptr(), events.len(), timeout) } {
            ..0 => continue,
            0 if is_remapping => remapper.step(),
            0 => streak = 0,
            _ => {}
        }
        if events[1].ready != 0 {
            runs.reap(exits);
        }
        if events[0].ready != 0 {
            streak += 1;
            served += 1;
            // SAFETY: there is one thread, and no run's arguments are in use in the server.
            unsafe {
                match Request::receive() {
                    Some(request) if runs.fork(&request) => return request.enter(served),
                    Some(_) => {}
                    None => events[0].fd = -1,
                }
            }
        }
    }
    sys::_exit(0)
}

impl Runs {
    /// Returns true in the new process. A request that cannot be met has its channel closed.
    unsafe fn fork(&mut self, request: &Request) -> bool {
        // SAFETY: the caller has one thread.
        let pid = if self.count < MAX_RUNS { unsafe { sys::fork() } } else { -1 };
        if pid == 0 {
            return true;
        }
        let kept = usize::from(pid > 0);
        if pid > 0 {
            self.slots[self.count] = (pid, request.fds[0]);
            self.count += 1;
        }
        for &fd in request.fds[kept..].iter().filter(|&&fd| fd >= 0) {
            // SAFETY: the request owns it.
            unsafe { sys::close(fd) };
        }
        false
    }

    fn reap(&mut self, exits: c_int) {
        let mut signal = [0; 128];
        // SAFETY: the length is the buffer's.
        unsafe { sys::read(exits, signal.as_mut_ptr().cast(), signal.len()) };
        let (mut wait_status, mut usage) = (0, sys::Usage::default());
        while let pid @ 1.. = sys::wait4(-1, &mut wait_status, sys::WNOHANG, &mut usage) {
            let Some(slot) = self.slots[..self.count].iter().position(|run| run.0 == pid) else {
                continue;
            };
            let channel = self.slots[slot].1;
            self.count -= 1;
            self.slots[slot] = self.slots[self.count];
            let micros = usage.times.map(|[seconds, micros]| (seconds * 1_000_000 + micros) as u64);
            // The launcher may have stopped listening.
            _ = Report::Ended { wait_status, cpu_micros: micros[0] + micros[1] }
                .send(channel, None);
            // SAFETY: the slot owned it.
            unsafe { sys::close(channel) };
        }
    }
}

impl Request {
    unsafe fn receive() -> Option<Self> {
        let mut part = IoVec { base: (&raw mut PACKET).cast(), length: MAX_REQUEST_BYTES };
        let mut rights = Rights::new([-1; MAX_REQUEST_FDS]);
        let mut message = MessageHeader::new(&mut part, Some(&mut rights));
        // SAFETY: the header points to buffers of the lengths it gives.
        let length = unsafe { sys::recvmsg(CONTROL_FD, &mut message, 0) };
        (length > 0).then_some(Self { length: length as usize, fds: rights.fds })
    }

    /// Makes this process the run. If that fails it exits, and plain spawn takes over.
    unsafe fn enter(&self, number: usize) -> &'static mut [*mut c_char] {
        let [channel, stdin, stdout, stderr, cwd, kill_switch @ .., next, last] = self.fds;
        let ruleset = if recording::has_plan() {
            // SAFETY: this is a run's process, and the tool's `main` is yet to come.
            unsafe { recording::begin_run(next) };
            last
        } else {
            next
        };
        let buffers = (&raw mut PACKET, &raw mut ARGUMENTS);
        // SAFETY: this process has one thread, and comes here once.
        let (packet, arguments) = unsafe { (&mut *buffers.0, &mut *buffers.1) };
        let filter_length = packet[0] as usize;
        let (header, text) = packet.split_at_mut(1 + filter_length);
        let filter = &header[1..];
        let setup = Setup {
            fds: &[stdin, stdout, stderr],
            cwd,
            kill_switch,
            new_session: false,
            filter,
            ruleset: (ruleset >= 0).then_some(ruleset),
            channel: Some(channel),
        };
        // SAFETY: the process is new, and the server's descriptors are of no use to it.
        unsafe {
            if setup.enter().is_err() {
                // Not `_exit`, which the filter may hold with nobody listening.
                sys::syscall(sys::SYS_EXIT, 1);
            }
        }
        heap::begin_run(number);

        let text_length = self.length - size_of_val(header);
        // SAFETY: that many bytes were received after the header.
        let text =
            unsafe { core::slice::from_raw_parts_mut(text.as_mut_ptr().cast(), text_length) };
        let mut count = 0;
        for argument in text.split_inclusive_mut(|byte: &c_char| *byte == 0) {
            arguments[count] = argument.as_mut_ptr();
            count += 1;
        }
        &mut arguments[..count]
    }
}

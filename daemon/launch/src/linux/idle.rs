//! Gives a process only the CPU and disk time that nothing else wants.

use std::io::ErrorKind;

use rustix::process::Pid;

/// Puts the calling thread in the idle classes. Safe to call between fork and exec.
#[expect(unsafe_code, reason = "rustix has neither call")]
pub(super) fn enter_idle_classes() {
    const IOPRIO_WHO_PROCESS: libc::c_int = 1;
    const IOPRIO_IDLE: libc::c_int = 3 << 13;
    // SAFETY: the only pointer is to a live value. A refusal leaves the priority as it was.
    unsafe {
        libc::sched_setscheduler(0, libc::SCHED_IDLE, &libc::sched_param { sched_priority: 0 });
        libc::syscall(libc::SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, IOPRIO_IDLE);
    }
}

/// With autogroups, sessions share the CPU equally whatever their processes' classes, unless
/// a session itself is niced. Returns false if this has to be tried again: the kernel allows
/// ordinary users ten such changes a second, across the whole machine.
pub(super) fn nice_session(leader: Pid) -> bool {
    let result = std::fs::write(format!("/proc/{leader}/autogroup"), "19");
    !result.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

//! The seccomp filters, which choose the system calls that are held for the monitor.

use std::collections::BTreeMap;
use std::error::Error;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use libc::*;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::calls::Call;

/// Calls that touch nothing outside the process.
#[rustfmt::skip]
const HARMLESS: &[c_long] = &[
    // Descriptors that the run already has. None is a socket once it has reported its start.
    SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_pread64, SYS_pwrite64, SYS_lseek, SYS_close,
    SYS_close_range, SYS_dup, SYS_dup3, SYS_pipe2, SYS_ppoll, SYS_pselect6,
    SYS_ftruncate, SYS_fallocate, SYS_fsync, SYS_fdatasync, SYS_splice, SYS_copy_file_range,
    SYS_sendmsg, FADVISE,
    SYS_fstat, SYS_fstatfs, SYS_fgetxattr, SYS_flistxattr, SYS_getcwd, SYS_fchdir, SYS_umask,
    // Its own memory, threads and signals.
    SYS_brk, SYS_munmap, SYS_mremap, SYS_madvise, SYS_mincore, SYS_msync, SYS_futex, SYS_rseq,
    SYS_set_robust_list, SYS_set_tid_address, SYS_sched_yield, SYS_sched_getaffinity,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack, SYS_restart_syscall,
    SYS_setitimer, SYS_wait4, SYS_exit,
    // Facts about itself and the machine.
    SYS_getpid, SYS_getppid, SYS_gettid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid,
    SYS_getgroups, SYS_getrusage, SYS_times, SYS_uname, SYS_sysinfo, SYS_getcpu, SYS_getrandom,
    SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday, SYS_nanosleep, SYS_clock_nanosleep,
];

#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const HARMLESS_HERE: &[c_long] = &[
    SYS_alarm, SYS_arch_prctl, SYS_dup2, SYS_getpgrp, SYS_pipe, SYS_poll, SYS_select, SYS_time,
];
#[cfg(target_arch = "aarch64")]
const HARMLESS_HERE: &[c_long] = &[];

const FADVISE: c_long = if cfg!(target_arch = "x86_64") { 221 } else { 223 };

/// Above the number of any system call.
const CALL_NUMBERS: c_long = 1024;
/// Each call that stands for `fstat` when it has `AT_EMPTY_PATH`, and the argument with its flags.
/// Opening the file has shown all that `fstat` does.
const STATS: [(c_long, u8); 2] = [(SYS_newfstatat, 3), (SYS_statx, 2)];

/// Each instruction is a `sock_filter`.
type Compiled = Result<Vec<u64>, Box<dyn Error + Send + Sync>>;
type Condition = (c_long, u8, SeccompCmpArgLen, SeccompCmpOp, u64);

/// An `execve` passes if this is its unused fourth argument. Only the one that starts the tool
/// knows it: the kernel clears the registers, and a process cannot read its own filter.
pub(in super::super) fn exec_password() -> u64 {
    static PASSWORD: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(()));
    *PASSWORD
}

/// Holds the calls that an observer must see and, if asked, the run's exit.
pub(super) fn observing(holds_exit: bool) -> Result<&'static [u64], String> {
    static FILTERS: LazyLock<[Compiled; 2]> =
        LazyLock::new(|| [false, true].map(compile_observing));
    instructions(&FILTERS[usize::from(holds_exit)])
}

/// Holds all but harmless calls. A forked run sees its filter, but Landlock lets it execute nothing.
pub(super) fn confining() -> Result<&'static [u64], String> {
    static FILTER: LazyLock<Compiled> = LazyLock::new(compile_confining);
    instructions(&FILTER)
}

fn instructions(filter: &Compiled) -> Result<&[u64], String> {
    filter.as_deref().map_err(|error| format!("no seccomp filter: {error}"))
}

fn compile_observing(holds_exit: bool) -> Compiled {
    use SeccompCmpArgLen::{Dword, Qword};
    use SeccompCmpOp::{MaskedEq, Ne};
    let held = (0..CALL_NUMBERS).filter(|&call| Call::observed(call, [0; 6]).is_some());
    let by_name = STATS.map(|(call, at)| (call, at, Dword, MaskedEq(AT_EMPTY_PATH as u64), 0));
    let conditions = by_name.into_iter().chain([(SYS_execve, 3, Qword, Ne, exec_password())]);
    compile(held.chain(holds_exit.then_some(SYS_exit_group)), conditions, true)
}

fn compile_confining() -> Compiled {
    use SeccompCmpArgLen::{Dword, Qword};
    use SeccompCmpOp::{Eq, MaskedEq};
    let empty = AT_EMPTY_PATH as u64;
    let commands = [F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_SETFL];
    let queries = [TCGETS, TCGETS2, TIOCGWINSZ, FIONREAD];
    let options = [PR_SET_NAME, PR_GET_NAME, PR_CAPBSET_READ];
    let conditional = [
        (SYS_mmap, 2, Dword, MaskedEq(PROT_EXEC as u64), 0),
        (SYS_mprotect, 2, Dword, MaskedEq(PROT_EXEC as u64), 0),
        (SYS_clone, 0, Dword, MaskedEq(CLONE_THREAD as u64), CLONE_THREAD as u64),
        (SYS_prlimit64, 0, Dword, Eq, 0),
        (SYS_execve, 3, Qword, Eq, exec_password()),
    ];
    let conditional = conditional
        .into_iter()
        .chain(STATS.map(|(call, at)| (call, at, Dword, MaskedEq(empty), empty)))
        .chain(commands.map(|command| (SYS_fcntl, 1, Dword, Eq, command as u64)))
        .chain(queries.map(|query| (SYS_ioctl, 1, Dword, Eq, query)))
        .chain(options.map(|option| (SYS_prctl, 0, Dword, Eq, option as u64)));
    compile(HARMLESS.iter().chain(HARMLESS_HERE).copied(), conditional, false)
}

/// A filter that holds the listed calls, or else all others. A call with conditions counts as
/// listed when one of them is met.
fn compile(
    calls: impl Iterator<Item = c_long>,
    conditions: impl Iterator<Item = Condition>,
    holds_listed: bool,
) -> Compiled {
    let mut listed: BTreeMap<_, Vec<_>> = calls.map(|call| (call, Vec::new())).collect();
    for (call, argument, width, comparison, value) in conditions {
        let condition = SeccompCondition::new(argument, width, comparison, value)?;
        listed.entry(call).or_default().push(SeccompRule::new(vec![condition])?);
    }

    // seccompiler has no action for notifying, so tracing stands in for it until the end.
    let action = |holds| if holds { SeccompAction::Trace(0) } else { SeccompAction::Allow };
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter =
        SeccompFilter::new(listed, action(!holds_listed), action(holds_listed), architecture)?;
    let program = BpfProgram::try_from(filter)?.into_iter().map(|step| {
        let is_held = u32::from(step.code) == BPF_RET | BPF_K && step.k == SECCOMP_RET_TRACE;
        let operand = if is_held { SECCOMP_RET_USER_NOTIF } else { step.k };
        u64::from(step.code)
            | u64::from(step.jt) << 16
            | u64::from(step.jf) << 24
            | u64::from(operand) << 32
    });
    Ok(program.collect())
}

//! The seccomp filter: system calls that touch nothing outside the process pass, others are held.

use std::collections::BTreeMap;
use std::error::Error;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use libc::*;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

#[rustfmt::skip]
const HARMLESS: &[c_long] = &[
    // Descriptors that the run already has. None is a socket once it has reported its start.
    SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_pread64, SYS_pwrite64, SYS_lseek, SYS_close,
    SYS_close_range, SYS_dup, SYS_dup3, SYS_pipe2, SYS_ppoll, SYS_pselect6, SYS_getdents64,
    SYS_ftruncate, SYS_fallocate, SYS_fsync, SYS_fdatasync, SYS_splice, SYS_copy_file_range,
    SYS_sendmsg, FADVISE,
    // Facts about files.
    SYS_fstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs, SYS_faccessat, SYS_faccessat2,
    SYS_readlinkat, SYS_getxattr, SYS_lgetxattr, SYS_fgetxattr, SYS_listxattr, SYS_llistxattr,
    SYS_flistxattr, SYS_getcwd, SYS_chdir, SYS_fchdir, SYS_umask,
    // Its own memory, threads and signals.
    SYS_brk, SYS_munmap, SYS_mremap, SYS_madvise, SYS_mincore, SYS_msync, SYS_futex, SYS_rseq,
    SYS_set_robust_list, SYS_set_tid_address, SYS_sched_yield, SYS_sched_getaffinity,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack, SYS_restart_syscall,
    SYS_setitimer, SYS_wait4, SYS_exit, SYS_exit_group,
    // Facts about itself and the machine.
    SYS_getpid, SYS_getppid, SYS_gettid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid,
    SYS_getgroups, SYS_getrusage, SYS_times, SYS_uname, SYS_sysinfo, SYS_getcpu, SYS_getrandom,
    SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday, SYS_nanosleep, SYS_clock_nanosleep,
];

#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const HARMLESS_HERE: &[c_long] = &[
    SYS_access, SYS_alarm, SYS_arch_prctl, SYS_dup2, SYS_getpgrp, SYS_lstat, SYS_pipe, SYS_poll,
    SYS_readlink, SYS_select, SYS_stat, SYS_time,
];
#[cfg(target_arch = "aarch64")]
const HARMLESS_HERE: &[c_long] = &[];

const FADVISE: c_long = if cfg!(target_arch = "x86_64") { 221 } else { 223 };

/// An `execve` passes if this is its unused fourth argument. Only the one that starts the tool
/// knows it: the kernel clears the registers, and a process cannot read its own filter.
pub(in super::super) fn exec_password() -> u64 {
    static PASSWORD: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(()));
    *PASSWORD
}

/// Each is a `sock_filter`. A forked run sees its filter, but Landlock lets it execute nothing.
pub(super) fn instructions() -> Result<&'static [u64], String> {
    static FILTER: LazyLock<Result<Vec<u64>, String>> =
        LazyLock::new(|| compile().map_err(|error| format!("no seccomp filter: {error}")));
    FILTER.as_deref().map_err(String::clone)
}

fn compile() -> Result<Vec<u64>, Box<dyn Error>> {
    use SeccompCmpArgLen::{Dword, Qword};
    use SeccompCmpOp::{Eq, MaskedEq};
    let mut passing: BTreeMap<_, Vec<_>> =
        HARMLESS.iter().chain(HARMLESS_HERE).map(|&call| (call, Vec::new())).collect();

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
        .chain(commands.map(|command| (SYS_fcntl, 1, Dword, Eq, command as u64)))
        .chain(queries.map(|query| (SYS_ioctl, 1, Dword, Eq, query)))
        .chain(options.map(|option| (SYS_prctl, 0, Dword, Eq, option as u64)));
    for (call, argument, width, comparison, value) in conditional {
        let condition = SeccompCondition::new(argument, width, comparison, value)?;
        passing.entry(call).or_default().push(SeccompRule::new(vec![condition])?);
    }

    // seccompiler has no action for notifying, so tracing stands in for it until the end.
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter =
        SeccompFilter::new(passing, SeccompAction::Trace(0), SeccompAction::Allow, architecture)?;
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

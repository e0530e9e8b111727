//! The seccomp filters, which choose the system calls that are held for the monitor.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use libc::*;

use super::bpf::{self, Rule};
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

/// An `execve` passes if this is its unused fourth argument. Only the one that starts the tool
/// knows it: the kernel clears the registers, and a process cannot read its own filter.
pub(in super::super) fn exec_password() -> u64 {
    static PASSWORD: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(()));
    *PASSWORD
}

/// Holds the calls that an observer must see and, if asked, the run's exit.
pub(super) fn observing(holds_exit: bool) -> &'static [u64] {
    static FILTERS: LazyLock<[Vec<u64>; 2]> = LazyLock::new(|| {
        [Rule::Pass, Rule::Hold].map(|for_exit| {
            bpf::compile(|call| match observed_rule(call) {
                _ if call == SYS_exit_group => for_exit.clone(),
                rule => rule.unwrap_or(Rule::Pass),
            })
        })
    });
    &FILTERS[usize::from(holds_exit)]
}

/// Holds all but harmless calls. A forked run sees its filter, but Landlock lets it execute nothing.
pub(super) fn confining() -> &'static [u64] {
    static FILTER: LazyLock<Vec<u64>> = LazyLock::new(|| {
        bpf::compile(|call| observed_rule(call).unwrap_or_else(|| confined_rule(call)))
    });
    &FILTER
}

#[expect(non_upper_case_globals, reason = "libc's names")]
fn observed_rule(call: c_long) -> Option<Rule> {
    match call {
        // With this flag they stand for `fstat`, which shows no more than opening the file did.
        SYS_newfstatat => Some(pass_with_flag(3, AT_EMPTY_PATH, true)),
        SYS_statx => Some(pass_with_flag(2, AT_EMPTY_PATH, true)),
        SYS_execve => {
            Some(Rule::PassIf { argument: 3, mask: u64::MAX, values: vec![exec_password()] })
        }
        _ => Call::observed(call, [0; 6]).map(|_| Rule::Hold),
    }
}

#[expect(non_upper_case_globals, reason = "libc's names")]
fn confined_rule(call: c_long) -> Rule {
    match call {
        SYS_mmap | SYS_mprotect => pass_with_flag(2, PROT_EXEC, false),
        SYS_clone => pass_with_flag(0, CLONE_THREAD, true),
        SYS_prlimit64 => pass_with_value(0, &[0]),
        SYS_fcntl => {
            pass_with_value(1, &[F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_SETFL])
        }
        SYS_ioctl => {
            pass_with_value(1, &[TCGETS, TCGETS2, TIOCGWINSZ, FIONREAD].map(|it| it as c_int))
        }
        SYS_prctl => pass_with_value(0, &[PR_SET_NAME, PR_GET_NAME, PR_CAPBSET_READ]),
        _ if HARMLESS.contains(&call) || HARMLESS_HERE.contains(&call) => Rule::Pass,
        _ => Rule::Hold,
    }
}

fn pass_with_flag(argument: u32, flag: c_int, is_set: bool) -> Rule {
    let mask = flag as u64;
    Rule::PassIf { argument, mask, values: vec![if is_set { mask } else { 0 }] }
}

fn pass_with_value(argument: u32, values: &[c_int]) -> Rule {
    let values = values.iter().map(|&value| u64::from(value as u32)).collect();
    Rule::PassIf { argument, mask: u32::MAX.into(), values }
}

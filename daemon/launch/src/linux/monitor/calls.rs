//! What a held system call asks for.

use libc::*;

/// A file, as a system call names it.
#[derive(Clone, Copy)]
pub(super) struct Name {
    /// The descriptor that a relative path starts from.
    pub base: c_int,
    /// The address of the path. With none, or an empty one, `base` is the file.
    pub path: u64,
    /// Whether a symbolic link at the end is followed.
    pub follows: bool,
}

impl Name {
    pub fn of_descriptor(fd: c_int) -> Self {
        Self { base: fd, path: 0, follows: true }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Call {
    Open {
        name: Name,
        flags: c_int,
    },
    /// Asks about a file without opening it.
    Inspect(Name),
    List {
        fd: c_int,
    },
    MakeFolder(Name),
    Remove(Name),
    Rename {
        from: Name,
        to: Name,
        swaps: bool,
    },
    /// Makes a hard link.
    Link(Name, Name),
    /// Sets a file's size, mode, owner or attributes.
    Alter(Name),
    SetTimes(Name),
    MapCode {
        fd: c_int,
    },
    Signal {
        pid: c_int,
    },
    Execute(Name),
    Exit,
    /// The C library has another way to do it, which the filter can see into.
    Avoidable,
    /// Can be neither followed nor confined. The text says what the run does.
    Forbidden(&'static str),
}

impl Call {
    /// The one table of the calls that an observer must see. `None` for any other.
    #[expect(non_upper_case_globals, reason = "libc's names")]
    pub fn observed(number: c_long, [a, b, c, d, e, _]: [u64; 6]) -> Option<Self> {
        let at = |base: u64, path, follows| Name { base: base as c_int, path, follows };
        let here = |path, follows| Name { base: AT_FDCWD, path, follows };
        let has = |flags: u64, flag| flags as c_int & flag != 0;
        let flagged = |flags| at(a, b, !has(flags, AT_SYMLINK_NOFOLLOW));
        let open = |base, path, flags| Self::Open {
            name: at(base, path, !has(flags, O_NOFOLLOW)),
            flags: flags as c_int,
        };
        let rename = |from, to, swaps| Self::Rename { from, to, swaps };
        Some(match number {
            SYS_openat => open(a, b, c),
            SYS_newfstatat | SYS_faccessat2 => Self::Inspect(flagged(d)),
            SYS_statx => Self::Inspect(flagged(c)),
            SYS_faccessat => Self::Inspect(at(a, b, true)),
            SYS_readlinkat => Self::Inspect(at(a, b, false)),
            SYS_chdir | SYS_statfs | SYS_getxattr | SYS_listxattr => Self::Inspect(here(a, true)),
            SYS_lgetxattr | SYS_llistxattr => Self::Inspect(here(a, false)),
            SYS_getdents64 => Self::List { fd: a as c_int },
            SYS_mkdirat => Self::MakeFolder(at(a, b, false)),
            SYS_unlinkat => Self::Remove(at(a, b, false)),
            RENAMEAT => rename(at(a, b, false), at(c, d, false), false),
            SYS_renameat2 => {
                rename(at(a, b, false), at(c, d, false), has(e, RENAME_EXCHANGE as c_int))
            }
            SYS_linkat => Self::Link(at(a, b, has(e, AT_SYMLINK_FOLLOW)), at(c, d, false)),
            SYS_fchmod | SYS_fchown | SYS_fsetxattr | SYS_fremovexattr => {
                Self::Alter(Name::of_descriptor(a as c_int))
            }
            SYS_fchmodat => Self::Alter(at(a, b, true)),
            FCHMODAT2 => Self::Alter(flagged(d)),
            SYS_fchownat => Self::Alter(flagged(e)),
            SYS_truncate | SYS_setxattr | SYS_removexattr => Self::Alter(here(a, true)),
            SYS_lsetxattr | SYS_lremovexattr => Self::Alter(here(a, false)),
            SYS_utimensat => Self::SetTimes(flagged(d)),
            SYS_execve => Self::Execute(here(a, true)),
            SYS_execveat => Self::Execute(flagged(e)),
            SYS_socket => Self::Forbidden("opens a socket"),
            SYS_symlinkat | SYS_mknodat => Self::Forbidden(MAKES_SPECIAL_FILE),
            SYS_openat2 | SYS_open_by_handle_at | SYS_io_uring_setup => Self::Forbidden(UNUSUAL),
            #[cfg(target_arch = "x86_64")]
            _ => match number {
                SYS_open => open(AT_FDCWD as u64, a, b),
                SYS_creat => open(AT_FDCWD as u64, a, (O_CREAT | O_WRONLY | O_TRUNC) as u64),
                SYS_stat | SYS_access => Self::Inspect(here(a, true)),
                SYS_lstat | SYS_readlink => Self::Inspect(here(a, false)),
                SYS_getdents => Self::List { fd: a as c_int },
                SYS_mkdir => Self::MakeFolder(here(a, false)),
                SYS_rmdir | SYS_unlink => Self::Remove(here(a, false)),
                SYS_rename => rename(here(a, false), here(b, false), false),
                SYS_link => Self::Link(here(a, false), here(b, false)),
                SYS_chmod | SYS_chown => Self::Alter(here(a, true)),
                SYS_lchown => Self::Alter(here(a, false)),
                SYS_utime | SYS_utimes => Self::SetTimes(here(a, true)),
                SYS_futimesat => Self::SetTimes(at(a, b, true)),
                SYS_symlink | SYS_mknod => Self::Forbidden(MAKES_SPECIAL_FILE),
                _ => return None,
            },
            #[cfg(not(target_arch = "x86_64"))]
            _ => return None,
        })
    }

    /// Also knows the calls that only confinement holds.
    #[expect(non_upper_case_globals, reason = "libc's names")]
    pub fn decode(number: c_long, arguments: [u64; 6]) -> Self {
        let [a, _, _, d, e, _] = arguments;
        Self::observed(number, arguments).unwrap_or(match number {
            SYS_exit_group => Self::Exit,
            SYS_mmap if d as c_int & MAP_ANONYMOUS == 0 => Self::MapCode { fd: e as c_int },
            SYS_kill | SYS_tgkill | SYS_rt_sigqueueinfo | SYS_rt_tgsigqueueinfo => {
                Self::Signal { pid: a as c_int }
            }
            SYS_clone3 => Self::Avoidable,
            _ => Self::Forbidden(UNUSUAL),
        })
    }
}

const MAKES_SPECIAL_FILE: &str = "makes a link or a device";
const UNUSUAL: &str = "makes an unusual system call";
const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };
const FCHMODAT2: c_long = 452;

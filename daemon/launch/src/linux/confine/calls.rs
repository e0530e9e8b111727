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

pub(super) enum Call {
    Open {
        name: Name,
        flags: c_int,
    },
    MakeFolder(Name),
    Remove(Name),
    /// Renames or links.
    Move(Name, Name),
    /// Sets a file's size, mode, owner, times or attributes.
    Alter(Name),
    MapCode {
        fd: c_int,
    },
    Signal {
        pid: c_int,
    },
    /// The C library has another way to do it, which the filter can see into.
    Avoidable,
    Forbidden,
}

impl Call {
    #[expect(non_upper_case_globals, reason = "libc's names")]
    pub fn decode(number: c_long, [a, b, c, d, e, _]: [u64; 6]) -> Self {
        let at = |base: u64, path, follows| Name { base: base as c_int, path, follows };
        let here = |path, follows| Name { base: AT_FDCWD, path, follows };
        let has = |flags: u64, flag| flags as c_int & flag != 0;
        let open = |base, path, flags| Self::Open {
            name: at(base, path, !has(flags, O_NOFOLLOW)),
            flags: flags as c_int,
        };
        match number {
            SYS_openat => open(a, b, c),
            SYS_mkdirat => Self::MakeFolder(at(a, b, false)),
            SYS_unlinkat => Self::Remove(at(a, b, false)),
            SYS_renameat2 | RENAMEAT => Self::Move(at(a, b, false), at(c, d, false)),
            SYS_linkat => Self::Move(at(a, b, has(e, AT_SYMLINK_FOLLOW)), at(c, d, false)),
            SYS_fchmod | SYS_fchown | SYS_fsetxattr | SYS_fremovexattr => {
                Self::Alter(at(a, 0, true))
            }
            SYS_fchmodat => Self::Alter(at(a, b, true)),
            SYS_fchownat => Self::Alter(at(a, b, !has(e, AT_SYMLINK_NOFOLLOW))),
            SYS_utimensat => Self::Alter(at(a, b, !has(d, AT_SYMLINK_NOFOLLOW))),
            SYS_truncate | SYS_setxattr | SYS_removexattr => Self::Alter(here(a, true)),
            SYS_mmap if !has(d, MAP_ANONYMOUS) => Self::MapCode { fd: e as c_int },
            SYS_kill | SYS_tgkill | SYS_rt_sigqueueinfo | SYS_rt_tgsigqueueinfo => {
                Self::Signal { pid: a as c_int }
            }
            SYS_clone3 | FCHMODAT2 => Self::Avoidable,
            #[cfg(target_arch = "x86_64")]
            SYS_open => open(AT_FDCWD as u64, a, b),
            #[cfg(target_arch = "x86_64")]
            SYS_creat => open(AT_FDCWD as u64, a, (O_CREAT | O_WRONLY | O_TRUNC) as u64),
            #[cfg(target_arch = "x86_64")]
            SYS_mkdir => Self::MakeFolder(here(a, false)),
            #[cfg(target_arch = "x86_64")]
            SYS_rmdir | SYS_unlink => Self::Remove(here(a, false)),
            #[cfg(target_arch = "x86_64")]
            SYS_rename | SYS_link => Self::Move(here(a, false), here(b, false)),
            #[cfg(target_arch = "x86_64")]
            SYS_chmod | SYS_chown => Self::Alter(here(a, true)),
            _ => Self::Forbidden,
        }
    }
}

const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };
const FCHMODAT2: c_long = 452;

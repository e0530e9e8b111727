//! Looks at a held thread through `/proc`.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use mirctl_probe::{Resolver, Route};

use super::calls::Name;

pub(super) struct Tracee {
    pub pid: i32,
    /// The process's folder in `/proc`.
    home: PathBuf,
    memory: OnceCell<Option<File>>,
}

impl Tracee {
    pub fn new(pid: i32) -> Self {
        Self { pid, home: format!("/proc/{pid}").into(), memory: OnceCell::new() }
    }

    /// Whether the path describes this process, as `/proc/self/maps` does.
    pub fn is_described_by(&self, path: &Path) -> bool {
        path.starts_with(&self.home)
    }

    /// Whether the path is one of its pipes, as `/dev/stdout` turns out to be.
    pub fn has_pipe(&self, path: &Path) -> bool {
        let name = path.strip_prefix(self.home.join("fd"));
        name.is_ok_and(|name| name.as_os_str().as_bytes().starts_with(b"pipe:["))
    }

    /// A second thread could change a call's arguments after they have been checked.
    pub fn has_one_thread(&self) -> bool {
        std::fs::read_dir(self.home.join("task")).is_ok_and(|threads| threads.count() == 1)
    }

    /// Whether the thread is this process's, and not a child's.
    pub fn has_thread(&self, thread: i32) -> bool {
        thread == self.pid || self.home.join(format!("task/{thread}")).exists()
    }

    /// How far the main thread's stack has grown.
    pub fn stack_bytes(&self) -> Option<u64> {
        let status = std::fs::read_to_string(self.home.join("status")).ok()?;
        let kibibytes = status.split_once("VmStk:")?.1.split_whitespace().next()?;
        Some(kibibytes.parse::<u64>().ok()? << 10)
    }

    pub fn descriptor(&self, fd: i32) -> Option<PathBuf> {
        let link = if fd == libc::AT_FDCWD { "cwd".to_owned() } else { format!("fd/{fd}") };
        Some(self.home.join("fd").join(self.home.join(link).read_link().ok()?))
    }

    /// Where a name leads.
    pub fn locate(&self, name: Name) -> Option<Route> {
        let path = self.text_of(name)?;
        let base = if path.is_absolute() { PathBuf::new() } else { self.descriptor(name.base)? };
        Resolver { base: &base, follows: name.follows, process: Some(&self.home) }.resolve(&path)
    }

    /// The path as the call spells it.
    pub fn text_of(&self, name: Name) -> Option<PathBuf> {
        if name.path == 0 {
            return Some(PathBuf::new());
        }
        let memory = self.memory.get_or_init(|| File::open(self.home.join("mem")).ok());
        let mut bytes = [0; libc::PATH_MAX as usize];
        let length = memory.as_ref()?.read_at(&mut bytes, name.path).ok()?;
        let end = bytes[..length].iter().position(|&byte| byte == 0)?;
        Some(OsStr::from_bytes(&bytes[..end]).into())
    }
}

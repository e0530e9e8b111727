//! Looks at a held thread through `/proc`.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};

use super::calls::Name;

const MAX_LINKS: u32 = 40;

pub(super) struct Tracee {
    /// The process's folder in `/proc`.
    home: PathBuf,
}

impl Tracee {
    pub fn new(pid: i32) -> Self {
        Self { home: format!("/proc/{pid}").into() }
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

    pub fn descriptor(&self, fd: i32) -> Option<PathBuf> {
        let link = if fd == libc::AT_FDCWD { "cwd".to_owned() } else { format!("fd/{fd}") };
        Some(self.home.join("fd").join(self.home.join(link).read_link().ok()?))
    }

    /// Where a name leads, without symbolic links. Its last parts need not exist.
    pub fn locate(&self, name: Name) -> Option<PathBuf> {
        let path = if name.path == 0 { PathBuf::new() } else { self.read_path(name.path)? };
        let mut place =
            if path.is_absolute() { PathBuf::new() } else { self.descriptor(name.base)? };
        let follows = name.follows || path.as_os_str().as_bytes().ends_with(b"/");
        self.walk(&mut place, &path, follows, &mut 0)?;
        Some(place)
    }

    fn read_path(&self, address: u64) -> Option<PathBuf> {
        let mut bytes = [0; libc::PATH_MAX as usize];
        let length = File::open(self.home.join("mem")).ok()?.read_at(&mut bytes, address).ok()?;
        let end = bytes[..length].iter().position(|&byte| byte == 0)?;
        Some(OsStr::from_bytes(&bytes[..end]).into())
    }

    /// Like `canonicalize`, but `/proc/self` means the tracee.
    fn walk(&self, place: &mut PathBuf, path: &Path, follows: bool, links: &mut u32) -> Option<()> {
        let ends_in_dot = path.as_os_str().as_bytes().ends_with(b"/.");
        let mut parts = path.components().peekable();
        while let Some(part) = parts.next() {
            match part {
                Component::CurDir => continue,
                Component::ParentDir => _ = place.pop(),
                _ => place.push(part),
            }
            if place == Path::new("/proc/self") || place == Path::new("/proc/thread-self") {
                place.clone_from(&self.home);
            } else if (follows || ends_in_dot || parts.peek().is_some())
                && let Ok(target) = place.read_link()
            {
                *links += 1;
                if *links > MAX_LINKS {
                    return None;
                }
                place.pop();
                self.walk(place, &target, true, links)?;
            }
        }
        Some(())
    }
}

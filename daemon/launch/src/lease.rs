//! File leases: Linux's way to learn whether another process has a file open, and to hold up one
//! that tries to open it.

use std::fs::File;

/// The opens that a lease excludes.
#[derive(Clone, Copy)]
pub enum Excluding {
    /// Those for writing. The leased file must be open for reading only.
    Writers,
    Everyone,
}

/// Why there is no lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoLease {
    /// The file is already open in a way that the lease would exclude.
    InUse,
    /// The system or the file system has no leases, or the file is another user's.
    Unsupported,
}

/// While this lives, an excluded `open` of the file waits, or fails if it must not block.
pub struct Lease<'a> {
    file: &'a File,
    kind: i32,
}

#[cfg(target_os = "linux")]
impl<'a> Lease<'a> {
    pub fn take(file: &'a File, excluding: Excluding) -> Result<Self, NoLease> {
        /// Not in the `libc` crate for every target.
        const F_SETSIG: i32 = 10;
        /// NFS, CIFS and SMB2. They also say "in use" when the server has merely not delegated the
        /// file.
        const NETWORK_FILE_SYSTEMS: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];

        let kind = match excluding {
            Excluding::Writers => libc::F_RDLCK,
            Excluding::Everyone => libc::F_WRLCK,
        };
        // A waiting `open` signals the holder. The usual SIGIO would kill it; SIGURG is ignored.
        let taken = control(file, F_SETSIG, libc::SIGURG)
            .and_then(|_| control(file, libc::F_SETLEASE, kind));
        let is_local = || {
            let system = rustix::fs::fstatfs(file);
            system.is_ok_and(|system| !NETWORK_FILE_SYSTEMS.contains(&(system.f_type as u32)))
        };
        match taken {
            Ok(_) => Ok(Self { file, kind }),
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock && is_local() => {
                Err(NoLease::InUse)
            }
            Err(_) => Err(NoLease::Unsupported),
        }
    }

    /// Whether an excluded `open` has been tried since the lease was taken.
    pub fn is_contested(&self) -> bool {
        control(self.file, libc::F_GETLEASE, 0).is_ok_and(|kind| kind != self.kind)
    }
}

#[cfg(target_os = "linux")]
impl Drop for Lease<'_> {
    fn drop(&mut self) {
        _ = control(self.file, libc::F_SETLEASE, libc::F_UNLCK);
    }
}

#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "rustix has no calls for leases")]
fn control(file: &File, command: i32, argument: i32) -> std::io::Result<i32> {
    use std::os::fd::AsRawFd;
    // SAFETY: the descriptor is open, and the commands of this module take no pointer.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, argument) } {
        -1 => Err(std::io::Error::last_os_error()),
        result => Ok(result),
    }
}

#[cfg(not(target_os = "linux"))]
impl<'a> Lease<'a> {
    pub fn take(_: &'a File, _: Excluding) -> Result<Self, NoLease> {
        Err(NoLease::Unsupported)
    }

    pub fn is_contested(&self) -> bool {
        false
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::os::unix::fs::OpenOptionsExt;

    use super::*;

    #[test]
    fn a_lease_notices_a_writer_before_and_after_it_is_taken() {
        let (writer, path) = tempfile::NamedTempFile::new().unwrap().into_parts();
        let file = File::open(&path).unwrap();
        assert_eq!(Lease::take(&file, Excluding::Writers).err(), Some(NoLease::InUse));
        drop(writer);

        let open_to_write =
            || File::options().write(true).custom_flags(libc::O_NONBLOCK).open(&path);
        // A process that another test is starting holds a copy of the writer until it executes.
        let attempt = |_| {
            std::thread::sleep(std::time::Duration::from_millis(5));
            Lease::take(&file, Excluding::Writers).ok()
        };
        let lease = (0..2000).find_map(attempt).unwrap();
        assert!(File::open(&path).is_ok() && !lease.is_contested());
        assert!(open_to_write().is_err() && lease.is_contested());
        drop(lease);
        open_to_write().unwrap();
    }
}

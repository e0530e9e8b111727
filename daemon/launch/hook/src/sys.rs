//! The parts of glibc and Linux in use. The `libc` crate is out of a bare `rustc`'s reach.

use core::ffi::{CStr, c_char, c_int, c_long, c_void};

pub const AT_PAGESZ: usize = 6;
pub const F_SETFL: c_int = 4;
pub const F_SETOWN: c_int = 8;
pub const F_SETSIG: c_int = 10;
pub const MADV_DONTDUMP: c_int = 16;
pub const MADV_HUGEPAGE: c_int = 14;
pub const MADV_POPULATE_WRITE: c_int = 23;
pub const MAP_SHARED: c_int = 1;
pub const MAP_PRIVATE: c_int = 2;
pub const MAP_POPULATE: c_int = 0x8000;
pub const MAP_PRIVATE_ANONYMOUS: c_int = 0x22;
pub const MAP_NORESERVE: c_int = 0x4000;
pub const MREMAP_TO_FIXED: c_int = 3;
pub const MSG_NOSIGNAL: c_int = 0x4000;
pub const O_ASYNC: c_int = 0o20000;
pub const POLLIN: i16 = 1;
pub const PROT_READ: c_int = 1;
pub const PROT_WRITE: c_int = 2;
pub const PROT_EXEC: c_int = 4;
pub const PR_SET_NAME: c_int = 15;
pub const PR_SET_NO_NEW_PRIVS: c_int = 38;
pub const PT_LOAD: u32 = 1;
pub const READABLE: u32 = 4;
pub const READABLE_CODE: u32 = 5;
pub const RTLD_NEXT: *mut c_void = usize::MAX as _;
pub const SCM_RIGHTS: c_int = 1;
pub const SECCOMP_SET_MODE_FILTER: usize = 1;
pub const SECCOMP_FILTER_FLAG_SPEC_ALLOW: usize = 4;
pub const SECCOMP_FILTER_FLAG_NEW_LISTENER: usize = 8;
pub const SEEK_END: c_int = 2;
pub const SIGKILL: c_int = 9;
pub const SIGCHLD: c_int = 17;
pub const SIG_SETMASK: c_int = 2;
pub const SOL_SOCKET: c_int = 1;
pub const SYS_CLOSE_RANGE: c_long = 436;
pub const SYS_EXIT: c_long = if cfg!(target_arch = "x86_64") { 60 } else { 93 };
pub const SYS_LANDLOCK_RESTRICT_SELF: c_long = 446;
pub const SYS_SECCOMP: c_long = if cfg!(target_arch = "x86_64") { 317 } else { 277 };
pub const WNOHANG: c_int = 1;

pub type SignalSet = [u64; 16];

#[repr(C)]
pub struct IoVec {
    pub base: *mut u8,
    pub length: usize,
}

#[repr(C)]
pub struct MessageHeader {
    pub name: usize,
    pub name_length: u32,
    pub parts: *mut IoVec,
    pub part_count: usize,
    pub control: *mut c_void,
    pub control_length: usize,
    pub flags: c_int,
}

impl MessageHeader {
    pub fn new<const N: usize>(part: &mut IoVec, rights: Option<&mut Rights<N>>) -> Self {
        Self {
            name: 0,
            name_length: 0,
            parts: part,
            part_count: 1,
            control_length: if rights.is_some() { size_of::<Rights<N>>() } else { 0 },
            control: rights.map_or(core::ptr::null_mut(), |rights| (&raw mut *rights).cast()),
            flags: 0,
        }
    }
}

/// A control message that carries descriptors.
#[repr(C)]
pub struct Rights<const N: usize> {
    length: usize,
    level: c_int,
    kind: c_int,
    pub fds: [c_int; N],
}

impl<const N: usize> Rights<N> {
    pub fn new(fds: [c_int; N]) -> Self {
        let length = core::mem::offset_of!(Self, fds) + size_of_val(&fds);
        Self { length, level: SOL_SOCKET, kind: SCM_RIGHTS, fds }
    }
}

#[repr(C)]
pub struct PollFd {
    pub fd: c_int,
    pub events: i16,
    pub ready: i16,
}

#[derive(Default)]
#[repr(C)]
pub struct Usage {
    /// User and system time, each as seconds and microseconds.
    pub times: [[i64; 2]; 2],
    counters: [i64; 14],
}

#[repr(C)]
pub struct FilterProgram {
    pub length: u16,
    pub instructions: *const u64,
}

#[repr(C)]
pub struct LoadedObject {
    pub base: usize,
    pub name: *const c_char,
    pub headers: *const ProgramHeader,
    pub header_count: u16,
}

impl LoadedObject {
    /// # Safety
    /// The loader must have filled it in.
    pub unsafe fn program_headers(&self) -> &[ProgramHeader] {
        // SAFETY: the caller vouches for the pointer and the count.
        unsafe { core::slice::from_raw_parts(self.headers, self.header_count.into()) }
    }
}

#[repr(C)]
pub struct ProgramHeader {
    pub kind: u32,
    pub flags: u32,
    pub offset: usize,
    pub address: usize,
    pub physical_address: usize,
    pub file_size: usize,
    pub memory_size: usize,
    pub alignment: usize,
}

pub type ObjectVisitor = unsafe extern "C" fn(&LoadedObject, usize, *mut c_void) -> c_int;

#[link(name = "c")]
unsafe extern "C" {
    pub static mut environ: *mut *mut c_char;
    pub static mut program_invocation_name: *const c_char;
    pub static mut program_invocation_short_name: *const c_char;

    pub safe fn __errno_location() -> *mut c_int;
    pub safe fn __libc_calloc(count: usize, size: usize) -> *mut u8;
    pub fn __libc_free(block: *mut u8);
    pub safe fn __libc_malloc(size: usize) -> *mut u8;
    pub safe fn __libc_memalign(alignment: usize, size: usize) -> *mut u8;
    pub fn __libc_realloc(block: *mut u8, size: usize) -> *mut u8;
    pub safe fn _exit(status: c_int) -> !;
    pub safe fn abort() -> !;
    pub fn close(fd: c_int) -> c_int;
    pub fn dl_iterate_phdr(visit: ObjectVisitor, data: *mut c_void) -> c_int;
    pub fn dup2(from: c_int, to: c_int) -> c_int;
    pub safe fn fchdir(fd: c_int) -> c_int;
    pub fn fcntl(fd: c_int, command: c_int, ...) -> c_int;
    pub fn fork() -> c_int;
    pub safe fn getauxval(kind: usize) -> usize;
    pub safe fn getpid() -> c_int;
    pub safe fn lseek(fd: c_int, offset: i64, from: c_int) -> i64;
    pub fn madvise(start: usize, length: usize, advice: c_int) -> c_int;
    pub fn mincore(start: usize, length: usize, residency: *mut u8) -> c_int;
    pub fn mmap(at: usize, length: usize, mode: c_int, flags: c_int, fd: c_int, from: i64)
    -> usize;
    pub fn mprotect(start: usize, length: usize, mode: c_int) -> c_int;
    pub fn mremap(start: usize, length: usize, new_length: usize, flags: c_int, ...) -> usize;
    pub fn munmap(start: usize, length: usize) -> c_int;
    pub fn poll(fds: *mut PollFd, count: usize, milliseconds: c_int) -> c_int;
    pub fn prctl(option: c_int, ...) -> c_int;
    pub fn process_vm_readv(
        pid: c_int,
        to: &IoVec,
        to_count: usize,
        from: &IoVec,
        from_count: usize,
        flags: usize,
    ) -> isize;
    pub fn read(fd: c_int, buffer: *mut c_void, length: usize) -> isize;
    pub fn readlinkat(folder: c_int, path: *const c_char, buffer: *mut u8, length: usize) -> isize;
    pub fn recvmsg(fd: c_int, message: &mut MessageHeader, flags: c_int) -> isize;
    pub fn sendmsg(fd: c_int, message: &MessageHeader, flags: c_int) -> isize;
    pub safe fn setpgid(pid: c_int, group: c_int) -> c_int;
    pub safe fn setsid() -> c_int;
    pub safe fn signalfd(fd: c_int, signals: &SignalSet, flags: c_int) -> c_int;
    pub safe fn sigprocmask(how: c_int, new: &SignalSet, old: Option<&mut SignalSet>) -> c_int;
    pub fn syscall(number: c_long, ...) -> c_long;
    pub fn unsetenv(name: *const c_char) -> c_int;
    pub safe fn wait4(pid: c_int, status: &mut c_int, options: c_int, usage: &mut Usage) -> c_int;
}

#[link(name = "dl")]
unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
}

/// The address of something that the tool or one of its libraries exports.
pub fn symbol(name: &CStr) -> Option<usize> {
    // SAFETY: the name is terminated, and null is the default scope.
    let address = unsafe { dlsym(core::ptr::null_mut(), name.as_ptr()) };
    (!address.is_null()).then_some(address as usize)
}

/// The function that ours of the same name hides.
///
/// # Safety
/// `F` must be that function's pointer type.
pub unsafe fn hidden<F>(name: &CStr) -> F {
    // SAFETY: the name is terminated, and the caller vouches for the type.
    unsafe {
        let function = dlsym(RTLD_NEXT, name.as_ptr());
        if function.is_null() {
            abort();
        }
        core::mem::transmute_copy(&function)
    }
}

/// Turns C's way of failing into the error number.
pub fn check(result: impl Into<i64>) -> Result<c_int, c_int> {
    match result.into() {
        // SAFETY: the location is valid for as long as the thread lives.
        ..0 => Err(unsafe { *__errno_location() }),
        value => Ok(value as c_int),
    }
}

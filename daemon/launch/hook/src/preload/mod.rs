//! Stops a tool just before `main`, and enters `main` once in each forked process.

pub mod heap;
mod pages;
pub mod recording;
mod server;

use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use crate::{sys, wire};

type Main = unsafe extern "C" fn(c_int, *mut *mut c_char, *mut *mut c_char) -> c_int;
type Start =
    unsafe extern "C" fn(Main, c_int, *mut *mut c_char, usize, usize, usize, usize) -> c_int;

static TOOL_MAIN: AtomicUsize = AtomicUsize::new(0);
static TOOL_PATH: AtomicPtr<c_char> = AtomicPtr::new(core::ptr::null_mut());

/// Lets glibc run the tool's initialisers, and then come to us instead of `main`.
///
/// # Safety
/// Only a program's entry point may call this.
#[cfg_attr(preload, unsafe(no_mangle))]
pub unsafe extern "C" fn __libc_start_main(
    main: Main,
    argc: c_int,
    argv: *mut *mut c_char,
    init: usize,
    fini: usize,
    loader_fini: usize,
    stack_end: usize,
) -> c_int {
    TOOL_MAIN.store(main as usize, Relaxed);
    // SAFETY: the loader leaves the tool's path in `argv[0]`, and the rest is passed on as it came.
    unsafe {
        TOOL_PATH.store(*argv, Relaxed);
        for (name, _) in wire::LOADER_SETTINGS {
            sys::unsetenv(name.as_ptr());
        }
        sys::close(wire::LIBRARY_FD);
        let start: Start = sys::hidden(c"__libc_start_main");
        start(serve_then_main, argc, argv, init, fini, loader_fini, stack_end)
    }
}

unsafe extern "C" fn serve_then_main(
    argc: c_int,
    argv: *mut *mut c_char,
    _: *mut *mut c_char,
) -> c_int {
    // SAFETY: this runs once, after the two statics are set. The launcher sends nothing to a
    // server that has a second thread. Arguments are terminated, and there is at least one.
    unsafe {
        sys::prctl(sys::PR_SET_NAME, file_name(TOOL_PATH.load(Relaxed)));
        // The launcher lists them after the tool's path and `--version`.
        register_targets(&core::slice::from_raw_parts(argv, argc as usize)[2..]);
        heap::initialize_glibc();
        let arguments = server::serve();
        sys::program_invocation_name = arguments[0];
        sys::program_invocation_short_name = file_name(arguments[0]);
        *sys::__errno_location() = 0;
        let main = core::mem::transmute::<usize, Main>(TOOL_MAIN.load(Relaxed));
        main(arguments.len() as c_int, arguments.as_mut_ptr(), sys::environ)
    }
}

/// Calls the `LLVMInitialize…Target` functions that `main` starts with. LLVM allows them to be
/// called again, and then they have little left to do.
unsafe fn register_targets(names: &[*mut c_char]) {
    for &name in names {
        // SAFETY: the caller passes the terminated names of such functions.
        unsafe {
            if let Some(function) = sys::symbol(CStr::from_ptr(name)) {
                core::mem::transmute::<usize, unsafe extern "C" fn()>(function)();
            }
        }
    }
}

unsafe fn file_name(path: *const c_char) -> *const c_char {
    // SAFETY: the caller passes a terminated string.
    let bytes = unsafe { CStr::from_ptr(path) }.to_bytes();
    path.wrapping_add(bytes.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1))
}

/// Names the tool as `/proc/self/exe`, where the kernel would name the loader that started it.
///
/// # Safety
/// As for C's `readlink`.
#[cfg_attr(preload, unsafe(no_mangle))]
pub unsafe extern "C" fn readlink(path: *const c_char, buffer: *mut u8, length: usize) -> isize {
    const AT_FDCWD: c_int = -100;
    let tool = TOOL_PATH.load(Relaxed);
    // SAFETY: both strings are terminated, and no more than `length` bytes are written.
    unsafe {
        if tool.is_null() || CStr::from_ptr(path) != c"/proc/self/exe" {
            return sys::readlinkat(AT_FDCWD, path, buffer, length);
        }
        let length = length.min(CStr::from_ptr(tool).count_bytes());
        buffer.copy_from_nonoverlapping(tool.cast(), length);
        length as isize
    }
}

#[cfg(preload)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    sys::abort()
}

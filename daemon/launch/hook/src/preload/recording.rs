//! Instruments this process's copy of the tool, so that each run flags the functions it enters.

use core::ffi::{CStr, c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8};

use super::pages::{HUGE_PAGE, PAGE};
use crate::sys::{self, LoadedObject};
use crate::wire::{PLAN_FD, RECORDING, SPOILED};

const MAX_FILES: usize = 1024;
/// How far from a file its stubs may be. With the file's own size, a jump must reach.
const MAX_DISTANCE: usize = 512 << 20;
const JUMP: [u8; 1] = [0xe9];
/// `mov byte [rip + …], …`
const STORE_BYTE: [u8; 2] = [0xc6, 0x05];

static HAS_PLAN: AtomicBool = AtomicBool::new(false);
/// Zero until every file is instrumented.
static SERVER_STATUS: AtomicU8 = AtomicU8::new(0);
/// The server's status, or in a run the byte that the launcher reads.
static STATUS: AtomicPtr<AtomicU8> = AtomicPtr::new((&raw const SERVER_STATUS).cast_mut());
/// The address and size of each file's flags. The rest are empty.
static mut FLAGS: [(usize, usize); MAX_FILES] = [(0, 0); _];

/// This library is linked to be initialised first, so the tool's initialisers are recorded too.
#[cfg_attr(preload, used, unsafe(link_section = ".init_array"))]
pub static INITIALISER: unsafe extern "C" fn() = instrument;

/// One file's part of the plan.
struct FilePlan<'a> {
    name: &'a [u8],
    flag_bytes: usize,
    stubs: &'a [u8],
    fixups: &'a [u32],
    /// Calls of stubs, calls within the file, jumps and stores.
    patches: [&'a [[u32; 2]]; 4],
    /// Where its flags are, once it is instrumented.
    area: Option<usize>,
}

unsafe extern "C" fn instrument() {
    let Ok(size) = usize::try_from(sys::lseek(PLAN_FD, 0, sys::SEEK_END)) else { return };
    HAS_PLAN.store(true, Relaxed);
    // SAFETY: there is one thread, none of the tool's code has run, and the plan is the launcher's.
    unsafe {
        let plan = sys::mmap(0, size, sys::PROT_READ, sys::MAP_PRIVATE, PLAN_FD, 0);
        sys::close(PLAN_FD);
        if plan != usize::MAX {
            if apply(core::slice::from_raw_parts(plan as *const u32, size / 4)).is_some() {
                SERVER_STATUS.store(RECORDING, Relaxed);
            }
            sys::munmap(plan, size);
        }
    }
}

unsafe fn apply(mut plan: &[u32]) -> Option<()> {
    let flags = &raw mut FLAGS;
    // SAFETY: the caller has one thread.
    let mut slots = unsafe { (*flags).iter_mut() };
    while !plan.is_empty() {
        let mut file = FilePlan::take(&mut plan)?;
        // SAFETY: `visit` gets the pointer it expects.
        unsafe { sys::dl_iterate_phdr(visit, (&raw mut file).cast()) };
        *slots.next()? = (file.area?, file.flag_bytes);
    }
    Some(())
}

unsafe extern "C" fn visit(object: &LoadedObject, _: usize, file: *mut c_void) -> c_int {
    // SAFETY: `apply` passes a plan, and the loader describes the object.
    unsafe {
        let file = &mut *file.cast::<FilePlan>();
        let is_it = CStr::from_ptr(object.name).to_bytes() == file.name;
        if is_it {
            file.area = file.install(object);
        }
        is_it.into()
    }
}

impl<'a> FilePlan<'a> {
    fn take(plan: &mut &'a [u32]) -> Option<Self> {
        let sizes = <[u32; 8]>::try_from(plan.split_off(..8)?).ok()?;
        let [name, flag_bytes, stubs, fixups, counts @ ..] = sizes.map(|size| size as usize);
        let (fixups, mut patches) = (plan.split_off(..fixups)?, [&[][..]; 4]);
        for (list, count) in patches.iter_mut().zip(counts) {
            *list = plan.split_off(..2 * count)?.as_chunks().0;
        }
        let words = plan.split_off(..(name + stubs).div_ceil(4))?;
        // SAFETY: the words are at least that many bytes.
        let bytes = unsafe { core::slice::from_raw_parts(words.as_ptr().cast(), name + stubs) };
        let (name, stubs) = bytes.split_at(name);
        Some(Self { name, flag_bytes, stubs, fixups, patches, area: None })
    }

    /// Returns the address of the flags.
    unsafe fn install(&self, object: &LoadedObject) -> Option<usize> {
        // SAFETY: the loader describes the object.
        let headers = unsafe { object.program_headers() };
        let loaded = || headers.iter().filter(|header| header.kind == sys::PT_LOAD);
        let start = object.base + loaded().map(|it| it.address).min()?;
        let end = object.base + loaded().map(|it| it.address + it.memory_size).max()?;
        let stubs = reserve_near(start, end, self.flag_bytes, self.stubs.len())?;
        let protect = |mode| {
            loaded().filter(|header| header.flags == sys::READABLE_CODE).all(|header| {
                let start = object.base + header.address;
                let (page, size) = (start / PAGE * PAGE, start % PAGE + header.file_size);
                // SAFETY: nothing executes this code meanwhile, and the advice changes no contents.
                unsafe {
                    let is_set = sys::mprotect(page, size, mode) == 0;
                    sys::madvise(page, size, sys::MADV_POPULATE_WRITE);
                    is_set
                }
            })
        };
        // SAFETY: the plan was made for this file, and the stubs' memory is fresh.
        unsafe {
            (stubs as *mut u8).copy_from_nonoverlapping(self.stubs.as_ptr(), self.stubs.len());
            for &fixup in self.fixups {
                let field = (stubs + fixup as usize) as *mut u32;
                let moved_by = object.base.wrapping_sub(stubs) as u32;
                field.write_unaligned(field.read_unaligned().wrapping_add(moved_by));
            }
            let code = sys::PROT_READ | sys::PROT_EXEC;
            let is_writable = sys::mprotect(stubs, room_for(self.stubs.len()), code) == 0
                && protect(sys::PROT_READ | sys::PROT_WRITE);
            if is_writable {
                self.patch(object.base, stubs);
            }
            if !protect(code) {
                sys::_exit(1);
            }
            is_writable.then_some(stubs - self.flag_bytes)
        }
    }

    /// Writes into the code of the file at `base`, which must be writable.
    unsafe fn patch(&self, base: usize, stubs: usize) {
        // For each list: the bytes before the distance, what its values count from, and the bytes after.
        let forms: [(&[u8], usize, &[u8]); 4] = [
            (&[], stubs, &[]),
            (&[], base, &[]),
            (&JUMP, stubs, &[]),
            (&STORE_BYTE, stubs - self.flag_bytes, &[1]),
        ];
        for (list, (before, origin, after)) in self.patches.into_iter().zip(forms) {
            for &[address, value] in list {
                let start = base + address as usize;
                let end = start + before.len() + 4 + after.len();
                let distance = ((origin + value as usize).wrapping_sub(end) as u32).to_le_bytes();
                for (at, &byte) in (start..end).zip(before.iter().chain(&distance).chain(after)) {
                    // SAFETY: the plan was made for this file.
                    unsafe { (at as *mut u8).write(byte) };
                }
            }
        }
    }
}

/// Many stubs get whole huge pages, which spares the processor's address cache.
fn room_for(stub_bytes: usize) -> usize {
    stub_bytes.max(1).next_multiple_of(if stub_bytes > HUGE_PAGE / 4 { HUGE_PAGE } else { PAGE })
}

/// Maps flags and then stubs near a file that spans `start..end`. Returns the stubs' address.
fn reserve_near(start: usize, end: usize, flag_bytes: usize, stub_bytes: usize) -> Option<usize> {
    let room = room_for(stub_bytes);
    let sides = |distance| [start.checked_sub(distance), end.checked_add(distance)];
    let places = (HUGE_PAGE..MAX_DISTANCE).step_by(HUGE_PAGE).flat_map(sides).flatten();
    places.map(|place| place / HUGE_PAGE * HUGE_PAGE).find(|&stubs| {
        let Some(wanted) = stubs.checked_sub(flag_bytes) else { return false };
        let (size, mode) = (flag_bytes + room, sys::PROT_READ | sys::PROT_WRITE);
        // SAFETY: the address is only a hint, so the kernel picks an unused range.
        unsafe {
            let given = sys::mmap(wanted, size, mode, sys::MAP_PRIVATE_ANONYMOUS, -1, 0);
            match given {
                _ if given == wanted => sys::madvise(stubs, room, sys::MADV_HUGEPAGE),
                usize::MAX => 0,
                _ => sys::munmap(given, size),
            };
            given == wanted
        }
    })
}

/// Whether each request carries memory for the run's flags.
pub fn has_plan() -> bool {
    HAS_PLAN.load(Relaxed)
}

/// Moves the flags into `memory`, with those that were set before the fork.
///
/// # Safety
/// Call it once, in a run's process, before any of the tool's code.
pub unsafe fn begin_run(memory: c_int) {
    let (mode, kind) = (sys::PROT_READ | sys::PROT_WRITE, sys::MAP_SHARED | sys::MAP_POPULATE);
    let flags = &raw const FLAGS;
    // SAFETY: each range of flags is replaced, in one step, by a copy of itself.
    unsafe {
        let areas = (*flags).iter().take_while(|(_, size)| *size > 0);
        let size = PAGE + areas.clone().map(|(_, size)| size).sum::<usize>();
        let status = sys::mmap(0, size, mode, kind, memory, 0);
        if status == usize::MAX {
            return;
        }
        let mut copy = status + PAGE;
        for &(area, size) in areas {
            (copy as *mut u8).copy_from_nonoverlapping(area as *const u8, size);
            if sys::mremap(copy, size, size, sys::MREMAP_TO_FIXED, area) != area {
                return;
            }
            copy += size;
        }
        STATUS.store(status as *mut AtomicU8, Relaxed);
        (*STATUS.load(Relaxed)).store(SERVER_STATUS.load(Relaxed), Relaxed);
    }
}

/// Notes that the flags do not tell all, and finds the function that ours of this name hides.
unsafe extern "C" fn spoil(name: *const core::ffi::c_char) -> usize {
    // SAFETY: the status stays mapped, and the name is terminated.
    unsafe {
        (*STATUS.load(Relaxed)).store(SPOILED, Relaxed);
        sys::hidden(CStr::from_ptr(name))
    }
}

/// Defines a function that spoils the recording, and leaves no frame as it goes on to the real one.
macro_rules! spoils_recording {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        ///
        /// # Safety
        /// As for the function that it hides, which has at most four arguments.
        #[cfg(target_arch = "x86_64")]
        #[cfg_attr(preload, unsafe(no_mangle))]
        #[unsafe(naked)]
        #[allow(non_snake_case, reason = "the name is the runtime's")]
        pub unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                "push rdi; push rsi; push rdx; push rcx; push rax",
                "lea rdi, [rip + 2f]",
                "call {spoil}",
                "pop rcx; pop rcx; pop rdx; pop rsi; pop rdi",
                "jmp rax",
                concat!("2: .asciz \"", stringify!($name), "\""),
                spoil = sym spoil,
            )
        }
    };
}

spoils_recording! {
    /// An exception is steered by tables that no function refers to, and cannot pass a stub.
    _Unwind_RaiseException
}

spoils_recording! {
    /// The way to a failed assertion is not compared between builds, and a tool might survive it.
    __assert_fail
}

spoils_recording! {
    /// Nor is the way to `llvm_unreachable`, which ends here.
    abort
}

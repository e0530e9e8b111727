//! A `malloc` for short runs: a free list for each size, and fresh blocks cut from huge pages.
//!
//! It serves only the main thread, so it needs no lock. Other threads, very large blocks and
//! unusual alignments go to glibc.

use core::ffi::c_int;
use core::ptr::null_mut;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::pages::{self, HUGE_PAGE};
use crate::sys;

const ALIGNMENT: usize = 16;
/// Before each block stands its size class, or `FREED`.
const HEADER: usize = 8;
const FREED: usize = usize::MAX;
const HEAP_BYTES: usize = 32 << 30;
const LARGEST_BLOCK: usize = 4 << 20;
/// Classes are `ALIGNMENT` apart up to this size, then eight to each doubling.
const LINEAR_BYTES: usize = 1024;
const LINEAR_CLASSES: usize = LINEAR_BYTES / ALIGNMENT;
const CLASSES: usize = class_of(LARGEST_BLOCK) + 1;

/// Atomics only so that other threads may look: the owner alone stores.
struct Heap {
    owner: AtomicUsize,
    start: AtomicUsize,
    end: AtomicUsize,
    /// Blocks below this are the server's. Reusing one would cost a copy of its page.
    own_start: AtomicUsize,
    next: AtomicUsize,
    free: [AtomicUsize; CLASSES],
}

static HEAP: Heap = Heap {
    owner: AtomicUsize::new(0),
    start: AtomicUsize::new(0),
    end: AtomicUsize::new(0),
    own_start: AtomicUsize::new(0),
    next: AtomicUsize::new(0),
    free: [const { AtomicUsize::new(0) }; _],
};

const fn class_of(size: usize) -> usize {
    let last = size + HEADER - 1;
    if last < LINEAR_BYTES {
        return last / ALIGNMENT;
    }
    let doublings = (last.ilog2() - LINEAR_BYTES.ilog2()) as usize;
    LINEAR_CLASSES + doublings * 8 + (last >> (last.ilog2() - 3)) % 8
}

/// The size of a block with its header.
const fn span_of(class: usize) -> usize {
    match class.checked_sub(LINEAR_CLASSES) {
        None => (class + 1) * ALIGNMENT,
        Some(step) => ((LINEAR_BYTES / 8) << (step / 8)) * (9 + step % 8),
    }
}

const _: () = {
    let mut class = 0;
    while class < CLASSES {
        let capacity = span_of(class) - HEADER;
        assert!(class_of(capacity) == class && class_of(capacity + 1) == class + 1);
        assert!(span_of(class).is_multiple_of(ALIGNMENT));
        class += 1;
    }
};

fn this_thread() -> usize {
    let pointer;
    // SAFETY: each reads the thread pointer, as its ABI defines it.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        core::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, pure, readonly));
        #[cfg(target_arch = "aarch64")]
        core::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, pure, nomem));
    }
    pointer
}

/// Makes glibc set up its own `malloc`, which it does on the first call and with no lock. It
/// counts on that call coming before any thread starts, but the main thread's calls all end here.
/// Two workers could then both claim glibc's main arena, and the second to exit would abort.
pub(super) fn initialize_glibc() {
    // SAFETY: the block is glibc's, and live.
    unsafe { sys::__libc_free(sys::__libc_malloc(1)) };
}

/// Leaves the server's pages alone from here on. The blocks of the run with this number start on a
/// huge page of their own, since addresses that two runs print must not look like one object. Their
/// low bits stay the same, so a pass that walks a table of pointers gives the same output each time.
pub(super) fn begin_run(number: usize) {
    const STARTING_PAGES: usize = HEAP_BYTES / 2 / HUGE_PAGE;
    HEAP.claim();
    let own_start = HEAP.next.load(Relaxed).next_multiple_of(HUGE_PAGE);
    HEAP.own_start.store(own_start, Relaxed);
    HEAP.next.store(own_start + number % STARTING_PAGES * HUGE_PAGE + ALIGNMENT, Relaxed);
    HEAP.free.iter().for_each(|list| list.store(0, Relaxed));
}

impl Heap {
    /// The first caller becomes the owner: nothing can start a thread without allocating.
    #[cold]
    fn claim(&self) -> bool {
        if self.owner.load(Relaxed) != 0 {
            return false;
        }
        self.owner.store(this_thread(), Relaxed);
        if let Some(start) = pages::reserve(HEAP_BYTES) {
            self.start.store(start, Relaxed);
            self.end.store(start + HEAP_BYTES, Relaxed);
            self.next.store(start + ALIGNMENT, Relaxed);
        }
        true
    }

    fn is_owner(&self) -> bool {
        self.owner.load(Relaxed) == this_thread()
    }

    fn holds(&self, block: *mut u8) -> bool {
        (self.start.load(Relaxed)..self.end.load(Relaxed)).contains(&(block as usize))
    }

    #[inline(always)]
    fn allocate(&self, size: usize) -> Option<*mut u8> {
        if size > LARGEST_BLOCK || !(self.is_owner() || self.claim()) {
            return None;
        }
        let class = class_of(size);
        let mut block = self.free[class].load(Relaxed);
        if block == 0 {
            block = self.next.load(Relaxed);
            let next = block + span_of(class);
            if next > self.end.load(Relaxed) {
                return None;
            }
            self.next.store(next, Relaxed);
        } else {
            // SAFETY: a free block's first word is the next in its list.
            self.free[class].store(unsafe { *(block as *const usize) }, Relaxed);
        }
        // SAFETY: the header lies inside the heap, before the block.
        unsafe { *header(block as _) = class };
        Some(block as _)
    }
}

fn header(block: *mut u8) -> *mut usize {
    block.wrapping_sub(HEADER).cast()
}

/// Aborts on a double free or a trampled header, so that plain spawn repeats the run.
unsafe fn live_class(block: *mut u8) -> usize {
    // SAFETY: the caller has checked that the block is in the heap.
    let class = unsafe { *header(block) };
    if class >= CLASSES {
        sys::abort();
    }
    class
}

/// C's `malloc`.
#[cfg_attr(preload, unsafe(no_mangle))]
pub extern "C" fn malloc(size: usize) -> *mut u8 {
    HEAP.allocate(size).unwrap_or_else(|| sys::__libc_malloc(size))
}

/// C's `calloc`.
#[cfg_attr(preload, unsafe(no_mangle))]
pub extern "C" fn calloc(count: usize, size: usize) -> *mut u8 {
    let bytes = count.saturating_mul(size);
    let Some(block) = HEAP.allocate(bytes) else { return sys::__libc_calloc(count, size) };
    // SAFETY: the block holds that many bytes.
    unsafe { block.write_bytes(0, bytes) };
    block
}

/// C's `aligned_alloc`, through which most of LLVM's containers allocate.
#[cfg_attr(preload, unsafe(no_mangle))]
pub extern "C" fn aligned_alloc(alignment: usize, size: usize) -> *mut u8 {
    let block = if alignment <= ALIGNMENT { HEAP.allocate(size) } else { None };
    block.unwrap_or_else(|| sys::__libc_memalign(alignment, size))
}

/// POSIX's `posix_memalign`, which some C++ libraries use in place of `aligned_alloc`.
#[cfg_attr(preload, unsafe(no_mangle))]
pub extern "C" fn posix_memalign(result: &mut *mut u8, alignment: usize, size: usize) -> c_int {
    const ENOMEM: c_int = 12;
    const EINVAL: c_int = 22;
    if !alignment.is_power_of_two() || alignment < size_of::<usize>() {
        return EINVAL;
    }
    let block = aligned_alloc(alignment, size);
    if block.is_null() {
        return ENOMEM;
    }
    *result = block;
    0
}

/// C's `free`.
///
/// # Safety
/// The block must be null or live.
#[cfg_attr(preload, unsafe(no_mangle))]
pub unsafe extern "C" fn free(block: *mut u8) {
    // SAFETY: a live block is ours if it is in the heap, and otherwise glibc's.
    unsafe {
        if !HEAP.holds(block) {
            sys::__libc_free(block);
        } else if block as usize >= HEAP.own_start.load(Relaxed) && HEAP.is_owner() {
            let list = &HEAP.free[live_class(block)];
            *header(block) = FREED;
            *block.cast() = list.load(Relaxed);
            list.store(block as usize, Relaxed);
        }
    }
}

/// C's `realloc`.
///
/// # Safety
/// The block must be null or live.
#[cfg_attr(preload, unsafe(no_mangle))]
pub unsafe extern "C" fn realloc(block: *mut u8, size: usize) -> *mut u8 {
    if block.is_null() {
        return malloc(size);
    }
    // SAFETY: as in `free`. The new block is larger than the old one.
    unsafe {
        if !HEAP.holds(block) {
            return sys::__libc_realloc(block, size);
        }
        let capacity = span_of(live_class(block)) - HEADER;
        if size == 0 {
            free(block);
            return null_mut();
        }
        if size <= capacity {
            return block;
        }
        let larger = malloc(size);
        if !larger.is_null() {
            larger.copy_from_nonoverlapping(block, capacity);
            free(block);
        }
        larger
    }
}

/// glibc's `malloc_usable_size`.
///
/// # Safety
/// The block must be null or live.
#[cfg_attr(preload, unsafe(no_mangle))]
pub unsafe extern "C" fn malloc_usable_size(block: *mut u8) -> usize {
    // SAFETY: as in `free`, and the type is that of this function.
    unsafe {
        if HEAP.holds(block) {
            return span_of(live_class(block)) - HEADER;
        }
        sys::hidden::<unsafe extern "C" fn(*mut u8) -> usize>(c"malloc_usable_size")(block)
    }
}

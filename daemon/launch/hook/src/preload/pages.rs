//! Moves the tool's code and constants onto huge pages, which a fork inherits ready mapped.

use core::ffi::{c_int, c_void};

use crate::sys::{self, IoVec, LoadedObject};

pub const PAGE: usize = 4 << 10;
pub const HUGE_PAGE: usize = 2 << 20;
/// Smaller segments gain too little. Larger ones, as in a debug build, cost too much memory.
const SEGMENT_BYTES: core::ops::Range<usize> = 4 * HUGE_PAGE..512 << 20;
const MAX_SEGMENTS: usize = 16;

/// Fresh memory that starts on a huge page's boundary, and asks for such pages.
pub fn reserve(length: usize) -> Option<usize> {
    let flags = sys::MAP_PRIVATE_ANONYMOUS | sys::MAP_NORESERVE;
    // SAFETY: the kernel picks an unused range.
    let start =
        unsafe { sys::mmap(0, length + HUGE_PAGE, sys::PROT_READ | sys::PROT_WRITE, flags, -1, 0) };
    if start == usize::MAX {
        return None;
    }
    // A core dump would write out the whole of a large, empty range.
    for advice in [sys::MADV_HUGEPAGE, sys::MADV_DONTDUMP] {
        // SAFETY: this advice changes no contents.
        unsafe { sys::madvise(start, length + HUGE_PAGE, advice) };
    }
    Some(start.next_multiple_of(HUGE_PAGE))
}

/// What is left to move of a read-only segment.
#[derive(Clone, Copy, Default)]
struct Segment {
    next: usize,
    end: usize,
    mode: c_int,
    /// Where the copy of `next` is made. Pieces of one range merge again when they are moved.
    staging: Option<usize>,
}

/// Works one huge page at a time, so that no request waits for long.
#[derive(Default)]
pub struct Remapper {
    segments: [Segment; MAX_SEGMENTS],
    count: usize,
}

impl Remapper {
    pub fn new() -> Self {
        let mut remapper = Self::default();
        // With larger base pages, a huge page is larger too.
        if sys::getauxval(sys::AT_PAGESZ) == PAGE {
            // SAFETY: `visit` gets the pointer it expects.
            unsafe { sys::dl_iterate_phdr(visit, (&raw mut remapper).cast()) };
        }
        remapper
    }

    pub fn is_done(&self) -> bool {
        self.count == 0
    }

    pub fn step(&mut self) {
        let segment = &mut self.segments[self.count - 1];
        if segment.move_page().is_none() || segment.next == segment.end {
            self.count -= 1;
        }
    }
}

impl Segment {
    fn move_page(&mut self) -> Option<()> {
        let copy = self.staging.or_else(|| reserve(self.end - self.next))?;
        let [to, from] = [copy, self.next].map(|at| IoVec { base: at as _, length: HUGE_PAGE });
        // SAFETY: read-only memory is replaced, in one step, by the same bytes in the same mode.
        // The kernel does the copying, so a library that was cut short is an error and no signal.
        let moved = unsafe {
            fault_in_whole(copy)
                && sys::process_vm_readv(sys::getpid(), &to, 1, &from, 1, 0) == HUGE_PAGE as isize
                && sys::mprotect(copy, HUGE_PAGE, self.mode) == 0
                && sys::mremap(copy, HUGE_PAGE, HUGE_PAGE, sys::MREMAP_TO_FIXED, self.next)
                    == self.next
        };
        self.next += HUGE_PAGE;
        self.staging = Some(copy + HUGE_PAGE);
        moved.then_some(())
    }
}

/// Whether touching fresh memory brought in a huge page. A copy on small pages would slow every
/// fork, and the kernel may have huge pages turned off, or none to spare.
unsafe fn fault_in_whole(start: usize) -> bool {
    let mut residency = 0;
    // SAFETY: the caller passes a huge page's worth of unused, writable memory.
    unsafe {
        (start as *mut u8).write_volatile(0);
        sys::mincore(start + HUGE_PAGE - PAGE, PAGE, &mut residency) == 0 && residency & 1 == 1
    }
}

unsafe extern "C" fn visit(object: &LoadedObject, _: usize, remapper: *mut c_void) -> c_int {
    // SAFETY: `Remapper::new` passes itself, and the loader describes the object.
    let (remapper, headers) =
        unsafe { (&mut *remapper.cast::<Remapper>(), object.program_headers()) };
    for header in headers {
        let mode = match (header.kind, header.flags) {
            (sys::PT_LOAD, sys::READABLE) => sys::PROT_READ,
            (sys::PT_LOAD, sys::READABLE_CODE) => sys::PROT_READ | sys::PROT_EXEC,
            _ => continue,
        };
        if SEGMENT_BYTES.contains(&header.file_size) && remapper.count < MAX_SEGMENTS {
            let start = object.base + header.address;
            let next = start.next_multiple_of(HUGE_PAGE);
            let end = (start + header.file_size) / HUGE_PAGE * HUGE_PAGE;
            remapper.segments[remapper.count] = Segment { next, end, mode, staging: None };
            remapper.count += 1;
        }
    }
    0
}

//! This process's own heap.

#[expect(unsafe_code, reason = "rustix does not wrap the C library's allocator")]
pub(crate) fn release_free_memory() {
    // SAFETY: it changes no block that is in use.
    unsafe { libc::malloc_trim(0) };
}

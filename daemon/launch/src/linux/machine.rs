//! This machine's memory and processor.

/// The size of the machine's memory.
pub fn memory_bytes() -> Option<u64> {
    let summary = std::fs::read_to_string("/proc/meminfo").ok()?;
    let kibibytes = summary.strip_prefix("MemTotal:")?.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? << 10)
}

/// Lines that are equal on machines where `-mcpu=native` means the same.
pub fn processor() -> Vec<String> {
    const FIELDS: [&str; 7] =
        ["vendor_id", "cpu family", "model", "flags", "CPU", "Features", "isa"];
    let description = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let first_core = description.lines().take_while(|line| !line.is_empty());
    let fields = first_core.filter(|line| FIELDS.iter().any(|field| line.starts_with(field)));
    fields.map(str::to_owned).collect()
}

/// Gives the system the memory that runs' outputs took, which the allocator would keep.
#[expect(unsafe_code, reason = "rustix does not wrap the C library's allocator")]
pub fn release_free_memory() {
    // SAFETY: it changes no block that is in use.
    unsafe { libc::malloc_trim(0) };
}

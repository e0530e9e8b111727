//! Regenerates LLVM's FileCheck lines, from a cache.
fn main() {}

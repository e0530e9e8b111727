//! Sizes past which a test is refused. Each is far above the largest in LLVM's tree.

/// The largest test, in bytes.
pub const FILE_BYTES: usize = 256 << 20;
/// The longest line of a test, in bytes.
pub const LINE_BYTES: usize = 16 << 20;
/// The most RUN lines in a test.
pub const RUN_LINES: usize = 4096;
/// The most distinct check prefixes on a test's generating RUN lines.
pub const PREFIXES: usize = 4096;
/// The most bytes that the instruction templates of an MC test may expand to.
pub const TEMPLATE_BYTES: usize = 64 << 20;

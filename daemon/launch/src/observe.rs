//! What an observed run is seen to do.

use mirctl_probe::Route;

/// One thing that a run is about to do. The run waits while its observer looks.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    File(Access, Route),
    /// It does something whose inputs or effects cannot be followed, such as "starts a program".
    Escape(&'static str),
    /// It is ending, and has used this much stack. Only sent under a stack limit that is larger
    /// than [`USUAL_STACK_BYTES`].
    StackUsed(u64),
}

/// The stack limit that Linux systems have by default.
pub const USUAL_STACK_BYTES: u64 = 8 << 20;

/// What a system call does to a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// Asks whether it exists, and of what kind, mode or size it is.
    Inspect,
    Read,
    /// Reads a folder's entries.
    List,
    /// Makes a file or folder, and fails if the path exists.
    Create,
    /// Makes a file, or discards all that it held.
    Overwrite,
    /// Opens it for writing, and keeps what it held.
    Update,
    Remove,
    /// Gives it another name. An `Overwrite` of that name follows.
    Rename,
    /// Sets its size, mode, owner or attributes.
    Alter,
}

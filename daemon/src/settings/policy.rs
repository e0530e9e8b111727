//! What a request may run, which follows from who asked.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Policy {
    /// The user ran a command that runs tests, so RUN lines may do anything.
    Command,
    /// The user ran a command that may choose the tools, but only looks results up. Filters such
    /// as `sed` run confined, and nothing else runs.
    LookUp,
    /// A watch or an editor, acting on files that the user may never have read. Known tools run
    /// confined, and nothing else runs.
    Unattended,
}

impl Policy {
    pub fn confines(self) -> bool {
        self != Policy::Command
    }
}

//! Turns lit directives and RUN lines into pipelines. Does no I/O.
//!
//! [`Script::parse`] reads a test's directives, and [`CommandList::parse`] one of its RUN lines.
//! Paths such as `%s` stay symbolic until a [`Word`] is resolved, so a path is never lexed.

mod condition;
mod directive;
mod expand;
mod local_config;
mod pattern;
mod prefix;
mod script;
mod shell;
mod word;

pub use condition::{Features, Truth};
pub use local_config::LocalConfig;
pub use pattern::{Pattern, TOOLS};
pub use prefix::{Prefix, environment_changes};
pub use script::{Availability, RunLine, Script, Substitutions};
pub use shell::{Command, CommandList, Connector, Pipeline, Redirect, Stream};
pub use word::{Paths, Word};

/// The most RUN lines in one test.
pub const MAX_RUN_LINES: usize = 10_000;
/// The longest RUN line, after substitution.
pub const MAX_RUN_LINE_BYTES: usize = 256 << 10;
/// The deepest nesting of `%if` or of a feature expression.
pub const MAX_NESTING: usize = 64;

/// A directive that lit would reject too.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// The directive's line, from 1.
    pub line: usize,
    pub message: String,
}

//! Runs RUN lines: a small shell over cached, pooled tool runs.

mod builtin;
mod call;
mod flights;
mod invocation;
mod paste;
mod pool;
mod private;
mod process;
mod redirect;
mod remote;
mod run;
mod run_key;
mod shell;
mod subject;
mod trace;

pub use flights::Flights;
pub use paste::{pasteable, quote};
pub use pool::{Class, Pool, Priority, Quota};
pub use remote::{Remotes, SharedCache};
pub use run::Runner;
pub use shell::{Failure, Outcome, Shell, Style};
pub use subject::Subject;
pub use trace::{Dependency, RunRecord, Trace};

/// Why a test's commands could not be carried through.
#[derive(Debug, thiserror::Error)]
pub enum Halt {
    /// It needs something that only a typed command may do.
    #[error("{0}")]
    Held(String),
    /// Its results so far may be of two builds.
    #[error("a tool was replaced while it ran; try again")]
    ToolChanged,
    #[error("it kept changing while it was processed; try again")]
    Edited,
    /// The runner may only look.
    #[error("its result is not in the cache")]
    NotCached,
    #[error("{0}")]
    Failed(String),
}

impl From<std::io::Error> for Halt {
    fn from(error: std::io::Error) -> Halt {
        Halt::Failed(format!("cannot run its commands: {error}"))
    }
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Halt {
        Halt::Failed(format!("{error:#}"))
    }
}

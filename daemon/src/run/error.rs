//! Why a run gave no result, and why a result is not cached.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Why a test's commands could not be carried through.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    /// It needs something that only a command of the user's may do.
    #[error("{0}")]
    Held(String),
    /// Its results so far may be of two builds.
    #[error("a tool was replaced while it ran; try again")]
    ToolChanged,
    #[error("it kept changing while it was processed; try again")]
    Edited,
    /// The policy allows only look-ups.
    #[error("its result is not in the cache")]
    NotCached,
    /// One of LLVM's tools is not built, or cannot be used.
    #[error("{0}")]
    MissingTool(String),
    #[error("{0}")]
    Failed(String),
}

impl From<std::io::Error> for RunError {
    fn from(error: std::io::Error) -> RunError {
        RunError::Failed(format!("cannot run its commands: {error}"))
    }
}

impl From<anyhow::Error> for RunError {
    fn from(error: anyhow::Error) -> RunError {
        RunError::Failed(format!("{error:#}"))
    }
}

/// Why a run's result is not cached.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize, thiserror::Error)]
pub enum Uncacheable {
    #[error("it runs `{0}`, which could do anything")]
    UnknownProgram(String),
    #[error("{} is a script, which could run anything", .0.display())]
    Script(PathBuf),
    #[error("it sets {0}")]
    ChangesLoading(String),
    #[error("runs cannot be observed here: {0}")]
    Unobserved(String),
    /// The text says what the run does, as in "starts a program".
    #[error("it {0}")]
    Escapes(String),
    #[error("it leaves the private folder")]
    LeavesFolder,
    #[error("it writes {}, outside its private folder", .0.display())]
    WritesOutside(PathBuf),
    #[error("it uses {}, which is no plain file, or has links or times of its own", .0.display())]
    SpecialFile(PathBuf),
    #[error("{} changed while it ran", .0.display())]
    InputChanged(PathBuf),
    /// Its effect on the private folder cannot be made again from a record. Running the whole test
    /// again would still give the same answer.
    #[error("it {0}, which a cached result could not repeat")]
    Unreplayable(String),
    #[error("it crashed or did not finish")]
    Unfinished,
}

impl Uncacheable {
    /// Whether the verdict on the run's test cannot be cached either.
    pub fn affects_verdict(&self) -> bool {
        !matches!(self, Uncacheable::Unreplayable(_))
    }
}

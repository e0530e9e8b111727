//! What is said of one file.

use std::path::PathBuf;

use blake3::Hash;
use bytes::Bytes;
use mirctl_checks::Diagnostic;
use mirctl_checks::review::FunctionChange;
use serde::{Deserialize, Serialize};

use crate::shell::Cause;

#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum Status {
    Unchanged,
    Updated,
    Stale,
    Refused,
    Skipped,
    Pass,
    Fail,
    Xfail,
    Xpass,
    Unsupported,
    Pending,
    Held,
    Removed,
}

impl Status {
    pub fn is_clean(self) -> bool {
        matches!(self, Status::Unchanged | Status::Pass | Status::Xfail | Status::Unsupported)
    }
}

/// Who decided what a test's checks should be.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum Author {
    /// mirctl alone.
    Mirctl,
    /// A generator found the test unchanged, so the checkout's script, which may differ, was not asked.
    Presumed,
    /// The checkout's script of this name.
    Script(String),
}

impl Author {
    /// Whether its word is enough. A test that the user names goes to the checkout's script.
    pub fn suffices(&self, is_named: bool) -> bool {
        !is_named || *self != Author::Presumed
    }

    pub fn script(&self) -> Option<&str> {
        match self {
            Author::Script(name) => Some(name),
            Author::Mirctl | Author::Presumed => None,
        }
    }
}

#[derive(Clone)]
pub struct Report {
    pub path: PathBuf,
    pub status: Status,
    pub author: Author,
    pub compiled: u32,
    pub cached: u32,
    pub diagnostics: Vec<Diagnostic>,
    pub diff: Vec<u8>,
    pub changes: Vec<FunctionChange>,
    pub change_id: Option<Hash>,
    /// The first line that regenerating changes, from 1.
    pub first_stale_line: Option<u32>,
    /// Of a stale test, until it has been reviewed and written.
    pub new_text: Option<Bytes>,
    /// FileCheck's annotated input, for a test that fails.
    pub dump: Option<Bytes>,
    /// It has a dump, which has not been loaded from the store.
    pub lacks_dump: bool,
    /// Every RUN line has been seen to pass with the new text.
    pub new_text_passes: bool,
    /// It is stale, and yet passes.
    pub passes_as_it_is: bool,
    /// A tool crashed, or could not be run to its end.
    pub is_unfinished: bool,
    /// One of LLVM's tools that the test needs is not built.
    pub lacks_tool: bool,
}

impl Report {
    pub fn new(path: PathBuf, status: Status) -> Report {
        Report {
            path,
            status,
            author: Author::Mirctl,
            compiled: 0,
            cached: 0,
            diagnostics: Vec::new(),
            diff: Vec::new(),
            changes: Vec::new(),
            change_id: None,
            first_stale_line: None,
            new_text: None,
            dump: None,
            lacks_dump: false,
            new_text_passes: false,
            passes_as_it_is: false,
            is_unfinished: false,
            lacks_tool: false,
        }
    }

    /// The report of a later request, which finds every run in the cache.
    pub fn recalled(self) -> Report {
        Report { compiled: 0, cached: self.compiled + self.cached, ..self }
    }

    /// Also counts the runs of another report on the same test. Those that both needed count once.
    pub fn with_runs_of(self, other: &Report) -> Report {
        let compiled = self.compiled + other.compiled;
        let needed = (self.compiled + self.cached).max(other.compiled + other.cached);
        Report { compiled, cached: needed.saturating_sub(compiled), ..self }
    }

    pub fn has_error(&self) -> bool {
        self.diagnostics.iter().any(Diagnostic::is_error)
    }

    /// Why it failed or was left out, for telling the files with one cause together.
    pub fn cause(&self) -> Option<Cause> {
        use Status::{Fail, Held, Refused, Skipped, Xpass};
        matches!(self.status, Fail | Held | Refused | Skipped | Xpass).then_some(())?;
        let has_error = self.has_error();
        let reasons = self.diagnostics.iter().filter(|found| found.is_error() == has_error);
        let causes = reasons.map(|reason| Cause::of(&reason.message, &self.path));
        causes.reduce(|all, next| Cause { common: all.common + "\n" + &next.common, ..all })
    }

    /// Whether it was skipped because mirctl cannot handle it, where lit or the script could.
    pub fn is_beyond_mirctl(&self) -> bool {
        self.status == Status::Skipped && self.has_error()
    }

    pub fn failure(path: PathBuf, status: Status, message: String) -> Report {
        Report { diagnostics: vec![Diagnostic::error(None, message)], ..Report::new(path, status) }
    }
}

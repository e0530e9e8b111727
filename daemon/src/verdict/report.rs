//! What is said of one file.

use std::path::PathBuf;

use blake3::Hash;
use bytes::Bytes;
use mirctl_checks::review::FunctionChange;
use mirctl_checks::{Diagnostic, Severity};
use serde::{Deserialize, Serialize};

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

#[derive(Clone)]
pub struct Report {
    pub path: PathBuf,
    pub status: Status,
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
    /// One of LLVM's tools that the test needs is not built.
    pub lacks_tool: bool,
}

impl Report {
    pub fn new(path: PathBuf, status: Status) -> Report {
        Report {
            path,
            status,
            compiled: 0,
            cached: 0,
            diagnostics: Vec::new(),
            diff: Vec::new(),
            changes: Vec::new(),
            change_id: None,
            first_stale_line: None,
            new_text: None,
            lacks_tool: false,
        }
    }

    /// Whether it was skipped because mirctl cannot handle it, where lit or the script could.
    pub fn is_beyond_mirctl(&self) -> bool {
        self.status == Status::Skipped
            && self.diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error)
    }

    pub fn failure(path: PathBuf, status: Status, message: String) -> Report {
        Report { diagnostics: vec![Diagnostic::error(None, message)], ..Report::new(path, status) }
    }
}

//! What the user is told about a test.

use serde::{Deserialize, Serialize};

/// Whether a finding stops the file from being written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Severity {
    Warning,
    Error,
}

/// One message about a test: what is wrong, and what to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnostic {
    /// 1-based, in the file on disk.
    pub line: Option<usize>,
    pub severity: Severity,
    pub message: String,
}

impl Diagnostic {
    /// A finding that stops the file from being written.
    pub fn error(line: Option<usize>, message: impl Into<String>) -> Self {
        Self { line, severity: Severity::Error, message: message.into() }
    }

    /// A finding that is only reported.
    pub fn warning(line: Option<usize>, message: impl Into<String>) -> Self {
        Self { line, severity: Severity::Warning, message: message.into() }
    }
}

/// Why a test has no plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The test is not one to regenerate.
    Skipped(Diagnostic),
    /// The test should be regenerated, and cannot be.
    Refused(Diagnostic),
}

impl Stop {
    pub(crate) fn skipped(line: Option<usize>, message: impl Into<String>) -> Self {
        Self::Skipped(Diagnostic::warning(line, message))
    }

    pub(crate) fn refused(line: Option<usize>, message: impl Into<String>) -> Self {
        Self::Refused(Diagnostic::error(line, message))
    }
}

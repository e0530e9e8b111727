//! What the user is told about a test.

use bstr::ByteSlice;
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

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// A finding that is only reported.
    pub fn warning(line: Option<usize>, message: impl Into<String>) -> Self {
        Self { line, severity: Severity::Warning, message: message.into() }
    }
}

/// The first few items, and how many more there are.
pub(crate) fn listed(items: impl IntoIterator<Item = String>) -> String {
    const SHOWN: usize = 5;
    let items: Vec<String> = items.into_iter().collect();
    match items.len() {
        count if count > SHOWN => {
            format!("{} and {} more", items[..SHOWN].join(", "), count - SHOWN)
        }
        _ => items.join(", "),
    }
}

/// The start of a name or a line, in backticks.
pub(crate) fn quoted(text: &[u8]) -> String {
    const SHOWN: usize = 120;
    let text = text.trim();
    let ellipsis = if text.len() > SHOWN { "..." } else { "" };
    format!("`{}{ellipsis}`", text[..text.len().min(SHOWN)].to_str_lossy())
}

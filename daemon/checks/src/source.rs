//! A test's text, made clean enough to feed to tools and generators.

use std::collections::BTreeMap;

use bstr::ByteSlice;

use crate::conflict::{self, SettledConflict};
use crate::text::{Scan, append};
use crate::{Diagnostic, limits};

/// The new text of some 0-based lines. `None` removes the line.
pub(crate) type LineEdits = BTreeMap<usize, Option<Vec<u8>>>;

/// A test without byte-order mark, CRLF or merge conflicts, and with a final newline.
#[derive(Debug)]
pub struct Source {
    file_name: String,
    text: Vec<u8>,
    /// The bytes on disk, when they are not `text`.
    on_disk: Option<Vec<u8>>,
    conflicts: Vec<SettledConflict>,
    /// For a text that mirctl edited, the line on disk of each of its lines.
    origins: Option<Vec<usize>>,
}

impl Source {
    /// Cleans a test. Fails if it is too large, or has a conflict that regenerating cannot settle.
    pub fn parse(file_name: &str, bytes: &[u8]) -> Result<Source, Diagnostic> {
        check_readable(bytes)?;
        let mut text = without_byte_order_mark(bytes).replace("\r\n", "\n");
        if text.last().is_some_and(|&last| last != b'\n') {
            text.push(b'\n');
        }
        let mut conflicts = Vec::new();
        if text.starts_with(b"<<<<<<<") || text.contains_str("\n<<<<<<<") {
            (text, conflicts) = conflict::settle(&text)?;
        }
        let on_disk = (text != bytes).then(|| bytes.to_vec());
        Ok(Source { file_name: file_name.to_owned(), text, on_disk, conflicts, origins: None })
    }

    /// The test with some lines replaced or removed. Messages still give the lines on disk.
    pub(crate) fn edited(&self, edits: &LineEdits) -> Self {
        let (mut text, mut origins) = (Vec::with_capacity(self.text.len()), Vec::new());
        for (index, line) in self.text.lines().enumerate() {
            if let Some(line) = edits.get(&index).map_or(Some(line), Option::as_deref) {
                append!(text, line, "\n");
                origins.push(self.line_on_disk(index + 1));
            }
        }
        let on_disk = Some(self.bytes_on_disk().to_vec());
        Self { on_disk, origins: Some(origins), ..self.with_text(text) }
    }

    /// Another clean text under the same file name.
    pub(crate) fn with_text(&self, text: Vec<u8>) -> Self {
        let file_name = self.file_name.clone();
        Self { file_name, text, on_disk: None, conflicts: Vec::new(), origins: None }
    }

    /// Whether its lines are those on disk, apart from their ends.
    pub(crate) fn has_lines_on_disk(&self) -> bool {
        self.conflicts.is_empty() && self.origins.is_none()
    }

    /// The text that tools are fed.
    pub fn text(&self) -> &[u8] {
        &self.text
    }

    /// The line on disk of a 1-based line of [`Source::text`].
    pub fn line_on_disk(&self, line_in_text: usize) -> usize {
        if let Some(origins) = &self.origins {
            return origins.get(line_in_text.wrapping_sub(1)).map_or(line_in_text, |line| *line);
        }
        let begun = self.conflicts.partition_point(|conflict| conflict.lines.start < line_in_text);
        match self.conflicts[..begun].last() {
            Some(conflict) if line_in_text <= conflict.lines.end => {
                conflict.line_on_disk + (line_in_text - conflict.lines.start)
            }
            Some(conflict) => line_in_text + conflict.removed,
            None => line_in_text,
        }
    }

    pub(crate) fn has_extension(&self, extension: &str) -> bool {
        self.file_name.rsplit_once('.').is_some_and(|(_, found)| found == extension)
    }

    /// The comment marker of the header and of the unused-prefix note.
    pub(crate) fn comment_marker(&self) -> &'static str {
        if self.has_extension("mir") || self.has_extension("txt") {
            "#"
        } else if self.has_extension("s") {
            "//"
        } else {
            ";"
        }
    }

    pub(crate) fn bytes_on_disk(&self) -> &[u8] {
        self.on_disk.as_deref().unwrap_or(&self.text)
    }

    pub(crate) fn conflicts(&self) -> &[SettledConflict] {
        &self.conflicts
    }
}

/// Fails for a test that is too large, or that LLVM's tools would misread as it was saved.
pub fn check_readable(bytes: &[u8]) -> Result<(), Diagnostic> {
    if bytes.len() > limits::FILE_BYTES {
        let message = format!("the test is over {} MiB; split it", limits::FILE_BYTES >> 20);
        return Err(Diagnostic::error(None, message));
    }
    if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
        return Err(Diagnostic::error(Some(1), "the test is in UTF-16; save it as UTF-8"));
    }
    if bytes.lines().next().is_some_and(|first| first.contains(&b'\r')) {
        let message = "its lines end in a lone carriage return; save it with LF line ends";
        return Err(Diagnostic::error(Some(1), message));
    }
    if bytes.len() > limits::LINE_BYTES
        && let Some(index) = bytes.lines().position(|line| line.len() > limits::LINE_BYTES)
    {
        let message = format!("the line is over {} MiB; shorten it", limits::LINE_BYTES >> 20);
        return Err(Diagnostic::error(Some(index + 1), message));
    }
    Ok(())
}

/// The text without a leading byte-order mark, which editors on Windows add and LLVM's tools reject.
pub fn without_byte_order_mark(bytes: &[u8]) -> &[u8] {
    bytes.maybe("\u{feff}")
}

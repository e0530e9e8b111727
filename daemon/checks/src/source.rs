//! A test's text, made clean enough to feed to tools and generators.

use std::ops::Range;

use bstr::ByteSlice;
use foldhash::HashSet;

use crate::directive::{Directive, Kind, is_separator};
use crate::text::{Scan, append};
use crate::{Diagnostic, header, limits, prefixes};

/// A test without byte-order mark, CRLF or merge conflicts, and with a final newline.
#[derive(Debug)]
pub struct Source {
    file_name: String,
    text: Vec<u8>,
    /// The bytes on disk, when they are not `text`.
    on_disk: Option<Vec<u8>>,
    conflicts: Vec<SettledConflict>,
}

/// A merge conflict among generated lines, replaced by its first side until they are regenerated.
#[derive(Debug)]
pub(crate) struct SettledConflict {
    /// The 1-based line of its first marker.
    pub line_on_disk: usize,
    /// The 0-based lines of the text that the first side takes up.
    pub lines: Range<usize>,
    /// The lines removed up to its end, those of earlier conflicts included.
    removed: usize,
    /// The prefixes of the checks on any side.
    pub prefixes: HashSet<Vec<u8>>,
}

impl Source {
    /// Cleans a test. Fails if it is too large, or has a conflict that regenerating cannot settle.
    pub fn parse(file_name: &str, bytes: &[u8]) -> Result<Source, Diagnostic> {
        check_readable(bytes)?;
        let mut text = bytes.maybe("\u{feff}").replace("\r\n", "\n");
        if text.last().is_some_and(|&last| last != b'\n') {
            text.push(b'\n');
        }
        let mut conflicts = Vec::new();
        if text.starts_with(b"<<<<<<<") || text.contains_str("\n<<<<<<<") {
            (text, conflicts) = settle_conflicts(&text)?;
        }
        let on_disk = (text != bytes).then(|| bytes.to_vec());
        Ok(Source { file_name: file_name.to_owned(), text, on_disk, conflicts })
    }

    /// The text that tools are fed.
    pub fn text(&self) -> &[u8] {
        &self.text
    }

    /// The line on disk of a 1-based line of [`Source::text`].
    pub fn line_on_disk(&self, line_in_text: usize) -> usize {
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

/// The length of a conflict marker made of `symbol`.
fn marker_length(line: &[u8], symbol: u8) -> Option<usize> {
    let (marker, rest) = line.span(|byte| byte == symbol);
    (marker.len() >= 7 && matches!(rest.first(), None | Some(b' '))).then_some(marker.len())
}

/// Tells the lines that generators write from the rest, going by the test's text alone.
pub(crate) struct GeneratedLines<'a> {
    prefixes: HashSet<&'a [u8]>,
}

impl<'a> GeneratedLines<'a> {
    pub fn of(text: &'a [u8]) -> Self {
        Self { prefixes: prefixes::named_in(text).chain([b"CHECK".as_slice()]).collect() }
    }

    pub fn knows(&self, prefix: &[u8]) -> bool {
        self.prefixes.contains(prefix)
    }

    pub fn contains(&self, line: &[u8]) -> bool {
        let is_generated = |check: Directive| {
            !matches!(check.kind, Kind::Not | Kind::Dag) && self.knows(check.prefix)
        };
        Directive::parse(line).is_some_and(is_generated)
            || is_separator(line)
            || header::is_unused_note(line)
    }
}

fn settle_conflicts(text: &[u8]) -> Result<(Vec<u8>, Vec<SettledConflict>), Diagnostic> {
    let generated = GeneratedLines::of(text);
    let has_header = header::has_generated_header(text);
    let (mut settled, mut conflicts) = (Vec::with_capacity(text.len()), Vec::new());
    let mut kept = 0;
    let mut lines = text.lines().zip(1..);
    while let Some((line, line_on_disk)) = lines.next() {
        let Some(length) = marker_length(line, b'<') else {
            append!(settled, line, "\n");
            kept += 1;
            continue;
        };
        let unsettled = |why: &str| {
            let message = format!("this merge conflict {why}; resolve it, then run again");
            Diagnostic::error(Some(line_on_disk), message)
        };
        let (start, mut on_first_side, mut prefixes) = (kept, true, HashSet::default());
        let last = loop {
            let (line, number) = lines.next().ok_or_else(|| unsettled("has no end marker"))?;
            let is_marker = |symbol| marker_length(line, symbol) == Some(length);
            if is_marker(b'>') {
                break number;
            } else if is_marker(b'|') || is_marker(b'=') {
                on_first_side = false;
            } else if !has_header || !(line.is_white() || generated.contains(line)) {
                return Err(unsettled("touches lines that are not generated"));
            } else {
                let check = Directive::parse(line).filter(Directive::has_valid_prefix);
                prefixes.extend(check.map(|check| check.prefix.to_vec()));
                if on_first_side {
                    append!(settled, line, "\n");
                    kept += 1;
                }
            }
        };
        let (lines, removed) = (start..kept, last - kept);
        conflicts.push(SettledConflict { line_on_disk, lines, removed, prefixes });
    }
    Ok((settled, conflicts))
}

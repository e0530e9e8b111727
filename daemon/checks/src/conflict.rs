//! Reads conflict markers, and settles the conflicts that enclose only generated lines.

use std::ops::Range;

use bstr::ByteSlice;
use foldhash::HashSet;

use crate::directive::{Directive, Kind, is_separator};
use crate::text::{Scan, append};
use crate::{Diagnostic, header, prefixes};

/// A merge conflict among generated lines, replaced by its first side until they are regenerated.
#[derive(Debug)]
pub struct SettledConflict {
    /// The 1-based line of its first marker.
    pub line_on_disk: usize,
    /// The 0-based lines of the text that the first side takes up.
    pub lines: Range<usize>,
    /// The lines removed up to its end, those of earlier conflicts included.
    pub removed: usize,
    /// The prefixes of the checks on any side.
    pub prefixes: HashSet<Vec<u8>>,
}

/// The length of git's conflict markers, unless an attribute makes them longer.
pub const MARKER_LENGTH: usize = 7;

/// What a line is in a text that may have merge conflicts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Outside every conflict.
    Shared,
    /// A marker line, made of this symbol.
    Marker(u8),
    Ours,
    Base,
    Theirs,
}

/// Each line, with its line end, and its role. A conflict opens at `least_length` or more `<`, and
/// its other markers have the same length.
pub fn roles(text: &[u8], least_length: usize) -> impl Iterator<Item = (Role, &[u8])> {
    let (mut region, mut length) = (Role::Shared, 0);
    text.lines_with_terminator().map(move |line| {
        let symbol = line[0];
        let (marker, label) = line.span(|byte| byte == symbol);
        let inside = region != Role::Shared;
        let fits = if inside { marker.len() == length } else { marker.len() >= least_length };
        let is_marker = fits && matches!(label, [] | [b' ' | b'\n', ..] | b"\r\n");
        region = match symbol {
            b'<' if is_marker && !inside => Role::Ours,
            b'|' if is_marker && inside => Role::Base,
            b'=' if is_marker && inside => Role::Theirs,
            b'>' if is_marker && inside => Role::Shared,
            _ => return (region, line),
        };
        length = marker.len();
        (Role::Marker(symbol), line)
    })
}

/// Tells the lines that generators write from the rest, going by the test's text alone.
pub struct GeneratedLines<'a> {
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

/// The text with the first side of each conflict. Fails if one touches what people wrote.
pub fn settle(text: &[u8]) -> Result<(Vec<u8>, Vec<SettledConflict>), Diagnostic> {
    let generated = GeneratedLines::of(text);
    let has_header = header::has_generated_header(text);
    let (mut settled, mut conflicts) = (Vec::with_capacity(text.len()), Vec::new());
    let mut kept = 0;
    let mut lines = roles(text, MARKER_LENGTH).zip(1..);
    while let Some(((role, line), line_on_disk)) = lines.next() {
        if role == Role::Shared {
            append!(settled, line);
            kept += 1;
            continue;
        }
        let unsettled = |why: &str| {
            let message = format!("this merge conflict {why}; resolve it, then run again");
            Diagnostic::error(Some(line_on_disk), message)
        };
        let (start, mut prefixes) = (kept, HashSet::default());
        let last = loop {
            let ((role, line), number) =
                lines.next().ok_or_else(|| unsettled("has no end marker"))?;
            match role {
                Role::Marker(b'>') => break number,
                Role::Marker(_) => continue,
                _ => {}
            }
            if !has_header || !(line.is_white() || generated.contains(line)) {
                return Err(unsettled("touches lines that are not generated"));
            }
            let check = Directive::parse(line).filter(Directive::has_valid_prefix);
            prefixes.extend(check.map(|check| check.prefix.to_vec()));
            if role == Role::Ours {
                append!(settled, line);
                kept += 1;
            }
        };
        let (lines, removed) = (start..kept, last - kept);
        conflicts.push(SettledConflict { line_on_disk, lines, removed, prefixes });
    }
    Ok((settled, conflicts))
}

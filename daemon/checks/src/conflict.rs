//! Merge conflicts that enclose only generated lines.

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

/// The length of a conflict marker made of `symbol`.
fn marker_length(line: &[u8], symbol: u8) -> Option<usize> {
    let (marker, rest) = line.span(|byte| byte == symbol);
    (marker.len() >= 7 && matches!(rest.first(), None | Some(b' '))).then_some(marker.len())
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

//! A three-way merge in which generated lines never conflict.

use std::sync::Arc;

use bstr::ByteSlice;
use similar::{Algorithm, DiffOp};

use crate::conflict::GeneratedLines;
use crate::directive::{Directive, is_separator};
use crate::outline::Units;
use crate::text::{Scan, append};
use crate::{Request, Source, header, plan, rewrite, run_line, without_byte_order_mark};

/// The result of [`merge`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Merged {
    pub text: Vec<u8>,
    /// How many conflicts are marked in the text.
    pub conflicts: usize,
    /// Whether the test has generated checks, which no build of the merged compiler has confirmed.
    pub needs_update: bool,
}

/// Merges two sides of a test. What people wrote is merged line by line. The generated lines below
/// each line come from the side that changed them, or from ours if both did.
pub fn merge(base: &[u8], ours: &[u8], theirs: &[u8], marker_size: usize) -> Merged {
    let marker_size = marker_size.max(1);
    let [Some(our_side), Some(their_side)] = [ours, theirs].map(Side::of) else {
        let (text, conflicts) = merge_lines([base, ours, theirs], marker_size);
        return Merged { needs_update: header::has_generated_header(&text), text, conflicts };
    };
    let base_side = Side::of(base).unwrap_or_else(|| Side::by_hand(base));
    let sides = [base_side, our_side, their_side];
    let written = sides.each_ref().map(|side| side.written.concat());
    let (merged, conflicts) = merge_lines(written.each_ref().map(Vec::as_slice), marker_size);

    let lines: Vec<&[u8]> = merged.lines_with_terminator().collect();
    let below = sides.each_ref().map(|side| side.generated_below(&lines));
    let generated = GeneratedLines::of(&merged);
    let mut text = Vec::with_capacity(ours.len());
    let add_generated = |text: &mut Vec<u8>, [base, ours, theirs]: [Option<&[u8]>; 3]| {
        let chosen = if ours == base { theirs.or(ours) } else { ours.or(theirs) };
        // One side may have removed the RUN line that some of these are for.
        let is_used = |line: &&[u8]| {
            let check = Directive::parse(line).filter(Directive::has_valid_prefix);
            check.is_none_or(|check| generated.knows(check.prefix))
        };
        text.extend(chosen.unwrap_or_default().lines_with_terminator().filter(is_used).flatten());
    };
    let mut in_conflict = false;
    for (index, line) in lines.iter().enumerate() {
        append!(text, line);
        in_conflict = is_marker(line, b'<', marker_size)
            || in_conflict && !is_marker(line, b'>', marker_size);
        if !in_conflict {
            add_generated(&mut text, below.each_ref().map(|side| side[index]));
        }
    }
    add_generated(&mut text, sides.each_ref().map(|side| Some(&side.tail[..])));
    // A check that came to lie where regenerating does not replace it would stay there for good.
    let has_strays = Side::of(&text).is_some_and(|result| result.written != lines);
    Merged { text: if has_strays { merged } else { text }, conflicts, needs_update: true }
}

fn is_marker(line: &[u8], symbol: u8, size: usize) -> bool {
    let (marker, label) = line.span(|byte| byte == symbol);
    marker.len() == size && matches!(label, b" ours\n" | b" theirs\n")
}

/// A plain merge, and its number of conflicts.
fn merge_lines(sides: [&[u8]; 3], marker_size: usize) -> (Vec<u8>, usize) {
    // A marker must not be glued to a last line that has no end.
    let is_open = sides.map(|side| side.last().is_some_and(|&last| last != b'\n'));
    let [base, ours, theirs] =
        [0, 1, 2].map(|side| [sides[side], &b"\n"[..usize::from(is_open[side])]].concat());
    let mut options = diffy::MergeOptions::new();
    options.set_conflict_marker_length(marker_size).set_conflict_style(diffy::ConflictStyle::Merge);
    match options.merge_bytes(&base, &ours, &theirs) {
        Ok(mut text) => {
            let stays_open = if is_open[1] == is_open[0] { is_open[2] } else { is_open[1] };
            text.pop_if(|_| stays_open);
            (text, 0)
        }
        Err(text) => {
            let markers =
                text.lines_with_terminator().filter(|line| is_marker(line, b'<', marker_size));
            let conflicts = markers.count();
            (text, conflicts)
        }
    }
}

/// One text of a test, split into what people wrote and what regenerating would replace.
#[derive(Default)]
struct Side {
    written: Vec<Vec<u8>>,
    /// The generated lines below each of `written`.
    generated: Vec<Vec<u8>>,
    /// Generated lines that belong at the end, whatever comes before them.
    tail: Vec<u8>,
}

impl Side {
    fn by_hand(text: &[u8]) -> Self {
        let written: Vec<_> = text.lines().map(|line| [line, b"\n"].concat()).collect();
        Self { generated: vec![Vec::new(); written.len()], written, tail: Vec::new() }
    }

    /// `None` unless the test is a generated one, with no conflict marked in it.
    fn of(text: &[u8]) -> Option<Self> {
        let first_line = text.first_line().0;
        let name = match without_byte_order_mark(first_line)
            .first()
            .filter(|_| header::script(first_line).is_some())?
        {
            b'/' => "test.s",
            b'#' if first_line.contains_str("update_mc_") => "test.txt",
            b'#' => "test.mir",
            _ => "test.ll",
        };
        let source =
            Source::parse(name, text).ok().filter(|source| source.conflicts().is_empty())?;
        let run_lines = run_line::as_written(source.text());
        let plan = plan(Arc::new(source), &run_lines, &Request::default()).ok()?;
        let draft = plan.draft_without_output().ok()?;
        let mut side = Self::default();
        let text = plan.source.text();
        for (line, whole) in rewrite::all_lines(text).zip(text.lines_with_terminator()) {
            let is_generated = match plan.prefixes.check(line.text) {
                Some(check) => plan.generator.writes.contains(&check.kind),
                None => {
                    line.text.is_empty()
                        || is_separator(line.text)
                        || header::is_unused_note(line.text)
                }
            };
            match side.generated.last_mut().filter(|_| is_generated && !draft.is_kept(line.index)) {
                Some(below) => append!(below, whole),
                None => {
                    side.written.push(whole.to_vec());
                    side.generated.push(Vec::new());
                }
            }
        }
        if plan.generator.units != Units::Instructions {
            side.tail = std::mem::take(side.generated.last_mut()?);
        }
        Some(side)
    }

    /// For each merged line that this side has, the generated lines below it.
    fn generated_below(&self, merged: &[&[u8]]) -> Vec<Option<&[u8]>> {
        let written: Vec<&[u8]> = self.written.iter().map(Vec::as_slice).collect();
        let mut below = vec![None; merged.len()];
        for step in similar::capture_diff_slices(Algorithm::Patience, &written, merged) {
            if let DiffOp::Equal { old_index, new_index, len } = step {
                (0..len).for_each(|at| {
                    below[new_index + at] = Some(&self.generated[old_index + at][..])
                });
            }
        }
        below
    }
}

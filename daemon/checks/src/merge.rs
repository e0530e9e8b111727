//! A three-way merge in which generated lines never conflict.

use bstr::ByteSlice;
use foldhash::HashSet;
use similar::{Algorithm, DiffOp};

use crate::conflict::{self, GeneratedLines, Role};
use crate::directive::{Directive, Kind, is_separator};
use crate::outline::Units;
use crate::text::{Scan, append};
use crate::{Diagnostic, Hints, MergeHints, Plan, guard, header, rewrite, without_byte_order_mark};

/// The result of [`merge`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Merged {
    pub text: Vec<u8>,
    /// How many conflicts are marked in the text.
    pub conflicts: usize,
    /// Whether the test has generated checks, which no build of the merged compiler has confirmed.
    pub needs_update: bool,
    /// What a side checked, and nothing does until the test is regenerated.
    pub warnings: Vec<String>,
}

/// Merges two sides of a test. What people wrote is merged line by line. The generated lines below
/// each line come from the side that changed them, or from ours if both did. Inside a conflict,
/// each side keeps its own.
pub fn merge(base: &[u8], ours: &[u8], theirs: &[u8], marker_size: usize) -> Merged {
    let (format, texts) = FileFormat::split([base, ours, theirs]);
    let [base, ours, theirs] = texts.each_ref().map(Vec::as_slice);
    let sides = Side::of(ours).zip(Side::of(theirs)).map(|(ours, theirs)| {
        [Side::of(base).unwrap_or_else(|| Side::hand_written(base)), ours, theirs]
    });
    let judged = sides.as_ref().map(|sides| merge_tests(sides, marker_size)).and_then(|lines| {
        let findings = judge(&lines, [base, ours, theirs]);
        (!findings.iter().any(Diagnostic::is_error)).then_some((lines, findings))
    });
    // A plain merge may have more conflicts, but loses nothing.
    let (lines, findings) =
        judged.unwrap_or_else(|| (merge_lines([base, ours, theirs], marker_size), Vec::new()));
    let mut warnings: Vec<_> = findings.into_iter().map(|finding| finding.message).collect();
    warnings.dedup();
    let conflicts = lines.iter().filter(|line| line.role == Role::Marker(b'<')).count();
    let text = format.apply(text_of(&lines), conflicts > 0);
    Merged {
        needs_update: sides.is_some() || header::has_generated_header(&text),
        text,
        conflicts,
        warnings,
    }
}

/// What the guard finds between each side and the merged text, with conflicts resolved for that side.
fn judge(lines: &[MergedLine], [base, ours, theirs]: [&[u8]; 3]) -> Vec<Diagnostic> {
    let sides = [(Role::Ours, ours, theirs), (Role::Theirs, theirs, ours)];
    let findings = sides.map(|(role, side, other_side)| {
        let resolved = text_of(lines.iter().filter(|line| line.is_on(role)));
        guard(
            side,
            &resolved,
            &Hints { merge: Some(MergeHints { base, other_side }), ..Hints::default() },
        )
    });
    findings.concat()
}

/// A line of the merged text.
struct MergedLine {
    role: Role,
    text: Vec<u8>,
    is_generated: bool,
}

impl MergedLine {
    /// Whether the line remains when every conflict is resolved for `side`.
    fn is_on(&self, side: Role) -> bool {
        self.role == Role::Shared || self.role == side
    }
}

fn text_of<'a>(lines: impl IntoIterator<Item = &'a MergedLine>) -> Vec<u8> {
    bstr::concat(lines.into_iter().map(|line| &line.text))
}

/// The usual three-way merge of texts whose last lines have a line end.
fn merge_lines(sides: [&[u8]; 3], marker_size: usize) -> Vec<MergedLine> {
    // Until they are read, the markers are longer than any line that looks like one.
    let lookalikes = sides.iter().flat_map(|side| side.lines());
    let longest = lookalikes.map(|line| line.span(|byte| b"<|=>".contains(&byte)).0.len()).max();
    let length = longest.unwrap_or(0) + 1;
    let mut options = diffy::MergeOptions::new();
    options.set_conflict_marker_length(length).set_conflict_style(diffy::ConflictStyle::Merge);
    let (Ok(text) | Err(text)) = options.merge_bytes(sides[0], sides[1], sides[2]);
    let line = |(role, line): (Role, &[u8])| {
        let text = match role {
            Role::Marker(symbol) => [&vec![symbol; marker_size.max(1)], &line[length..]].concat(),
            _ => line.to_vec(),
        };
        MergedLine { role, text, is_generated: false }
    };
    conflict::roles(&text, length).map(line).collect()
}

/// Merges what people wrote, then puts the generated lines back.
fn merge_tests(sides: &[Side; 3], marker_size: usize) -> Vec<MergedLine> {
    let written = sides.each_ref().map(|side| side.written.concat());
    let written = merge_lines(written.each_ref().map(Vec::as_slice), marker_size);
    let [base, ours, theirs] = sides;
    let below = [(base, Role::Ours), (ours, Role::Ours), (theirs, Role::Theirs)]
        .map(|(side, role)| side.generated_below(&written, role));

    let written_text = text_of(&written);
    let generated = GeneratedLines::of(&written_text);
    let add_generated = |lines: &mut Vec<MergedLine>, role, text: &[u8]| {
        // One side may have removed the RUN line that some of these are for.
        let is_used = |line: &&[u8]| {
            let check = Directive::parse(line).filter(Directive::has_valid_prefix);
            check.is_none_or(|check| generated.knows(check.prefix))
        };
        let used = text.lines_with_terminator().filter(is_used);
        lines.extend(used.map(|line| MergedLine { role, text: line.to_vec(), is_generated: true }));
    };
    let mut lines = Vec::new();
    for (index, line) in written.into_iter().enumerate() {
        let role = line.role;
        lines.push(line);
        let [base, ours, theirs] = below.each_ref().map(|side| side[index]);
        let choices = match role {
            Role::Shared => [base, ours, theirs],
            _ => [None, ours, theirs],
        };
        add_generated(&mut lines, role, &choose_generated(choices));
    }
    let tail = choose_generated(sides.each_ref().map(|side| Some(&side.tail[..])));
    add_generated(&mut lines, Role::Shared, &tail);
    for side in [Role::Ours, Role::Theirs] {
        remove_stranded_checks(&mut lines, side);
    }
    lines
}

/// The generated lines for one place, given those of each side that has the place.
fn choose_generated([base, ours, theirs]: [Option<&[u8]>; 3]) -> Vec<u8> {
    let (Some(ours), Some(theirs)) = (ours, theirs) else {
        return ours.or(theirs).unwrap_or_default().to_vec();
    };
    if Some(ours) == base {
        return theirs.to_vec();
    }
    // A block that only they added is all that checks their new function or RUN line.
    let known: HashSet<&[u8]> =
        [base.unwrap_or_default(), ours].iter().flat_map(|s| s.lines_with_terminator()).collect();
    let (mut chosen, mut in_new_block) = (ours.to_vec(), false);
    for line in theirs.lines_with_terminator() {
        if Directive::parse(line).is_some_and(|check| check.kind == Kind::Label) {
            in_new_block = !known.contains(line);
        }
        if in_new_block {
            append!(chosen, line);
        }
    }
    chosen
}

/// Removes the generated lines that ended up where regenerating would not replace them, such as
/// below the other side's `UTC_ARGS: --disable`. They would stay there for good.
fn remove_stranded_checks(lines: &mut Vec<MergedLine>, side: Role) {
    let resolved = text_of(lines.iter().filter(|line| line.is_on(side)));
    let Some((is_replaced, _)) = replaced_lines(&resolved) else { return };
    let mut is_replaced = is_replaced.into_iter();
    lines
        .retain(|line| !line.is_on(side) || is_replaced.next() == Some(true) || !line.is_generated);
}

/// For each line of a test, whether regenerating would replace it; and what its checks are about.
/// `None` unless the test is a generated one, with no conflict marked in it.
fn replaced_lines(text: &[u8]) -> Option<(Vec<bool>, Units)> {
    let plan = Plan::of_text(text)?;
    let draft = plan.draft_without_output().ok()?;
    let is_replaced = rewrite::all_lines(plan.source.text()).map(|line| {
        let is_generated = match plan.prefixes.check(line.text) {
            Some(check) => plan.writes(check.kind),
            None => {
                line.text.is_empty() || is_separator(line.text) || header::is_unused_note(line.text)
            }
        };
        is_generated && !draft.is_kept(line.index)
    });
    Some((is_replaced.collect(), plan.generator.units))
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
    fn hand_written(text: &[u8]) -> Self {
        let written: Vec<_> = text.lines_with_terminator().map(<[u8]>::to_vec).collect();
        Self { generated: vec![Vec::new(); written.len()], written, tail: Vec::new() }
    }

    /// `None` unless the test is a generated one, with no conflict marked in it.
    fn of(text: &[u8]) -> Option<Self> {
        let (is_replaced, units) = replaced_lines(text)?;
        let mut side = Self::default();
        for (line, is_replaced) in text.lines_with_terminator().zip(is_replaced) {
            match side.generated.last_mut().filter(|_| is_replaced) {
                Some(below) => append!(below, line),
                None => {
                    side.written.push(line.to_vec());
                    side.generated.push(Vec::new());
                }
            }
        }
        if units != Units::Instructions {
            side.tail = std::mem::take(side.generated.last_mut()?);
        }
        Some(side)
    }

    /// For each merged line that this side has, the generated lines below it. Of a conflict, only
    /// the lines with `role` are compared.
    fn generated_below(&self, merged: &[MergedLine], role: Role) -> Vec<Option<&[u8]>> {
        let written: Vec<&[u8]> = self.written.iter().map(Vec::as_slice).collect();
        let resolved = merged.iter().enumerate().filter(|(_, line)| line.is_on(role));
        let (indices, resolved): (Vec<usize>, Vec<&[u8]>) =
            resolved.map(|(index, line)| (index, &line.text[..])).unzip();
        let mut below = vec![None; merged.len()];
        for step in similar::capture_diff_slices(Algorithm::Patience, &written, &resolved) {
            if let DiffOp::Equal { old_index, new_index, len } = step {
                for at in 0..len {
                    below[indices[new_index + at]] = Some(&self.generated[old_index + at][..]);
                }
            }
        }
        below
    }
}

/// How a file is saved. It is merged apart from the lines, so that a side which changed only this
/// conflicts with nothing.
struct FileFormat {
    has_byte_order_mark: bool,
    has_crlf: bool,
    lacks_final_newline: bool,
}

impl FileFormat {
    /// The merged format, and each side as plain LF-ended lines. If a side mixes LF and CRLF, line
    /// ends count as part of the lines.
    fn split(sides: [&[u8]; 3]) -> (Self, [Vec<u8>; 3]) {
        let line_ends =
            |side: &[u8]| (side.find_iter("\r\n").count(), side.find_iter("\n").count());
        let is_mixed = sides.map(line_ends).iter().any(|&(crlf, all)| crlf > 0 && crlf < all);
        let merged = |has: &dyn Fn(&[u8]) -> bool| {
            let [base, ours, theirs] = sides.map(has);
            if ours == base { theirs } else { ours }
        };
        let lacks_final_newline = |side: &[u8]| side.last().is_some_and(|&last| last != b'\n');
        let format = Self {
            has_byte_order_mark: merged(&|side| without_byte_order_mark(side).len() < side.len()),
            has_crlf: !is_mixed && merged(&|side| side.contains_str("\r\n")),
            lacks_final_newline: merged(&lacks_final_newline),
        };
        let plain = sides.map(|side| {
            let side = without_byte_order_mark(side);
            let mut text = if is_mixed { side.to_vec() } else { side.replace("\r\n", "\n") };
            text.extend(lacks_final_newline(side).then_some(b'\n'));
            text
        });
        (format, plain)
    }

    fn apply(&self, mut text: Vec<u8>, has_conflicts: bool) -> Vec<u8> {
        text.pop_if(|_| self.lacks_final_newline && !has_conflicts);
        if self.has_crlf {
            text = text.replace("\n", "\r\n");
        }
        // Git and editors look for a marker at the very start of its line.
        if self.has_byte_order_mark && !(has_conflicts && text.starts_with(b"<")) {
            text.splice(..0, "\u{feff}".bytes());
        }
        text
    }
}

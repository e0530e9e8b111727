//! Tells a reviewer what changed between two texts of a test, or two compilers' outputs.

mod comparison;
mod figures;
mod instruction;
mod renaming;
mod stack;

use std::cmp::Reverse;

use bstr::ByteSlice;
pub use comparison::{ChangedFunction, Comparison, Figure, compare};
pub use figures::Metric;
use foldhash::{HashMap, HashSet};
use renaming::Comparer;
use serde::{Deserialize, Serialize};

use crate::blocks::{Block, Blocks};
use crate::directive::Kind;
use crate::outline::{Units, outline};
use crate::text::{Scan, append};
use crate::{RunLine, generators, header, prefixes, run_line, without_byte_order_mark};

/// How much a change to a function's checks matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChangeKind {
    /// The same instructions pass the same values in other registers.
    Renamed,
    /// The same instructions come in another order, perhaps with other registers.
    Reordered,
    Real,
}

/// The change to what some RUN lines check of one function.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FunctionChange {
    /// Empty for checks outside any function.
    pub function: String,
    pub prefix: String,
    pub kind: ChangeKind,
    /// Opcodes with how many more there are of each, most first.
    pub added: Vec<(String, u32)>,
    pub removed: Vec<(String, u32)>,
}

/// One text of a test.
struct Revision<'a> {
    blocks: Blocks<'a>,
    /// The prefixes of each RUN line that has FileCheck.
    runs: Vec<Vec<String>>,
    comparer: Comparer,
}

impl<'a> Revision<'a> {
    fn of(text: &'a [u8], units: Units) -> Self {
        let run_lines = run_line::as_written(text);
        let mut runs: Vec<_> = run_lines.iter().flat_map(RunLine::prefixes).collect();
        let mut known: HashSet<Vec<u8>> =
            runs.iter().flatten().map(|name| name.clone().into()).collect();
        // A prefix that a substitution brings in stands for a RUN line of its own.
        for name in prefixes::named_in(text).filter(|name| known.insert(name.to_vec())) {
            runs.push(vec![name.to_str_lossy().into_owned()]);
        }
        let blocks = Blocks::of(text, units, |prefix| known.contains(prefix));
        Self { blocks, runs, comparer: Comparer::for_run_lines(&run_lines) }
    }

    fn under(&self, unit: &[u8], run: &[String]) -> Vec<&Block<'a>> {
        let is_used = |block: &&Block| run.iter().any(|name| name.as_bytes() == block.prefix);
        self.blocks.of_unit(unit).iter().filter(is_used).collect()
    }
}

fn units_of(text: &[u8]) -> Units {
    let generator = header::script(text.first_line().0).and_then(generators::of_script);
    generator.map_or(Units::Functions, |generator| generator.units)
}

fn patterns<'a>(blocks: &[&Block<'a>]) -> Vec<&'a [u8]> {
    let checks = blocks.iter().flat_map(|block| &block.checks);
    checks.filter(|check| check.kind != Kind::Label).map(|check| check.pattern).collect()
}

/// What changed in each function. Checks are compared RUN line by RUN line, so that those which
/// only move to another prefix are no change.
pub fn stat(old: &[u8], new: &[u8]) -> Vec<FunctionChange> {
    let units = units_of(new);
    let (old, new) = (Revision::of(old, units), Revision::of(new, units));
    let old_runs = if old.runs.len() == new.runs.len() { &old.runs } else { &new.runs };
    let dropped = old.blocks.units().filter(|(unit, _)| new.blocks.of_unit(unit).is_empty());
    let mut changes = Vec::new();
    for (unit, _) in new.blocks.units().chain(dropped) {
        let mut compared = HashSet::default();
        for (old_run, new_run) in old_runs.iter().zip(&new.runs) {
            let sides = [old.under(unit, old_run), new.under(unit, new_run)];
            let names =
                sides.each_ref().map(|side| bstr::join(",", side.iter().map(|block| block.prefix)));
            if !compared.insert(names.clone()) {
                continue;
            }
            let [before, after] = sides.map(|side| patterns(&side));
            if before == after {
                continue;
            }
            let kind = new.comparer.classify(&before, &after);
            let counts_opcodes = kind == ChangeKind::Real && units != Units::WholeFile;
            let [added, removed] =
                if counts_opcodes { opcode_changes(&before, &after) } else { Default::default() };
            let prefix = names[usize::from(!names[1].is_empty())].to_str_lossy().into_owned();
            let function = unit.to_str_lossy().into_owned();
            changes.push(FunctionChange { function, prefix, kind, added, removed });
        }
    }
    changes
}

/// The opcodes that became more frequent, and those that became less so.
fn opcode_changes(before: &[&[u8]], after: &[&[u8]]) -> [Vec<(String, u32)>; 2] {
    let mut growth: HashMap<&[u8], i64> = HashMap::default();
    for (lines, step) in [(before, -1), (after, 1)] {
        for opcode in lines.iter().filter_map(|line| instruction::opcode(line)) {
            *growth.entry(opcode).or_default() += step;
        }
    }
    [1, -1].map(|sign| {
        let counted = growth.iter().filter_map(|(opcode, growth)| {
            let count = u32::try_from(growth * sign).ok().filter(|&count| count > 0)?;
            Some((opcode.to_str_lossy().into_owned(), count))
        });
        let mut counted: Vec<_> = counted.collect();
        counted.sort_by_cached_key(|(opcode, count)| (Reverse(*count), opcode.clone()));
        counted
    })
}

/// `new`, but with each block of checks that only renames registers left as it is in `old`.
pub fn without_renaming(old: &[u8], new: &[u8]) -> Vec<u8> {
    let old_lines: Vec<_> = old.lines_with_terminator().collect();
    let mut lines: Vec<_> = new.lines_with_terminator().collect();
    let units = units_of(new);
    let (old, new) = (Revision::of(old, units), Revision::of(new, units));
    for (unit, blocks) in new.blocks.units() {
        for block in blocks {
            let earlier = old.blocks.of_unit(unit).iter().find(|old| old.prefix == block.prefix);
            let Some(earlier) = earlier else { continue };
            if earlier.checks.len() == block.checks.len()
                && new.comparer.is_renaming(&patterns(&[earlier]), &patterns(&[block]))
            {
                let pairs = earlier.checks.iter().zip(&block.checks);
                for (was, is) in pairs.filter(|(_, is)| is.kind != Kind::Label) {
                    lines[is.index] = old_lines[was.index];
                }
            }
        }
    }
    lines.concat()
}

/// The name of the function at a 1-based line of `old`, and `old` with only that function as it
/// is in `new`.
pub fn only_function(old: &[u8], new: &[u8], line: usize) -> Option<(String, Vec<u8>)> {
    let old = without_byte_order_mark(old);
    let name = outline(old, Units::Functions).nth(line.checked_sub(1)?)?.unit?;
    // A function can have several parts: IR and MIR, or checks at the end of the test.
    let parts = |text| {
        let entries = outline(text, Units::Functions).filter(|entry| entry.unit == Some(name));
        let indices: Vec<usize> = entries.map(|entry| entry.index).collect();
        let parts = indices.chunk_by(|above, below| above + 1 == *below);
        parts.map(|part| part[0]..part[0] + part.len()).collect::<Vec<_>>()
    };
    let (old_parts, new_parts) = (parts(old), parts(new));
    if old_parts.len() != new_parts.len() {
        return None;
    }
    let old_lines: Vec<_> = old.lines_with_terminator().collect();
    let new_lines: Vec<_> = new.lines().collect();
    let line_end = if old_lines[0].ends_with(b"\r\n") { "\r\n" } else { "\n" };
    let (mut text, mut copied) = (Vec::with_capacity(old.len()), 0);
    // Without the header, the new checks would count as hand-written from now on.
    if !header::has_generated_header(old) && header::has_generated_header(new) {
        append!(text, new_lines[0], line_end);
    }
    for (old_part, new_part) in old_parts.into_iter().zip(new_parts) {
        append!(text, old_lines[copied..old_part.start].concat());
        new_lines[new_part].iter().for_each(|line| append!(text, line, line_end));
        copied = old_part.end;
    }
    append!(text, old_lines[copied..].concat());
    Some((name.to_str_lossy().into_owned(), text))
}

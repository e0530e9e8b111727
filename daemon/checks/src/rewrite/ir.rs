//! Where checks go in a test written in IR.

use bstr::ByteSlice;
use foldhash::HashSet;

use super::Reader;
use crate::draft::{Cause, Draft, Gap, Line, put};
use crate::outline::{defined_function, split_definition};
use crate::prefixes::{PrefixId, Prefixes};
use crate::table::{Body, Missing, Pick, Table};
use crate::text::{Scan, is_digit, is_name, is_space};
use crate::{Diagnostic, Plan};

/// The function that a `define` line begins, if its name is one the scripts can check.
pub fn function_name(line: &[u8]) -> Option<&[u8]> {
    name_before_arguments(split_definition(line)?.1)
}

/// The name in `name(` or `"name"(`.
pub fn name_before_arguments(text: &[u8]) -> Option<&[u8]> {
    let (name, rest) = text.maybe("\"").span1(is_name)?;
    rest.maybe("\"").past(is_space).after("(").map(|_| name)
}

pub fn is_comment(line: &[u8]) -> bool {
    line.past(is_space).starts_with(b";")
}

/// Whether a line inside a function is an old check or separator.
#[inline]
pub fn is_generated(prefixes: &Prefixes, line: &[u8]) -> bool {
    matches!(line.past(is_space), b";" | b";.") || prefixes.own(line)
}

/// Handles a line between a `define` and its checks, where comments stay and blank lines go.
/// False if the checks belong before this line.
fn pass_preamble(prefixes: &Prefixes, line: Line, draft: &mut Draft) -> bool {
    let is_remark = is_comment(line.text) && !prefixes.own(line.text);
    if is_remark {
        draft.keep(line);
    }
    is_remark || line.text.is_empty()
}

/// Where in a test checks can go.
pub enum Slot<'a> {
    /// Above the first function, which is where checks for globals go.
    AboveFunctions,
    /// At the top of this function's body.
    Function(&'a [u8]),
}

/// How a generator copies the lines of a test.
#[derive(Clone, Copy, PartialEq)]
pub enum Copying {
    Verbatim,
    /// With uniform indentation, and without the old checks for globals.
    Tidied,
}

/// Copies the test without the old checks in its functions, and calls `write_checks` at each slot.
pub fn with_checks_inline(
    plan: &Plan,
    reader: &mut Reader,
    copying: Copying,
    draft: &mut Draft,
    mut write_checks: impl FnMut(Slot, &Reader, &mut Draft),
) -> Result<(), Diagnostic> {
    let prefixes = &plan.prefixes;
    let (mut in_function, mut awaiting_checks) = (false, None);
    let (mut has_met_function, mut is_dropped) = (false, false);
    while let Some(line) = reader.next(draft)? {
        if let Some(function) = awaiting_checks {
            if pass_preamble(prefixes, line, draft) {
                continue;
            }
            write_checks(Slot::Function(function), reader, draft);
            awaiting_checks = None;
        }
        let code = line.text.past(is_space);
        if in_function {
            is_dropped = is_generated(prefixes, line.text);
            in_function = code != b"}";
        } else {
            let name = function_name(line.text);
            if name.is_some() && !std::mem::replace(&mut has_met_function, true) {
                write_checks(Slot::AboveFunctions, reader, draft);
            }
            awaiting_checks = name.filter(|name| reader.options.selects(name));
            in_function = awaiting_checks.is_some();
            if let Some(quoted_name) = defined_function(line.text).filter(|_| name.is_none()) {
                let gap = |run| Gap { unit: quoted_name.to_vec(), run, cause: Cause::NotInOutput };
                draft.gaps.extend((0..plan.lines.len()).map(gap));
            }
            let is_for_global = is_dropped || code.contains(&b'@') || code.contains_str("[[");
            is_dropped = copying == Copying::Tidied
                && (code == b";." || is_for_global && prefixes.own(line.text));
        }
        match copying {
            _ if is_dropped => {}
            Copying::Verbatim => draft.keep(line),
            Copying::Tidied => {
                let is_nested = code.starts_with(b"#dbg_")
                    || reader.options.version > 6 && is_switch_case(code);
                let indent = match code.len() < line.text.len() {
                    true if is_nested => "    ",
                    true => "  ",
                    false => "",
                };
                draft.keep_indented(line, indent, code);
            }
        }
    }
    Ok(())
}

fn is_switch_case(code: &[u8]) -> bool {
    let target =
        || code.after("i")?.past1(is_digit)?.after(" ")?.past1(is_digit)?.after(", label %");
    target().is_some()
}

/// Copies the test without any of its checks.
pub fn without_checks(
    plan: &Plan,
    reader: &mut Reader,
    draft: &mut Draft,
) -> Result<(), Diagnostic> {
    while let Some(line) = reader.next(draft)? {
        if !(is_comment(line.text) && is_generated(&plan.prefixes, line.text)) {
            draft.keep(line);
        }
    }
    Ok(())
}

/// Appends the checks of every function in the output, prefix by prefix.
pub fn append_checks<B: Body>(
    table: &Table<B>,
    runs: &[(usize, &[PrefixId])],
    marker: &str,
    draft: &mut Draft,
    mut write_block: impl FnMut(&[u8], &Pick<B>, &mut Draft),
) {
    let mut written = HashSet::default();
    for &(run, prefixes) in runs {
        for alone in prefixes.chunks(1) {
            for function in table.functions_of(alone[0]) {
                if written.contains(&(function, alone)) {
                    continue;
                }
                if !written.is_empty() {
                    put!(draft, marker);
                }
                for pick in table.pick(function, &[(run, alone)], Missing::Disqualifies, draft) {
                    write_block(function, &pick, draft);
                    written.insert((function, alone));
                }
            }
        }
    }
}

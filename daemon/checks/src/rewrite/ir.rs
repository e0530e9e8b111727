//! Where checks go in a test written in IR.

use foldhash::HashSet;

use super::Reader;
use crate::draft::{Cause, Draft, Gap, Line, put};
use crate::outline::{defined_function, split_definition};
use crate::prefixes::{PrefixId, Prefixes};
use crate::table::{Body, Missing, Pick, Table};
use crate::text::{Scan, is_name, is_space};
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
pub fn pass_preamble(prefixes: &Prefixes, line: Line, draft: &mut Draft) -> bool {
    let is_remark = is_comment(line.text) && !prefixes.own(line.text);
    if is_remark {
        draft.keep(line);
    }
    is_remark || line.text.is_empty()
}

/// Copies the test, calling `write_checks` at the top of each function.
pub fn with_checks_inline(
    plan: &Plan,
    reader: &mut Reader,
    draft: &mut Draft,
    mut write_checks: impl FnMut(&[u8], &mut Draft),
) -> Result<(), Diagnostic> {
    let (mut in_function, mut awaiting_checks) = (false, None);
    while let Some(line) = reader.next(draft)? {
        if let Some(function) = awaiting_checks {
            if pass_preamble(&plan.prefixes, line, draft) {
                continue;
            }
            write_checks(function, draft);
            awaiting_checks = None;
        }
        if in_function {
            if !is_generated(&plan.prefixes, line.text) {
                draft.keep(line);
                in_function = line.text.past(is_space) != b"}";
            }
            continue;
        }
        draft.keep(line);
        let name = function_name(line.text);
        awaiting_checks = name.filter(|name| reader.options.selects(name));
        in_function = awaiting_checks.is_some();
        if let Some(odd_name) = defined_function(line.text).filter(|_| name.is_none()) {
            let gap = |run| Gap { unit: odd_name.to_vec(), run, cause: Cause::NotInOutput };
            draft.gaps.extend((0..plan.lines.len()).map(gap));
        }
    }
    Ok(())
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

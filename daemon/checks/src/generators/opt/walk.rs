//! The IR generator's passes over the old text.

use bstr::ByteSlice;
use foldhash::HashMap;

use super::Writer;
use super::globals::BEFORE_FUNCTIONS;
use crate::directive::{Directive, Kind};
use crate::draft::Draft;
use crate::prefixes::PrefixId;
use crate::rewrite::ir::{
    function_name, is_comment, is_generated, name_before_arguments, pass_preamble,
};
use crate::rewrite::{self, Reader};
use crate::table::{self, Missing, Table};
use crate::text::{Scan, is_digit, is_space};
use crate::{Diagnostic, Plan};

/// The patterns of the old checks of each function and prefix, without its label and signature.
pub type OldChecks<'a> = HashMap<(&'a [u8], PrefixId), Vec<&'a [u8]>>;

pub fn old_checks(plan: &Plan) -> OldChecks<'_> {
    let mut blocks = OldChecks::default();
    let mut open = None;
    for line in rewrite::lines_without_note(plan.source.text()) {
        let check = Directive::parse(line.text).filter(|_| is_comment(line.text));
        let Some((check, prefix)) =
            check.and_then(|check| Some((check, plan.prefixes.id(check.prefix)?)))
        else {
            open = None;
            continue;
        };
        open = open.filter(|&(_, of_block)| of_block == prefix);
        match (check.kind, open) {
            (Kind::Label, _) => {
                let pattern = check.pattern();
                let name =
                    pattern.after("@").and_then(name_before_arguments).or(function_name(pattern));
                open = name.map(|name| (name, prefix));
                blocks.extend(open.map(|key| (key, Vec::new())));
            }
            (Kind::Same, _) | (_, None) => {}
            (_, Some(key)) => blocks.entry(key).or_default().push(check.pattern()),
        }
    }
    blocks
}

/// Copies the test with uniform indentation, and puts checks in and above its functions.
pub fn with_checks_inline(
    writer: &mut Writer,
    table: &Table<super::IrFunction>,
    reader: &mut Reader,
    draft: &mut Draft,
) -> Result<(), Diagnostic> {
    let prefixes = &writer.plan.prefixes;
    let runs = table::numbered(&prefixes.of_run);
    let (mut in_function, mut awaiting_checks) = (false, None);
    let (mut has_met_function, mut dropped_previous) = (false, false);
    while let Some(line) = reader.next(draft)? {
        if let Some(function) = awaiting_checks {
            if pass_preamble(prefixes, line, draft) {
                continue;
            }
            for pick in table.pick(function, &runs, Missing::Disqualifies, draft) {
                writer.write_function(
                    function,
                    &pick,
                    reader.options.preserve_names,
                    reader,
                    draft,
                );
            }
            awaiting_checks = None;
        }
        let (name, code) = (function_name(line.text), line.text.past(is_space));
        if name.is_some() && !std::mem::replace(&mut has_met_function, true) {
            writer.write_globals(BEFORE_FUNCTIONS, reader, draft);
        }
        dropped_previous = if in_function {
            is_generated(prefixes, line.text)
        } else {
            let is_global_check =
                || dropped_previous || code.contains(&b'@') || code.contains_str("[[");
            code == b";." || prefixes.own(line.text) && is_global_check()
        };
        if !dropped_previous {
            let is_nested =
                code.starts_with(b"#dbg_") || reader.options.version > 6 && is_switch_case(code);
            let indent = match code.len() < line.text.len() {
                true if is_nested => "    ",
                true => "  ",
                false => "",
            };
            draft.keep_indented(line, indent, code);
        }
        if in_function {
            in_function = code != b"}";
        } else {
            awaiting_checks = name.filter(|name| reader.options.selects(name));
            in_function = awaiting_checks.is_some();
        }
    }
    Ok(())
}

fn is_switch_case(code: &[u8]) -> bool {
    let target =
        || code.after("i")?.past1(is_digit)?.after(" ")?.past1(is_digit)?.after(", label %");
    target().is_some()
}

//! Reads a test's old IR checks, whose variable names the new ones reuse.

use foldhash::HashMap;

use crate::directive::{Directive, Kind};
use crate::prefixes::PrefixId;
use crate::rewrite::ir::{function_name, is_comment, name_before_arguments};
use crate::text::Scan;
use crate::{Plan, rewrite};

/// The patterns of the old checks of each function and prefix, without its label and signature.
pub type OldChecks<'a> = HashMap<(&'a [u8], PrefixId), Vec<&'a [u8]>>;

pub fn read(plan: &Plan) -> OldChecks<'_> {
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

//! Checks for a module's globals, attribute groups and metadata.
//!
//! The algorithms are those of `build_global_values_dictionary`, `add_global_checks` and
//! `filter_globals_according_to_preference` in LLVM's `UpdateTestChecks/common.py`.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::values::Wanted;
use super::{IrWriter, tidy};
use crate::draft::{Draft, put};
use crate::options::Globals;
use crate::output::ir::{self, GlobalLine, Section};
use crate::prefixes::PrefixId;
use crate::rewrite::Reader;
use crate::text::{Scan, is_digit};

pub const BEFORE_FUNCTIONS: [Section; 2] = [Section::NumberedGlobals, Section::NamedGlobals];
pub const AFTER_FUNCTIONS: [Section; 2] = [Section::Attributes, Section::Metadata];

/// The top-level definitions of each prefix. `None` where its runs disagree.
#[derive(Default)]
pub struct Definitions<'a>(HashMap<(PrefixId, Section), Option<Rc<[GlobalLine<'a>]>>>);

impl<'a> Definitions<'a> {
    pub fn record(&mut self, prefixes: &[PrefixId], output: &'a [u8]) {
        let mut sections = ir::globals(output);
        for section in BEFORE_FUNCTIONS.into_iter().chain(AFTER_FUNCTIONS) {
            let lines = Some(Rc::from(std::mem::take(&mut sections[section as usize])));
            for prefix in prefixes {
                let known = self.0.entry((*prefix, section)).or_insert_with(|| lines.clone());
                if *known != lines {
                    // The script lets a run's last prefix take the run's own lines.
                    *known = lines.clone().filter(|_| prefixes.last() == Some(prefix));
                }
            }
        }
    }
}

/// Checks with their offsets in the output, waiting to be written in that order.
type Pending = Vec<(usize, Vec<u8>)>;

fn flush(pending: &mut Pending, draft: &mut Draft) {
    if !pending.is_empty() {
        put!(draft, ";.");
    }
    pending.sort_unstable();
    pending.drain(..).for_each(|(_, check)| put!(draft, check));
}

impl IrWriter<'_> {
    pub(super) fn write_globals(
        &mut self,
        sections: [Section; 2],
        reader: &Reader,
        draft: &mut Draft,
    ) {
        let of_run = &self.plan.prefixes.of_run;
        let mut pending: HashMap<PrefixId, Pending> = HashMap::default();
        for section in sections {
            let mut written = HashSet::default();
            for prefixes in of_run {
                for (position, &prefix) in prefixes.iter().enumerate() {
                    if written.contains(&prefix) {
                        break;
                    }
                    let checks =
                        self.global_checks(section, &prefixes[..=position], prefix, reader);
                    if !checks.is_empty() {
                        let pending = pending.entry(prefix).or_default();
                        if section != Section::NamedGlobals {
                            flush(pending, draft);
                        }
                        pending.extend(checks);
                        written.insert(prefix);
                        break;
                    }
                }
            }
        }
        for prefixes in of_run {
            let first = prefixes.iter().find(|prefix| pending.contains_key(prefix));
            first
                .and_then(|prefix| pending.get_mut(prefix))
                .into_iter()
                .for_each(|checks| flush(checks, draft));
        }
        if !pending.is_empty() {
            put!(draft, ";.");
        }
    }

    fn global_checks(
        &mut self,
        section: Section,
        scope: &[PrefixId],
        prefix: PrefixId,
        reader: &Reader,
    ) -> Pending {
        let Some(Some(all)) = self.definitions.0.get(&(prefix, section)) else { return Vec::new() };
        let mut lines = match reader.options.globals() {
            Globals::All => all.to_vec(),
            Globals::Smart if section == Section::Metadata => reachable(
                all,
                scope.iter().flat_map(|&prefix| self.defined[prefix].metadata()).collect(),
            ),
            _ => return Vec::new(),
        };
        let (only, in_hexadecimal) =
            (&reader.accumulated.global_value, &reader.accumulated.global_hex_value);
        lines.retain(|(_, line)| only.is_empty() || only.iter().any(|pattern| pattern.is_in(line)));
        let mut patterns: Vec<_> =
            lines.iter().map(|(_, line)| tidy::prepare(line, ";", in_hexadecimal)).collect();
        if !reader.options.preserve_names {
            let mut captures = self.captures(scope);
            captures.capture(&mut patterns, Wanted::NumberedGlobals, &[]);
            captures.publish();
        }
        let lead = format!("; {}: ", self.plan.prefixes.name(prefix)).into_bytes();
        let checks = patterns
            .iter()
            .map(|pattern| [lead.clone(), tidy::without_build_details(pattern)].concat());
        lines.iter().map(|(offset, _)| *offset).zip(checks).collect()
    }
}

/// The metadata nodes among `roots`, and those that they lead to.
fn reachable<'a, 'r>(nodes: &[GlobalLine<'a>], mut roots: Vec<&'r [u8]>) -> Vec<GlobalLine<'a>>
where
    'a: 'r,
{
    fn references(text: &[u8]) -> impl Iterator<Item = &[u8]> {
        memchr::memchr_iter(b'!', text)
            .filter_map(|at| Some(text[at..].up_to(text[at + 1..].past1(is_digit)?)))
    }
    let id = |line| references(line).next().unwrap_or_default();
    let mut unreached: HashMap<&[u8], &[u8]> =
        nodes.iter().map(|&(_, line)| (id(line), line)).collect();
    while let Some(node) = roots.pop() {
        roots.extend(unreached.remove(node).into_iter().flat_map(references));
    }
    nodes.iter().copied().filter(|&(_, line)| !unreached.contains_key(id(line))).collect()
}

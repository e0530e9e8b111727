//! Repairs the prefixes of RUN lines: settles every conflict with as small a diff as it can find,
//! and removes the prefixes that check nothing.

mod detach;
pub mod naming;
pub mod orphans;
mod overlaps;
mod traits;
mod vocabulary;

use std::sync::Arc;

use bstr::ByteSlice;
use bytes::Bytes;
use foldhash::{HashMap, HashSet};
pub use vocabulary::Vocabulary;

use crate::blocks::{Block, Blocks};
use crate::directive::Occurrence;
use crate::draft::{Cause, Draft};
use crate::edit::Editor;
use crate::plan::Outputs;
use crate::prefixes::Prefixes;
use crate::text::{Scan, is_digit};
use crate::{Plan, header};

/// The prefixes of each generating line.
type Lists = Vec<Vec<String>>;

/// The plan of the test with its prefixes repaired, or `None` if there is nothing to repair.
pub fn repaired(plan: &Plan, outputs: &Outputs) -> Option<Plan> {
    Some(detach::smallest(plan, outputs, Repair::settle(plan, outputs)?))
}

impl Plan {
    /// Whether a repair or a conversion may name a new prefix, and so has use for a vocabulary.
    pub fn wants_vocabulary(&self, outputs: &[Vec<Bytes>]) -> bool {
        let has_new_prefix = |repaired: Plan| {
            let lists = repaired.prefixes.lists();
            lists.iter().flatten().any(|name| self.prefixes.id(name.as_bytes()).is_none())
        };
        let repair = || repaired(self, &self.read(outputs).ok()?);
        self.vocabulary.is_none() && (self.converts || repair().is_some_and(has_new_prefix))
    }

    /// The plan with the words in which to name new prefixes.
    pub fn with_vocabulary(&self, vocabulary: Arc<Vocabulary>) -> Self {
        Self { vocabulary: Some(vocabulary), ..self.clone() }
    }
}

/// The prefixes of a test's generating lines, before and after their repair.
struct Repair<'a> {
    plan: &'a Plan,
    editor: Editor<'a>,
    old: Lists,
    new: Lists,
}

impl<'a> Repair<'a> {
    /// Removes overlaps, adds the prefixes that runs need and removes those that check nothing.
    fn settle(plan: &Plan, outputs: &Outputs) -> Option<Plan> {
        let (mut untangled, mut current) = (None, plan.draft(outputs).ok());
        for _ in 0..=plan.prefixes.count() {
            let latest = untangled.as_ref().unwrap_or(plan);
            let Some(next) = current.as_ref().and_then(|draft| overlaps::reduced(latest, draft))
            else {
                break;
            };
            current = next.draft(outputs).ok();
            untangled = Some(next);
        }
        Repair::apply(untangled.as_ref().unwrap_or(plan), outputs, current).or(untangled)
    }

    /// `current` is the plan's draft, if its prefixes allow one.
    fn apply(plan: &'a Plan, outputs: &Outputs, current: Option<Draft>) -> Option<Plan> {
        let old = plan.prefixes.lists();
        let mut repair = Self { plan, editor: Editor::new(plan), new: old.clone(), old };
        let leftovers = orphans::generated_lines(plan);
        repair.editor.edits.extend(leftovers.into_iter().map(|index| (index, None)));

        let groups = repair.groups_in_need(outputs, current.as_ref())?;
        let mut draft = match current.filter(|_| groups.is_empty()) {
            Some(draft) => draft,
            None => repair.add_prefixes(&groups, outputs)?,
        };
        // Runs can differ in what is not checked, such as a MIR function's fixed stack.
        let conflicts = draft.gaps.iter().filter(|gap| gap.cause == Cause::Conflict);
        let in_conflict: HashSet<usize> = conflicts.map(|gap| gap.run).collect();
        let must_split = |group: &Vec<usize>| {
            group.len() > 1 && group.iter().any(|run| in_conflict.contains(run))
        };
        if groups.iter().any(must_split) {
            let parts = groups
                .iter()
                .flat_map(|group| group.chunks(if must_split(group) { 1 } else { group.len() }));
            draft = repair.add_prefixes(&parts.map(Vec::from).collect::<Vec<_>>(), outputs)?;
        }
        repair.remove_unused(&draft);
        for run in (0..repair.old.len()).filter(|&run| repair.old[run] != repair.new[run]) {
            repair.editor.set_prefixes(run, &repair.new[run]);
        }
        (!repair.editor.edits.is_empty()).then(|| repair.editor.finish())
    }

    /// Gives each group of runs a prefix beside its old ones. Returns the draft that results.
    fn add_prefixes(&mut self, groups: &[Vec<usize>], outputs: &Outputs) -> Option<Draft> {
        let remaining = self.plan.source.edited(&self.editor.edits);
        self.new = self.old.clone();
        for (group, name) in groups.iter().zip(naming::names(self.plan, groups, remaining.text())) {
            group.iter().for_each(|&run| self.new[run].push(name.clone()));
        }
        self.plan.with_prefixes(Prefixes::new(self.new.clone())).draft(outputs).ok()
    }

    /// The sets of runs that each need a new prefix.
    fn groups_in_need(
        &self,
        outputs: &Outputs,
        current: Option<&Draft>,
    ) -> Option<Vec<Vec<usize>>> {
        let (plan, runs) = (self.plan, 0..self.old.len());
        let alone = plan.with_private_prefixes();
        let draft = alone.draft(outputs).ok()?;
        let units = plan.generator.units;
        let wanted = Blocks::of(&draft.text, units, |prefix| alone.prefixes.id(prefix).is_some());
        let current = current.map_or(&[][..], |draft| &draft.text);
        let checked = Blocks::of(current, units, |prefix| plan.prefixes.id(prefix).is_some());

        // For each run, how all runs agree on each unit that it lacks checks for.
        let mut needs: Vec<HashSet<Vec<Option<usize>>>> = vec![HashSet::default(); runs.len()];
        for (unit, blocks) in wanted.units() {
            let agreement = agreement(blocks, &alone.prefixes);
            let present: Vec<_> = checked
                .of_unit(unit)
                .iter()
                .filter_map(|block| plan.prefixes.id(block.prefix))
                .collect();
            for run in runs.clone().filter(|&run| agreement[run].is_some()) {
                if !plan.prefixes.of_run[run].iter().any(|prefix| present.contains(prefix))
                    && !needs[run].contains(&agreement)
                {
                    needs[run].insert(agreement.clone());
                }
            }
        }
        // Sharing only among runs with equal prefixes keeps the prefixes nested. Otherwise one
        // run could get two blocks of checks for a function.
        let can_share = |one: usize, other: usize| {
            self.old[one] == self.old[other]
                && needs[one]
                    .iter()
                    .chain(&needs[other])
                    .all(|agreement| agreement[one] == agreement[other])
        };
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for run in runs.filter(|&run| !needs[run].is_empty() && self.editor.can_edit(run)) {
            match groups.iter_mut().find(|group| group.iter().all(|&other| can_share(run, other))) {
                Some(group) => group.push(run),
                None => groups.push(vec![run]),
            }
        }
        Some(groups)
    }

    /// Removes the prefixes that have no checks in a draft, where that loses nothing.
    fn remove_unused(&mut self, draft: &Draft) {
        let plan = self.plan;
        let lists = Prefixes::new(self.new.clone());
        let [old, new] = [plan.source.text(), &draft.text].map(|text| {
            Blocks::of(text, plan.generator.units, |prefix| lists.id(prefix).is_some())
        });
        let mut needed: HashSet<Vec<u8>> =
            new.units().flat_map(|(_, blocks)| blocks).map(|block| block.prefix.to_vec()).collect();
        // Checks that nothing replaces, or that people wrote, stay for the guard to judge.
        let is_generated = header::has_generated_header(plan.source.text());
        for (unit, blocks) in old.units() {
            let has = |list: &[String], block: &Block| {
                list.iter().any(|name| name.as_bytes() == block.prefix)
            };
            let is_covered =
                |list: &Vec<String>| new.of_unit(unit).iter().any(|block| has(list, block));
            let is_replaced = |block: &&Block| {
                is_generated
                    && block.checks.iter().all(|check| plan.writes(check.kind))
                    && self.new.iter().filter(|list| has(list, block)).all(is_covered)
            };
            needed.extend(
                blocks
                    .iter()
                    .filter(|block| !is_replaced(block))
                    .map(|block| block.prefix.to_vec()),
            );
        }
        needed.extend(plan.other_prefixes().map(Vec::from));
        // FileCheck also reads forms that no generator does, such as a check behind code.
        let is_listed = |prefix: &[u8]| lists.id(prefix).is_some();
        let mut replaced = Vec::new();
        for (index, line) in plan.source.text().lines().enumerate() {
            match Occurrence::find(line, is_listed) {
                Some(check) if !draft.is_kept(index) => replaced.push((index, check.prefix)),
                Some(check) if !header::is_unused_entry(line) => {
                    _ = needed.insert(check.prefix.into())
                }
                _ => {}
            }
        }
        for (run, list) in self.new.iter().enumerate() {
            if !self.editor.can_edit(run)
                || list.iter().all(|name| !needed.contains(name.as_bytes()))
            {
                needed.extend(list.iter().cloned().map(Vec::from));
            }
        }
        self.new.iter_mut().for_each(|list| list.retain(|name| needed.contains(name.as_bytes())));
        let unneeded = replaced.into_iter().filter(|(_, prefix)| !needed.contains(*prefix));
        self.editor.edits.extend(unneeded.map(|(index, _)| (index, None)));
    }
}

/// For each run that checks a unit, a number that is equal for runs whose checks are.
fn agreement(blocks: &[Block], private: &Prefixes) -> Vec<Option<usize>> {
    let mut numbers = vec![None; private.count()];
    let mut known: HashMap<Vec<&[u8]>, usize> = HashMap::default();
    for block in blocks {
        // An MC diagnostic counts the lines up to its instruction, which differ for each prefix.
        let patterns = block.checks.iter().map(|check| {
            check.pattern.after(":[[@LINE-").map_or(check.pattern, |rest| rest.past(is_digit))
        });
        let next = known.len();
        if let Some(run) = private.id(block.prefix) {
            numbers[run] = Some(*known.entry(patterns.collect()).or_insert(next));
        }
    }
    numbers
}

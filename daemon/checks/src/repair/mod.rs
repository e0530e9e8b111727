//! Repairs the prefixes of RUN lines: adds the fewest that settle every conflict, and removes
//! those that check nothing.

mod edit;
mod naming;

use bstr::ByteSlice;
use bytes::Bytes;
use edit::Place;
use foldhash::{HashMap, HashSet};

use crate::blocks::{Block, Blocks};
use crate::directive::Directive;
use crate::draft::Draft;
use crate::plan::Outputs;
use crate::prefixes::{self, Prefixes};
use crate::text::{Scan, append, is_digit};
use crate::{Plan, guard, header};

/// The prefixes of each generating line.
type Lists = Vec<Vec<String>>;

impl Plan {
    /// The test with its prefixes repaired, or `None` if there is nothing to repair. Its checks
    /// are still the old ones: plan and render it again.
    pub fn fix_prefixes(&self, outputs: &[Vec<Bytes>]) -> Option<Vec<u8>> {
        let repair = Repair::of(self, &self.checked(outputs).ok()?)?;
        Some(repair.text()).filter(|text| text != self.source.text())
    }
}

pub struct Repair<'a> {
    plan: &'a Plan,
    /// `None` for a line whose prefixes come from a substitution.
    places: Vec<Option<Place>>,
    old: Lists,
    new: Lists,
    /// The prefixes whose checks go.
    dropped: HashSet<Vec<u8>>,
}

impl<'a> Repair<'a> {
    pub fn of(plan: &'a Plan, outputs: &Outputs) -> Option<Self> {
        let old: Lists = plan.lines.iter().map(|line| prefixes::used_by(&line.filecheck)).collect();
        let places = Place::of_each(plan, &old);
        let is_generated = header::has_generated_header(plan.source.text());
        let orphans = guard::orphans(plan).into_keys().filter(|_| is_generated);
        let dropped = orphans.map(Vec::from).collect();
        let mut repair = Self { plan, places, new: old.clone(), old, dropped };

        let current = plan.draft(outputs).ok();
        // The repaired text has no conflict markers, so the guard would not see what they held.
        if current.as_ref().is_some_and(|draft| guard::unsettled_conflict(plan, draft).is_some()) {
            return None;
        }
        let groups = repair.groups_in_need(outputs, current.as_ref())?;
        let names = naming::names(plan, &groups, &repair.dropped);
        for (group, name) in groups.iter().zip(names) {
            group.iter().for_each(|&run| repair.new[run].push(name.clone()));
        }
        let draft = match current.filter(|_| groups.is_empty()) {
            Some(draft) => draft,
            None => plan.with_prefixes(Prefixes::new(repair.new.clone())).draft(outputs).ok()?,
        };
        repair.remove_unused(&draft);
        Some(repair)
    }

    /// The sets of runs that each need a new prefix.
    fn groups_in_need(
        &self,
        outputs: &Outputs,
        current: Option<&Draft>,
    ) -> Option<Vec<Vec<usize>>> {
        let (plan, runs) = (self.plan, 0..self.old.len());
        // With a prefix each, the runs show what they would check of every unit.
        let private = Prefixes::new(runs.clone().map(|run| vec![format!("MIRCTL-RUN{run}")]));
        let alone = plan.with_prefixes(private);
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
        for run in runs.filter(|&run| !needs[run].is_empty() && self.places[run].is_some()) {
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
                    && block.checks.iter().all(|check| plan.generator.writes.contains(&check.kind))
                    && self.new.iter().filter(|list| has(list, block)).all(is_covered)
            };
            needed.extend(
                blocks
                    .iter()
                    .filter(|block| !is_replaced(block))
                    .map(|block| block.prefix.to_vec()),
            );
        }
        let others =
            plan.run_lines.iter().filter(|run| plan.lines.iter().all(|line| line.line != run.line));
        needed.extend(others.flat_map(prefixes::of_each_filecheck).flatten().map(Vec::from));
        for (list, place) in self.new.iter().zip(&self.places) {
            if place.is_none() || list.iter().all(|name| !needed.contains(name.as_bytes())) {
                needed.extend(list.iter().cloned().map(Vec::from));
            }
        }
        for list in &mut self.new {
            let unused = list.extract_if(.., |name| !needed.contains(name.as_bytes()));
            self.dropped.extend(unused.map(Vec::from));
        }
    }

    /// The 0-based lines that change, each with its new text.
    pub fn edits(&self) -> Vec<(usize, Vec<u8>)> {
        let changed = (0..self.old.len()).filter(|&run| self.old[run] != self.new[run]);
        changed
            .filter_map(|run| Some(self.places[run].as_ref()?.rewritten(&self.new[run])))
            .flatten()
            .collect()
    }

    fn text(&self) -> Vec<u8> {
        let edits: HashMap<usize, Vec<u8>> = self.edits().into_iter().collect();
        let mut text = Vec::with_capacity(self.plan.source.text().len());
        for (index, line) in self.plan.source.text().lines().enumerate() {
            if !Directive::parse(line).is_some_and(|check| self.dropped.contains(check.prefix)) {
                append!(text, edits.get(&index).map_or(line, Vec::as_slice), "\n");
            }
        }
        text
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

//! Takes a RUN line off a prefix whose checks it contradicts, where that changes fewer lines.
//!
//! A line for a new processor often differs from the others of its prefix in most functions. If it
//! stays, each of them needs its own copy of those checks. If it leaves, only it gets new ones.

use std::collections::BTreeMap;
use std::hash::Hash;

use foldhash::HashMap;

use super::{Repair, agreement, naming, overlaps};
use crate::Plan;
use crate::blocks::{Block, Blocks};
use crate::edit::Editor;
use crate::outline::outline;
use crate::plan::Outputs;
use crate::prefixes::PrefixId;

/// How many departures are tried without, each at the cost of a whole repair.
const TRIALS: usize = 12;

/// A run leaving one of its prefixes.
#[derive(Clone, Copy, PartialEq)]
struct Departure {
    run: usize,
    prefix: PrefixId,
}

/// A repaired plan, and how well it does.
struct Outcome {
    plan: Plan,
    /// The functions that some run does not check, and then the lines that change.
    cost: (usize, usize),
}

/// The repair with the smallest diff: `staying`, or one in which some runs leave a prefix.
pub fn smallest(plan: &Plan, outputs: &Outputs, staying: Plan) -> Plan {
    let Some(search) = Search::new(plan, outputs) else { return staying };
    let mut taken = search.departures();
    let Some(mut best) = search.attempt(&taken) else { return staying };
    // Two runs gain only by leaving together, so the search starts with all of them gone.
    for departure in taken.clone().into_iter().take(TRIALS) {
        let fewer: Vec<_> = taken.iter().copied().filter(|other| *other != departure).collect();
        if search.lists(&fewer) == search.lists(&taken) {
            continue;
        }
        if let Some(outcome) = search.attempt(&fewer).filter(|it| it.cost <= best.cost) {
            (best, taken) = (outcome, fewer);
        }
    }
    match search.judge(staying.clone()) {
        Some(outcome) if outcome.cost <= best.cost => staying,
        _ => best.plan,
    }
}

struct Search<'a> {
    plan: &'a Plan,
    outputs: &'a Outputs<'a>,
    runs_of: Vec<Vec<usize>>,
    /// For each prefix, whether it is shared and all its checks are generated, so that a run loses
    /// none by leaving.
    may_be_left: Vec<bool>,
}

impl<'a> Search<'a> {
    fn new(plan: &'a Plan, outputs: &'a Outputs<'a>) -> Option<Self> {
        let draft = plan.draft_without_output().ok()?;
        let runs_of = plan.prefixes.runs_of_each();
        let is_generated = |prefix| overlaps::generated_lines(plan, &draft, prefix).is_some();
        let may_be_left =
            (0..runs_of.len()).map(|id| runs_of[id].len() > 1 && is_generated(id)).collect();
        Some(Self { plan, outputs, runs_of, may_be_left })
    }

    /// The departures that may pay, the most doubtful first.
    fn departures(&self) -> Vec<Departure> {
        let editor = Editor::new(self.plan);
        let mut found = Vec::new();
        for (prefix, Dissent { all, mut of_run }) in self.dissent() {
            let runs = self.runs_of[prefix].len();
            if of_run.len() == runs {
                let closest = of_run.iter().min_by_key(|(_, lines)| **lines).map(|(run, _)| *run);
                of_run.retain(|run, _| Some(*run) != closest);
            }
            // Leaving copies the checks that the run agrees with. At worst, staying copies the
            // others for every run, and edits every RUN line.
            of_run
                .retain(|run, lines| all - *lines <= (*lines + 2) * runs && editor.can_edit(*run));
            found.extend(of_run.into_iter().map(|(run, lines)| (lines, Departure { run, prefix })));
        }
        found.sort_by_key(|(lines, _)| *lines);
        found.into_iter().map(|(_, departure)| departure).collect()
    }

    /// Where the runs of a prefix disagree, those closest to its checks have them and the rest dissent.
    fn dissent(&self) -> BTreeMap<PrefixId, Dissent> {
        let (plan, alone) = (self.plan, self.plan.with_private_prefixes());
        let private = alone.draft(self.outputs).unwrap_or_default();
        let [present, wanted] =
            [(plan.source.text(), plan), (&private.text, &alone)].map(|(text, plan)| {
                Blocks::of(text, plan.generator.units, |prefix| plan.prefixes.id(prefix).is_some())
            });
        let mut found: BTreeMap<PrefixId, Dissent> = BTreeMap::new();
        for (unit, blocks) in present.units() {
            let wanted = wanted.of_unit(unit);
            let agreement = agreement(wanted, &alone.prefixes);
            for block in blocks {
                let prefix = plan.prefixes.id(block.prefix).filter(|id| self.may_be_left[*id]);
                let Some(prefix) = prefix else { continue };
                let distance_of = |run: &&usize| {
                    let own =
                        wanted.iter().filter(|it| alone.prefixes.id(it.prefix) == Some(**run));
                    distance(patterns(block), own.flat_map(patterns))
                };
                let runs = &self.runs_of[prefix];
                let closest = runs.iter().min_by_key(distance_of).map(|&run| agreement[run]);
                let dissent = found.entry(prefix).or_default();
                dissent.all += block.checks.len();
                for &run in runs.iter().filter(|&&run| Some(agreement[run]) != closest) {
                    *dissent.of_run.entry(run).or_default() += block.checks.len();
                }
            }
        }
        found
    }

    /// Each run's prefixes after some departures. A run also leaves the narrower prefixes that it
    /// shares with those that stay, or one of them could get two blocks for a function.
    fn lists(&self, departures: &[Departure]) -> Vec<Vec<PrefixId>> {
        let mut lists = self.plan.prefixes.of_run.clone();
        for &Departure { run, prefix } in departures {
            let stays = |other: &usize| {
                self.runs_of[prefix].contains(other)
                    && !departures.contains(&Departure { run: *other, prefix })
            };
            lists[run].retain(|&other| {
                let runs = &self.runs_of[other];
                runs.len() > self.runs_of[prefix].len()
                    || !self.may_be_left[other]
                    || !runs.iter().any(stays)
            });
        }
        lists
    }

    /// The repair after some departures. `None` if there are none, or they leave a prefix to no run.
    fn attempt(&self, departures: &[Departure]) -> Option<Outcome> {
        let (plan, lists) = (self.plan, self.lists(departures));
        let is_used = |prefix| lists.iter().any(|list| list.contains(&prefix));
        (!departures.is_empty() && (0..plan.prefixes.count()).all(is_used)).then_some(())?;

        // Runs that leave alike share a prefix for what they agree on, if it can be named.
        let mut alike: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        let moved = (0..lists.len()).filter(|&run| lists[run] != plan.prefixes.of_run[run]);
        moved.clone().for_each(|run| alike.entry(&lists[run]).or_default().push(run));
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for (list, runs) in alike {
            let has_own = |run: &usize| list.iter().any(|&id| self.runs_of[id] == [*run]);
            let size = if naming::have_common_trait(plan, &runs) { runs.len() } else { 1 };
            groups.extend(runs.chunks(size).filter(|runs| !has_own(&runs[0])).map(Vec::from));
        }
        let names = naming::names(plan, &groups, plan.source.text());
        let mut editor = Editor::new(plan);
        for run in moved {
            let kept = lists[run].iter().map(|&prefix| plan.prefixes.name(prefix).to_owned());
            let new = groups.iter().zip(&names).filter(|(group, _)| group.contains(&run));
            editor.set_prefixes(
                run,
                &kept.chain(new.map(|(_, name)| name.clone())).collect::<Vec<_>>(),
            );
        }
        let detached = editor.finish();
        self.judge(Repair::settle(&detached, self.outputs).unwrap_or(detached))
    }

    fn judge(&self, plan: Plan) -> Option<Outcome> {
        let draft = plan.draft(self.outputs).ok()?;
        overlaps::find(&plan, &draft).is_none().then_some(())?;
        let [old, new] = [self.plan.source.text(), &draft.text]
            .map(|text| outline(text, plan.generator.units).map(|line| (line.unit, line.text)));
        let cost = (draft.gaps.len(), distance(old, new));
        Some(Outcome { plan, cost })
    }
}

/// How many check lines a prefix has, and how many of them are in blocks that each run contradicts.
#[derive(Default)]
struct Dissent {
    all: usize,
    of_run: BTreeMap<usize, usize>,
}

fn patterns<'a>(block: &'a Block) -> impl Iterator<Item = &'a [u8]> {
    block.checks.iter().map(|check| check.pattern)
}

/// How many items only one side has. It is the size of a diff in which moving a line is free.
fn distance<T: Eq + Hash>(old: impl Iterator<Item = T>, new: impl Iterator<Item = T>) -> usize {
    let mut balance: HashMap<T, isize> = HashMap::default();
    for (item, step) in old.map(|item| (item, -1)).chain(new.map(|item| (item, 1))) {
        *balance.entry(item).or_default() += step;
    }
    balance.into_values().map(isize::unsigned_abs).sum()
}

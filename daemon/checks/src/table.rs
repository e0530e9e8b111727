//! Chooses the prefixes that check each function. A prefix can if all its runs print the same body.

use std::rc::Rc;

use foldhash::HashMap;

use crate::draft::{Cause, Draft, Gap};
use crate::prefixes::{PrefixId, Prefixes};

/// A function as one run printed it.
pub trait Body: PartialEq + Sized {
    /// A body whose checks fit both of two that differ.
    fn reconcile(&self, _other: &Self) -> Option<Self> {
        None
    }

    /// Whether it yields only a label, so that the run's next prefix is written as well.
    fn is_label_only(&self) -> bool {
        false
    }
}

/// What the runs of one prefix printed for one function.
enum Consensus<B> {
    Absent,
    Conflict,
    Agreed(Rc<B>),
}

/// One block of checks to write.
pub struct Pick<'a, B> {
    pub prefix: PrefixId,
    /// The run's prefixes up to this one. Their variables are in scope.
    pub scope: &'a [PrefixId],
    pub body: &'a B,
}

/// What a prefix does about a function that some of its runs lack.
#[derive(Clone, Copy, PartialEq)]
pub enum Missing {
    Disqualifies,
    IsIgnored,
}

/// The body of each function under each prefix.
pub struct Table<B> {
    functions: HashMap<Rc<[u8]>, Vec<Consensus<B>>>,
    /// For each prefix, the functions of its first run, in order.
    order: Vec<Vec<Rc<[u8]>>>,
    /// For each prefix, whether a whole run has been recorded.
    closed: Vec<bool>,
}

impl<B: Body> Table<B> {
    pub fn new(prefixes: &Prefixes) -> Self {
        let (order, closed) = (vec![Vec::new(); prefixes.count()], vec![false; prefixes.count()]);
        Self { functions: HashMap::default(), order, closed }
    }

    /// Records a function of a run that has these prefixes.
    pub fn record(&mut self, prefixes: &[PrefixId], function: &[u8], body: B) {
        let (function, body) = (Rc::<[u8]>::from(function), Rc::new(body));
        let entries = self.functions.entry(function.clone());
        let entries =
            entries.or_insert_with(|| self.closed.iter().map(|_| Consensus::Absent).collect());
        for &prefix in prefixes {
            entries[prefix] = match &entries[prefix] {
                Consensus::Absent if !self.closed[prefix] => {
                    self.order[prefix].push(function.clone());
                    Consensus::Agreed(body.clone())
                }
                Consensus::Absent | Consensus::Conflict => Consensus::Conflict,
                Consensus::Agreed(known) if *known == body => continue,
                Consensus::Agreed(known) => known
                    .reconcile(&body)
                    .map_or(Consensus::Conflict, |both| Consensus::Agreed(both.into())),
            };
        }
    }

    /// Ends a run: its prefixes cannot check a function that only a later run has.
    pub fn close(&mut self, prefixes: &[PrefixId]) {
        prefixes.iter().for_each(|&prefix| self.closed[prefix] = true);
    }

    /// Makes a prefix check nothing.
    pub fn forget(&mut self, prefix: PrefixId) {
        self.functions.values_mut().for_each(|entries| entries[prefix] = Consensus::Absent);
        self.order[prefix].clear();
    }

    /// The functions of the prefix's first run, in order.
    pub fn functions_of(&self, prefix: PrefixId) -> &[Rc<[u8]>] {
        &self.order[prefix]
    }

    /// The blocks that check a function: for each run, its first prefix that can. Runs that are
    /// left without one are noted in the draft.
    pub fn pick<'a>(
        &'a self,
        function: &[u8],
        runs: &[(usize, &'a [PrefixId])],
        missing: Missing,
        draft: &mut Draft,
    ) -> Vec<Pick<'a, B>> {
        let entries = self.functions.get(function).map_or(&[][..], Vec::as_slice);
        let entry = |prefix: PrefixId| entries.get(prefix).unwrap_or(&Consensus::Absent);
        let lacks = |run: &[PrefixId]| run.iter().any(|&id| matches!(entry(id), Consensus::Absent));
        let mut barred = vec![false; self.closed.len()];
        for (_, run) in runs.iter().filter(|(_, run)| missing != Missing::IsIgnored && lacks(run)) {
            run.iter().for_each(|&prefix| barred[prefix] = true);
        }
        let (mut picks, mut written) = (Vec::new(), vec![false; self.closed.len()]);
        for &(_, prefixes) in runs {
            for (position, &prefix) in prefixes.iter().enumerate() {
                match entry(prefix) {
                    _ if written[prefix] => break,
                    Consensus::Agreed(body) if !barred[prefix] => {
                        written[prefix] = true;
                        picks.push(Pick { prefix, scope: &prefixes[..=position], body: &**body });
                        if !body.is_label_only() {
                            break;
                        }
                    }
                    _ => {}
                }
            }
        }
        for &(run, prefixes) in runs {
            if !prefixes.iter().any(|&prefix| written[prefix]) {
                let cause = if lacks(prefixes) { Cause::NotInOutput } else { Cause::Conflict };
                draft.gaps.push(Gap { unit: function.to_vec(), run, cause });
            }
        }
        picks
    }
}

/// Every run with its prefixes, as [`Table::pick`] takes them.
pub fn numbered(of_run: &[Vec<PrefixId>]) -> Vec<(usize, &[PrefixId])> {
    of_run.iter().map(Vec::as_slice).enumerate().collect()
}

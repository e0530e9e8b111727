//! Compares the assembly that two compilers made from the same input.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::figures::{MeasuredFunction, Metric, measure};
use super::opcode_changes;

/// One metric under both compilers, summed over some functions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Figure {
    pub base: u64,
    pub new: u64,
    pub functions: u32,
}

/// A function for which some figure differs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangedFunction {
    pub name: String,
    /// All that are known under both compilers.
    pub figures: Vec<(Metric, Figure)>,
    /// Opcodes with how many more there are of each, most first.
    pub added: Vec<(String, u32)>,
    pub removed: Vec<(String, u32)>,
}

/// What came of comparing two outputs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Comparison {
    /// Over the functions that are in both.
    pub totals: BTreeMap<Metric, Figure>,
    pub changed: Vec<ChangedFunction>,
    /// Functions with other code but the same figures.
    pub neutral: u32,
    /// Functions that only one of the outputs has.
    pub unmatched: u32,
}

pub fn compare(base: &[u8], new: &[u8]) -> Comparison {
    let new_functions = measure(new);
    let base_functions = (base != new).then(|| measure(base));
    let base_functions = base_functions.as_ref().unwrap_or(&new_functions);
    let mut by_name: HashMap<_, _> = base_functions.iter().map(|it| (&it.name, it)).collect();
    let mut comparison = Comparison::default();
    for function in &new_functions {
        match by_name.remove(&function.name) {
            Some(before) => comparison.add(before, function),
            None => comparison.unmatched += 1,
        }
    }
    comparison.unmatched += by_name.len() as u32;
    comparison
}

impl Comparison {
    fn add(&mut self, before: &MeasuredFunction, after: &MeasuredFunction) {
        let pair = |&(metric, new): &(Metric, u64)| {
            let &(_, base) = before.figures.iter().find(|(known, _)| *known == metric)?;
            Some((metric, Figure { base, new, functions: 1 }))
        };
        let figures: Vec<_> = after.figures.iter().filter_map(pair).collect();
        for (metric, figure) in &figures {
            let total = self.totals.entry(*metric).or_default();
            total.base = total.base.saturating_add(figure.base);
            total.new = total.new.saturating_add(figure.new);
            total.functions += 1;
        }
        if figures.iter().any(|(_, figure)| figure.base != figure.new) {
            let [added, removed] = opcode_changes(&before.instructions, &after.instructions);
            self.changed.push(ChangedFunction {
                name: after.name.clone(),
                figures,
                added,
                removed,
            });
        } else {
            self.neutral += u32::from(before.instructions != after.instructions);
        }
    }
}

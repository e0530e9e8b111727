//! Chooses variable names that keep new checks close to the old ones.
//!
//! Lines are paired up with their open names blanked out. The largest set of pairs that agree on a
//! renaming settles those names, and the stretches between these pairs are treated likewise. Every
//! tie is broken as in LLVM's script, since the outcome shows in the checks.

use std::cmp::Reverse;
use std::ops::Range;

use bstr::ByteSlice;
use foldhash::HashMap;

use crate::splice::Splice;
use crate::text::{Scan, is_blank, is_digit};

/// A line with holes for its variables.
pub struct Shape<'a> {
    template: Vec<u8>,
    names: Vec<&'a [u8]>,
}

impl<'a> Shape<'a> {
    pub fn new(line: &[u8], holes: impl Iterator<Item = (Range<usize>, &'a [u8])>) -> Self {
        let (mut template, mut names) = (Splice::new(line), Vec::new());
        for (range, name) in holes {
            template.replace(range).push(b'\n');
            names.push(name);
        }
        Self {
            template: template.finish().past(is_blank).without_trailing(is_blank).to_vec(),
            names,
        }
    }

    /// The shape of an old check's pattern.
    pub fn of_check(pattern: &'a [u8]) -> Self {
        let mut from = 0;
        let holes = memchr::memchr_iter(b'[', pattern).filter_map(|at| {
            let before = pattern.get(from..at)?;
            let is_name = |byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_');
            let (name, rest) = pattern[at..].after("[[")?.span1(is_name)?;
            let definition = rest.after(":").and_then(|rest| rest.past1(|byte| byte != b']'));
            let rest = definition.unwrap_or(rest).after("]]")?;
            let start = from + before.strip_suffix(b"label %").unwrap_or(before).len();
            from = pattern.len() - if before.is_empty() { rest.maybe(":") } else { rest }.len();
            Some((start..from, name))
        });
        Self::new(pattern, holes)
    }
}

type NameId = usize;

struct Line {
    template: usize,
    names: Vec<NameId>,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    /// Only the old checks have this name.
    Unused,
    Becomes(NameId),
    /// Its own name went to another variable.
    Displaced,
}

/// Pairs of old and new lines that agree on a renaming.
#[derive(Default)]
struct Agreement {
    pairs: Vec<(usize, usize)>,
    new_to_old: HashMap<NameId, NameId>,
    old_to_new: HashMap<NameId, NameId>,
}

impl Agreement {
    fn allows(&self, new: NameId, old: NameId) -> bool {
        self.new_to_old.get(&new).map_or(!self.old_to_new.contains_key(&old), |&known| known == old)
    }

    fn insert(&mut self, new: NameId, old: NameId) {
        self.new_to_old.insert(new, old);
        self.old_to_new.insert(old, new);
    }
}

#[derive(Default)]
struct Names<'a> {
    ids: HashMap<&'a [u8], NameId>,
    spellings: Vec<&'a [u8]>,
    fates: Vec<Fate>,
    taken: Vec<bool>,
}

/// The new names that have to change. Those for which `is_fixed` holds never do.
pub fn choose<'a>(
    old: impl Iterator<Item = Shape<'a>>,
    new: impl Iterator<Item = Shape<'a>>,
    is_fixed: &dyn Fn(&[u8]) -> bool,
) -> HashMap<Vec<u8>, Vec<u8>> {
    let (mut names, mut templates) = (Names::default(), HashMap::default());
    let mut number = |shape: Shape<'a>, is_new: bool| {
        let next = templates.len();
        let template = *templates.entry(shape.template).or_insert(next);
        Line {
            template,
            names: shape.names.iter().map(|name| names.intern(name, is_new, is_fixed)).collect(),
        }
    };
    let new: Vec<Line> = new.map(|shape| number(shape, true)).collect();
    let old: Vec<Line> = old.map(|shape| number(shape, false)).collect();

    let mut stretches = vec![(0..old.len(), 0..new.len())];
    while let Some((old_range, new_range)) = stretches.pop() {
        let Some(best) = names.best_agreement(&old[old_range.clone()], &new[new_range.clone()])
        else {
            continue;
        };
        names.settle(&best);
        let (mut old_end, mut new_end) = (old_range.end, new_range.end);
        let pairs =
            best.pairs.iter().rev().map(|(o, n)| (old_range.start + o, new_range.start + n));
        for (old_line, new_line) in pairs {
            stretches.push((old_line + 1..old_end, new_line + 1..new_end));
            (old_end, new_end) = (old_line, new_line);
        }
        stretches.push((old_range.start..old_end, new_range.start..new_end));
    }
    names.changes(is_fixed)
}

impl<'a> Names<'a> {
    fn intern(&mut self, name: &'a [u8], is_new: bool, is_fixed: &dyn Fn(&[u8]) -> bool) -> NameId {
        *self.ids.entry(name).or_insert_with(|| {
            let id = self.spellings.len();
            self.spellings.push(name);
            self.fates.push(if is_new { Fate::Becomes(id) } else { Fate::Unused });
            self.taken.push(is_fixed(name));
            id
        })
    }

    /// The final name of a new variable, once it has one.
    fn settled(&self, new: NameId) -> Option<NameId> {
        match self.fates[new] {
            Fate::Becomes(name) if self.taken[name] => Some(name),
            _ => None,
        }
    }

    fn best_agreement(&self, old: &[Line], new: &[Line]) -> Option<Agreement> {
        if old.is_empty() || new.is_empty() {
            return None;
        }
        let key = |line: &Line, settled: &dyn Fn(NameId) -> Option<NameId>| {
            let names = line.names.iter().map(|&name| settled(name).unwrap_or(NameId::MAX));
            names.chain([line.template]).collect()
        };
        let old_keys = old.iter().map(|line| key(line, &|name| self.taken[name].then_some(name)));
        let new_keys = new.iter().map(|line| key(line, &|name| self.settled(name)));
        let mut agreements: Vec<Agreement> = Vec::new();
        for (old_line, new_line) in longest_chain(equal_pairs(old_keys, new_keys)) {
            // Equal keys mean that the settled names of the two lines agree.
            let both = new[new_line].names.iter().copied().zip(old[old_line].names.iter().copied());
            let open: Vec<(NameId, NameId)> =
                both.filter(|&(new, _)| self.settled(new).is_none()).collect();
            if !is_one_to_one(&open) {
                continue;
            }
            let fits =
                |index: &usize| open.iter().all(|&(new, old)| agreements[*index].allows(new, old));
            let largest = (0..agreements.len())
                .filter(fits)
                .min_by_key(|&index| Reverse(agreements[index].pairs.len()));
            let index = largest.unwrap_or_else(|| {
                agreements.push(Agreement::default());
                agreements.len() - 1
            });
            agreements[index].pairs.push((old_line, new_line));
            open.iter().for_each(|&(new, old)| agreements[index].insert(new, old));
        }
        agreements.into_iter().min_by_key(|agreement| Reverse(agreement.pairs.len()))
    }

    fn settle(&mut self, agreement: &Agreement) {
        for (&new, &old) in &agreement.new_to_old {
            self.fates[new] = Fate::Becomes(old);
            self.taken[old] = true;
            if new != old && self.fates[old] == Fate::Becomes(old) {
                self.fates[old] = Fate::Displaced;
            }
        }
    }

    /// Gives each displaced variable the next free number after its own.
    fn changes(self, is_fixed: &dyn Fn(&[u8]) -> bool) -> HashMap<Vec<u8>, Vec<u8>> {
        let mut changes = HashMap::default();
        let mut invented = foldhash::HashSet::default();
        let is_in_use = |name: &[u8]| {
            let is_taken = |&id: &NameId| self.taken[id] || self.fates[id] == Fate::Becomes(id);
            self.ids.get(name).map_or_else(|| is_fixed(name), is_taken)
        };
        for (id, (&name, fate)) in self.spellings.iter().zip(&self.fates).enumerate() {
            let changed = match *fate {
                Fate::Becomes(other) if other != id => Some(self.spellings[other].to_vec()),
                Fate::Displaced => {
                    let stem = name.without_trailing(is_digit);
                    let first: u64 = name[stem.len()..].to_str_lossy().parse().unwrap_or(1);
                    (u128::from(first)..)
                        .map(|number| [stem, number.to_string().as_bytes()].concat())
                        .find(|name| !is_in_use(name) && invented.insert(name.clone()))
                }
                _ => None,
            };
            changes.extend(changed.map(|changed| (name.to_vec(), changed)));
        }
        changes
    }
}

fn is_one_to_one(renaming: &[(NameId, NameId)]) -> bool {
    let mut own = Agreement::default();
    renaming.len() < 2
        || renaming.iter().all(|&(new, old)| {
            let is_allowed = own.allows(new, old);
            own.insert(new, old);
            is_allowed
        })
}

/// Pairs of equal lines: all of those that occur once, and of the others the rarest first, up to
/// twice the number of lines.
fn equal_pairs(
    old: impl ExactSizeIterator<Item = Vec<usize>>,
    new: impl ExactSizeIterator<Item = Vec<usize>>,
) -> Vec<(usize, usize)> {
    let budget = 2 * (old.len() + new.len());
    let mut group_of = HashMap::default();
    let mut groups: Vec<(Vec<usize>, Vec<usize>)> = Vec::new();
    for (line, key) in old.enumerate() {
        let group = *group_of.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(group + 1), Default::default);
        groups[group].0.push(line);
    }
    for (line, key) in new.enumerate() {
        if let Some(&group) = group_of.get(&key) {
            groups[group].1.push(line);
        }
    }
    groups.sort_by_key(|(old, new)| old.len() * new.len());
    let mut pairs = Vec::new();
    for (old, new) in &groups {
        if pairs.len() + old.len() * new.len() > budget {
            break;
        }
        pairs.extend(old.iter().flat_map(|&old| new.iter().map(move |&new| (old, new))));
    }
    pairs
}

/// The most pairs that rise in both coordinates, by patience sorting.
fn longest_chain(mut pairs: Vec<(usize, usize)>) -> Vec<(usize, usize)> {
    pairs.sort_unstable_by_key(|&(old, new)| (old, Reverse(new)));
    let (mut pile_tops, mut below) = (Vec::<usize>::new(), Vec::new());
    for (index, &(_, new)) in pairs.iter().enumerate() {
        let pile = pile_tops.partition_point(|&top| pairs[top].1 < new);
        below.push(pile.checked_sub(1).map(|previous| pile_tops[previous]));
        match pile_tops.get_mut(pile) {
            Some(top) => *top = index,
            None => pile_tops.push(index),
        }
    }
    let chain = std::iter::successors(pile_tops.last().copied(), |&index| below[index]);
    let mut chain: Vec<_> = chain.map(|index| pairs[index]).collect();
    chain.reverse();
    chain
}

//! Chooses variable names that keep new checks close to the old ones.
//!
//! Lines are paired up with their open names blanked out. The largest set of pairs that agree on a
//! renaming settles those names, and the stretches between these pairs are treated likewise. The
//! algorithm is that of `remap_metavar_names` and `find_diff_matching` in LLVM's
//! `UpdateTestChecks/common.py`. Every tie is broken as it is there, since that shows in the checks.

use std::cmp::Reverse;
use std::ops::Range;

use bstr::ByteSlice;
use foldhash::HashMap;

use super::equal_lines::{EqualLines, Key, NEW, OLD, Stretch, length};
use crate::splice::Splice;
use crate::text::{Scan, is_blank, is_digit};

/// A line with holes for its variables.
pub struct Template<'a> {
    text: Vec<u8>,
    names: Vec<&'a [u8]>,
}

impl<'a> Template<'a> {
    pub fn new(line: &[u8], holes: impl Iterator<Item = (Range<usize>, &'a [u8])>) -> Self {
        let (mut template, mut names) = (Splice::new(line), Vec::new());
        for (range, name) in holes {
            template.replace(range).push(b'\n');
            names.push(name);
        }
        Self { text: template.finish().past(is_blank).without_trailing(is_blank).to_vec(), names }
    }

    /// The template of an old check's pattern.
    pub fn of_check(pattern: &'a [u8]) -> Self {
        let mut from = 0;
        let holes = memchr::memchr_iter(b'[', pattern).filter_map(|at| {
            let before = pattern.get(from..at)?;
            let is_name = |byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_');
            let (name, rest) = pattern[at..].after("[[")?.span1(is_name)?;
            let definition = rest.after(":").and_then(|rest| rest.past1(|byte| byte != b']'));
            let rest = definition.unwrap_or(rest).after("]]")?;
            let start = from + before.trim_suffix(b"label %").len();
            from = pattern.len() - if before.is_empty() { rest.maybe(":") } else { rest }.len();
            Some((start..from, name))
        });
        Self::new(pattern, holes)
    }
}

type NameId = usize;

/// A [`Template`] with numbers in place of its text and names.
#[derive(PartialEq)]
struct InternedLine {
    template: usize,
    names: Vec<NameId>,
}

/// What happens to a name.
#[derive(Clone, Copy, PartialEq)]
enum Renaming {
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

/// The agreements of one stretch, which contradict each other.
#[derive(Default)]
struct Agreements {
    all: Vec<Agreement>,
    /// For the old and the new names, how many agreements have each.
    counts: [HashMap<NameId, usize>; 2],
    /// The agreements that have a new name and an old one as a pair.
    with_pair: HashMap<(NameId, NameId), Vec<usize>>,
}

impl Agreements {
    /// Adds a pair of lines to the largest agreement that allows their renaming, or to a new one.
    fn add(&mut self, lines: (usize, usize), renaming: &[(NameId, NameId)]) {
        let fits =
            |index: &usize| renaming.iter().all(|&(new, old)| self.all[*index].allows(new, old));
        let rank = |&index: &usize| (Reverse(self.all[index].pairs.len()), index);
        // When many values become one, each pair starts an agreement. Trying all would be quadratic.
        let is_in_all = |side: usize, name| self.counts[side].get(&name) == Some(&self.all.len());
        let largest =
            match renaming.iter().find(|&&(new, old)| is_in_all(NEW, new) || is_in_all(OLD, old)) {
                Some(pair) => self
                    .with_pair
                    .get(pair)
                    .into_iter()
                    .flatten()
                    .copied()
                    .filter(fits)
                    .min_by_key(rank),
                None => (0..self.all.len()).filter(fits).min_by_key(rank),
            };
        let index = largest.unwrap_or_else(|| {
            self.all.push(Agreement::default());
            self.all.len() - 1
        });
        self.all[index].pairs.push(lines);
        for &(new, old) in renaming {
            if !self.all[index].new_to_old.contains_key(&new) {
                self.all[index].insert(new, old);
                *self.counts[NEW].entry(new).or_default() += 1;
                *self.counts[OLD].entry(old).or_default() += 1;
                self.with_pair.entry((new, old)).or_default().push(index);
            }
        }
    }
}

/// The names of the old and the new checks.
#[derive(Default)]
struct Names<'a> {
    ids: HashMap<&'a [u8], NameId>,
    spellings: Vec<&'a [u8]>,
    renamings: Vec<Renaming>,
    taken: Vec<bool>,
    /// The names that have been settled or taken, in that order.
    history: Vec<NameId>,
}

/// The new names that have to change. Those for which `is_fixed` holds never do.
pub fn choose<'a>(
    old: impl Iterator<Item = Template<'a>>,
    new: impl Iterator<Item = Template<'a>>,
    is_fixed: &dyn Fn(&[u8]) -> bool,
) -> HashMap<Vec<u8>, Vec<u8>> {
    let (mut names, mut templates) = (Names::default(), HashMap::default());
    let mut number = |line: Template<'a>, is_new: bool| {
        let next = templates.len();
        let template = *templates.entry(line.text).or_insert(next);
        InternedLine {
            template,
            names: line.names.iter().map(|name| names.intern(name, is_new, is_fixed)).collect(),
        }
    };
    let new: Vec<InternedLine> = new.map(|line| number(line, true)).collect();
    let old: Vec<InternedLine> = old.map(|line| number(line, false)).collect();

    if old == new {
        return HashMap::default();
    }
    let lines = [old, new];
    let mut mentions = vec![[Vec::new(), Vec::new()]; names.spellings.len()];
    for side in [OLD, NEW] {
        for (index, line) in lines[side].iter().enumerate() {
            line.names.iter().for_each(|&name| mentions[name][side].push(index));
        }
    }

    // A stretch may come with its parent's groups, and the length that `history` had for those.
    let whole: Stretch = lines.each_ref().map(|side| 0..side.len());
    let mut pending = vec![(whole, None::<(EqualLines, usize)>)];
    while let Some((stretch, inherited)) = pending.pop() {
        let key = |side: usize, index: usize| names.key(side, &lines[side][index]);
        let mut equal = match inherited {
            None => EqualLines::new(stretch.clone(), key),
            Some((mut equal, known)) => {
                equal.narrow(stretch.clone());
                for mentions in names.history[known..].iter().map(|&name| &mentions[name]) {
                    equal.regroup(mentions, key);
                }
                equal
            }
        };
        let Some(best) = names.best_agreement(&lines, equal.pairs()) else { continue };
        let mut groups = Some((equal, names.history.len()));
        names.settle(&best);
        for part in parts_between(&stretch, &best.pairs) {
            // A chain of like instructions gives up one line at a time. Grouping the rest anew
            // each time would be quadratic.
            let inherited = groups.take_if(|_| 2 * length(&part) > length(&stretch));
            pending.push((part, inherited));
        }
    }
    names.changes(is_fixed)
}

/// The parts of a stretch between these pairs that have both old and new lines, last first.
fn parts_between(stretch: &Stretch, pairs: &[(usize, usize)]) -> Vec<Stretch> {
    let (mut rest, mut parts) = (stretch.clone(), Vec::new());
    for &(old, new) in pairs.iter().rev() {
        parts.push([old + 1..rest[OLD].end, new + 1..rest[NEW].end]);
        (rest[OLD].end, rest[NEW].end) = (old, new);
    }
    parts.push(rest);
    parts.retain(|part| !part.iter().any(Range::is_empty));
    parts
}

impl<'a> Names<'a> {
    fn intern(&mut self, name: &'a [u8], is_new: bool, is_fixed: &dyn Fn(&[u8]) -> bool) -> NameId {
        *self.ids.entry(name).or_insert_with(|| {
            let id = self.spellings.len();
            self.spellings.push(name);
            self.renamings.push(if is_new { Renaming::Becomes(id) } else { Renaming::Unused });
            self.taken.push(is_fixed(name));
            id
        })
    }

    /// The final name of a new variable, once it has one.
    fn settled(&self, new: NameId) -> Option<NameId> {
        match self.renamings[new] {
            Renaming::Becomes(name) if self.taken[name] => Some(name),
            _ => None,
        }
    }

    /// What a line must have in common with one that it is paired with: its text and settled names.
    fn key(&self, side: usize, line: &InternedLine) -> Key {
        let settled = |name: NameId| match side {
            OLD => self.taken[name].then_some(name),
            _ => self.settled(name),
        };
        let names = line.names.iter().map(|&name| settled(name).unwrap_or(NameId::MAX));
        names.chain([line.template]).collect()
    }

    fn best_agreement(
        &self,
        [old, new]: &[Vec<InternedLine>; 2],
        pairs: Vec<(usize, usize)>,
    ) -> Option<Agreement> {
        let mut agreements = Agreements::default();
        for (old_line, new_line) in longest_chain(pairs) {
            // Equal keys mean that the settled names of the two lines agree.
            let both = new[new_line].names.iter().copied().zip(old[old_line].names.iter().copied());
            let open: Vec<(NameId, NameId)> =
                both.filter(|&(new, _)| self.settled(new).is_none()).collect();
            if is_one_to_one(&open) {
                agreements.add((old_line, new_line), &open);
            }
        }
        agreements.all.into_iter().min_by_key(|agreement| Reverse(agreement.pairs.len()))
    }

    fn settle(&mut self, agreement: &Agreement) {
        for (&new, &old) in &agreement.new_to_old {
            self.renamings[new] = Renaming::Becomes(old);
            self.taken[old] = true;
            self.history.extend([new, old]);
            if new != old && self.renamings[old] == Renaming::Becomes(old) {
                self.renamings[old] = Renaming::Displaced;
            }
        }
    }

    /// Gives each displaced variable the next free number after its own.
    fn changes(self, is_fixed: &dyn Fn(&[u8]) -> bool) -> HashMap<Vec<u8>, Vec<u8>> {
        let mut changes = HashMap::default();
        let mut invented = foldhash::HashSet::default();
        let is_in_use = |name: &[u8]| {
            let is_taken =
                |&id: &NameId| self.taken[id] || self.renamings[id] == Renaming::Becomes(id);
            self.ids.get(name).map_or_else(|| is_fixed(name), is_taken)
        };
        for (id, (&name, renaming)) in self.spellings.iter().zip(&self.renamings).enumerate() {
            let changed = match *renaming {
                Renaming::Becomes(other) if other != id => Some(self.spellings[other].to_vec()),
                Renaming::Displaced => {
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

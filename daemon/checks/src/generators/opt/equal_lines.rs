//! Groups the equal lines of old and new checks, and keeps the groups current as lines change.

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::HashMap;

/// Indexes an array that has an entry for the old checks and one for the new.
pub const OLD: usize = 0;
pub const NEW: usize = 1;

/// A range of old lines and a range of new lines.
pub type Stretch = [Range<usize>; 2];

/// Lines are equal if their keys are.
pub type Key = Vec<usize>;

pub fn length(stretch: &Stretch) -> usize {
    stretch[OLD].len() + stretch[NEW].len()
}

/// Orders groups by their number of pairs, then by their first old line. Ends with the group's index.
type Rank = (usize, usize, usize);

#[derive(Default)]
struct Group {
    lines: [BTreeSet<usize>; 2],
    /// Its entry in [`EqualLines::ranking`].
    rank: Option<Rank>,
}

/// The lines of a stretch, grouped by key.
#[derive(Default)]
pub struct EqualLines {
    stretch: Stretch,
    groups: Vec<Group>,
    by_key: HashMap<Key, usize>,
    /// The group of each line, counted from `first_line`.
    group_of: [Vec<usize>; 2],
    first_line: [usize; 2],
    /// The groups that have both old and new lines.
    ranking: BTreeSet<Rank>,
    /// The groups that have changed since they were ranked.
    changed: Vec<usize>,
}

impl EqualLines {
    /// `key` takes [`OLD`] or [`NEW`], and a line.
    pub fn new(stretch: Stretch, key: impl Fn(usize, usize) -> Key) -> Self {
        let mut equal = Self {
            group_of: stretch.each_ref().map(|lines| vec![0; lines.len()]),
            first_line: stretch.each_ref().map(|lines| lines.start),
            stretch,
            ..Self::default()
        };
        for side in [OLD, NEW] {
            equal.stretch[side].clone().for_each(|line| equal.insert(side, line, key(side, line)));
        }
        equal
    }

    fn insert(&mut self, side: usize, line: usize, key: Key) {
        let group = *self.by_key.entry(key).or_insert_with(|| {
            self.groups.push(Group::default());
            self.groups.len() - 1
        });
        self.groups[group].lines[side].insert(line);
        self.group_of[side][line - self.first_line[side]] = group;
        self.changed.push(group);
    }

    fn remove(&mut self, side: usize, line: usize) {
        let group = self.group_of[side][line - self.first_line[side]];
        self.groups[group].lines[side].remove(&line);
        self.changed.push(group);
    }

    /// Drops the lines outside a part of the stretch.
    pub fn narrow(&mut self, part: Stretch) {
        for side in [OLD, NEW] {
            let (whole, kept) = (self.stretch[side].clone(), &part[side]);
            let dropped = (whole.start..kept.start).chain(kept.end..whole.end);
            dropped.for_each(|line| self.remove(side, line));
        }
        self.stretch = part;
    }

    /// Takes the keys of these lines again. Each side's are sorted, and may lie outside the stretch.
    pub fn regroup(&mut self, lines: &[Vec<usize>; 2], key: impl Fn(usize, usize) -> Key) {
        for side in [OLD, NEW] {
            let Range { start, end } = self.stretch[side];
            let from_start = &lines[side][lines[side].partition_point(|&line| line < start)..];
            for &line in from_start.iter().take_while(|&&line| line < end) {
                self.remove(side, line);
                self.insert(side, line, key(side, line));
            }
        }
    }

    /// Pairs of equal lines, the rarest first, up to twice the number of lines.
    pub fn pairs(&mut self) -> Vec<(usize, usize)> {
        for index in self.changed.drain(..) {
            let Group { lines: [old, new], rank } = &mut self.groups[index];
            let first = old.first().filter(|_| !new.is_empty());
            let current = first.map(|&first| (old.len() * new.len(), first, index));
            if *rank != current {
                std::mem::replace(rank, current).inspect(|former| _ = self.ranking.remove(former));
                self.ranking.extend(current);
            }
        }
        let mut pairs = Vec::new();
        for &(count, _, index) in &self.ranking {
            if pairs.len() + count > 2 * length(&self.stretch) {
                break;
            }
            let [old, new] = &self.groups[index].lines;
            pairs.extend(old.iter().flat_map(|&old| new.iter().map(move |&new| (old, new))));
        }
        pairs
    }
}

//! The checks of a test, grouped by function and prefix.

use foldhash::HashMap;

use crate::directive::Kind;
use crate::header;
use crate::outline::{Units, outline};

/// One check line.
#[derive(Clone, Copy)]
pub struct Check<'a> {
    /// Its 0-based line.
    pub index: usize,
    pub kind: Kind,
    pub pattern: &'a [u8],
}

/// One prefix's checks of one unit.
pub struct Block<'a> {
    pub prefix: &'a [u8],
    pub checks: Vec<Check<'a>>,
}

/// All blocks of a test.
#[derive(Default)]
pub struct Blocks<'a> {
    /// In order of appearance. Checks outside any function belong to the unit with no name.
    units: Vec<(&'a [u8], Vec<Block<'a>>)>,
    positions: HashMap<&'a [u8], usize>,
}

impl<'a> Blocks<'a> {
    pub fn of(text: &'a [u8], units: Units, is_wanted: impl Fn(&[u8]) -> bool) -> Self {
        let mut all = Self::default();
        let mut current = None;
        for entry in outline(text, units) {
            let Some(check) = entry.directive else { continue };
            let (key, pattern) = ((entry.unit.unwrap_or_default(), check.prefix), check.pattern());
            if check.kind == Kind::Plain && pattern == header::ANYTHING.as_bytes() {
                continue;
            }
            if current.is_none_or(|(known, _)| known != key) {
                current = is_wanted(check.prefix).then(|| (key, all.indices(key)));
            }
            if let Some((_, (unit, block))) = current {
                let check = Check { index: entry.index, kind: check.kind, pattern };
                all.units[unit].1[block].checks.push(check);
            }
        }
        all
    }

    /// The indices of a unit and of its block for a prefix. Adds them if they are new.
    fn indices(&mut self, (unit, prefix): (&'a [u8], &'a [u8])) -> (usize, usize) {
        let position = *self.positions.entry(unit).or_insert_with(|| {
            self.units.push((unit, Vec::new()));
            self.units.len() - 1
        });
        let blocks = &mut self.units[position].1;
        let block = blocks.iter().position(|block| block.prefix == prefix).unwrap_or_else(|| {
            blocks.push(Block { prefix, checks: Vec::new() });
            blocks.len() - 1
        });
        (position, block)
    }

    pub fn units(&self) -> impl Iterator<Item = (&'a [u8], &[Block<'a>])> {
        self.units.iter().map(|(unit, blocks)| (*unit, blocks.as_slice()))
    }

    pub fn of_unit(&self, unit: &[u8]) -> &[Block<'a>] {
        self.positions.get(unit).map_or(&[], |&position| &self.units[position].1)
    }
}

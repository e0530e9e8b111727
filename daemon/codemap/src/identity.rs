//! Gives each piece an id, which finds it in another build, and a digest of all that it does.
//!
//! A digest covers a piece's bytes, with each reference replaced by what it names. A function
//! whose entry is recorded is named and no more: a run that reaches it says so itself. Anything
//! else that a piece names is a *dependency*, and a change to it is a change to the piece.

use foldhash::HashMap;
use rayon::prelude::*;

use crate::graph::{Link, Module, Piece};
use crate::image::Symbol;
use crate::instructions::Decoded;
use crate::place::Kind;
use crate::relocation::Form;

/// How deep constants with no name may point to others. Only a cycle goes deeper.
const MAX_NESTING: usize = 64;
const INITIALISER: &[u8] = b"_GLOBAL__sub_I_";

/// The start of a function.
pub struct Entry {
    pub piece: u32,
    pub offset: u32,
    pub id: u64,
    pub is_recorded: bool,
}

/// What is compared of a piece.
pub struct Identity {
    pub id: u64,
    pub digest: u128,
    pub dependencies: Vec<u32>,
    /// Why it can never be shown equal to another.
    pub opacity: Option<&'static str>,
}

pub fn name_id(parts: &[&[u8]]) -> u64 {
    digest_of(&parts.join(&0)) as u64
}

pub fn symbol_id(module: &str, symbol: &Symbol) -> u64 {
    // GCC may name a file's initialiser after whatever is defined first in it.
    let name = if symbol.name.starts_with(INITIALISER) { INITIALISER } else { symbol.name };
    name_id(&[module.as_bytes(), symbol.file, name])
}

fn digest_of(bytes: &[u8]) -> u128 {
    let digest = blake3::hash(bytes);
    u128::from_le_bytes(std::array::from_fn(|index| digest.as_bytes()[index]))
}

/// Makes ids distinct by counting the equal ones, as when two source files have one name. Any rule
/// would be sound, so long as it keeps apart what is distinct.
pub fn make_distinct<'a>(ids: impl Iterator<Item = &'a mut u64>) {
    let mut seen = HashMap::<u64, u64>::default();
    for id in ids {
        let earlier = seen.entry(*id).or_default();
        (*id, *earlier) = (id.wrapping_add(*earlier), *earlier + 1);
    }
}

struct Hashing<'a> {
    pieces: &'a [Piece<'a>],
    decoded: &'a [Decoded],
    /// By piece and offset.
    entries: &'a [Entry],
    /// For each piece, and for the end, the index of its first entry.
    first_entries: Vec<usize>,
    /// `None` for a constant with no name, until its digest is there to stand for it.
    ids: Vec<Option<u64>>,
}

pub fn identify(
    modules: &[Module],
    pieces: &[Piece],
    decoded: &[Decoded],
    entries: &[Entry],
) -> Vec<Identity> {
    let mut ids: Vec<_> =
        pieces.par_iter().map(|it| given_id(modules[it.module].name, it)).collect();
    make_distinct(ids.iter_mut().flatten());
    let first_entries =
        (0..=pieces.len() as u32).map(|it| entries.partition_point(|entry| entry.piece < it));
    let mut hashing =
        Hashing { pieces, decoded, entries, first_entries: first_entries.collect(), ids };
    for index in 0..pieces.len() {
        hashing.name_by_content(index, 0);
    }
    let all = (0..pieces.len()).into_par_iter();
    all.map_init(Vec::new, |buffer, index| hashing.identity(index, buffer)).collect()
}

fn given_id(module: &str, piece: &Piece) -> Option<u64> {
    match (&piece.root, piece.symbol()) {
        (Some(root), _) => Some(name_id(&[root.as_bytes()])),
        (_, Some(symbol)) => Some(symbol_id(module, symbol)),
        _ if piece.kind == Kind::Constant => None,
        // Equal variables are not the same variable, so these are counted instead.
        _ => Some(name_id(&[module.as_bytes(), b""])),
    }
}

impl Hashing<'_> {
    fn name_by_content(&mut self, index: usize, depth: usize) {
        if self.ids[index].is_some() || depth > MAX_NESTING {
            return;
        }
        for reference in &self.pieces[index].references {
            if let Link::Piece { index, .. } = reference.target {
                self.name_by_content(index as usize, depth + 1);
            }
        }
        self.ids[index] = Some(self.identity(index, &mut Vec::new()).digest as u64);
    }

    fn entries_of(&self, piece: usize) -> &[Entry] {
        &self.entries[self.first_entries[piece]..self.first_entries[piece + 1]]
    }

    fn identity(&self, index: usize, buffer: &mut Vec<u8>) -> Identity {
        let (piece, doomed) = (&self.pieces[index], &self.decoded[index].doomed);
        let (mut dependencies, mut opacity) = (Vec::new(), piece.opacity);
        let put = |buffer: &mut Vec<u8>, tag: u8, one: u64, other: i64| {
            buffer.push(tag);
            buffer.extend(one.to_le_bytes());
            buffer.extend(other.to_le_bytes());
        };
        buffer.clear();
        buffer.extend(piece.bytes);
        for range in doomed {
            buffer[range.start as usize..range.end as usize].fill(0);
            put(buffer, b'd', range.start.into(), range.end.into());
        }
        for entry in self.entries_of(index).iter().filter(|entry| entry.is_recorded) {
            put(buffer, b'e', entry.id, entry.offset.into());
        }
        for reference in &piece.references {
            let later = doomed.partition_point(|range| range.end <= reference.at);
            if doomed.get(later).is_some_and(|range| range.contains(&reference.at)) {
                continue;
            }
            if let Some(field) = buffer[..piece.bytes.len()].get_mut(reference.field()) {
                field.fill(0);
            }
            buffer.push(reference.form as u8);
            buffer.extend(reference.at.to_le_bytes());
            match reference.target {
                Link::Piece { index, offset } => {
                    let entries = self.entries_of(index as usize);
                    let entry = entries.binary_search_by_key(&offset, |entry| entry.offset.into());
                    match (entry.map(|position| &entries[position]), self.ids[index as usize]) {
                        (Ok(entry), _)
                            if entry.is_recorded && reference.form != Form::Difference =>
                        {
                            put(buffer, b'f', entry.id, 0);
                        }
                        (_, Some(id)) => {
                            put(buffer, b'p', id, offset);
                            dependencies.push(index);
                        }
                        (_, None) => opacity = Some("is part of a cycle of unnamed constants"),
                    }
                }
                Link::Literal { bytes, offset } => {
                    put(buffer, b'l', bytes.len() as u64, offset.into());
                    buffer.extend(bytes);
                }
                Link::Outside { id, offset, .. } => put(buffer, b'o', id, offset),
                Link::Opaque(why) => opacity = Some(why),
            }
        }
        // An opaque piece must not pass for a later one that is not.
        let marks = [piece.kind as u8, opacity.is_some().into()];
        put(buffer, marks[0] << 1 | marks[1], piece.size, piece.bytes.len() as i64);
        dependencies.sort_unstable();
        dependencies.dedup();
        Identity {
            id: self.ids[index].unwrap_or_default(),
            digest: digest_of(buffer),
            dependencies,
            opacity,
        }
    }
}

//! Chooses how each function's entry is recorded, so that it costs the run as little as it can.
//!
//! Jumps are what costs. So direct calls go straight to the code that sets the flag, and a function
//! that is reached in no other way needs no jump at all, if that code fits in the padding before it.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashSet;
use mirctl_launch::{Instrumentation, InstrumentedFile};
use rayon::prelude::*;

use crate::graph::{Link, Module, Piece};
use crate::identity::{Entry, make_distinct, symbol_id};
use crate::instructions::Decoded;
use crate::relocation::{Form, Reference};
use crate::stubs::{self, JUMP_BYTES, STORE_BYTES};

/// Where the direct calls of a function are sent.
#[derive(Clone, Copy)]
enum Detour {
    /// An offset in the stubs.
    Stub(u32),
    /// An address in the file.
    Padding(u32),
}

/// Lists every function, and instruments each that can be. `names` are the loader's, by module.
pub fn instrument(
    names: &[&Path],
    modules: &[Module],
    pieces: &[Piece],
    decoded: &[Decoded],
) -> (Vec<Entry>, Instrumentation) {
    let landings: HashSet<_> = decoded.iter().flat_map(|it| &it.landings).copied().collect();
    let is_only_called = only_called(pieces);
    let paddings = pieces.par_iter().map(|it| stubs::padding_after(modules[it.module].image, it));
    let paddings: Vec<_> = paddings.collect();
    let ids = pieces.par_iter().flat_map_iter(|piece| {
        piece.functions().map(|function| symbol_id(modules[piece.module].name, function))
    });
    let mut ids: Vec<_> = ids.collect();
    make_distinct(ids.iter_mut());
    let (mut entries, mut files, mut detours) = (Vec::new(), Vec::new(), vec![None; pieces.len()]);
    for (index, _) in modules.iter().enumerate().filter(|(_, it)| it.sections.is_some()) {
        let own = || (0..).zip(pieces).filter(|(_, piece)| piece.module == index);
        let count = own().flat_map(|(_, piece)| piece.functions()).count();
        let (mut file, first) = (InstrumentedFile::new(names[index], count), entries.len());
        // The padding after the previous piece that its own jump leaves free.
        let mut free = 0..0;
        for (number, piece) in own() {
            let end = piece.address + piece.size;
            let has_room = free.end == piece.address && free.start + STORE_BYTES <= free.end;
            let may_use_padding =
                has_room && is_only_called[number as usize] && piece.functions().count() == 1;
            free = end..end + paddings[number as usize];
            let mut functions = piece.functions().peekable();
            while let Some(function) = functions.next() {
                let (start, flag) = (function.address, entries.len() - first);
                let limit = functions.peek().map_or(free.end, |next| next.address);
                let mut overwritten = start + 1..start + JUMP_BYTES;
                let can_record = !decoded[number as usize].is_invalid
                    && overwritten.end <= limit
                    && !overwritten.any(|address| landings.contains(&(number, address)));
                let stub =
                    can_record.then(|| stubs::add(&mut file, piece, start..limit, flag)).flatten();
                if let Some(stub) = stub {
                    let detour = if may_use_padding && start == piece.address {
                        let before = (start - STORE_BYTES) as u32;
                        file.stores.push((before, flag as u32));
                        Detour::Padding(before)
                    } else {
                        file.jumps.push((start as u32, stub));
                        free.start = free.start.max(start + JUMP_BYTES);
                        Detour::Stub(stub)
                    };
                    if start == piece.address {
                        detours[number as usize] = Some(detour);
                    }
                }
                let (offset, id) = ((start - piece.address) as u32, ids[entries.len()]);
                entries.push(Entry { piece: number, offset, id, is_recorded: stub.is_some() });
            }
        }
        let calls =
            pieces.par_iter().filter(|piece| piece.module == index).flat_map_iter(|piece| {
                piece.references.iter().filter_map(|reference| {
                    let detour = detours[direct_callee(pieces, piece, reference)?]?;
                    Some(((piece.address + u64::from(reference.at)) as u32, detour))
                })
            });
        for (field, detour) in calls.collect_vec_list().into_iter().flatten() {
            match detour {
                Detour::Stub(stub) => file.calls_of_stubs.push((field, stub)),
                Detour::Padding(address) => file.calls_within.push((field, address)),
            }
        }
        files.push(file);
    }
    (entries, Instrumentation::new(&files))
}

/// The piece that a reference calls or jumps to the start of, if that call can be sent elsewhere.
fn direct_callee(pieces: &[Piece], piece: &Piece, reference: &Reference<Link>) -> Option<usize> {
    let Link::Piece { index, offset: 0 } = reference.target else { return None };
    // No operand that is relative to the instruction pointer comes after these bytes.
    let is_branch = || {
        matches!(piece.bytes[..reference.at as usize], [.., 0xe8 | 0xe9] | [.., 0x0f, 0x80..=0x8f])
    };
    let is_direct = reference.form == Form::Relative
        && pieces[index as usize].module == piece.module
        && is_branch()
        && !may_be_displaced(piece, reference.at);
    is_direct.then_some(index as usize)
}

/// Whether a stub may hold a copy of the branch with this field, which keeps its first target.
fn may_be_displaced(piece: &Piece, field: u32) -> bool {
    let address = piece.address + u64::from(field);
    let before = piece.symbols[..piece.symbols.partition_point(|it| it.address <= address)].last();
    before.is_some_and(|symbol| address - symbol.address < 2 * JUMP_BYTES)
}

/// For each piece, whether nothing leads to its start but calls that can be sent elsewhere.
fn only_called(pieces: &[Piece]) -> Vec<bool> {
    let is_only_called = Vec::from_iter(pieces.iter().map(|_| AtomicBool::new(true)));
    pieces.par_iter().for_each(|piece| {
        for reference in &piece.references {
            if let Link::Piece { index, offset: 0 } = reference.target
                && direct_callee(pieces, piece, reference).is_none()
            {
                is_only_called[index as usize].store(false, Relaxed);
            }
        }
    });
    is_only_called.into_iter().map(AtomicBool::into_inner).collect()
}

//! What decoding a piece of code shows: where jumps land, and which instructions lead to an abort.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction};
use rayon::prelude::*;

use crate::graph::{Link, Piece};
use crate::place::Kind;
use crate::relocation::Form;
use crate::stubs::JUMP_BYTES;

#[derive(Default)]
pub struct Decoded {
    /// The instructions that can only lead to an abort, such as those that pass an assertion's line
    /// number. A run that ended in any other way did not execute them.
    pub doomed: Vec<Range<u32>>,
    /// The addresses just after the start of a function at which a jump may land, by piece.
    pub landings: Vec<(u32, u64)>,
    /// Some of it is not instructions, so nothing more is known.
    pub is_invalid: bool,
}

/// Where control goes from the end of a block. Targets are offsets in the piece.
#[derive(Clone, Copy)]
enum Flow {
    Jump(u32),
    Branch(u32),
    Abort,
    /// A return, a call, or a jump to somewhere unknown.
    Away,
}

/// A piece's instructions, cut after each that does not simply go on to the next.
#[derive(Default)]
struct Blocks {
    /// The offset at which each ends, and where control goes from there.
    ends: Vec<(u32, Flow)>,
    /// By offset.
    starts_instruction: Vec<bool>,
}

/// What decoding one piece needs to know of the others. Most references need only the two small
/// lists, which stay in the processor's cache where the pieces do not.
struct Program<'a> {
    pieces: &'a [Piece<'a>],
    kinds: Vec<Kind>,
    /// The piece and offset of each function that aborts.
    fatal: Vec<(u32, i64)>,
}

/// Decodes every piece.
pub fn decode(pieces: &[Piece]) -> Vec<Decoded> {
    let fatal = (pieces.par_iter().enumerate())
        .flat_map_iter(|(index, piece)| piece.fatal_offsets().map(move |it| (index as u32, it)));
    let kinds = pieces.iter().map(|piece| piece.kind).collect();
    let program = Program { pieces, kinds, fatal: fatal.collect() };
    let all = (0..pieces.len()).into_par_iter();
    all.map_init(Blocks::default, |blocks, index| program.decode(index, blocks)).collect()
}

impl Program<'_> {
    /// Data has no instructions, but it may point into code.
    fn decode(&self, index: usize, blocks: &mut Blocks) -> Decoded {
        let (pieces, mut decoded) = (self.pieces, Decoded::default());
        let piece = &pieces[index];
        for reference in &piece.references {
            let Link::Piece { index: target, offset } = reference.target else { continue };
            let other = &pieces[target as usize];
            match self.kinds[target as usize] {
                Kind::Code if reference.form != Form::Difference && offset != 0 => {
                    decoded.land(pieces, target, other.address.wrapping_add_signed(offset));
                }
                Kind::Constant if piece.kind == Kind::Code => {
                    decoded.land_by_table(pieces, other, offset)
                }
                _ => {}
            }
        }
        if piece.kind == Kind::Code {
            decoded.walk(self, index, blocks);
            if !decoded.is_invalid && blocks.ends.iter().any(|(_, it)| matches!(it, Flow::Abort)) {
                decoded.doomed = blocks.doomed();
            }
        }
        decoded
    }
}

impl Decoded {
    fn land(&mut self, pieces: &[Piece], index: u32, address: u64) {
        let symbols = pieces[index as usize].symbols;
        let before = symbols[..symbols.partition_point(|it| it.address < address)].last();
        if before.is_some_and(|symbol| address - symbol.address < JUMP_BYTES) {
            self.landings.push((index, address));
        }
    }

    /// Takes the data at `start` for a jump table, whose entries count from there.
    fn land_by_table(&mut self, pieces: &[Piece], table: &Piece, start: i64) {
        let entries =
            &table.references[table.references.partition_point(|it| i64::from(it.at) < start)..];
        for (entry, at) in entries.iter().zip((start..).step_by(4)) {
            match entry.target {
                Link::Piece { index, offset }
                    if entry.form == Form::Difference && at == entry.at.into() =>
                {
                    let address =
                        pieces[index as usize].address.wrapping_add_signed(offset + start - at);
                    self.land(pieces, index, address);
                }
                _ => break,
            }
        }
    }

    /// Fills `blocks` with a piece's.
    fn walk(&mut self, program: &Program, index: usize, blocks: &mut Blocks) {
        let (pieces, piece) = (program.pieces, &program.pieces[index]);
        let mut decoder = Decoder::with_ip(64, piece.bytes, 0, DecoderOptions::NONE);
        let mut instruction = Instruction::new();
        blocks.ends.clear();
        blocks.starts_instruction.clear();
        blocks.starts_instruction.resize(piece.size as usize, false);
        while decoder.can_decode() {
            decoder.decode_out(&mut instruction);
            let (start, end) = (instruction.ip() as u32, instruction.next_ip() as u32);
            let inside = |offset: u64| (offset < piece.size).then_some(offset as u32);
            let is_fatal = || {
                let next = piece.references.partition_point(|it| it.at < start);
                match piece.references.get(next).filter(|it| it.at < end).map(|it| it.target) {
                    Some(Link::Outside { is_fatal, offset: 0, .. }) => is_fatal,
                    Some(Link::Piece { index, offset }) => program.fatal.contains(&(index, offset)),
                    _ => false,
                }
            };
            let control = instruction.flow_control();
            let target = match control {
                FlowControl::Next if !instruction.is_ip_rel_memory_operand() => None,
                FlowControl::Next => inside(instruction.ip_rel_memory_address()),
                _ => inside(instruction.near_branch_target())
                    .filter(|_| instruction.op0_kind() == iced_x86::OpKind::NearBranch64),
            };
            if let Some(target) = target {
                self.land(pieces, index as u32, piece.address + u64::from(target));
            }
            self.is_invalid |= instruction.is_invalid();
            blocks.starts_instruction[start as usize] = true;
            let flow = match (control, target) {
                (FlowControl::Next, _) => continue,
                (FlowControl::UnconditionalBranch, Some(target)) => Flow::Jump(target),
                (FlowControl::ConditionalBranch, Some(target)) => Flow::Branch(target),
                (FlowControl::Call, None) if is_fatal() => Flow::Abort,
                (FlowControl::IndirectCall, _)
                    if instruction.is_ip_rel_memory_operand() && is_fatal() =>
                {
                    Flow::Abort
                }
                _ => Flow::Away,
            };
            blocks.ends.push((end, flow));
        }
    }
}

impl Blocks {
    /// The blocks from which every path leads to an abort, with adjacent ones joined.
    fn doomed(&self) -> Vec<Range<u32>> {
        // With one more for whatever follows the last block.
        let mut is_doomed = vec![false; self.ends.len() + 1];
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for (index, &(_, flow)) in self.ends.iter().enumerate().rev() {
                let is_doomed_at = |target: u32| {
                    self.starts_instruction[target as usize]
                        && is_doomed[self.ends.partition_point(|(end, _)| *end <= target)]
                };
                let is_now_doomed = match flow {
                    Flow::Jump(target) => is_doomed_at(target),
                    Flow::Branch(target) => is_doomed[index + 1] && is_doomed_at(target),
                    Flow::Abort => true,
                    Flow::Away => false,
                };
                has_grown |= is_now_doomed && !std::mem::replace(&mut is_doomed[index], true);
            }
        }
        let (mut ranges, mut start) = (Vec::<Range<u32>>::new(), 0);
        for (&(end, _), is_doomed) in self.ends.iter().zip(is_doomed) {
            match ranges.last_mut() {
                _ if !is_doomed => {}
                Some(last) if last.end == start => last.end = end,
                _ => ranges.push(start..end),
            }
            start = end;
        }
        ranges
    }
}

#[cfg(test)]
mod tests {
    use super::{Blocks, Flow};

    #[test]
    fn a_block_is_doomed_only_if_every_path_from_it_aborts() {
        use Flow::{Abort, Away, Branch, Jump};
        // Instructions are two bytes long, so the last jump lands inside one.
        let flows = [Branch(8), Away, Branch(16), Jump(18), Abort, Jump(20), Jump(8), Jump(17)];
        let ends = (4..).step_by(4).zip(flows).collect();
        let blocks = Blocks { ends, starts_instruction: [true, false].repeat(16) };
        assert_eq!(blocks.doomed(), [8..20, 24..28]);
    }
}

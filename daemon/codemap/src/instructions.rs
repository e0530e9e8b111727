//! What decoding a piece of code shows: where jumps land, and which instructions lead to an abort.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction};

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

/// Where control goes from an instruction. Targets are offsets in the piece.
#[derive(Clone, Copy)]
enum Flow {
    Next,
    Jump(u32),
    Branch(u32),
    Abort,
    /// A return, a call, or a jump to somewhere unknown.
    Away,
}

/// Decodes `pieces[index]`. Data has no instructions, but it may point into code.
pub fn decode(pieces: &[Piece], index: usize) -> Decoded {
    let (piece, mut decoded) = (&pieces[index], Decoded::default());
    for reference in &piece.references {
        let Link::Piece { index: target, offset } = reference.target else { continue };
        let other = &pieces[target as usize];
        match other.kind {
            Kind::Code if reference.form != Form::Difference => {
                decoded.land(pieces, target, other.address.wrapping_add_signed(offset));
            }
            Kind::Constant if piece.kind == Kind::Code => {
                decoded.land_by_table(pieces, other, offset)
            }
            _ => {}
        }
    }
    if piece.kind == Kind::Code {
        let steps = decoded.walk(pieces, index);
        if !decoded.is_invalid && steps.iter().any(|(_, flow)| matches!(flow, Flow::Abort)) {
            decoded.doomed = doomed(&steps, piece.size as u32);
        }
    }
    decoded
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

    /// Each instruction's offset, and where control goes from it.
    fn walk(&mut self, pieces: &[Piece], index: usize) -> Vec<(u32, Flow)> {
        let piece = &pieces[index];
        let mut decoder = Decoder::with_ip(64, piece.bytes, 0, DecoderOptions::NONE);
        let (mut steps, mut instruction) =
            (Vec::with_capacity(piece.bytes.len() / 3), Instruction::new());
        while decoder.can_decode() {
            decoder.decode_out(&mut instruction);
            let (start, end) = (instruction.ip() as u32, instruction.next_ip() as u32);
            let inside = |offset: u64| (offset < piece.size).then_some(offset as u32);
            let is_fatal = || {
                let next = piece.references.partition_point(|it| it.at < start);
                match piece.references.get(next).filter(|it| it.at < end).map(|it| it.target) {
                    Some(Link::Outside { is_fatal, offset: 0, .. }) => is_fatal,
                    Some(Link::Piece { index, offset }) => {
                        pieces[index as usize].is_fatal_at(offset)
                    }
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
            let flow = match (control, target) {
                (FlowControl::Next, _) => Flow::Next,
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
            steps.push((start, flow));
        }
        steps
    }
}

fn doomed(steps: &[(u32, Flow)], size: u32) -> Vec<Range<u32>> {
    // By offset, with one more for the end.
    let mut is_doomed = vec![false; size as usize + 1];
    let ends = |index: usize| steps.get(index + 1).map_or(size, |(start, _)| *start);
    let mut has_grown = true;
    while std::mem::take(&mut has_grown) {
        for (index, &(start, flow)) in steps.iter().enumerate().rev() {
            let is_next_doomed = is_doomed[ends(index) as usize];
            let is_now_doomed = match flow {
                Flow::Next => is_next_doomed,
                Flow::Jump(target) => is_doomed[target as usize],
                Flow::Branch(target) => is_next_doomed && is_doomed[target as usize],
                Flow::Abort => true,
                Flow::Away => false,
            };
            has_grown |= is_now_doomed && !std::mem::replace(&mut is_doomed[start as usize], true);
        }
    }
    let mut ranges: Vec<Range<u32>> = Vec::new();
    for (index, &(start, _)) in steps.iter().enumerate().filter(|(_, it)| is_doomed[it.0 as usize])
    {
        match ranges.last_mut() {
            Some(last) if last.end == start => last.end = ends(index),
            _ => ranges.push(start..ends(index)),
        }
    }
    ranges
}

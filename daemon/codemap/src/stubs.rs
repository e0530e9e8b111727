//! The stubs that record which functions a run enters.
//!
//! A function's first five bytes become a jump to its stub. The stub sets the function's flag,
//! executes the instructions that the jump displaced, and jumps back.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind};
use mirctl_launch::InstrumentedFile;

use crate::graph::Piece;
use crate::image::Image;
use crate::place::Kind;

pub const JUMP_BYTES: u64 = 5;
/// The size of the instruction that sets a flag.
pub const STORE_BYTES: u64 = 7;
const JUMP: u8 = 0xe9;
/// `mov byte [rip + …], …`
const STORE_BYTE: [u8; 2] = [0xc6, 0x05];
/// A jump must reach from anywhere in a file to the stubs beside it.
const MAX_ADDRESS: u64 = 1 << 30;
/// Functions are aligned to 16 bytes.
const MAX_PADDING_BYTES: u64 = 15;

/// Adds a stub for the function that has these addresses to itself, and whose flag is the file's
/// `flag`th. Gives the stub's offset, unless the function's start cannot be moved.
pub fn add(
    file: &mut InstrumentedFile,
    piece: &Piece,
    function: Range<u64>,
    flag: usize,
) -> Option<u32> {
    let [from, to] =
        [function.start, function.end].map(|it| (it - piece.address).min(piece.size) as usize);
    let (start, fixups) = (file.stubs.len(), file.fixups.len());
    if function.end < MAX_ADDRESS
        && write(file, &piece.bytes[from..to], function.start, flag).is_some()
    {
        return Some(start as u32);
    }
    file.stubs.truncate(start);
    file.fixups.truncate(fixups);
    None
}

/// How many bytes after a piece of code only align the next one.
pub fn padding_after(image: &Image, piece: &Piece) -> u64 {
    let is_padding = |bytes: &&[u8]| {
        let is_filler = |it: Instruction| [Mnemonic::Nop, Mnemonic::Int3].contains(&it.mnemonic());
        [0, 0xcc].iter().any(|filler| bytes.iter().all(|byte| byte == filler))
            || Decoder::new(64, bytes, DecoderOptions::NONE).into_iter().all(is_filler)
    };
    let gap = image.bytes_at(piece.address + piece.size, piece.slack);
    let gap = gap.filter(|_| piece.kind == Kind::Code && piece.slack <= MAX_PADDING_BYTES);
    gap.filter(is_padding).map_or(0, |gap| gap.len() as u64)
}

fn write(file: &mut InstrumentedFile, code: &[u8], address: u64, flag: usize) -> Option<()> {
    let end_of_store = file.stubs.len() + STORE_BYTES as usize;
    let to_flag = flag as i64 - (file.flag_bytes() + end_of_store) as i64;
    file.stubs.extend(STORE_BYTE.into_iter().chain((to_flag as i32).to_le_bytes()).chain([1]));

    let mut decoder = Decoder::with_ip(64, code, address, DecoderOptions::NONE);
    let mut goes_on = true;
    while decoder.ip() < address + JUMP_BYTES && decoder.can_decode() {
        let (from, instruction) = (decoder.position(), decoder.decode());
        let bytes = &code[from..decoder.position()];
        if instruction.op0_kind() == OpKind::NearBranch64 {
            branch(
                file,
                &opcode_of_long_branch(&instruction, bytes)?,
                instruction.near_branch_target(),
            );
        } else {
            let start = file.stubs.len();
            file.stubs.extend(bytes);
            if instruction.is_ip_rel_memory_operand() {
                let field =
                    start + decoder.get_constant_offsets(&instruction).displacement_offset();
                aim(file, field, instruction.ip_rel_memory_address());
            }
        }
        goes_on = !matches!(
            instruction.flow_control(),
            FlowControl::Return
                | FlowControl::UnconditionalBranch
                | FlowControl::IndirectBranch
                | FlowControl::Exception
                | FlowControl::Interrupt
        );
    }
    if goes_on {
        (decoder.ip() >= address + JUMP_BYTES).then(|| branch(file, &[JUMP], decoder.ip()))?;
    }
    Some(())
}

/// The form of a branch that reaches far. `loop` and its like have none.
fn opcode_of_long_branch(instruction: &Instruction, bytes: &[u8]) -> Option<Vec<u8>> {
    match () {
        () if instruction.is_call_near() => Some(vec![0xe8]),
        () if instruction.is_jmp_short_or_near() => Some(vec![JUMP]),
        () if instruction.is_jcc_short() => Some(vec![0x0f, 0x80 | bytes[bytes.len() - 2] & 0xf]),
        () if instruction.is_jcc_near() => Some(vec![0x0f, bytes[bytes.len() - 5]]),
        () => None,
    }
}

fn branch(file: &mut InstrumentedFile, opcode: &[u8], target: u64) {
    file.stubs.extend(opcode.iter().chain(&[0; 4]));
    aim(file, file.stubs.len() - 4, target);
}

/// Makes a field of the last instruction point to `target`, in the file.
fn aim(file: &mut InstrumentedFile, field: usize, target: u64) {
    let distance = target.wrapping_sub(file.stubs.len() as u64) as u32;
    file.stubs[field..field + 4].copy_from_slice(&distance.to_le_bytes());
    file.fixups.push(field as u32);
}

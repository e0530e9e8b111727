//! Reads, from the linked bytes, what the linker made of each of an object's relocations.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions};
use object::elf;

use crate::image::Image;

/// What a reference names, in terms of one linked file.
#[derive(Clone, Copy)]
pub enum Target {
    /// `offset` from `anchor`. Only the anchor is sure to lie in the piece that is meant: a
    /// compiler may fold an index into the offset.
    Address {
        anchor: u64,
        offset: i64,
    },
    /// A string or constant that the linker may have merged with equal ones.
    Literal {
        address: u64,
        size: u32,
        offset: i32,
    },
    /// Whatever the loader binds this dynamic symbol to.
    Dynamic {
        symbol: u32,
        offset: i64,
    },
    /// Something that leads to no bytes, such as a null pointer.
    Number(u64),
    Unknown,
}

impl Target {
    pub fn at(anchor: u64) -> Target {
        Target::Address { anchor, offset: 0 }
    }

    pub fn plus(self, more: i64) -> Target {
        match self {
            Target::Address { anchor, offset } => {
                Target::Address { anchor, offset: offset.wrapping_add(more) }
            }
            Target::Dynamic { symbol, offset } => {
                Target::Dynamic { symbol, offset: offset.wrapping_add(more) }
            }
            other => other,
        }
    }
}

/// How a field encodes its target.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Absolute32,
    Absolute64,
    /// In an instruction, from the field's end.
    Relative,
    /// The same, to a slot of the global offset table that holds the target.
    Indirect,
    /// In data, from a base that only the code knows, as in a jump table.
    Difference,
}

/// A field of a piece whose value depends on where the linker put something.
#[derive(Clone, Copy)]
pub struct Reference<T> {
    pub at: u32,
    pub form: Form,
    pub target: T,
}

impl<T> Reference<T> {
    pub fn field(&self) -> Range<usize> {
        let at = self.at as usize;
        at..at + if self.form == Form::Absolute64 { 8 } else { 4 }
    }
}

/// One relocation of a section that is taken to be at `base`.
pub struct Relocation<'a> {
    pub image: &'a Image<'a>,
    pub base: u64,
    pub is_in_code: bool,
    pub at: u64,
    pub kind: elf::RelocationType,
    pub addend: i64,
}

impl Relocation<'_> {
    /// The bytes of the section that the linker may have written. It rewrites whole instructions
    /// where it can shorten the way to a symbol. `None` for a kind that is not understood.
    pub fn window(&self, original: &[u8]) -> Option<Range<usize>> {
        let at = self.at as usize;
        let (before, after) = match self.kind {
            elf::R_X86_64_NONE => (0, 0),
            elf::R_X86_64_PC32 | elf::R_X86_64_PLT32 | elf::R_X86_64_32 | elf::R_X86_64_32S => {
                (0, 4)
            }
            elf::R_X86_64_TPOFF32 | elf::R_X86_64_DTPOFF32 => (0, 4),
            elf::R_X86_64_64 | elf::R_X86_64_DTPOFF64 => (0, 8),
            elf::R_X86_64_GOTPCREL if !self.is_in_code => (0, 4),
            elf::R_X86_64_GOTPCREL | elf::R_X86_64_GOTPCRELX => (2, 4),
            elf::R_X86_64_REX_GOTPCRELX | elf::R_X86_64_GOTTPOFF => (3, 4),
            elf::R_X86_64_GOTPC32_TLSDESC => (3, 4),
            elf::R_X86_64_TLSDESC_CALL => (0, 2),
            elf::R_X86_64_TLSGD => (4, 12),
            // The call that follows is one byte longer if it is indirect.
            elf::R_X86_64_TLSLD => (3, 9 + usize::from(*original.get(at + 4)? == 0xff)),
            _ => return None,
        };
        Some(at.checked_sub(before)?..at.checked_add(after)?).filter(|it| it.end <= original.len())
    }

    /// The field, with its symbol's address as the anchor. `None` for thread-local storage.
    pub fn reference(&self) -> Option<Reference<Target>> {
        let (image, address) = (self.image, self.base + self.at);
        let value = |address| image.array_at(address).map(|it| i64::from(i32::from_le_bytes(it)));
        let absolute = |form, value: u64, addend: i64| {
            let anchor = value.wrapping_sub(addend as u64);
            Reference {
                at: self.at as u32,
                form,
                target: Target::Address { anchor, offset: addend },
            }
        };
        let relative = |address: u64| {
            let anchor = address.wrapping_add_signed(value(address)?.wrapping_sub(self.addend));
            let (form, offset) = match self.is_in_code {
                true => (Form::Relative, self.addend.wrapping_add(4)),
                false => (Form::Difference, self.addend),
            };
            let target = Target::Address { anchor, offset };
            Some(Reference { at: (address - self.base) as u32, form, target })
        };
        match self.kind {
            elf::R_X86_64_PC32 | elf::R_X86_64_PLT32 => relative(address),
            elf::R_X86_64_32 | elf::R_X86_64_32S => {
                Some(absolute(Form::Absolute32, value(address)? as u64, self.addend))
            }
            elf::R_X86_64_64 => Some(match image.pointer_at(address) {
                Target::Address { anchor, .. } => absolute(Form::Absolute64, anchor, self.addend),
                target => Reference { at: self.at as u32, form: Form::Absolute64, target },
            }),
            elf::R_X86_64_GOTPCREL | elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX => {
                let opcode = image.array_at(address.wrapping_sub(2)).filter(|_| self.is_in_code);
                let reference = match opcode {
                    // Now `mov`, `test` or arithmetic, with the address as an immediate.
                    Some([0xc7 | 0xf7 | 0x81, 0xc0..=0xff]) => {
                        absolute(Form::Absolute32, value(address)? as u64, 0)
                    }
                    // Now a direct jump, with padding after it.
                    Some([0xe9, _]) => relative(address - 1)?,
                    _ => relative(address)?,
                };
                Some(through_got(image, reference))
            }
            _ => None,
        }
    }

    /// The fields in a sequence that finds a thread-local variable, whichever the linker chose.
    pub fn thread_local_references(&self, window: Range<usize>) -> Vec<Reference<Target>> {
        if [elf::R_X86_64_TPOFF32, elf::R_X86_64_DTPOFF32, elf::R_X86_64_DTPOFF64]
            .contains(&self.kind)
        {
            return Vec::new();
        }
        let start = self.base + window.start as u64;
        let code = self.image.bytes_at(start, window.len() as u64).unwrap_or_default();
        let instructions = Decoder::with_ip(64, code, start, DecoderOptions::NONE).into_iter();
        let references = instructions.filter_map(|it| {
            let address = match () {
                () if it.is_ip_rel_memory_operand() => it.ip_rel_memory_address(),
                () if it.is_call_near() => it.near_branch_target(),
                () => return None,
            };
            let at = (it.next_ip() - 4 - self.base) as u32;
            let target = self.image.follow(Target::at(address));
            Some(through_got(self.image, Reference { at, form: Form::Relative, target }))
        });
        references.collect()
    }
}

fn through_got(image: &Image, reference: Reference<Target>) -> Reference<Target> {
    match reference.target {
        Target::Address { anchor, .. } if image.is_in_got(anchor) => {
            Reference { form: Form::Indirect, target: image.pointer_at(anchor), ..reference }
        }
        _ => reference,
    }
}

//! Parsers for what the tools print, one for each format.

pub mod asm;
pub mod dialects;
pub mod input_name;
pub mod ir;
pub mod locate;
pub mod mir;
pub mod numbering;
pub mod report;
pub mod scrub;
pub mod x86;

/// A function in a tool's output.
#[derive(Clone, Copy)]
pub struct Function<'a> {
    pub name: &'a [u8],
    pub body: &'a [u8],
}

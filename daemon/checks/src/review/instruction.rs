//! The opcode and the registers in the pattern of a check, for any target.

use std::ops::Range;

use bstr::ByteSlice;

use crate::text::{Scan, is_blank, is_digit, is_word};

/// What may come before the opcode, or before the result, in IR and MIR.
const MODIFIERS: &[&str] = &[
    "dead",
    "early-clobber",
    "frame-destroy",
    "frame-setup",
    "musttail",
    "notail",
    "renamable",
    "tail",
    "undef",
];

/// The opcode of a line of assembly, MIR, IR or a cost model's report.
pub fn opcode(line: &[u8]) -> Option<&[u8]> {
    let costed = line.after("Cost Model: ").and_then(|report| {
        report.split_once_str(" instruction: ").or_else(|| report.split_once_str(" for: "))
    });
    let is_code =
        |word: &&[u8]| !word.is_empty() && !MODIFIERS.iter().any(|known| known.as_bytes() == *word);
    let words = |text| <[u8]>::split(text, |&byte| is_blank(byte)).filter(is_code);
    let line = costed.map_or(line, |(_, instruction)| instruction);
    let mut word = words(line).next()?;
    if matches!(word[0], b'[' | b'%' | b'$') {
        // The flags of a machine instruction are in lower case, and its opcode is not.
        let value = line.split_once_str(" = ")?.1;
        let mut plain = words(value).take_while(|word| word[0].is_ascii_alphabetic());
        word = plain.find(|word| word[0].is_ascii_uppercase()).or(words(value).next())?;
    }
    let (name, rest) = word.span1(|byte| is_word(byte) || byte == b'.')?;
    (name[0].is_ascii_alphabetic() && !rest.starts_with(b":")).then_some(name)
}

/// One register, or a tuple of consecutive ones.
pub struct Register<'a> {
    /// Where it is in its line.
    pub span: Range<usize>,
    /// What renaming must keep: the kind and the width.
    pub class: &'a [u8],
    /// With a number, this names the storage. Registers that overlap share both.
    pub file: &'a [u8],
    pub numbers: Range<u32>,
    /// Whether it is a FileCheck variable that is defined here.
    pub is_captured: bool,
}

/// The registers and FileCheck variables in a line. `$4` is one only if `dollar_numbers`.
pub fn registers(line: &[u8], dollar_numbers: bool) -> impl Iterator<Item = Register<'_>> {
    let mut rest = line;
    std::iter::from_fn(move || {
        loop {
            rest = rest.past(|byte| !is_word(byte) && !matches!(byte, b'%' | b'$' | b'['));
            let (first, tail) = rest.split_first()?;
            let start = line.len() - rest.len();
            let found = match first {
                b'[' => variable(rest),
                b'$' if !dollar_numbers && tail.past1(is_digit).is_some() => None,
                b'%' | b'$' => named(tail, true),
                _ if start == 0 => None,
                _ => named(rest, false),
            };
            if let Some((register, after)) = found {
                rest = after;
                return Some(Register { span: start..line.len() - rest.len(), ..register });
            }
            rest = if *first == b'[' { tail } else { tail.past(is_word) };
        }
    })
}

fn plain<'a>(class: &'a [u8], file: &'a [u8], numbers: Range<u32>) -> Register<'a> {
    Register { span: 0..0, class, file, numbers, is_captured: false }
}

fn variable(text: &[u8]) -> Option<(Register<'_>, &[u8])> {
    let (name, rest) = text.after("[[")?.span1(is_word)?;
    let is_captured = rest.starts_with(b":");
    let end = if is_captured { rest.find("]]")? } else { 0 };
    Some((Register { is_captured, ..plain(b"[[", name, 0..1) }, rest[end..].after("]]")?))
}

fn number(text: &[u8]) -> Option<(u32, &[u8])> {
    let (digits, rest) = text.span1(is_digit).filter(|(digits, _)| digits.len() < 8)?;
    Some((digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0')), rest))
}

fn named(text: &[u8], has_sigil: bool) -> Option<(Register<'_>, &[u8])> {
    const WIDEST_TUPLE: u32 = 64;
    let (word, after) = text.span1(is_word)?;
    if has_sigil && let Some(register) = x86_general(word) {
        return Some((register, after));
    }
    let (stem, rest) = text.span(|byte| byte.is_ascii_lowercase());
    let file: &[u8] = match stem {
        b"" if has_sigil => b"%",
        b"xmm" | b"ymm" | b"zmm" => b"xmm",
        b"w" => b"x",
        b"a" | b"b" | b"d" | b"f" | b"h" | b"k" | b"p" | b"q" | b"r" | b"s" | b"t" | b"v"
        | b"x" | b"z" => stem,
        b"agpr" | b"fa" | b"fs" | b"ft" | b"mm" | b"rd" | b"rs" | b"sgpr" | b"vgpr" | b"vr"
        | b"xr" => stem,
        _ => return None,
    };
    let (first, mut rest) = number(rest.maybe("["))?;
    let mut last = first;
    if text[stem.len()] == b'[' {
        (last, rest) = number(rest.after(":")?)?;
        rest = rest.after("]")?;
    }
    while let Some(next) = rest.after("_").and_then(|next| number(next.after(stem)?)) {
        (last, rest) = next;
    }
    let is_whole = rest.past1(is_word).is_none() && (first..first + WIDEST_TUPLE).contains(&last);
    is_whole.then(|| (plain(stem, file, first..last + 1), rest))
}

fn x86_general(name: &[u8]) -> Option<Register<'static>> {
    const LEGACY: [&[u8]; 7] = [b"ax", b"cx", b"dx", b"bx", b"bp", b"si", b"di"];
    let legacy =
        |name: &[u8]| LEGACY.iter().zip(0..).find(|(known, _)| **known == name).map(|(_, at)| at);
    let (width, number) = match name {
        [b'r', b'0'..=b'9', ..] => number(&name[1..]).and_then(|(number, suffix)| {
            let widths = ["", "d", "w", "b"];
            Some((widths.into_iter().find(|width| width.as_bytes() == suffix)?, number))
        })?,
        [b'r', rest @ ..] => ("", legacy(rest)?),
        [b'e', rest @ ..] => ("d", legacy(rest)?),
        [letter, b'l'] => ("b", legacy(&[*letter, b'x'])?),
        [rest @ .., b'l'] => ("b", legacy(rest)?),
        _ => ("w", legacy(name)?),
    };
    Some(plain(width.as_bytes(), b"r", number..number + 1))
}

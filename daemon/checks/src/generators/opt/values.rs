//! Finds the names in a line of IR that become FileCheck variables.

use std::ops::Range;

use crate::output::ir::is_global_name;
use crate::text::{Scan, is_digit, is_name, is_space};

/// A name space.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Class {
    Local,
    Attributes,
    Global,
    Metadata,
}

/// One mention of a value.
#[derive(Clone)]
pub struct Value<'a> {
    /// Where `lead`, `name` and `tail` are in the line.
    pub range: Range<usize>,
    pub lead: &'a [u8],
    pub name: &'a [u8],
    pub tail: &'a [u8],
    pub class: Class,
    /// What a variable is called before its number, if the value has no name.
    pub stem: &'static str,
}

/// Which names to find.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    /// Those of a function, with blocks as plain values.
    Values,
    /// Those of a function, with the labels of blocks.
    ValuesAndBlocks,
    /// Only numbers, as in a top-level definition.
    NumberedGlobals,
}

const ATTACHMENTS: [(&str, &str); 8] = [
    ("!DIAssignID ", "DIASSIGNID"),
    ("!dbg ", "DBG"),
    ("!llvm.access.group ", "ACC_GRP"),
    ("!llvm.loop ", "LOOP"),
    ("!prof ", "PROF"),
    ("!range ", "RNG"),
    ("!tbaa ", "TBAA"),
    ("!tbaa.struct ", "TBAA_STRUCT"),
];

/// The values in a line, left to right.
pub fn values(line: &[u8], wanted: Wanted) -> impl Iterator<Item = Value<'_>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        // The script treats the text after each value and its delimiter as a line of its own.
        let text = line.get(start..)?;
        let label = (wanted == Wanted::ValuesAndBlocks).then(|| block_label(text)).flatten();
        let mut sigils =
            (0..text.len()).filter(|&at| matches!(text[at], b'%' | b'#' | b'@' | b'!'));
        let mut value = label.or_else(|| sigils.find_map(|at| value_at(text, at, wanted)))?;
        value.range = start + value.range.start..start + value.range.end;
        start = value.range.end + 1;
        Some(value)
    })
}

fn is_delimited(rest: &[u8]) -> bool {
    rest.first()
        .is_none_or(|&byte| matches!(byte, b',' | b'(' | b')' | b'}' | b']') || is_space(byte))
}

fn block_label(text: &[u8]) -> Option<Value<'_>> {
    let (name, rest) = text.span1(is_name)?;
    rest.after(":").filter(|rest| is_delimited(rest))?;
    Some(Value {
        range: 0..name.len() + 1,
        lead: b"",
        name,
        tail: b":",
        class: Class::Local,
        stem: "BB",
    })
}

/// The value whose sigil is at `at`.
fn value_at(text: &[u8], at: usize, wanted: Wanted) -> Option<Value<'_>> {
    let (before, from_sigil) = text.split_at(at);
    let after_sigil = &from_sigil[1..];
    let in_function = wanted != Wanted::NumberedGlobals;
    // Where the lead starts, where the name starts, and what follows the name.
    let (start, name_start, rest, class, stem) = match text[at] {
        b'%' if wanted == Wanted::ValuesAndBlocks && before.ends_with(b"label ") => {
            (at - "label ".len(), at + 1, after_sigil.past1(is_name)?, Class::Local, "BB")
        }
        b'%' if in_function => (at, at + 1, after_sigil.past1(is_name)?, Class::Local, "TMP"),
        b'#' if in_function || before.ends_with(b"attributes ") => {
            (at, at + 1, after_sigil.past1(is_digit)?, Class::Attributes, "ATTR")
        }
        b'@' => match after_sigil.past1(is_digit).filter(|rest| is_delimited(rest)) {
            Some(rest) => (at, at + 1, rest, Class::Global, "GLOB"),
            None if in_function && at == 0 => {
                (at, at + 1, after_sigil.past1(is_global_name)?, Class::Global, "GLOBNAMED")
            }
            None => return None,
        },
        b'!' => match (after_sigil.past1(is_digit), before.last()) {
            (Some(rest), _) if !in_function || at == 0 => (at, at, rest, Class::Metadata, "META"),
            (Some(rest), Some(b',' | b' ' | b'(')) => (at - 1, at, rest, Class::Metadata, "META"),
            (None, _) if in_function => {
                let (node, stem) = attachment(from_sigil)?;
                let rest = node.after("!")?.past1(is_digit)?;
                (at, text.len() - node.len(), rest, Class::Metadata, stem)
            }
            _ => return None,
        },
        _ => return None,
    };
    let end = text.len() - rest.len();
    let (lead, name) = (&text[start..name_start], &text[name_start..end]);
    is_delimited(rest).then_some(Value { range: start..end, lead, name, tail: b"", class, stem })
}

/// What follows the kind of a metadata attachment, and the stem for that kind.
fn attachment(text: &[u8]) -> Option<(&[u8], &'static str)> {
    ATTACHMENTS.iter().find_map(|(kind, stem)| Some((text.after(kind)?, *stem))).or_else(|| {
        let rest = text[1..].past1(|byte| byte.is_ascii_lowercase() || byte == b'.')?;
        Some((rest.after(" ")?, "META"))
    })
}

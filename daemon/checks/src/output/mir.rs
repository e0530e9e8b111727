//! Functions in printed MIR, with variables in place of their virtual registers.

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};

use super::numbering::addresses;
use crate::options::Filters;
use crate::splice::Splice;
use crate::table::Body;
use crate::text::{Scan, append, find_line, is_digit, is_word};

/// A machine function as it is checked.
#[derive(PartialEq)]
pub struct MirBody {
    pub text: Vec<u8>,
    pub fixed_stack: Option<Vec<u8>>,
    /// The 0-based lines of `text` above which a filter removed some, in order.
    pub after_gaps: Vec<usize>,
}

impl Body for MirBody {}

/// The pattern of a variable that holds a virtual register, from its colon on.
pub const REGISTER_CAPTURE: &str = ":%[0-9]+]]";

impl MirBody {
    /// Keeps the labels of blocks, and the lines that pass the filters.
    pub fn filtered(self, filters: &Filters) -> Self {
        if filters.is_empty() {
            return self;
        }
        let (mut kept, mut after_gaps, mut in_gap) = (Vec::new(), Vec::new(), false);
        let (mut dropped_variables, mut defined) = (HashSet::default(), HashSet::default());
        for (line, passes) in filters.judge(&self.text) {
            // A blank line can only be checked as the next one.
            if !is_block_label(line) && (!passes || in_gap && line.is_white()) {
                dropped_variables.extend(variables(line).map(|(name, _)| name));
                in_gap = true;
                continue;
            }
            after_gaps.extend(std::mem::take(&mut in_gap).then_some(kept.len()));
            // A register whose definition is not checked is captured at its first checked use.
            let mut out = Splice::new(line);
            for (name, end) in variables(line).filter(|(name, _)| defined.insert(*name)) {
                if dropped_variables.contains(name) && line[end..].starts_with(b"]]") {
                    append!(out.replace(end..end + "]]".len()), REGISTER_CAPTURE);
                }
            }
            kept.push(out.finish());
        }
        Self { text: bstr::join("\n", kept), after_gaps, ..self }
    }
}

/// The name of each variable in a line, and the offset of its end.
fn variables(line: &[u8]) -> impl Iterator<Item = (&[u8], usize)> {
    line.find_iter("[[").filter_map(|at| {
        let (name, rest) = line[at + "[[".len()..].span1(is_identifier)?;
        Some((name, line.len() - rest.len()))
    })
}

pub fn is_block_label(line: &[u8]) -> bool {
    let number = line[line.indent()..].after("bb.");
    number.and_then(|number| number.past1(is_digit)).is_some() && line.ends_with(b":")
}

fn key<'a>(line: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let value = line[line.indent()..].after(name)?;
    Some(&value[value.indent()..])
}

/// The plain name after `name:`, and the rest of the line.
pub fn name_key(line: &[u8]) -> Option<(&[u8], &[u8])> {
    key(line, "name:")?.span1(|byte| is_identifier(byte) || matches!(byte, b'.' | b'-'))
}

pub fn is_body_key(line: &[u8]) -> bool {
    key(line, "body:").is_some_and(|value| value.starts_with(b"|"))
}

fn is_identifier(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// Each function that has a plain name and a body.
pub fn functions(mut output: &[u8]) -> impl Iterator<Item = (&[u8], MirBody)> {
    let documents = std::iter::from_fn(move || {
        let start = find_line(output, |line, _| line == b"---")?;
        let (document, rest) = start.rest.split_at(start.rest.find("\n...\n")?);
        output = rest;
        Some(document)
    });
    documents.filter_map(function)
}

fn function(document: &[u8]) -> Option<(&[u8], MirBody)> {
    let (name, _) = name_key(document.first_line().0).filter(|(_, rest)| rest.is_empty())?;
    let body = find_line(document, |line, _| is_body_key(line))?;
    let is_fixed_stack =
        |line| key(line, "fixedStack:").is_some_and(|value| value.maybe("[]").is_white());
    // As in the script, only a `stack` key ends the list.
    let fixed_stack = find_line(body.before, |line, _| is_fixed_stack(line))
        .and_then(|list| find_line(list.rest, |line, _| key(line, "stack:").is_some()))
        .map(|stack| stack.before.to_vec());
    let text = capture_registers(&without_addresses(body.rest));
    Some((name, MirBody { text, fixed_stack, after_gaps: Vec::new() }))
}

/// A body with a pattern in place of each address.
fn without_addresses(body: &[u8]) -> std::borrow::Cow<'_, [u8]> {
    let mut out = Splice::new(body);
    addresses(body).for_each(|address| append!(out.replace(address), "<0x{{[0-9a-f]+}}>"));
    out.finish()
}

const INSTRUCTION_FLAGS: &[&str] = &[
    "afn",
    "arcp",
    "contract",
    "disjoint",
    "exact",
    "frame-destroy",
    "frame-setup",
    "inbounds",
    "lr-split",
    "ninf",
    "nnan",
    "nneg",
    "noconvergent",
    "nofpexcept",
    "nomerge",
    "nonnull",
    "nsw",
    "nsz",
    "nusw",
    "nuw",
    "reassoc",
    "samesign",
    "unpredictable",
];

/// The opcode of an instruction that defines only virtual registers, and the text that defines them.
fn definition(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let is_lower = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    let mut rest = &line[line.indent()..];
    loop {
        while let Some(operand) = rest.after_any(&["dead ", "undef "]) {
            rest = operand;
        }
        rest = rest.after("%")?.past1(is_digit)?;
        for sigil in [".", ":"] {
            if let Some(name) = rest.after(sigil) {
                rest = name.past1(|byte| is_lower(byte) || byte == b'_')?;
            }
        }
        if let Some(kind) = rest.after("(") {
            rest = kind.past1(|byte| is_lower(byte) || b"<> ".contains(&byte))?.after(")")?;
        }
        let Some(next) = rest.after(", ") else { break };
        rest = next;
    }
    let defined = line.up_to(rest);
    rest = rest.after(" = ")?;
    while !rest.first()?.is_ascii_uppercase() && !rest.starts_with(b"t") {
        let (flag, after) = rest.cut(b' ')?;
        INSTRUCTION_FLAGS.iter().find(|known| known.as_bytes() == flag)?;
        rest = after;
    }
    let opcode = rest.span(is_identifier).0;
    (opcode.len() > 1).then_some((opcode, defined))
}

/// What variables that hold this opcode's results are called, before their number.
fn stem(opcode: &[u8]) -> &[u8] {
    let mut stem = opcode.maybe("G_");
    if opcode.ends_with(b"_PSEUDO") {
        // The script keeps as many letters as the suffix has.
        stem = &stem[..stem.len().min("_PSEUDO".len())];
    }
    match stem {
        b"CONSTANT" | b"FCONSTANT" => b"C",
        b"EXTRACT_VECTOR_ELT" => b"EVEC",
        b"GLOBAL_VALUE" => b"GV",
        b"IMPLICIT_DEF" => b"DEF",
        b"INSERT_VECTOR_ELT" => b"IVEC",
        b"INTRINSIC" | b"INTRINSIC_W_SIDE_EFFECTS" => b"INT",
        b"MERGE_VALUES" => b"MV",
        b"SHUFFLE_VECTOR" => b"SHUF",
        b"UNMERGE_VALUES" => b"UV",
        _ => stem,
    }
}

/// The variable of each virtual register that has been defined.
#[derive(Default)]
struct Registers<'a> {
    variables: HashMap<&'a [u8], Vec<u8>>,
    counts: HashMap<Vec<u8>, usize>,
}

impl<'a> Registers<'a> {
    fn define(&mut self, number: &'a [u8], opcode: &[u8]) -> &[u8] {
        self.variables.entry(number).or_insert_with(|| {
            let mut name = stem(opcode).to_vec();
            if name.last().is_some_and(u8::is_ascii_digit) {
                name.push(b'_');
            }
            match self.counts.get_mut(&name) {
                Some(count) => {
                    *count += 1;
                    append!(name, count.to_string());
                }
                None => _ = self.counts.insert(name.clone(), 0),
            }
            name
        })
    }
}

fn capture_registers(body: &[u8]) -> Vec<u8> {
    let (mut captured, mut registers) = (Splice::new(body), Registers::default());
    let mut start = 0;
    for line in body.lines_with_terminator() {
        let (opcode, defined) = definition(line).unwrap_or_default();
        for at in memchr::memchr_iter(b'%', line) {
            let (number, rest) = line[at + 1..].span(is_digit);
            let register = start + at..start + at + 1 + number.len();
            if at < defined.len() {
                let variable = registers.define(number, opcode);
                append!(captured.replace(register), "[[", variable, REGISTER_CAPTURE);
            } else if !rest.first().is_some_and(|&next| is_word(next))
                && let Some(variable) = registers.variables.get(number)
            {
                append!(captured.replace(register), "[[", variable, "]]");
            }
        }
        start += line.len();
    }
    captured.finish().into_owned()
}

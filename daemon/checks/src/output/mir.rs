//! Functions in printed MIR, with variables in place of their virtual registers.

use bstr::ByteSlice;
use foldhash::HashMap;

use crate::splice::Splice;
use crate::table::Body;
use crate::text::{Scan, append, find_line, is_digit, is_word};

/// A machine function as it is checked.
#[derive(PartialEq)]
pub struct MirBody {
    pub text: Vec<u8>,
    pub fixed_stack: Option<Vec<u8>>,
}

impl Body for MirBody {}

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

/// Each function with a plain name.
pub fn functions(mut output: &[u8]) -> impl Iterator<Item = (&[u8], MirBody)> {
    let mut more_stacks = true;
    std::iter::from_fn(move || {
        let plain_name = |line| name_key(line).filter(|(_, rest)| rest.is_empty());
        let document = find_line(output, |line, rest| {
            line == b"---" && plain_name(rest.first_line().0).is_some()
        })?;
        let (name, _) = plain_name(document.rest.first_line().0)?;
        let is_fixed_stack =
            |line| key(line, "fixedStack:").is_some_and(|value| value.maybe("[]").is_white());
        let mut start =
            find_line(document.rest, |line, _| is_fixed_stack(line) || is_body_key(line))?;
        let mut fixed_stack = None;
        if !is_body_key(start.line) {
            // As in the script, only a `stack` key ends the list, even one of a later function.
            let rest = if more_stacks { start.rest } else { &[] };
            let stack = find_line(rest, |line, _| key(line, "stack:").is_some());
            more_stacks = stack.is_some();
            fixed_stack = stack.as_ref().map(|stack| stack.before.to_vec());
            let rest = stack.map_or(start.rest, |stack| stack.rest);
            start = find_line(rest, |line, _| is_body_key(line))?;
        }
        let end = start.rest.find("\n...\n")?;
        output = &start.rest[end + 1..];
        Some((name, MirBody { text: capture_registers(&start.rest[..end]), fixed_stack }))
    })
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
    "ninf",
    "nnan",
    "nneg",
    "noconvergent",
    "nofpexcept",
    "nomerge",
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
                append!(captured.replace(register), "[[", variable, ":%[0-9]+]]");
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

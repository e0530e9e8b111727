//! Tells renamed and reordered code from code that does something else.

use std::hash::{BuildHasher, Hash, Hasher};

use bstr::ByteSlice;
use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};

use super::ChangeKind;
use super::instruction::{Register, opcode, registers};
use crate::RunLine;
use crate::text::Scan;

pub struct Comparer {
    /// Whether `$4` is a register, as on MIPS, or a constant, as on x86.
    dollar_numbers: bool,
}

impl Comparer {
    pub fn for_run_lines(run_lines: &[RunLine]) -> Self {
        Self { dollar_numbers: run_lines.iter().any(|run| run.text.contains("=mips")) }
    }

    pub fn classify(&self, before: &[&[u8]], after: &[&[u8]]) -> ChangeKind {
        if before.len() != after.len() {
            return ChangeKind::Real;
        }
        let shapes = [before, after]
            .map(|lines| lines.iter().map(|line| self.shape(line)).collect::<Vec<_>>());
        if shapes[0] == shapes[1] && self.passes_same_values(before, after) {
            return ChangeKind::Renamed;
        }
        // Where no shape moved, only whole lines that swap places are a reordering.
        let is_reordered = match shapes[0] == shapes[1] {
            true => are_permutations([before.to_vec(), after.to_vec()]),
            false => are_permutations(shapes),
        };
        if is_reordered { ChangeKind::Reordered } else { ChangeKind::Real }
    }

    pub fn is_renaming(&self, before: &[&[u8]], after: &[&[u8]]) -> bool {
        before != after && self.classify(before, after) == ChangeKind::Renamed
    }

    /// A hash of a line with only the class of each register.
    fn shape(&self, line: &[u8]) -> u64 {
        let (mut hasher, mut hashed) = (FixedState::default().build_hasher(), 0);
        for Register { span, class, numbers, .. } in registers(line, self.dollar_numbers) {
            (&line[hashed..span.start], class, numbers.len()).hash(&mut hasher);
            hashed = span.end;
        }
        line[hashed..].hash(&mut hasher);
        hasher.finish()
    }

    /// Whether, in lines of equal shapes, each operand comes from the same instruction.
    fn passes_same_values(&self, before: &[&[u8]], after: &[&[u8]]) -> bool {
        let mut values = Values::default();
        before.iter().zip(after).all(|(old, new)| {
            let is_remark = old.after_any(&["#", ";", "//", "@"]).is_some();
            let [old_operands, new_operands] = [old, new].map(|line| {
                registers(line, self.dollar_numbers).filter(|_| !is_remark).collect::<Vec<_>>()
            });
            let name = opcode(old);
            // `xorl %eax, %eax` gives the same, whatever the register held.
            let is_constant = name
                .is_some_and(|name| name.contains_str("xor") || name.contains_str("pcmpeq"))
                && [&old_operands, &new_operands].iter().all(|all| {
                    all.len() > 1 && all.iter().all(|one| one.numbers == all[0].numbers)
                });
            let mut results = Vec::new();
            for (position, (was, is)) in old_operands.iter().zip(&new_operands).enumerate() {
                let numbers = was.numbers.clone().zip(is.numbers.clone());
                let pairs = numbers.map(|(from, to)| ((was.file, from), (is.file, to)));
                let is_result = is_result(old, &old_operands, position);
                let is_read =
                    !is_result || old[was.span.start] == b'%' && name.is_some_and(reads_its_result);
                if is_read && !is_constant && !pairs.clone().all(|pair| values.agree(pair)) {
                    return false;
                }
                results.extend(pairs.filter(|_| is_result));
            }
            let is_call = name.is_some_and(|name| name.starts_with(b"call") || name == b"bl");
            if is_call
                || name.is_none()
                    && (old.ends_with(b":") || old.contains_str("BB") || old.contains_str("bb."))
            {
                values.end_block();
            }
            results.into_iter().for_each(|pair| values.define(pair));
            true
        })
    }
}

fn are_permutations<T: Ord>(mut sides: [Vec<T>; 2]) -> bool {
    sides.iter_mut().for_each(|side| side.sort_unstable());
    sides[0] == sides[1]
}

/// Whether an operand is where its syntax puts an instruction's result.
fn is_result(line: &[u8], operands: &[Register], position: usize) -> bool {
    let Register { span, is_captured, .. } = &operands[position];
    let (ahead, behind) = (&line[..span.start], &line[span.end..]);
    let stores = || {
        ["st", "sw", "sd", "sb", "cmp", "test", "push"]
            .iter()
            .any(|name| line.starts_with_str(name))
    };
    if *is_captured || behind.contains_str(" = ") {
        true
    } else if ahead.contains_str(" = ") || stores() || ahead.contains_str("_store") {
        false
    } else if line[span.start] == b'%' {
        let rest = behind.trim_start();
        rest.is_empty() || rest.after_any(&["#", "{"]).is_some()
    } else {
        position == 0 || position == 1 && line.starts_with(b"ldp")
    }
}

/// Whether an x86 instruction has two addresses, as `addl %esi, %eax` has.
fn reads_its_result(opcode: &[u8]) -> bool {
    const STEMS: &[&str] = &[
        "ad", "and", "cmov", "dec", "div", "inc", "max", "min", "mul", "neg", "not", "or", "padd",
        "pand", "pcmp", "pmul", "por", "psub", "pxor", "rol", "ror", "sar", "sbb", "shl", "shr",
        "sub", "xor",
    ];
    let has_three = opcode.starts_with(b"andn")
        || opcode.without_trailing(|size| b"lq".contains(&size)).ends_with(b"x");
    opcode.after_any(STEMS).is_some() && !has_three
}

type Storage<'a> = (&'a [u8], u32);

/// Which old and new registers hold the same value.
#[derive(Default)]
struct Values<'a> {
    new_of: HashMap<Storage<'a>, Storage<'a>>,
    old_of: HashMap<Storage<'a>, Storage<'a>>,
    /// The pairs at the end of earlier blocks, any of which may have led here.
    earlier: HashSet<(Storage<'a>, Storage<'a>)>,
}

impl<'a> Values<'a> {
    fn define(&mut self, (old, new): (Storage<'a>, Storage<'a>)) {
        self.new_of.insert(old, new);
        self.old_of.insert(new, old);
    }

    fn agree(&self, (old, new): (Storage<'a>, Storage<'a>)) -> bool {
        match (self.new_of.get(&old), self.old_of.get(&new)) {
            (None, None) => old == new || self.earlier.contains(&(old, new)),
            found => found == (Some(&new), Some(&old)),
        }
    }

    fn end_block(&mut self) {
        self.earlier.extend(std::mem::take(&mut self.new_of));
        self.old_of = HashMap::default();
    }
}

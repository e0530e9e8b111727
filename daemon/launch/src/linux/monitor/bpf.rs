//! Compiles rules for system calls into a seccomp filter.
//!
//! Every run installs a filter, and the kernel then evaluates it once for each system call number.
//! A list of comparisons, as seccomp libraries write it, makes that take half a millisecond. A
//! binary search over ranges of numbers makes it negligible.

use libc::*;

/// Above the number of any system call. Higher ones, such as x32's, are held.
const CALL_NUMBERS: u32 = 1024;
const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xC000_003E } else { 0xC000_00B7 };

#[derive(Clone, PartialEq)]
pub(super) enum Rule {
    Pass,
    Hold,
    /// Passes if the argument with this index has one of the values in the mask's bits.
    PassIf {
        argument: u32,
        mask: u64,
        values: Vec<u64>,
    },
}

/// An instruction's distance from the end of the filter, which is written backwards so that each
/// jump knows its target.
type Label = usize;

const PASS: Label = 0;
const HOLD: Label = 1;
const KILL: Label = 2;

/// The instructions so far, last first. Each is a `sock_filter`.
struct Assembler(Vec<u64>);

/// The filter that treats each system call as `rule_of` says.
pub(super) fn compile(rule_of: impl Fn(c_long) -> Rule) -> Vec<u64> {
    let rules = (0..CALL_NUMBERS).map(|number| (number, rule_of(number.into())));
    let mut ranges: Vec<_> = rules.chain([(CALL_NUMBERS, Rule::Hold)]).collect();
    ranges.dedup_by(|later, earlier| later.1 == earlier.1);

    let mut code = Assembler(Vec::new());
    for action in [SECCOMP_RET_ALLOW, SECCOMP_RET_USER_NOTIF, SECCOMP_RET_KILL_PROCESS] {
        code.put(BPF_RET | BPF_K, action);
    }
    code.search(&ranges);
    let by_number = code.load(std::mem::offset_of!(seccomp_data, nr));
    code.jump(BPF_JEQ, ARCHITECTURE, by_number, KILL);
    code.load(std::mem::offset_of!(seccomp_data, arch));
    code.0.into_iter().rev().collect()
}

impl Assembler {
    fn put(&mut self, operation: u32, operand: u32) -> Label {
        self.0.push(u64::from(operation) | u64::from(operand) << 32);
        self.0.len() - 1
    }

    fn load(&mut self, offset: usize) -> Label {
        self.put(BPF_LD | BPF_W | BPF_ABS, offset as u32)
    }

    fn jump(&mut self, comparison: u32, operand: u32, if_true: Label, if_false: Label) -> Label {
        let [if_true, if_false] = [if_true, if_false].map(|target| {
            u32::from(u8::try_from(self.0.len() - 1 - target).expect("the filters are short"))
        });
        self.put(BPF_JMP | comparison | BPF_K | if_true << 16 | if_false << 24, operand)
    }

    /// Finds the range that holds the loaded number. Each is given by its first number.
    fn search(&mut self, ranges: &[(u32, Rule)]) -> Label {
        match ranges {
            [(_, Rule::Pass)] => PASS,
            [(_, Rule::Hold)] => HOLD,
            [(_, Rule::PassIf { argument, mask, values })] => values
                .iter()
                .fold(HOLD, |otherwise, value| self.compare(*argument, *mask, *value, otherwise)),
            _ => {
                let (lower, upper) = ranges.split_at(ranges.len() / 2);
                let [if_upper, if_lower] = [upper, lower].map(|half| self.search(half));
                self.jump(BPF_JGE, upper[0].0, if_upper, if_lower)
            }
        }
    }

    /// Compares an argument, 32 bits at a time.
    fn compare(&mut self, argument: u32, mask: u64, value: u64, otherwise: Label) -> Label {
        let start = std::mem::offset_of!(seccomp_data, args) + 8 * argument as usize;
        let halves =
            [0, 4].map(|at| (start + at, (mask >> (8 * at)) as u32, (value >> (8 * at)) as u32));
        halves.into_iter().filter(|(_, mask, _)| *mask != 0).fold(
            PASS,
            |next, (offset, mask, value)| {
                self.jump(BPF_JEQ, value, next, otherwise);
                if mask != u32::MAX {
                    self.put(BPF_ALU | BPF_AND | BPF_K, mask);
                }
                self.load(offset)
            },
        )
    }
}

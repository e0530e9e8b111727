//! The size of a function's stack frame, which most back ends do not print.

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

/// What an instruction does with the stack pointer.
#[derive(Clone, Copy)]
enum Effect {
    /// Lowers it by `n` bytes, or by one `size` for each register in `list`.
    Lower,
    Raise,
    /// Uses the `n` bytes below it, in the red zone.
    ReachBelow,
}

/// For X86, for AArch64 and ARM, and for RISC-V, MIPS and LoongArch.
#[rustfmt::skip]
const FORMS: [(&str, Effect); 13] = [
    (r"push(?<size>[lq])\s", Effect::Lower),
    (r"pop(?<size>[lq])\s", Effect::Raise),
    (r"(?:sub[lq]\s+\$|add[lq]\s+\$-)(?<n>\d+), %[er]sp", Effect::Lower),
    (r"(?:add[lq]\s+\$|sub[lq]\s+\$-)(?<n>\d+), %[er]sp", Effect::Raise),
    (r"\w.*?\s-(?<n>\d+)\(%rsp\)", Effect::ReachBelow),
    (r"sub(?:w|\.w)?\s+sp, (?:sp, )?#(?<n>\d+)(?<shift>, lsl #12)?", Effect::Lower),
    (r"add(?:w|\.w)?\s+sp, (?:sp, )?#(?<n>\d+)(?<shift>, lsl #12)?", Effect::Raise),
    (r"st\w+\s.*\[sp, #-(?<n>\d+)\]!", Effect::Lower),
    (r"ld\w+\s.*\[sp\], #(?<n>\d+)", Effect::Raise),
    (r"(?<size>v?)push(?:\.w)?\s+\{(?<list>.*)\}", Effect::Lower),
    (r"(?<size>v?)pop(?:\.w)?\s+\{(?<list>.*)\}", Effect::Raise),
    (r"d?addi(?:u|\.[wd])?\s+\$?sp, \$?sp, -(?<n>\d+)", Effect::Lower),
    (r"d?addi(?:u|\.[wd])?\s+\$?sp, \$?sp, (?<n>\d+)", Effect::Raise),
];

fn compile(pattern: &str) -> Regex {
    Regex::new(&format!("(?m-u){pattern}")).expect("a valid pattern")
}

static PATTERNS: LazyLock<[(Regex, Effect); FORMS.len()]> =
    LazyLock::new(|| FORMS.map(|(form, effect)| (compile(&format!(r"^\s+{form}")), effect)));
static CANDIDATE: LazyLock<Regex> = LazyLock::new(|| compile(r"^.*(?:sp|push|pop).*$"));
static UNWIND_OFFSET: LazyLock<Regex> =
    LazyLock::new(|| compile(r"\.cfi_def_cfa_offset (?<n>\d+)"));

fn bytes(found: &Captures) -> u64 {
    let group = |name| found.name(name).map(|group| group.as_bytes());
    if let Some(digits) = group("n") {
        let count = String::from_utf8_lossy(digits).parse::<u32>().map_or(0, u64::from);
        return count << if group("shift").is_some() { 12 } else { 0 };
    }
    let registers = group("list").map_or(1, |list| list.split(|&byte| byte == b',').count());
    registers as u64 * if matches!(group("size"), Some(b"q" | b"v")) { 8 } else { 4 }
}

/// How far constants take a function below the stack pointer that it was entered with, reading from
/// top to bottom. If no instruction of a known form does so, its unwind information is used.
pub fn stack_bytes(body: &[u8]) -> u64 {
    let (mut depth, mut deepest) = (0_u64, 0);
    for line in CANDIDATE.find_iter(body) {
        let known = PATTERNS.iter().find(|(pattern, _)| pattern.is_match(line.as_bytes()));
        let Some((pattern, effect)) = known else { continue };
        let bytes = pattern.captures(line.as_bytes()).map_or(0, |found| bytes(&found));
        match effect {
            Effect::Lower => depth += bytes,
            Effect::Raise => depth = depth.saturating_sub(bytes),
            Effect::ReachBelow => deepest = deepest.max(depth + bytes),
        }
        deepest = deepest.max(depth);
    }
    match deepest {
        0 => UNWIND_OFFSET.captures_iter(body).map(|found| bytes(&found)).max().unwrap_or(0),
        _ => deepest,
    }
}

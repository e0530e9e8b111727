//! Patterns in place of the x86 operands that change for no reason that matters.

use std::ops::Range;

use bstr::ByteSlice;

use crate::options::Options;
use crate::splice::Splice;
use crate::text::{Scan, append, is_digit, is_space, is_word};

/// Scrubs the line that runs from `start` to the end of `text`.
#[inline]
pub fn scrub_line(text: &mut Vec<u8>, start: usize, options: &Options) {
    if memchr::memchr3(b'#', b'(', b'L', &text[start..]).is_none() {
        return;
    }
    if let Some(operands) = shuffle_operands(&text[start..], options.keep_x86_mem_shuffle) {
        text.splice(start + operands.start..start + operands.end, *b"{{.*#+}}");
    }
    let mut is_spill = text[start..].ends_with(b"Spill") || text[start..].ends_with(b"Reload");
    let mut from = start;
    while let Some(found) = memchr::memchr2(b'(', b'L', &text[from..]) {
        let (before, rest) = text[start..].split_at(from + found - start);
        from += found + 1;
        if let Some(operand) = unstable_operand(before, rest, &mut is_spill, options) {
            let at = start + before.len();
            from = at - operand.back + operand.pattern.len();
            text.splice(at - operand.back..at + operand.ahead, operand.pattern.bytes());
        }
    }
}

/// A pattern for the bytes around some point of a line.
struct Replacement {
    back: usize,
    ahead: usize,
    pattern: &'static str,
}

fn unstable_operand(
    before: &[u8],
    rest: &[u8],
    is_spill: &mut bool,
    options: &Options,
) -> Option<Replacement> {
    let replace = |kept: &[u8], ahead, pattern| {
        Some(Replacement { back: before.len() - kept.len(), ahead, pattern })
    };
    if let Some(numbers) = rest.after("LCPI") {
        let after = numbers.past1(is_digit)?.after("_")?.past1(is_digit)?;
        let is_in_symbol = |byte| is_word(byte) || byte == b'.';
        if options.scrub_x86_rip && after.past(is_in_symbol).starts_with(b"(%rip)") {
            return None;
        }
        let kept = before.trim_suffix(b".");
        return replace(kept, rest.len() - after.len(), r"{{\.?LCPI[0-9]+_[0-9]+}}");
    }
    let base = rest.get(..6)?;
    if base == b"(%rip)" && options.scrub_x86_rip {
        let kept = before.without_trailing(|byte| is_word(byte) || byte == b'.');
        return replace(kept, base.len(), "{{.*}}(%rip)").filter(|symbol| symbol.back > 0);
    }
    let &[b'(', b'%', width @ (b'e' | b'r'), register @ (b's' | b'b'), b'p', b')'] = base else {
        return None;
    };
    let kept = Some(before.without_trailing(is_digit)).filter(|kept| kept.len() < before.len())?;
    let by_width = |narrow, wide| if width == b'e' { narrow } else { wide };
    if std::mem::take(is_spill) {
        let pattern = by_width("{{[-0-9]+}}(%e{{[sb]}}p)", "{{[-0-9]+}}(%r{{[sb]}}p)");
        return replace(kept.trim_suffix(b"-"), base.len(), pattern);
    }
    let pattern = by_width("{{[0-9]+}}(%esp)", "{{[0-9]+}}(%rsp)");
    replace(kept, base.len(), pattern).filter(|_| register == b's' && !options.keep_x86_sp)
}

/// The operands and comment marker of an instruction whose comment spells out its result.
fn shuffle_operands(line: &[u8], keep_memory: bool) -> Option<Range<usize>> {
    let operands = line.past(is_space).past1(is_word)?.after(" ")?;
    let (_, comment) = operands.cut(b'#').filter(|(operands, _)| !operands.is_empty())?;
    let comment = comment.past(|byte| byte == b'#');
    let result = comment.after(" ")?;
    let register = || result.after_any(&["xmm", "ymm", "zmm"])?.past1(is_digit);
    let mut rest = result.after("mem").or_else(register)?;
    if let Some(mask) = rest.after(" {%k") {
        rest = mask.past1(is_digit)?.after("}")?.maybe(" {z}");
    }
    let value = rest.after(" = ")?;
    let range = line.len() - operands.len()..line.len() - comment.len();
    (!keep_memory || !value.contains_str("mem")).then_some(range)
}

/// A body whose checks fit both 32-bit and 64-bit returns.
pub fn with_either_return(body: &[u8]) -> Vec<u8> {
    let mut out = Splice::new(body);
    for end in body.find_iter("ret").map(|at| at + "ret".len()) {
        if matches!(body.get(end), Some(b'l' | b'q' | b'|')) {
            append!(out.replace(end..end + 1), "{{[l|q]}}");
        }
    }
    out.finish().into_owned()
}

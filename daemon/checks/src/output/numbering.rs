//! Variables for numbers that change from build to build: opcodes, registers and addresses.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::{HashMap, HashSet};

use crate::prefixes::PrefixId;
use crate::splice::Splice;
use crate::text::{Scan, append, is_digit, is_space};

/// Where a text has an address such as `<0x55d0c8a1f2e0>`. LLVM prints unnumbered metadata so, and
/// the next run will print another.
pub fn addresses(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    const LEAST_DIGITS: usize = 7;
    memchr::memmem::find_iter(text, "<0x").filter_map(|at| {
        let (digits, rest) = text[at + "<0x".len()..].span(|byte| byte.is_ascii_hexdigit());
        let rest = rest.after(">").filter(|_| digits.len() >= LEAST_DIGITS)?;
        Some(at..text.len() - rest.len())
    })
}

/// Numbers values in the order in which a test's checks first meet them.
#[derive(Default)]
pub struct Numbering {
    ordinals: HashMap<&'static str, HashMap<Vec<u8>, usize>>,
    defined: HashSet<(PrefixId, String)>,
}

impl Numbering {
    /// A value's variable, and whether this use has to define it. The last of `scope` is the prefix
    /// being written.
    fn variable(&mut self, stem: &'static str, value: &[u8], scope: &[PrefixId]) -> (String, bool) {
        let ordinals = self.ordinals.entry(stem).or_default();
        let next = ordinals.len() + 1;
        let name = format!("{stem}{}", ordinals.entry(value.to_vec()).or_insert(next));
        let is_new = !scope.iter().any(|&prefix| self.defined.contains(&(prefix, name.clone())));
        self.defined.extend(scope.last().filter(|_| is_new).map(|&prefix| (prefix, name.clone())));
        (name, is_new)
    }

    /// Makes the next use of each variable define it again.
    pub fn leave_scope(&mut self) {
        self.defined.clear();
    }

    /// Captures the numbers in the comments of `-asm-show-inst`.
    pub fn capture_encodings<'a>(&mut self, line: &'a [u8], scope: &[PrefixId]) -> Cow<'a, [u8]> {
        let mut out = Splice::new(line);
        for at in memchr::memchr_iter(b'<', line) {
            let before = line[..at].without_trailing(is_space);
            let found = [("<MCInst #", "MCINST"), ("<MCOperand Reg:", "MCREG")]
                .into_iter()
                .find_map(|(lead, stem)| Some((stem, line[at..].after(lead)?.span1(is_digit)?)));
            if let Some((stem, (number, rest))) = found
                && (before.ends_with(b"#") || before.ends_with(b"//"))
                && rest.first().is_none_or(|&next| next == b'>' || is_space(next))
            {
                let (name, is_new) = self.variable(stem, number, scope);
                let end = line.len() - rest.len();
                let close = if is_new { ":]]" } else { "]]" };
                append!(out.replace(end - number.len()..end), "[[#", name, close);
            }
        }
        out.finish()
    }

    /// Captures the addresses by which an analysis names groups, as in `Group 0x5581c0:`.
    pub fn capture_addresses<'a>(&mut self, line: &'a [u8], scope: &[PrefixId]) -> Cow<'a, [u8]> {
        let mut out = Splice::new(line);
        for at in memchr::memchr_iter(b'x', line).filter(|&at| line[..at].ends_with(b"0")) {
            let is_hex = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
            if let Some((digits, rest)) = line[at + 1..].span1(is_hex)
                && rest.maybe(")").starts_with(b":")
            {
                let (name, is_new) = self.variable("GRP", digits, scope);
                let close = if is_new { ":0x[0-9a-f]+]]" } else { "]]" };
                append!(out.replace(at - 1..line.len() - rest.len()), "[[", name, close);
            }
        }
        out.finish()
    }
}

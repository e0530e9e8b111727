//! IR and MIR without the parts that regenerating rewrites, so that they hash the same afterwards.

use bstr::ByteSlice;

use crate::text::{Scan, append, is_blank, is_space};

/// A test as `llc` and `opt` are fed it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Stripped {
    pub text: Vec<u8>,
    /// The 1-based original line of each line of `text`.
    pub lines: Vec<u32>,
}

impl Stripped {
    #[inline]
    fn push(&mut self, indent: &str, line: &[u8], number: u32) {
        append!(self.text, indent, line, "\n");
        self.lines.push(number);
    }
}

/// Removes whole-line comments, blank lines and trailing blanks from IR or MIR, and makes the
/// indentation of IR uniform, all outside multi-line strings. `None` for binary input, and
/// for MIR in which a comment breaks the YAML, as the tool must see that.
pub fn strip_comments(text: &[u8]) -> Option<Stripped> {
    if text.starts_with(b"BC\xc0\xde") || memchr::memchr(0, text).is_some() {
        return None;
    }
    u32::try_from(text.len()).ok()?;
    if is_mir(text) { strip_mir(text) } else { Some(strip_ir(text)) }
}

/// Whether the text is MIR: it starts with a YAML document marker or key, as IR never does.
fn is_mir(text: &[u8]) -> bool {
    let mut lines = text.lines().map(|line| line.past(is_space));
    lines.find(|line| !matches!(line.first(), None | Some(b';' | b'#'))).is_some_and(|line| {
        let key = line.past1(|byte| byte.is_ascii_alphabetic());
        [b"---", b"..."].iter().any(|marker| line.starts_with(*marker))
            || key.is_some_and(|rest| rest.starts_with(b":"))
    })
}

/// The IR token that is open at a line's end.
#[derive(Clone, Copy, PartialEq)]
enum Open {
    Nothing,
    String,
    BlockComment,
}

impl Open {
    fn after(mut self, mut line: &[u8]) -> Self {
        loop {
            let next = match self {
                Self::Nothing => memchr::memchr3(b'"', b';', b'/', line),
                Self::String => memchr::memchr(b'"', line),
                Self::BlockComment => line.find("*/").map(|at| at + 1),
            };
            let Some(at) = next else { return self };
            (self, line) = match (self, &line[at..]) {
                (Self::Nothing, [b';', ..]) => return self,
                (Self::Nothing, [b'"', rest @ ..]) => (Self::String, rest),
                (Self::Nothing, [b'/', b'*', rest @ ..]) => (Self::BlockComment, rest),
                _ => (Self::Nothing, &line[at + 1..]),
            };
        }
    }

    /// Moves past a line, and gives it without the trailing blanks that mean nothing.
    fn advance<'a>(&mut self, line: &'a [u8]) -> &'a [u8] {
        *self = self.after(line);
        if *self == Self::String { line } else { line.without_trailing(is_space) }
    }
}

fn strip_ir(text: &[u8]) -> Stripped {
    let (mut stripped, mut open) = (Stripped::default(), Open::Nothing);
    for (line, number) in text.lines().zip(1..) {
        if open != Open::Nothing {
            stripped.push("", open.advance(line), number);
            continue;
        }
        let code = line.past(is_space);
        if !matches!(code.first(), None | Some(b';')) {
            // The IR generator re-indents the test.
            let indent = if code.len() < line.len() { "  " } else { "" };
            stripped.push(indent, open.advance(code), number);
        }
    }
    stripped
}

/// A YAML block scalar: the IR module, or a function's body.
struct BlockScalar {
    is_ir: bool,
    /// The indentation of its key. Its lines have more.
    outer_indent: usize,
    /// The indentation of its first line, even if that is a comment. No later one may have less.
    first_indent: Option<usize>,
    /// The least indentation of the lines kept so far.
    indent: Option<usize>,
    /// Where it starts in [`Stripped::text`] and [`Stripped::lines`].
    start: (usize, usize),
}

impl BlockScalar {
    /// Records a line's indentation. YAML takes a block's from its first line, which may have been
    /// a comment, so an empty comment is put back if a later line has less than the new first one.
    fn note_indent(&mut self, indent: usize, stripped: &mut Stripped) {
        if self.indent.is_some_and(|least| indent < least) {
            let (offset, index) = self.start;
            stripped.text.splice(offset..offset, format!("{:indent$};\n", "").into_bytes());
            stripped.lines.insert(index, stripped.lines[index - 1]);
        }
        self.indent = Some(self.indent.map_or(indent, |least| least.min(indent)));
    }
}

fn strip_mir(text: &[u8]) -> Option<Stripped> {
    let (mut stripped, mut open) = (Stripped::default(), Open::Nothing);
    let mut block: Option<BlockScalar> = None;
    for (line, number) in text.lines().zip(1..) {
        let code = line.past(is_blank);
        let indent = line.len() - code.len();
        if open != Open::Nothing && (indent > 0 || code.is_empty()) {
            stripped.push("", open.advance(line), number);
            continue;
        }
        open = Open::Nothing;
        let mut inside = block.as_mut().filter(|block| indent > block.outer_indent);
        if let Some(block) = inside.as_mut().filter(|_| !code.is_empty())
            && indent < *block.first_indent.get_or_insert(indent)
            && code[0] != b'#'
        {
            return None;
        }
        match (code.first(), inside) {
            (Some(b';'), None) => return None,
            (None | Some(b';'), _) => {}
            (Some(first), Some(block)) => {
                if *first == b'#' && block.indent.is_some_and(|least| indent < least) {
                    continue;
                }
                block.note_indent(indent, &mut stripped);
                let line = if block.is_ir { open.advance(line) } else { line.trim_ascii_end() };
                stripped.push("", line, number);
            }
            (Some(b'#'), None) if !code.starts_with(b"#dbg_") => {}
            (Some(_), None) => {
                let line = line.trim_ascii_end();
                stripped.push("", line, number);
                let value = line.cut(b'#').map_or(line, |(value, _)| value).trim_ascii_end();
                let value = value.without_trailing(|byte| matches!(byte, b'-' | b'+'));
                block = value.ends_with(b"|").then(|| BlockScalar {
                    is_ir: line.starts_with(b"---"),
                    outer_indent: indent,
                    first_indent: None,
                    indent: None,
                    start: (stripped.text.len(), stripped.lines.len()),
                });
            }
        }
    }
    Some(stripped)
}

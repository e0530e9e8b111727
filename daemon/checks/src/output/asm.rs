//! Finds functions in assembly. [`super::dialects`] puts these parts together for each target.

use bstr::ByteSlice;
use foldhash::HashMap;

use super::Function;
use crate::text::{LineMatch, Scan, find_line, is_blank, is_digit, is_space, is_word};

/// Recognises a function's head at the start of `text`, whose first line is `line`. Gives the
/// function's name and the text below the head.
pub type Head = for<'a> fn(line: &'a [u8], text: &'a [u8]) -> Option<(&'a [u8], &'a [u8])>;

/// Something that may come between a function's label and the part that is checked.
#[derive(Clone, Copy)]
pub enum Skip {
    /// `.Lfunc_begin0:`
    BeginLabel,
    /// `.Lname$local:` and its `.type`
    LocalAlias,
    /// `.cfi_startproc`
    FrameStart,
    /// `.cfi_startproc` and any white space after it
    FrameStartAndSpace,
    /// Any number of directives that set up unwinding.
    Unwinding,
    /// `.fnstart`, which must be there.
    ArmStart,
    /// Lines up to the first block's comment, as long as none is a label.
    ToFirstBlock,
    /// Nothing: the first block's comment must be next.
    AtFirstBlock,
    /// Lines up to the first with a comment.
    ToComment,
    /// Everything up to the end of the `.frame`, `.mask` and `.set` directives.
    MipsPrologue,
}

/// What is cut from the end of a body.
#[derive(Clone, Copy)]
pub enum Trim {
    Nothing,
    Newline,
    BlankLines,
    BlankLinesAndNewline,
    WhiteSpace,
    /// A last `.cfi_endproc`.
    FrameEnd,
    /// Lines with these directives, and the last newline.
    Directives(&'static [&'static str]),
}

/// How a target lays out a function.
pub struct FunctionSyntax {
    pub head: Head,
    pub skip: &'static [Skip],
    /// Recognises the line after the body.
    pub end: fn(name: &[u8], line: &[u8], rest: &[u8]) -> bool,
    pub trim: Trim,
}

impl FunctionSyntax {
    pub fn functions<'a>(&self, mut output: &'a [u8]) -> Vec<Function<'a>> {
        let mut functions = Vec::new();
        while !output.is_empty() {
            let (line, rest) = output.first_line();
            let start = (self.head)(line, output).and_then(|(name, below)| {
                Some((name, self.skip.iter().try_fold(below, |text, skip| skip.pass(name, text))?))
            });
            output = rest;
            if let Some((name, text)) = start {
                // Without an end here, no later function has one.
                let Some(end) = self.find_end(name, text) else { break };
                functions.push(Function { name, body: self.trim.apply(end.before) });
                output = &text[end.before.len()..];
            }
        }
        functions
    }

    fn find_end<'a>(&self, name: &[u8], text: &'a [u8]) -> Option<LineMatch<'a>> {
        let may_be_empty = matches!(self.trim, Trim::Nothing | Trim::BlankLines | Trim::FrameEnd);
        let mut may_end = may_be_empty;
        find_line(text, |line, rest| {
            std::mem::replace(&mut may_end, true) && (self.end)(name, line, rest)
        })
    }
}

/// The end of the comment that LLVM prints below each function.
pub const END_COMMENT: &str = "-- End function";

/// Whether a function goes on in another section, below the `body` that was found in `output`.
pub fn continues_below(output: &[u8], body: &[u8]) -> bool {
    let start = body.first().and_then(|first| output.element_offset(first));
    let below = start.map_or(&[][..], |start| &output[start + body.len()..]);
    let rest = below.lines().take_while(|line| !line.ends_with_str(END_COMMENT));
    rest.skip_while(|line| !is_directive(line, &[".section"]))
        .any(|line| matches!(line, [b'\t', b'a'..=b'z', ..]))
}

pub fn is_directive(line: &[u8], names: &[&str]) -> bool {
    let code = line.past(is_blank);
    code.starts_with(b".") && code.after_any(names).is_some()
}

fn is_block_comment(line: &[u8]) -> bool {
    line.after("#").and_then(|text| text.maybe("#").past1(is_blank)).is_some()
}

impl Skip {
    fn pass<'a>(self, name: &[u8], text: &'a [u8]) -> Option<&'a [u8]> {
        let local = |text: &'a [u8]| text.maybe(".").after("L")?.after(name)?.after("$local");
        let frame_start = || text.past(is_blank).after(".cfi_startproc\n");
        let from = |found: LineMatch| &text[found.before.len()..];
        match self {
            Self::BeginLabel => {
                let (line, rest) = text.past(is_space).first_line();
                let is_begin = line.maybe(".").starts_with(b"Lfunc_begin") && line.ends_with(b":");
                Some(if is_begin { rest } else { text })
            }
            Self::LocalAlias => {
                let text = local(text).and_then(|rest| rest.after(":\n")).unwrap_or(text);
                let typed =
                    text.past(is_space).after(".type").and_then(|rest| rest.past1(is_space));
                Some(
                    typed
                        .and_then(local)
                        .and_then(|rest| rest.after(",@function\n"))
                        .unwrap_or(text),
                )
            }
            Self::FrameStart => frame_start().or(Some(text)),
            Self::FrameStartAndSpace => {
                Some(frame_start().map_or(text, |rest| rest.past(is_space)))
            }
            Self::Unwinding => {
                let names = [
                    ".cfi_startproc",
                    ".cfi_personality",
                    ".cfi_lsda",
                    ".seh_proc",
                    ".seh_handler",
                ];
                let is_unwinding = |line: &[u8]| {
                    let rest = line.past(is_blank).after_any(&names);
                    rest.is_some_and(|rest| rest.past1(is_word).is_none())
                };
                find_line(text, |line, _| !is_unwinding(line)).map(from)
            }
            Self::ArmStart => text.past1(is_space)?.after(".fnstart\n"),
            Self::ToFirstBlock => {
                let stop =
                    find_line(text, |line, _| is_block_comment(line) || line.contains(&b':'));
                Self::AtFirstBlock.pass(name, from(stop?))
            }
            Self::AtFirstBlock => is_block_comment(text).then_some(text),
            Self::ToComment => find_line(text, |line, _| line.contains(&b'#')).map(from),
            Self::MipsPrologue => {
                let is_prologue = |line| is_directive(line, &[".frame", ".mask", ".fmask", ".set"]);
                let stop =
                    |text| find_line(text, |line, _| is_prologue(line) || line.contains(&b':'));
                let mut first = stop(text)?;
                if first.line.maybe(".").starts_with(b"Ltmp") {
                    first = stop(first.rest)?;
                }
                let body = find_line(first.rest, |line, _| !is_prologue(line))?;
                is_prologue(first.line).then(|| &first.rest[body.before.len()..])
            }
        }
    }
}

impl Trim {
    /// `body` is whole lines.
    fn apply(self, body: &[u8]) -> &[u8] {
        fn drop_lines(mut body: &[u8], unwanted: impl Fn(&[u8]) -> bool) -> &[u8] {
            while !body.is_empty() && unwanted(body.last_line().1) {
                body = body.last_line().0;
            }
            body
        }
        match self {
            Self::Nothing => body,
            Self::Newline => body.trim_suffix(b"\n"),
            Self::BlankLines => drop_lines(body, |line| line.is_white()),
            Self::BlankLinesAndNewline => Self::Newline.apply(Self::BlankLines.apply(body)),
            Self::WhiteSpace => body.without_trailing(is_space),
            Self::FrameEnd => match Self::BlankLines.apply(body).last_line() {
                (earlier, last) if last.past(is_blank) == b".cfi_endproc" => earlier,
                _ => body,
            },
            Self::Directives(names) => {
                Self::Newline.apply(drop_lines(body, |line| is_directive(line, names)))
            }
        }
    }
}

/// Whether `text` is a comment that gives the IR name of a function, as in `# @name`.
pub fn announces(text: &[u8], marker: u8, name: &[u8]) -> bool {
    let comment = text.past(is_blank).past1(|byte| byte == marker);
    let named = comment.and_then(|comment| comment.past(is_blank).after("@"));
    named.is_some_and(|named| {
        [named, named.maybe("\"")]
            .iter()
            .any(|named| matches!(named.after(name), Some(b"" | b"\"")))
    })
}

/// The head `name: # @name`, where the label may have an extra underscore.
pub fn announced_label<'a>(
    line: &'a [u8],
    text: &'a [u8],
    marker: u8,
) -> Option<(&'a [u8], &'a [u8])> {
    let (label, comment) = line.cut(b':')?;
    let name =
        [label.maybe("_"), label].into_iter().find(|name| announces(comment, marker, name))?;
    Some((name, text.first_line().1))
}

/// Whether a line is the label `name:`, bare or announced.
pub fn is_label(line: &[u8], marker: u8, name: &[u8]) -> bool {
    let comment = line.after(name).and_then(|rest| rest.after(":"));
    comment.is_some_and(|comment| comment.is_white() || announces(comment, marker, name))
}

/// What follows the colon of `.Lfunc_end0:` or `$func_end0:`.
pub fn end_label(line: &[u8]) -> Option<&[u8]> {
    line.after_any(&[".Lfunc_end", "$func_end", "Lfunc_end"])?.past1(is_digit)?.after(":")
}

pub fn is_end_comment(line: &[u8], marker: u8) -> bool {
    let comment = line.past(is_blank).past1(|byte| byte == marker);
    comment.is_some_and(|comment| comment.starts_with(b" -- End function"))
}

/// The function that the first `OpName` of a function names. The script finds no others.
pub fn spirv_function(output: &[u8]) -> Option<Function<'_>> {
    const END: &str = "OpFunctionEnd";
    let code = &output[..output.rfind(END)?];
    let mut starts = HashMap::default();
    for at in code.find_iter(" = OpFunction") {
        let start = code[..at].without_trailing(is_digit).len().saturating_sub(1);
        starts.insert(&code[start..at], start);
    }
    code.lines().find_map(|line| {
        let (id, quoted) = line.split_once_str("OpName ")?.1.cut(b' ')?;
        let (name, body) = (quoted.after("\"")?.cut(b'"')?.0, &output[*starts.get(id)?..]);
        Some(Function { name, body: &body[..body.find(END)? + END.len()] })
    })
}

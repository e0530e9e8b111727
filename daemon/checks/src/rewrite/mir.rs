//! Where MIR checks go in a test written in MIR or IR, and how they are written.

use bstr::ByteSlice;
use foldhash::HashSet;

use crate::Plan;
use crate::draft::{Draft, Line, put};
use crate::outline::split_definition;
use crate::output::mir::{is_block_label, is_body_key, name_key};
use crate::prefixes::Prefixes;
use crate::text::{Scan, is_space, is_word};

/// The part of a test that a line is in.
#[derive(Clone, Copy)]
enum Region<'a> {
    TopLevel,
    /// A YAML document, before any function's name.
    Document,
    Properties(&'a [u8]),
    /// The label and live-ins of a function's only block.
    BlockHead(&'a [u8]),
    MirBody,
    IrHead(&'a [u8]),
    IrBody,
}

/// Copies the test, and calls `write_checks` where each function's checks go.
pub fn with_checks<'a, Lines: Iterator<Item = Line<'a>>>(
    plan: &Plan,
    lines: impl Fn() -> Lines,
    draft: &mut Draft,
    mut write_checks: impl FnMut(&[u8], Layout, &mut Draft),
) {
    let single_block = functions_with_one_block(lines());
    let header = plan.header();
    put!(draft, header);
    let (mut region, mut body_indent) = (Region::TopLevel, None);
    let in_block = |indent: Option<usize>| Layout {
        skips_first_line: true,
        least_indent: indent.unwrap_or(0),
        ..Layout::default()
    };
    for line in lines().filter(|line| line.text != header.as_bytes()) {
        let (text, code) = (line.text, line.text.past(is_space));
        match region {
            Region::BlockHead(function) if !is_block_head(text) => {
                write_checks(function, in_block(body_indent), draft);
            }
            Region::IrHead(function) if !is_remark(text) => {
                write_checks(function, Layout::default(), draft);
            }
            _ => {}
        }
        if matches!(region, Region::TopLevel) || !(code == b";" || plan.prefixes.own(text)) {
            draft.keep(line);
            body_indent = body_indent.or((!code.is_empty()).then(|| text.indent()));
        }
        let properties = || name_key(text).map(|(name, _)| Region::Properties(name));
        // YAML needs only one of the two markers between documents, and none before the first.
        region = match region {
            _ if text.starts_with(b"---") => Region::Document,
            _ if code == b"..." => Region::TopLevel,
            Region::TopLevel => {
                ir_function(text).map(Region::IrHead).or_else(properties).unwrap_or(region)
            }
            Region::Document => properties().unwrap_or(region),
            Region::Properties(function) if is_body_key(text) => {
                body_indent = None;
                if single_block.contains(function) {
                    Region::BlockHead(function)
                } else {
                    write_checks(function, Layout::default(), draft);
                    Region::MirBody
                }
            }
            Region::BlockHead(_) if !is_block_head(text) => Region::MirBody,
            Region::IrHead(_) if !is_remark(text) => Region::IrBody,
            Region::IrBody if code == b"}" => Region::TopLevel,
            _ => region,
        };
    }
    if let Region::BlockHead(function) = region {
        write_checks(function, in_block(body_indent), draft);
    }
}

/// The function that a `define` line begins. The MIR script accepts fewer names than the others.
fn ir_function(line: &[u8]) -> Option<&[u8]> {
    let named = split_definition(line)?.1;
    let (name, rest) = named.span1(|byte| byte.is_ascii() && is_word(byte) || byte == b'.')?;
    rest.past(is_space).after("(").map(|_| name)
}

fn is_remark(line: &[u8]) -> bool {
    matches!(line.get(line.indent()), None | Some(b';'))
}

/// A block's label, a property such as `liveins:`, or a comment.
fn is_block_head(line: &[u8]) -> bool {
    let key = line[line.indent()..].past1(|byte| byte.is_ascii_lowercase());
    is_remark(line) || is_block_label(line) || matches!(key, Some([b':'] | [b':', b' ', ..]))
}

fn functions_with_one_block<'a>(lines: impl Iterator<Item = Line<'a>>) -> HashSet<&'a [u8]> {
    let mut counts: Vec<(&[u8], usize)> = Vec::new();
    for line in lines {
        if let Some((name, _)) = name_key(line.text) {
            counts.push((name, 0));
        } else if let Some((_, blocks)) = counts.last_mut() {
            *blocks += usize::from(is_block_label(line.text));
        }
    }
    counts.into_iter().filter(|(_, blocks)| *blocks == 1).map(|(name, _)| name).collect()
}

/// How the checks of one function are laid out.
#[derive(Default)]
pub struct Layout {
    /// The checks go below the label of the only block, and do not check it.
    pub skips_first_line: bool,
    /// The comments start as far left as they can, not in the column of the code.
    pub flush_left: bool,
    /// The indentation of the YAML block that they go in. A comment with less would end it.
    pub least_indent: usize,
    /// The output is a report that names the function `@name` and starts on the next line.
    pub is_report: bool,
}

/// One prefix's checks.
pub struct PrefixChecks<'a> {
    pub prefix: usize,
    pub body: &'a [u8],
    pub fixed_stack: Option<&'a [u8]>,
    /// The 0-based lines of `body` that need not follow the line above, in order.
    pub after_gaps: &'a [usize],
}

impl Layout {
    pub fn write<'a>(
        &self,
        prefixes: &Prefixes,
        function: &[u8],
        blocks: impl Iterator<Item = PrefixChecks<'a>>,
        draft: &mut Draft,
    ) {
        for (position, block) in blocks.enumerate() {
            if position > 0 {
                let indent = " ".repeat(draft.last_line().indent());
                put!(draft, indent, ";");
            }
            self.write_block(prefixes.name(block.prefix), function, &block, draft);
        }
    }

    fn write_block(&self, prefix: &str, function: &[u8], block: &PrefixChecks, draft: &mut Draft) {
        let skipped = usize::from(self.skips_first_line);
        let mut lines = block.body.lines().enumerate().skip(skipped).peekable();
        let Some(indent) = lines.peek().map(|(_, first)| first.indent()) else { return };
        let margin = self.least_indent.max(if self.flush_left { 0 } else { indent });
        let lead = format!("{}; {prefix}", " ".repeat(margin));
        put!(draft, lead, "-LABEL: name: ", if self.is_report { "@" } else { "" }, function);
        if let Some(fixed_stack) = block.fixed_stack {
            put!(draft, lead, ": fixedStack:");
            fixed_stack.lines().for_each(|line| put!(draft, lead, "-NEXT: ", line));
        }
        let mut directive = if self.is_report { "-NEXT:" } else { ":" };
        for (index, line) in lines {
            if block.after_gaps.binary_search(&index).is_ok() {
                directive = ":";
            }
            if line.is_white() {
                // The printer indents blank lines, which `-EMPTY` would not match.
                put!(draft, lead, "-NEXT: {{", line, "$}}");
                continue;
            }
            let code = line.get(indent..).unwrap_or_default().without_trailing(is_space);
            put!(draft, lead, directive, if code.is_empty() { "" } else { " " }, code);
            directive = "-NEXT:";
        }
    }
}

//! Functions, globals and type-based alias tags in printed IR.

use bstr::ByteSlice;
use foldhash::HashMap;

use crate::outline::split_definition;
use crate::text::{Scan, find_line, is_digit, is_name, is_space, is_word};

/// A function definition.
pub struct Definition<'a> {
    /// The text of its `; Function Attrs:` comment.
    pub attributes: &'a [u8],
    /// What lies between `define ` and `@`.
    pub result: &'a [u8],
    pub name: &'a [u8],
    /// From `(` to `{`.
    pub signature: &'a [u8],
    pub body: &'a [u8],
}

/// Each function whose name needs no quotes.
pub fn definitions(mut output: &[u8]) -> impl Iterator<Item = Definition<'_>> {
    fn head(line: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
        let (result, named) = split_definition(line)?;
        let (name, rest) = named.span1(is_name)?;
        Some((result, name, rest.past(is_space).after("(")?))
    }
    std::iter::from_fn(move || {
        let found = find_line(output, |line, _| head(line).is_some())?;
        let (result, name, arguments) = head(found.line)?;
        let from_parenthesis =
            &output[found.before.len() + found.line.up_to(arguments).len() - 1..];
        let (signature, rest) = from_parenthesis.split_at(signature_length(from_parenthesis)?);
        let end = find_line(&rest[1..], |line, _| line == b"}")?;
        let comment = found.before.without_trailing(is_space).last_line().1;
        output = end.rest;
        let attributes = attributes(comment).unwrap_or_default();
        Some(Definition { attributes, result, name, signature, body: end.before })
    })
}

/// The length up to the brace that ends a line and follows the end of an argument list.
fn signature_length(text: &[u8]) -> Option<usize> {
    let mut closed = false;
    for at in memchr::memchr2_iter(b')', b'{', text) {
        if text[at] == b')' {
            closed |= at == 1 || is_name(text[at - 1]) && text[at - 1] != b'$';
        } else if std::mem::take(&mut closed) && text.get(at + 1) == Some(&b'\n') {
            return Some(at + 1);
        }
    }
    None
}

fn attributes(comment: &[u8]) -> Option<&[u8]> {
    let text = comment.past(is_space).after(";")?.past(is_space).after("Function Attrs: ")?;
    text.iter().all(|&byte| is_word(byte) || b" \t():,".contains(&byte)).then_some(text)
}

/// The kinds of top-level definition that can be checked.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Section {
    Attributes,
    NumberedGlobals,
    NamedGlobals,
    Metadata,
}

/// A top-level definition and its offset in the output.
pub type GlobalLine<'a> = (usize, &'a [u8]);

pub fn is_global_name(byte: u8) -> bool {
    byte.is_ascii() && is_name(byte) || byte == b'"' || byte == b'\\'
}

fn section(line: &[u8]) -> Option<Section> {
    match line {
        [b'@', rest @ ..] => {
            let (name, rest) = rest.span1(is_global_name)?;
            rest.after(" = ")?.first()?;
            let is_numbered = name.past(is_digit).is_empty();
            Some(if is_numbered { Section::NumberedGlobals } else { Section::NamedGlobals })
        }
        [b'!', rest @ ..] => rest
            .past1(is_digit)?
            .after(" = ")?
            .maybe("distinct ")
            .after("!")
            .map(|_| Section::Metadata),
        _ => {
            let group = line.after("attributes #")?.past1(is_digit)?.after(" = {")?;
            group.cut(b'}')?.1.is_empty().then_some(Section::Attributes)
        }
    }
}

/// The module's top-level definitions, indexed by [`Section`].
pub fn globals(output: &[u8]) -> [Vec<GlobalLine<'_>>; 4] {
    let (mut sections, mut offset) = (<[Vec<GlobalLine>; 4]>::default(), 0);
    for line in output.lines() {
        if let Some(section) = section(line) {
            sections[section as usize].push((offset, line));
        }
        offset += line.len() + 1;
    }
    sections
}

/// For each `!tbaa` tag, such as `!3`, a name for the type that it accesses.
pub type AliasTags<'a> = HashMap<&'a [u8], Vec<u8>>;

/// `None` if some tag has a format in which the type has no name.
pub fn alias_tags(output: &[u8]) -> Option<AliasTags<'_>> {
    fn node(text: &[u8]) -> Option<(&[u8], &[u8])> {
        let rest = text.after("!")?.past1(is_digit)?;
        Some((text.up_to(rest), rest))
    }
    let uses = output.find_iter("!tbaa ").filter_map(|at| node(&output[at + "!tbaa ".len()..]));
    let mut tags: AliasTags = uses.map(|(tag, _)| (tag, Vec::new())).collect();
    let lines = if tags.is_empty() { &[] } else { output }.lines();
    let tuples: HashMap<&[u8], &[u8]> = lines
        .filter_map(|line| {
            let (id, rest) = node(line)?;
            Some((id, rest.after(" = !{")?.rsplit_once_str("}")?.0))
        })
        .collect();
    for (tag, name) in &mut tags {
        let accessed = tuples.get(tag)?.split_str(",").nth(1)?.trim();
        let quoted = tuples.get(accessed)?.split_str(",").next()?;
        *name =
            type_name(quoted.after("!\"")?.strip_suffix(b"\"")?).replace(" ", "_").to_uppercase();
    }
    Some(tags)
}

fn type_name(described: &[u8]) -> Vec<u8> {
    let short = |name| if <[u8]>::starts_with(name, b"omnipotent") { b"char" } else { name };
    match described.cut(b' ') {
        Some((_, pointee)) if described.starts_with(b"p") => [short(pointee), b"ptr"].concat(),
        _ if described.starts_with(b"any") => b"anyptr".to_vec(),
        _ => short(described).to_vec(),
    }
}

//! Which function each line of a test belongs to, whichever generator wrote its checks.

use crate::directive::{Directive, Kind, comment};
use crate::text::{Scan, is_name, is_space, trimmed_lines};

/// What a generator's checks are about.
#[derive(Clone, Copy, PartialEq)]
pub enum Units {
    Functions,
    /// Each line that is not a comment.
    Instructions,
    WholeFile,
}

/// A line of a test.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    /// 0-based.
    pub index: usize,
    /// Without trailing white space.
    pub text: &'a [u8],
    pub directive: Option<Directive<'a>>,
    /// The function around it or, for a check outside any, the one that its label names.
    pub unit: Option<&'a [u8]>,
    /// Whether this is the line that defines the unit.
    pub opens: bool,
    /// Whether it lies between the start and the end of a function.
    pub is_in_function: bool,
}

/// What the lines read so far say about the next one.
#[derive(Default)]
struct Position<'a> {
    enclosing: Option<&'a [u8]>,
    labelled: Option<&'a [u8]>,
    /// Whether a YAML document has begun and has no name yet.
    awaits_name: bool,
}

impl<'a> Position<'a> {
    /// Moves past a line that is not a comment. Returns its function, and whether it opens that.
    fn pass_code(&mut self, line: &'a [u8]) -> (Option<&'a [u8]>, bool) {
        self.labelled = None;
        let code = line.past(is_space);
        if code.starts_with(b"---") || code == b"..." {
            (self.enclosing, self.awaits_name) = (None, true);
        } else if code == b"}" && line.len() <= 3 {
            return (self.enclosing.take(), false);
        } else if let Some(name) = defined_function(code) {
            self.enclosing = Some(name);
            return (self.enclosing, true);
        } else if let Some(name) = code.after("name:").filter(|_| self.awaits_name) {
            (self.enclosing, self.awaits_name) = (Some(leading_name(name.past(is_space))), false);
            return (self.enclosing, true);
        }
        (self.enclosing, false)
    }
}

/// Each line of a test, with its unit.
pub fn outline(text: &[u8], units: Units) -> impl Iterator<Item = Entry<'_>> {
    let mut position = Position { awaits_name: true, ..Position::default() };
    trimmed_lines(text).enumerate().map(move |(index, line)| {
        let directive = Directive::parse(line);
        let is_code = directive.is_none() && !line.is_empty() && comment(line).is_none();
        let (unit, opens) = match units {
            Units::WholeFile => (Some(&b""[..]), false),
            Units::Instructions => {
                position.enclosing = if is_code { Some(line) } else { position.enclosing };
                (position.enclosing, is_code)
            }
            Units::Functions if is_code => position.pass_code(line),
            Units::Functions => {
                match directive {
                    Some(check) if check.kind == Kind::Label => {
                        position.labelled = Some(labelled_function(check.pattern()));
                    }
                    None if line == b";." => position.labelled = None,
                    _ => {}
                }
                (position.enclosing.or(position.labelled), false)
            }
        };
        Entry {
            index,
            text: line,
            directive,
            unit,
            opens,
            is_in_function: position.enclosing.is_some(),
        }
    })
}

/// What a `define` line has between that word and its `@`, and after the `@`.
pub fn split_definition(line: &[u8]) -> Option<(&[u8], &[u8])> {
    line.past(is_space).after("define")?.past1(is_space)?.cut(b'@')
}

/// The name that a `define` line gives, however it is spelt.
pub fn defined_function(line: &[u8]) -> Option<&[u8]> {
    Some(leading_name(split_definition(line)?.1))
}

/// The name, quoted or not, that a text starts with.
pub fn leading_name(text: &[u8]) -> &[u8] {
    match text {
        [quote @ (b'"' | b'\''), rest @ ..] => rest.cut(*quote).map_or(rest, |(name, _)| name),
        _ => text.span(is_name).0,
    }
}

/// The function that the pattern of a `-LABEL` check names.
pub fn labelled_function(pattern: &[u8]) -> &[u8] {
    let pattern = pattern.maybe("name:").past(is_space).maybe("define {{[^@]+}}");
    let name = pattern.cut(b'@').map_or(pattern, |(_, name)| name);
    Some(leading_name(name)).filter(|name| !name.is_empty()).unwrap_or(name)
}

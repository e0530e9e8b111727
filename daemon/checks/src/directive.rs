//! FileCheck directives, as the scripts recognise them and as FileCheck itself does.

use crate::text::{Scan, is_digit, is_space, is_word};

/// The suffix of a directive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    Next,
    Label,
    Same,
    Empty,
    Not,
    Dag,
}

impl Kind {
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Plain => "",
            Self::Next => "-NEXT",
            Self::Label => "-LABEL",
            Self::Same => "-SAME",
            Self::Empty => "-EMPTY",
            Self::Not => "-NOT",
            Self::Dag => "-DAG",
        }
    }

    /// Splits `CHECK-NEXT` into its prefix and kind.
    #[inline]
    pub fn split(name: &[u8]) -> (&[u8], Self) {
        [Self::Next, Self::Label, Self::Same, Self::Empty, Self::Not, Self::Dag]
            .into_iter()
            .find_map(|kind| Some((name.strip_suffix(kind.suffix().as_bytes())?, kind)))
            .unwrap_or((name, Self::Plain))
    }
}

/// A whole-line comment of the form `PREFIX-KIND: pattern`. Any comment with a colon has that
/// form, so it is a check only if some RUN line uses the prefix.
#[derive(Clone, Copy, Debug)]
pub struct Directive<'a> {
    pub prefix: &'a [u8],
    pub kind: Kind,
    after_colon: &'a [u8],
}

impl<'a> Directive<'a> {
    #[inline]
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let (name, after_colon) = comment(line)?.past_white().cut(b':')?;
        let (prefix, kind) = Kind::split(name);
        Some(Self { prefix, kind, after_colon })
    }

    pub fn pattern(&self) -> &'a [u8] {
        self.after_colon.past(is_space).without_trailing(is_space)
    }

    /// The number of spaces between the colon and the pattern.
    pub fn padding(&self) -> usize {
        self.after_colon.indent()
    }

    /// Whether FileCheck would accept the prefix.
    pub fn has_valid_prefix(&self) -> bool {
        !self.prefix.is_empty() && self.prefix.iter().all(|&byte| is_prefix_byte(byte))
    }
}

/// A directive as FileCheck finds it: anywhere in a line, and perhaps with a count or a modifier.
pub struct Occurrence<'a> {
    pub prefix: &'a [u8],
    pub kind: Kind,
    pub pattern: &'a [u8],
    /// The line without the directive and its comment marker.
    pub remainder: &'a [u8],
}

impl<'a> Occurrence<'a> {
    /// The directive that FileCheck reads in a line, given its prefixes.
    pub fn find(line: &'a [u8], is_prefix: impl Fn(&[u8]) -> bool) -> Option<Self> {
        for colon in memchr::memchr_iter(b':', line) {
            let head = line[..colon].trim_suffix(b"{LITERAL}");
            let (before, word) = head.split_at(head.without_trailing(is_prefix_byte).len());
            if matches!(word, b"COM" | b"RUN") {
                return None;
            }
            let counted = word.without_trailing(is_digit).strip_suffix(b"-COUNT-");
            let readings = [(counted.unwrap_or(word), Kind::Plain), Kind::split(word)];
            if let Some((prefix, kind)) = readings.into_iter().find(|(name, _)| is_prefix(name)) {
                let remainder =
                    before.without_trailing(|byte| is_space(byte) || b";#/@!".contains(&byte));
                return Some(Self {
                    prefix,
                    kind,
                    pattern: line[colon + 1..].trim_ascii(),
                    remainder,
                });
            }
        }
        None
    }
}

pub fn is_prefix_byte(byte: u8) -> bool {
    byte.is_ascii() && is_word(byte) || byte == b'-'
}

/// The text of a whole-line comment.
#[inline]
pub fn comment(line: &[u8]) -> Option<&[u8]> {
    match line.past_white() {
        [b';' | b'#', text @ ..] | [b'/', b'/', text @ ..] => Some(text),
        _ => None,
    }
}

/// An empty comment, or one with only a dot: the generators put these between blocks of checks.
pub fn is_separator(line: &[u8]) -> bool {
    comment(line).is_some_and(|text| text.maybe(".").is_white())
}

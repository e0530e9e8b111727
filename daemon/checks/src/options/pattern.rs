//! Users' regular expressions, which are written in Python's syntax.

use std::sync::Arc;

use bstr::ByteSlice;
use fancy_regex::Regex;

/// A compiled pattern and its spelling.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub text: String,
    pub regex: Arc<Regex>,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, String> {
        Self::within("", text, "")
    }

    /// A pattern that is matched between two fixed pieces of regular expression.
    pub fn within(before: &str, text: &str, after: &str) -> Result<Self, String> {
        let text = text.trim_matches('"');
        let regex = Regex::new(&format!("{before}{}{after}", from_python(text)))
            .map_err(|error| format!("`{text}` is not a regular expression: {error}"))?;
        Ok(Self { text: text.to_owned(), regex: Arc::new(regex) })
    }

    pub fn is_in(&self, line: &[u8]) -> bool {
        self.regex.is_match(&line.to_str_lossy()).unwrap_or(false)
    }
}

/// Escapes what is literal to Python and special to Rust.
fn from_python(pattern: &str) -> String {
    let mut translated = String::with_capacity(pattern.len());
    // The offset of the first member of the open character class.
    let mut class_start = None;
    let mut chars = pattern.char_indices();
    while let Some((at, char)) = chars.next() {
        let rest = &pattern[at + char.len_utf8()..];
        match (char, class_start) {
            ('\\', _) => match chars.next().map(|(_, escaped)| escaped) {
                Some('Z') => translated.push_str(r"\z"),
                Some(literal @ ('<' | '>')) => translated.push(literal),
                escaped => translated.extend(std::iter::once('\\').chain(escaped)),
            },
            ('[', None) => {
                class_start = Some(at + 1 + usize::from(rest.starts_with('^')));
                translated.push(char);
            }
            (']', Some(start)) if at > start => {
                class_start = None;
                translated.push(char);
            }
            ('[' | ']' | '&' | '~', Some(_)) => translated.extend(['\\', char]),
            ('{', None) if !starts_count(rest) => translated.extend(['\\', char]),
            _ => translated.push(char),
        }
    }
    translated
}

/// Whether the text after a `{` makes it a repetition.
fn starts_count(text: &str) -> bool {
    text.split_once('}').is_some_and(|(count, _)| {
        !count.is_empty() && count.bytes().all(|byte| byte.is_ascii_digit() || byte == b',')
    })
}

/// What a filter does with the lines it matches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FilterKind {
    Keep,
    Drop,
    DropAfter,
}

/// The `--filter`, `--filter-out` and `--filter-out-after` options, in order.
#[derive(Clone, Debug, Default)]
pub struct Filters(pub Vec<(FilterKind, Pattern)>);

impl Filters {
    fn any(&self, wanted: FilterKind) -> bool {
        self.0.iter().any(|(kind, _)| *kind == wanted)
    }

    /// Whether the lines that pass may not be adjacent, so that `-NEXT` cannot be used.
    pub fn leave_holes(&self) -> bool {
        self.any(FilterKind::Keep) || self.any(FilterKind::Drop)
    }

    /// The lines of a function's body that pass.
    pub fn apply<'a>(&self, body: &'a [u8]) -> std::borrow::Cow<'a, [u8]> {
        if self.0.is_empty() {
            return body.into();
        }
        let ends_body = |kind: &FilterKind| *kind == FilterKind::DropAfter;
        let keep_unmatched = !self.any(FilterKind::Keep);
        let mut kept = Vec::new();
        for line in body.lines() {
            let first = self.0.iter().find(|(kind, found)| !ends_body(kind) && found.is_in(line));
            if first.map_or(keep_unmatched, |(kind, _)| *kind == FilterKind::Keep) {
                kept.push(line);
            }
            if self.0.iter().any(|(kind, pattern)| ends_body(kind) && pattern.is_in(line)) {
                break;
            }
        }
        kept.join(&b'\n').into()
    }
}

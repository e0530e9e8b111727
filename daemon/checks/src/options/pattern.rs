//! Users' regular expressions, which are written in Python's syntax.

use std::sync::{Arc, OnceLock};

use bstr::ByteSlice;
use fancy_regex::Regex;

/// The first of a test's patterns whose search hit the backtrack limit. Its clones share one value.
#[derive(Clone, Debug, Default)]
pub struct Overrun(Arc<OnceLock<String>>);

impl Overrun {
    /// Fails if a search was given up, since what it would have matched is then unknown.
    pub fn check(&self) -> Result<(), String> {
        self.0.get().map_or(Ok(()), |pattern| {
            Err(format!(
                "the pattern `{pattern}` hit the backtrack limit; \
                 write it without nested repetition, or without look-around and back-references"
            ))
        })
    }
}

/// A compiled pattern and its spelling.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub text: String,
    regex: Arc<Regex>,
    overrun: Overrun,
}

impl Pattern {
    /// A pattern that is matched between two fixed pieces of regular expression.
    pub fn new([before, text, after]: [&str; 3], overrun: &Overrun) -> Result<Self, String> {
        let text = text.trim_matches('"');
        let regex = Regex::new(&format!("{before}{}{after}", from_python(text)))
            .map_err(|error| format!("`{text}` is not a regular expression: {error}"))?;
        Ok(Self { text: text.to_owned(), regex: Arc::new(regex), overrun: overrun.clone() })
    }

    /// Another pattern for the same test.
    pub fn derive(&self, text: &str) -> Option<Self> {
        Self::new(["", text, ""], &self.overrun).ok()
    }

    /// Runs a search, which gives `None` if it is given up. In that case, records that and runs no further ones.
    pub fn search<'a, T>(&'a self, search: impl FnOnce(&'a Regex) -> Option<T>) -> Option<T> {
        let Overrun(overrun) = &self.overrun;
        let result = overrun.get().is_none().then(|| search(&self.regex))?;
        if result.is_none() {
            _ = overrun.set(self.text.clone());
        }
        result
    }

    pub fn is_in(&self, line: &[u8]) -> bool {
        self.search(|regex| regex.is_match(&*line.to_str_lossy()).ok()) == Some(true)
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

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The lines of a function's body that pass.
    pub fn apply<'a>(&self, body: &'a [u8]) -> std::borrow::Cow<'a, [u8]> {
        if self.is_empty() {
            return body.into();
        }
        let kept = self.judge(body).filter_map(|(line, passes)| passes.then_some(line));
        bstr::join("\n", kept).into()
    }

    /// Each line up to the first that a `--filter-out-after` matches, and whether it passes.
    pub fn judge<'a>(&self, body: &'a [u8]) -> impl Iterator<Item = (&'a [u8], bool)> {
        let ends_body = |kind: &FilterKind| *kind == FilterKind::DropAfter;
        let (keep_unmatched, mut has_ended) = (!self.any(FilterKind::Keep), false);
        body.lines().map_while(move |line| {
            if has_ended {
                return None;
            }
            has_ended = self.0.iter().any(|(kind, pattern)| ends_body(kind) && pattern.is_in(line));
            let first = self.0.iter().find(|(kind, found)| !ends_body(kind) && found.is_in(line));
            Some((line, first.map_or(keep_unmatched, |(kind, _)| *kind == FilterKind::Keep)))
        })
    }
}

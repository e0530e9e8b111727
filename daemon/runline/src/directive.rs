//! Finds a test's directives and joins their continuation lines.

use std::borrow::Cow;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use regex::{Captures, Regex};

use crate::{Error, MAX_RUN_LINE_BYTES, MAX_RUN_LINES};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Keyword {
    Run,
    Define,
    Redefine,
    Requires,
    Unsupported,
    ExpectedFailure,
    End,
}

const KEYWORDS: [(&str, Keyword); 7] = [
    ("RUN:", Keyword::Run),
    ("DEFINE:", Keyword::Define),
    ("REDEFINE:", Keyword::Redefine),
    ("REQUIRES:", Keyword::Requires),
    ("UNSUPPORTED:", Keyword::Unsupported),
    ("XFAIL:", Keyword::ExpectedFailure),
    ("END.", Keyword::End),
];

static FINDER: LazyLock<AhoCorasick> = LazyLock::new(|| {
    AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostFirst)
        .build(KEYWORDS.map(|(spelling, _)| spelling))
        .expect("the keywords are few and short")
});

#[derive(Debug)]
pub(crate) struct Directive {
    pub keyword: Keyword,
    pub line: usize,
    pub value: String,
}

impl Directive {
    pub fn error(&self, message: impl Into<String>) -> Error {
        Error { line: self.line, message: message.into() }
    }

    fn continue_with(&mut self, value: &str) {
        self.value.pop();
        if matches!(self.keyword, Keyword::Define | Keyword::Redefine) {
            self.value.truncate(self.value.trim_end().len());
            self.value.push(' ');
            self.value.push_str(value.trim_start());
        } else {
            self.value.push_str(value);
        }
    }
}

pub(crate) fn scan(text: &[u8]) -> Result<Vec<Directive>, Error> {
    let mut directives: Vec<Directive> = Vec::new();
    let mut open: [Option<usize>; KEYWORDS.len()] = Default::default();
    let (mut rest, mut line) = (text, 1);
    while let Some(found) = FINDER.find(rest) {
        line += memchr::memchr_iter(b'\n', &rest[..found.start()]).count();
        let tail = &rest[found.end()..];
        let (value, after) = tail.split_at(memchr::memchr(b'\n', tail).unwrap_or(tail.len()));
        rest = after;
        let kind = found.pattern().as_usize();
        let (spelling, keyword) = KEYWORDS[kind];
        let fail = |message| Error { line, message };
        if keyword == Keyword::End {
            if value.trim_ascii().is_empty() {
                break;
            }
            continue;
        }
        let value = str::from_utf8(value.trim_ascii_end())
            .map_err(|_| fail(format!("this {spelling} line is not UTF-8; save it as UTF-8")))?;
        let value = &*with_line_numbers(value, line);
        let index = open[kind].unwrap_or(directives.len());
        match directives.get_mut(index) {
            Some(directive) => directive.continue_with(value),
            None => directives.push(Directive { keyword, line, value: value.to_owned() }),
        }
        open[kind] = value.ends_with('\\').then_some(index);
        if directives.len() > MAX_RUN_LINES {
            return Err(fail(format!("more than {MAX_RUN_LINES} RUN lines; split the test")));
        }
        if directives[index].value.len() > MAX_RUN_LINE_BYTES {
            return Err(fail(too_long()));
        }
    }
    match open.into_iter().flatten().next() {
        Some(index) => Err(directives[index]
            .error("this line ends in `\\` but nothing continues it; remove the `\\`")),
        None => Ok(directives),
    }
}

/// Replaces `%(line)`, `%(line+N)` and `%(line-N)`.
fn with_line_numbers(text: &str, line: usize) -> Cow<'_, str> {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"%\(line(?: *([-+]) *([0-9]{1,9}))?\)").expect("a valid pattern")
    });
    if !text.contains("%(line") {
        return text.into();
    }
    LINE.replace_all(text, |found: &Captures| {
        let offset = found.get(1).and_then(|sign| [sign.as_str(), &found[2]].concat().parse().ok());
        (line as i64 + offset.unwrap_or(0)).to_string()
    })
}

pub(crate) fn too_long() -> String {
    format!("this line comes to more than {} KiB; shorten it", MAX_RUN_LINE_BYTES >> 10)
}

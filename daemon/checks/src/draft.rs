//! The new text of a test while it is written, and the generator's notes for the guard.

use std::collections::BTreeSet;

use bstr::ByteSlice;

use crate::directive::Kind;
use crate::text::{Scan, append};
use crate::{Diagnostic, Source};

/// A line of the old text.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    /// 0-based.
    pub index: usize,
    pub text: &'a [u8],
}

/// Why a function, or an MC instruction, got no checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// Each prefix of the run is shared with a run whose output differs.
    Conflict,
    /// The generator did not find it in the run's output.
    NotInOutput,
    /// The RUN line generates nothing, and relies on the checks of those that do.
    NotGenerating,
}

/// A function that has no checks under one run.
pub struct Gap {
    pub unit: Vec<u8>,
    pub run: usize,
    pub cause: Cause,
}

/// A generator's result.
#[derive(Default)]
pub struct Draft {
    pub text: Vec<u8>,
    /// For each old line, whether the new text carries it over.
    kept: Vec<bool>,
    pub gaps: Vec<Gap>,
    /// What the generator itself has to report.
    pub notes: Vec<Diagnostic>,
    /// The prefixes that the unused-prefix note lists.
    pub unused: BTreeSet<String>,
}

/// Appends a line, made of parts, to a draft.
macro_rules! put {
    ($draft:expr, $($part:expr),+ $(,)?) => {
        $crate::text::append!($draft.text, $($part),+, "\n")
    };
}
pub(crate) use put;

impl Draft {
    pub fn for_source(source: &Source) -> Self {
        let lines = memchr::memchr_iter(b'\n', source.text()).count();
        let text = Vec::with_capacity(source.text().len() + 1024);
        Self { text, kept: vec![false; lines], ..Self::default() }
    }

    #[inline]
    pub fn keep(&mut self, line: Line) {
        self.keep_indented(line, "", line.text);
    }

    /// Carries a line over with other indentation.
    #[inline]
    pub fn keep_indented(&mut self, line: Line, indent: &str, text: &[u8]) {
        self.mark_kept(line);
        put!(self, indent, text);
    }

    /// Records that a line is accounted for, though it is not copied here.
    pub fn mark_kept(&mut self, line: Line) {
        self.kept[line.index] = true;
    }

    /// Says anew, for each old line, whether the new text carries it over.
    pub fn keep_where(&mut self, is_kept: impl Fn(usize) -> bool) {
        self.kept = (0..self.kept.len()).map(is_kept).collect();
    }

    pub fn is_kept(&self, index: usize) -> bool {
        self.kept[index]
    }

    pub fn last_line(&self) -> &[u8] {
        self.text.last_line().1
    }

    pub fn drop_trailing_blank_lines(&mut self) {
        while self.text.ends_with_str("\n\n") {
            self.text.pop();
        }
    }

    /// Appends a check of a function's body. `lead` is the comment marker and the prefix.
    #[inline]
    pub fn body_check(&mut self, lead: &str, kind: Kind, pattern: &[u8]) {
        match kind {
            Kind::Empty => put!(self, lead, "-EMPTY:"),
            _ => put!(self, lead, kind.suffix(), ":  ", pattern),
        }
    }

    /// Appends a check that may match any later line, padded to line up with `-NEXT` checks.
    pub fn anchor_check(&mut self, lead: &str, pattern: &[u8]) {
        append!(self.text, lead, ":       ", pattern, "\n");
    }
}

//! A text with some of its parts replaced.

use std::borrow::Cow;
use std::ops::Range;

use crate::text::append;

/// Copies nothing until a part is replaced. Parts must come in order.
pub struct Splice<'a> {
    original: &'a [u8],
    edited: Vec<u8>,
    /// How much of the original `edited` stands for.
    done: usize,
}

impl<'a> Splice<'a> {
    #[inline]
    pub fn new(original: &'a [u8]) -> Self {
        Self { original, edited: Vec::new(), done: 0 }
    }

    /// Whether a part may start at `at`.
    #[inline]
    pub fn is_ahead(&self, at: usize) -> bool {
        at >= self.done
    }

    /// Takes out a part, and gives the text to append its replacement to.
    #[inline]
    pub fn replace(&mut self, part: Range<usize>) -> &mut Vec<u8> {
        if self.done == 0 {
            self.edited.reserve(self.original.len() * 3 / 2);
        }
        append!(self.edited, &self.original[self.done..part.start]);
        self.done = part.end;
        &mut self.edited
    }

    #[inline]
    pub fn finish(mut self) -> Cow<'a, [u8]> {
        if self.done == 0 && self.edited.is_empty() {
            return self.original.into();
        }
        append!(self.edited, &self.original[self.done..]);
        self.edited.into()
    }
}

//! The commands and prefixes that lit's shell handles by itself.

use std::os::unix::ffi::OsStrExt;

use bstr::ByteVec;

use crate::run::{Argument, Exit};

/// What `not` and `not --crash` in front of a command ask of it.
#[derive(Default)]
pub struct Expectation {
    pub negations: usize,
    pub crash: bool,
}

impl Expectation {
    pub fn is_met(&self, exit: Exit) -> bool {
        let negated = self.negations % 2 == 1;
        match exit {
            Exit::Signal(_) => self.crash && negated,
            Exit::Code(_) if self.crash => !negated,
            Exit::Code(code) => (code == 0) != negated,
        }
    }
}

pub fn echo(words: &[Argument]) -> Vec<u8> {
    let words: Vec<_> = words.iter().map(|word| word.text.as_bytes()).collect();
    let (flags, words) =
        words.split_at(words.iter().take_while(|word| matches!(**word, b"-e" | b"-n")).count());
    let mut text = words.join(&b' ');
    if flags.contains(&&b"-e"[..]) {
        text = Vec::unescape_bytes(String::from_utf8_lossy(&text));
    }
    text.extend((!flags.contains(&&b"-n"[..])).then_some(b'\n'));
    text
}

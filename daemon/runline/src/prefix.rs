//! The `not` and `env` that may stand before a command's program.

use crate::{Command, Word};

/// One thing that `not` or `env` asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Prefix<'a> {
    Not,
    NotCrash,
    /// `env -i`.
    ClearEnvironment,
    /// `env -u NAME`.
    Unset(&'a Word),
    /// `env NAME=value`.
    Set(&'a Word),
}

impl Command {
    /// The prefixes, in order, and then the program with its arguments.
    pub fn split_prefixes(&self) -> (Vec<Prefix<'_>>, &[Word]) {
        let (mut prefixes, mut words) = (Vec::new(), &self.words[..]);
        while let [first, rest @ ..] = words {
            let (found, rest) = match (first.text(), rest) {
                (Some("not"), [flag, rest @ ..]) if flag.text() == Some("--crash") => {
                    (vec![Prefix::NotCrash], rest)
                }
                (Some("not" | "!"), _) => (vec![Prefix::Not], rest),
                (Some("env"), _) => environment_changes(rest),
                _ => break,
            };
            prefixes.extend(found);
            words = rest;
        }
        (prefixes, words)
    }

    /// Gives `not` and the program their plain names, where a substitution made paths of them.
    pub(crate) fn shorten_tools(&mut self) {
        loop {
            let program = self.words.len() - self.split_prefixes().1.len();
            if !self.words.get_mut(program).is_some_and(Word::shorten_tool) {
                return;
            }
        }
    }

    /// The program's name, unless it holds one of lit's paths.
    pub fn program(&self) -> Option<&str> {
        self.split_prefixes().1.first()?.text()
    }
}

/// The changes that the arguments of `env` or `export` start with, and the words after them.
pub fn environment_changes(mut words: &[Word]) -> (Vec<Prefix<'_>>, &[Word]) {
    let mut changes = Vec::new();
    while let [first, rest @ ..] = words {
        let (change, rest) = match (first.text(), rest) {
            (Some("-i"), _) => (Prefix::ClearEnvironment, rest),
            (Some("-u"), [name, rest @ ..]) => (Prefix::Unset(name), rest),
            _ if first.has_equals_sign() => (Prefix::Set(first), rest),
            _ => break,
        };
        changes.push(change);
        words = rest;
    }
    (changes, words)
}

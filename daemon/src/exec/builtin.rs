//! The commands and prefixes that lit's shell handles by itself.

use std::os::unix::ffi::OsStrExt;

use bstr::ByteVec;

use super::call::Argument;
use super::process::Exit;
use crate::request::Environment;

/// What `not` and `not --crash` in front of a command ask of it.
#[derive(Default)]
pub struct Expectation {
    negations: usize,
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

/// Takes any `not` and `env` prefixes off `words`.
pub fn take_prefixes(
    mut words: &[Argument],
    environment: &mut Environment,
) -> (Expectation, usize) {
    let (mut expectation, count) = (Expectation::default(), words.len());
    while let [first, rest @ ..] = words {
        words = match (first.text.to_str(), rest) {
            (Some("not"), [flag, rest @ ..]) if flag.text == "--crash" => {
                expectation = Expectation { negations: expectation.negations + 1, crash: true };
                // As LLVM's `not` does: a symbolized stack trace takes seconds.
                for name in ["LLVM_DISABLE_CRASH_REPORT", "LLVM_DISABLE_SYMBOLIZATION"] {
                    environment.insert(name.to_owned(), "1".to_owned());
                }
                rest
            }
            (Some("not" | "!"), _) => {
                expectation.negations += 1;
                rest
            }
            (Some("env"), _) => assign(rest, environment),
            _ => break,
        };
    }
    (expectation, count - words.len())
}

/// Applies the `NAME=value`, `-u NAME` and `-i` that `words` starts with. Gives the rest.
pub fn assign<'a>(mut words: &'a [Argument], environment: &mut Environment) -> &'a [Argument] {
    while let [first, rest @ ..] = words {
        let first = first.text.to_string_lossy();
        words = match (&*first, first.split_once('='), rest) {
            ("-i", ..) => {
                environment.clear();
                rest
            }
            ("-u", _, [name, rest @ ..]) => {
                environment.remove(&*name.text.to_string_lossy());
                rest
            }
            (_, Some((name, value)), _) => {
                environment.insert(name.to_owned(), value.to_owned());
                rest
            }
            _ => break,
        };
    }
    words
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

//! The commands that lit's shell carries out itself.

use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use mirctl_launch::Access;
use mirctl_runline::{Word, environment_changes};
use regex::bytes::{Captures, Regex};

use super::Shell;
use crate::run::{Argument, Context, Output, RunError, Uncacheable, WorkingFolder};

pub const BUILTINS: [&str; 8] = [":", "cd", "echo", "export", "popd", "pushd", "ulimit", "umask"];
/// Each flag of `ulimit`, its resource, and the unit of its value in bytes.
const ULIMIT_FLAGS: [(&str, &str, u64); 4] =
    [("-v", "as", 1024), ("-s", "stack", 1024), ("-n", "nofile", 1), ("-f", "fsize", 1)];

impl Shell<'_> {
    /// Runs `name` if it is a builtin. `arguments` are `words` after expansion.
    pub(super) fn builtin(
        &mut self,
        name: &str,
        words: &[Word],
        arguments: &[Argument],
    ) -> Result<Option<Output>, RunError> {
        let mut stdout = Bytes::new();
        let texts: Vec<_> = match BUILTINS.contains(&name) {
            true => arguments.iter().map(|argument| argument.text.to_string_lossy()).collect(),
            false => return Ok(None),
        };
        let succeeded = match (name, &texts[..]) {
            (":", _) => true,
            ("echo", _) => {
                stdout = echo(arguments).into();
                true
            }
            ("export", _) => {
                self.environment = self.apply(&environment_changes(words).0)?.1;
                true
            }
            ("cd" | "pushd", [_]) => {
                self.earlier_folders.extend((name == "pushd").then(|| self.cwd.clone()));
                self.enter(self.cwd.join(&arguments[0].text, &self.private))?
            }
            ("popd", []) => self.earlier_folders.pop().map_or(Ok(false), |it| self.enter(it))?,
            ("umask", [mask]) => self.limit("umask", u64::from_str_radix(mask, 8).ok()),
            ("ulimit", [flag, value]) => ULIMIT_FLAGS
                .iter()
                .find(|known| known.0 == flag)
                .is_some_and(|(_, resource, unit)| {
                    let number =
                        if value == "unlimited" { Some(u64::MAX) } else { value.parse().ok() };
                    self.limit(resource, number.map(|number| number.saturating_mul(*unit)))
                }),
            _ => false,
        };
        Ok(Some(Output::printed((!succeeded).into(), stdout)))
    }

    fn enter(&mut self, folder: WorkingFolder) -> Result<bool, RunError> {
        self.cwd = folder;
        if self.cwd.inside().is_none() {
            self.mark_uncacheable(&Uncacheable::LeavesFolder)?;
        }
        let folder = self.cwd.on_disk(&self.private)?;
        self.depend_on(Access::Inspect, &folder)?;
        Ok(folder.is_dir())
    }

    /// Sets a limit for the commands that follow. Fails if there is no value.
    fn limit(&mut self, name: &str, value: Option<u64>) -> bool {
        let Some(value) = value else { return false };
        let ulimits = self.context.ulimits.with(&[(name.to_owned(), value)].into());
        self.context = Arc::new(Context { ulimits, ..(*self.context).clone() });
        true
    }
}

fn echo(arguments: &[Argument]) -> Vec<u8> {
    let words: Vec<_> = arguments.iter().map(|word| word.text.as_bytes()).collect();
    let (flags, words) =
        words.split_at(words.iter().take_while(|word| matches!(**word, b"-e" | b"-n")).count());
    let mut text = words.join(&b' ');
    if flags.contains(&&b"-e"[..]) {
        text = unescape(&text);
    }
    text.extend((!flags.contains(&&b"-n"[..])).then_some(b'\n'));
    text
}

/// Reads the escapes of a Python string, as lit does. A number stands for a character, in UTF-8.
fn unescape(text: &[u8]) -> Vec<u8> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?-u)\\(?:([0-7]{1,3})|x([[:xdigit:]]{2})|u([[:xdigit:]]{4})|[abfnrtv\\'"])"#)
            .expect("a valid pattern")
    });
    let character = |found: &Captures| {
        let number = |group, radix| {
            char::from_u32(
                u32::from_str_radix(str::from_utf8(found.get(group)?.as_bytes()).ok()?, radix)
                    .ok()?,
            )
        };
        let letter = char::from(found[0][1]);
        let control = "abtnvfr".find(letter).map(|index| char::from(7 + index as u8));
        number(1, 8).or(number(2, 16)).or(number(3, 16)).or(control).unwrap_or(letter).to_string()
    };
    ESCAPE.replace_all(text, character).into_owned()
}

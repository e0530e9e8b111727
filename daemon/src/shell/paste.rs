//! Writes a RUN line as a command that a user can paste into a POSIX shell.

use std::ffi::OsStr;

use mirctl_runline::{Command, CommandList, Connector, Paths, Redirect, Stream, Word};

use super::Failure;
use crate::run::TestFile;
use crate::toolchain::{Toolchain, is_built_with_llvm};

/// How much of a tool's message is shown.
const MAX_MESSAGE_LINES: usize = 40;
const MAX_MESSAGE_WIDTH: usize = 400;

/// One word for a POSIX shell.
pub fn quote(text: impl AsRef<OsStr>) -> String {
    let text = text.as_ref().to_string_lossy().replace('\0', "");
    // shlex would also quote `-mtriple=x86_64`, which is clearer as it is.
    if !text.is_empty()
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_=+,./:@".contains(c))
    {
        return text;
    }
    shlex::try_quote(&text).map(String::from).unwrap_or_default()
}

/// `first_input` is a redirect to put after the first command.
pub fn pasteable(
    list: &CommandList,
    test_file: &TestFile,
    toolchain: &Toolchain,
    mut first_input: Option<String>,
) -> String {
    let test = &test_file.path;
    let temporary = std::env::temp_dir().join(test_file.temporary_name());
    let paths = Paths { test, folder: test.parent().unwrap_or(test), temporary: &temporary };
    let mut text = String::new();
    for pipeline in &list.pipelines {
        text += match pipeline.connector {
            _ if text.is_empty() => "",
            Connector::Always => "; ",
            Connector::OnSuccess => " && ",
            Connector::OnFailure => " || ",
        };
        let commands = pipeline.commands.iter().map(|command| {
            let words = words(command, &paths, toolchain).into_iter().chain(first_input.take());
            words.collect::<Vec<_>>().join(" ")
        });
        text += &commands.collect::<Vec<_>>().join(" | ");
    }
    text
}

fn words(command: &Command, paths: &Paths, toolchain: &Toolchain) -> Vec<String> {
    let plain = |word: &Word| quote(word.resolve(paths));
    let program = command.words.len() - command.split_prefixes().1.len();
    let words = command.words.iter().enumerate().map(|(index, word)| {
        let is_tool =
            |name: &&str| index <= program && (*name == "not" || is_built_with_llvm(name));
        let tool = word.text().filter(is_tool).and_then(|name| toolchain.finder.find(name));
        tool.map_or_else(|| plain(word), quote)
    });
    let redirects = command.redirects.iter().map(|redirect| match redirect {
        Redirect::Input(file) => format!("< {}", plain(file)),
        Redirect::Join(Stream::Error) => "2>&1".to_owned(),
        Redirect::Join(Stream::Output) => ">&2".to_owned(),
        Redirect::Write { stream, file, append } => {
            let descriptor = if *stream == Stream::Error { "2" } else { "" };
            format!("{descriptor}{} {}", if *append { ">>" } else { ">" }, plain(file))
        }
    });
    words.chain(redirects).collect()
}

impl Failure {
    /// What failed, and then the start of its message, indented.
    pub fn describe(&self) -> String {
        // FileCheck follows its errors with a dump of its whole input.
        let message = self.message.split("\nInput file: ").next().unwrap_or_default();
        let mut lines = message.trim_end().lines();
        let mut text = self.what.clone();
        for line in lines.by_ref().take(MAX_MESSAGE_LINES) {
            text += "\n  ";
            text += &line[..line.floor_char_boundary(MAX_MESSAGE_WIDTH)];
        }
        match lines.count() {
            0 => text,
            more => format!("{text}\n  ({more} more lines)"),
        }
    }
}

//! A command that failed, in words, and what several such failures have in common.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::run::is_frame;

/// How much of a tool's message is shown.
const MAX_MESSAGE_LINES: usize = 40;
const MAX_MESSAGE_WIDTH: usize = 400;
const MAX_FRAMES: usize = 30;
/// The starts of the lines of a crash report that say nothing about the crash.
const CRASH_BOILERPLATE: [&str; 4] = [
    "PLEASE submit a bug",
    "Stack dump",
    "0.\tProgram arguments",
    "1.\tRunning pass 'Function Pass Manager'",
];
const STACK_HEADING: &str = "\n  stack:";
const FRAME_INDENT: &str = "\n    ";
/// How a description starts if the checks are well formed and do not match.
const MISMATCH: &str = "FileCheck failed with exit code 1\n";

#[derive(Default)]
pub struct Failure {
    /// Such as "llc crashed with signal 6".
    pub what: String,
    /// The command's own words, with line numbers as they are on disk.
    pub message: String,
    pub line: Option<usize>,
    pub is_crash: bool,
    /// Of a crash, innermost frame first.
    pub stack: Vec<String>,
}

fn shortened(line: &str) -> &str {
    &line[..line.floor_char_boundary(MAX_MESSAGE_WIDTH)]
}

fn is_error(line: &str) -> bool {
    line.contains(": error: ")
}

/// Adds the first `most` lines to `text`, each after `lead`.
fn add_lines<'a>(
    text: &mut String,
    lead: &str,
    mut lines: impl Iterator<Item = &'a str>,
    most: usize,
) {
    lines.by_ref().take(most).for_each(|line| text.extend([lead, shortened(line)]));
    match lines.count() {
        0 => {}
        more => *text += &format!("{lead}({more} more lines)"),
    }
}

impl Failure {
    /// The lines of its message, without FileCheck's dump or a crash's stack.
    fn lines(&self) -> impl Iterator<Item = &str> {
        let message = self.message.split("\nInput file: ").next().unwrap_or_default();
        let is_noise = |line: &str| {
            is_frame(line) || CRASH_BOILERPLATE.iter().any(|start| line.starts_with(start))
        };
        message.trim_end().lines().filter(move |line| !(self.is_crash && is_noise(line)))
    }

    /// What failed, and the first line of its message.
    pub fn headline(&self) -> String {
        let first = self.lines().map(str::trim).find(|line| !line.is_empty());
        first.map_or(self.what.clone(), |line| format!("{}: {}", self.what, shortened(line)))
    }

    /// What failed, and then the start of its message and of its stack, indented.
    pub fn describe(&self) -> String {
        let mut text = self.what.clone();
        // FileCheck reports an error for each function. Its dump has them all.
        let errors = self.lines().enumerate().filter(|(_, line)| is_error(line));
        let mut later = errors.skip(1).filter(|_| self.dump().is_some()).map(|(index, _)| index);
        let second = later.next();
        let shown = self.lines().take(second.unwrap_or(usize::MAX));
        add_lines(&mut text, "\n  ", shown, MAX_MESSAGE_LINES);
        text.extend(second.map(|_| format!("\n  (the first of {} errors)", later.count() + 2)));
        if !self.stack.is_empty() {
            text += STACK_HEADING;
            add_lines(&mut text, FRAME_INDENT, self.stack.iter().map(String::as_str), MAX_FRAMES);
        }
        text
    }

    /// FileCheck's input, annotated with what matched and what did not.
    pub fn dump(&self) -> Option<&str> {
        Some(self.message.split_once("\nInput file: ")?.1.split_once("\nInput was:\n")?.1)
    }
}

/// Why a test failed, apart from which test it is.
pub struct Cause {
    /// Equal for failures with one cause.
    pub common: String,
    /// What is this test's own, in one line. It may be empty.
    pub detail: String,
    /// FileCheck found no match. All such failures count as one cause.
    pub is_mismatch: bool,
}

impl Cause {
    /// Reads a message about `test`, which may hold a [described](Failure::describe) failure.
    pub fn of(message: &str, test: &Path) -> Cause {
        /// A place in the test, or the folder in a tool's own quoted name.
        static POSITION: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\x00(:\d+)*|'(/[^']*/)?").expect("a valid pattern"));
        let line =
            |text: &str, index| text.lines().nth(index).unwrap_or_default().trim().to_owned();
        if let Some(rest) = message.strip_prefix(MISMATCH) {
            // The check follows the error.
            let detail = line(rest, rest.lines().position(is_error).unwrap_or(0) + 1);
            return Cause { common: String::new(), detail, is_mismatch: true };
        }
        if let Some((above, below)) = message.split_once(STACK_HEADING) {
            let frames =
                below.lines().skip(1).take_while(|line| line.starts_with(&FRAME_INDENT[1..]));
            let frames = frames.take(MAX_FRAMES);
            return Cause { common: frames.collect(), detail: line(above, 1), is_mismatch: false };
        }
        let ends =
            ["\n  RUN line at ", "\n  to reproduce"].iter().filter_map(|it| message.find(it));
        let own =
            message[..ends.min().unwrap_or(message.len())].replace(&*test.to_string_lossy(), "\0");
        Cause {
            common: POSITION.replace_all(&own, "").into(),
            detail: String::new(),
            is_mismatch: false,
        }
    }
}

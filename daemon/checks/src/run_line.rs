//! RUN lines, and the commands that the scripts make of them.

use bstr::ByteSlice;
use mirctl_runline::CommandList;

use crate::directive::comment;
use crate::generators::mc;
use crate::prefixes;
use crate::source::Source;
use crate::text::{Scan, is_space, lines_with, trimmed_lines};

/// One RUN line as lit sees it: continuations joined, `DEFINE` and `%if` expanded, and `%s`, `%S`,
/// `%p` and `%t` left as written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunLine {
    /// Its first line in [`Source::text`], 1-based.
    pub line: usize,
    pub text: String,
}

/// What a command reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stdin {
    Test,
    Nothing,
    /// The command runs once for each.
    EachOf(Vec<Vec<u8>>),
}

/// A RUN line whose output becomes checks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GeneratingLine {
    /// Its first line in [`Source::text`], 1-based.
    pub line: usize,
    /// Shell text: earlier stages of the pipe, then the tool with its arguments and redirections.
    pub command: String,
    pub stdin: Stdin,
    /// Whether the output counts even if the command fails.
    pub may_fail: bool,
    /// The FileCheck part of the RUN line, as written.
    pub filecheck: String,
}

impl GeneratingLine {
    /// The last stage of the command.
    pub(crate) fn invocation(&self) -> &str {
        stages(&self.command).pop().unwrap_or_default()
    }

    /// Tells `llc` the language of a `.mir` test, which it cannot see on standard input.
    pub(crate) fn reading(mut self, source: &Source) -> Self {
        if source.has_extension("mir") {
            self.command.push_str(" -x mir");
        }
        self
    }
}

/// Whether the scripts take this line for a RUN line. lit also takes `;; RUN:` and the like.
pub(crate) fn is_run_line(line: &[u8]) -> bool {
    comment(line).is_some_and(|text| text.past_white().starts_with(b"RUN:"))
}

/// The RUN lines of a text with their continuations joined, and nothing expanded.
pub(crate) fn as_written(text: &[u8]) -> Vec<RunLine> {
    let mut run_lines: Vec<RunLine> = Vec::new();
    for (index, at) in lines_with(text, "RUN:") {
        let command = text[at + "RUN:".len()..].first_line().0.trim().to_str_lossy();
        match run_lines.last_mut().filter(|run| run.text.ends_with('\\')) {
            Some(run) => run.text.replace_range(run.text.len() - 1.., &format!(" {command}")),
            None => run_lines.push(RunLine { line: index + 1, text: command.into_owned() }),
        }
    }
    run_lines
}

/// The RUN lines that the scripts would see.
pub(crate) fn seen_by_scripts(source: &Source, run_lines: &[RunLine]) -> Vec<RunLine> {
    let last = run_lines.iter().map(|run| run.line).max().unwrap_or(0);
    let seen: Vec<bool> = source.text().lines().take(last).map(is_run_line).collect();
    let is_seen = |run: &&RunLine| seen.get(run.line.wrapping_sub(1)) == Some(&true);
    run_lines.iter().filter(is_seen).cloned().collect()
}

/// The line and name of the first substitution that only a `lit.cfg` defines, among the RUN lines
/// that feed FileCheck. Such a line may be one that generates checks.
pub fn undefined_substitution(run_lines: &[RunLine]) -> Option<(usize, String)> {
    let feeds_filecheck = |run: &RunLine| run.text.contains("FileCheck");
    // If none seems to, a substitution may stand for FileCheck too.
    let any_does = run_lines.iter().any(feeds_filecheck);
    // Most lines have only `%s`, and need not be parsed.
    let has_other = |run: &&RunLine| {
        run.text.split('%').skip(1).any(|rest| rest != "s" && !rest.starts_with("s "))
    };
    run_lines.iter().filter(|run| !any_does || feeds_filecheck(run)).filter(has_other).find_map(
        |run| {
            let list = CommandList::parse(&mc::expand_substitution(run).text).ok()?;
            Some((run.line, list.undefined_substitution()?.to_owned()))
        },
    )
}

/// Whether a command mentions `%t`, in any of its spellings.
pub(crate) fn names_temporary(command: &str) -> bool {
    ["%t", "%/t", "%{t"].iter().any(|name| command.contains(name))
}

/// The stages of a pipe. A `|` in quotes separates none.
fn stages(text: &str) -> Vec<&str> {
    let (mut stages, mut start) = (Vec::new(), 0);
    for (at, _) in text.match_indices('|') {
        let stage = &text[start..at];
        if !stage.contains(['"', '\'']) || CommandList::parse(stage).is_ok() {
            stages.push(stage.trim());
            start = at + 1;
        }
    }
    stages.push(text[start..].trim());
    stages
}

impl RunLine {
    pub(crate) fn stages(&self) -> Vec<&str> {
        stages(&self.text)
    }

    /// Whether a later RUN line may depend on this one, and mirctl can run it.
    pub(crate) fn may_prepare(&self) -> bool {
        let is_runnable = |list: CommandList| list.undefined_substitution().is_none();
        (names_temporary(&self.text) || !self.text.contains("FileCheck"))
            && CommandList::parse(&self.text).is_ok_and(is_runnable)
    }

    /// The prefixes of each of its FileCheck commands.
    pub(crate) fn prefixes(&self) -> Vec<Vec<String>> {
        prefixes::of_each_filecheck(&self.text)
    }

    /// The line as `TOOL ... | FileCheck ...`.
    pub(crate) fn direct(&self, tool: &str) -> Option<GeneratingLine> {
        let invocation = *self.stages().first()?;
        let rest = self.text.trim_start()[invocation.len()..].trim_start();
        self.generating(&[], tool, invocation, rest.strip_prefix('|')?.trim())
    }

    /// The line as `... | TOOL ... | FileCheck ...`, with any number of earlier stages.
    pub(crate) fn piped(&self, tool: &str) -> Option<GeneratingLine> {
        let stages = self.stages();
        let [earlier @ .., invocation, filecheck] = stages.as_slice() else { return None };
        self.generating(earlier, tool, invocation, filecheck)
    }

    pub(crate) fn generating(
        &self,
        earlier: &[&str],
        tool: &str,
        invocation: &str,
        filecheck: &str,
    ) -> Option<GeneratingLine> {
        let arguments = invocation.strip_prefix(tool)?;
        let is_whole_word = arguments.is_empty() || arguments.starts_with(' ');
        if !is_whole_word || !filecheck.starts_with("FileCheck ") {
            return None;
        }
        let invocation = format!("{tool} {}", without_test(arguments).trim());
        Some(GeneratingLine {
            line: self.line,
            command: [earlier, &[invocation.trim_end()]].concat().join(" | "),
            stdin: if earlier.is_empty() { Stdin::Test } else { Stdin::Nothing },
            may_fail: false,
            filecheck: filecheck.to_owned(),
        })
    }
}

/// Arguments without the one that gives the tool the test, which comes on standard input. Any other
/// `%s`, as in `-profile=%s.prof`, stays.
fn without_test(arguments: &str) -> String {
    let spellings = ["%s", "\"%s\"", "'%s'"].iter().flat_map(|word| arguments.match_indices(word));
    let sides = spellings.map(|(at, word)| (&arguments[..at], &arguments[at + word.len()..]));
    let whole_words = sides.filter(|(before, after)| {
        before.ends_with([' ', '\t', '<'])
            && matches!(after.bytes().next(), None | Some(b' ' | b'\t' | b'>'))
    });
    let redirected = |before: &'_ str| before.trim_end().strip_suffix('<').map(str::len);
    match whole_words.max_by_key(|(before, _)| (redirected(before).is_some(), before.len())) {
        Some((before, after)) => {
            [&before[..redirected(before).unwrap_or(before.len())], after].concat()
        }
        None => arguments.to_owned(),
    }
}

/// The value of the first of these options, written `-name=value` or `-name value`.
pub(crate) fn option_value<'a>(command: &'a str, names: &[&str]) -> Option<&'a str> {
    command.match_indices('-').find_map(|(at, _)| {
        let rest = names.iter().find_map(|name| command[at + 1..].strip_prefix(name))?;
        let value = rest.strip_prefix(['=', ' '])?.split_whitespace().next()?;
        Some(value.trim_matches(['"', '\'']))
    })
}

pub(crate) fn triple_option(command: &str) -> Option<&str> {
    option_value(command, &["mtriple", "triple"])
}

/// The triple of the test's first `target triple` line.
pub(crate) fn triple_in_ir(text: &[u8]) -> Option<&str> {
    trimmed_lines(text).find_map(|line| {
        let value = line.past(is_space).after("target")?.past1(is_space)?.after("triple")?;
        let quoted = value.past(is_space).after("=")?.past(is_space).after("\"")?;
        let (triple, rest) = quoted.cut(b'"')?;
        triple.to_str().ok().filter(|triple| rest.is_empty() && !triple.is_empty())
    })
}

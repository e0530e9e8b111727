//! Writes RUN lines as one command that a user can paste into a POSIX shell.
//!
//! The command does what mirctl's own shell did. It starts bash, which has `pipefail`, with the
//! test's environment and in a new temporary folder. The lines are one quoted argument, so a paste
//! that is cut short runs nothing.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;
use mirctl_runline::{Command, CommandList, Connector, Paths, Prefix, Redirect, Stream, Word};

use super::BUILTINS;
use crate::run::{Context, TEMPORARY_FOLDER, TestFile};
use crate::settings::Environment;
use crate::toolchain::{Kind, ToolEntry};

/// Stands in a word for the temporary folder, which only bash knows. No path can hold it.
const FOLDER_MARK: &str = "\0";

fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_=+,./:@".contains(&byte)
}

/// One word for a POSIX shell.
pub fn quote(text: impl AsRef<OsStr>) -> String {
    let text = text.as_ref().to_string_lossy().replace('\0', "");
    // shlex would also quote `-mtriple=x86_64`, which is clearer as it is.
    if !text.is_empty() && text.bytes().all(is_plain) {
        return text;
    }
    shlex::try_quote(&text).map(String::from).unwrap_or_default()
}

/// Text for bash, as one line of printable characters. It avoids `'`, which the outer quotes use.
fn literal(text: &[u8]) -> String {
    match text.to_str() {
        Ok(text) if text.bytes().all(is_plain) => text.to_owned(),
        Ok(text) if !text.contains(char::is_control) => {
            let escape = |c| "\"$`\\".contains(c).then_some('\\').into_iter().chain([c]);
            format!("\"{}\"", text.chars().flat_map(escape).collect::<String>())
        }
        _ => format!("$'{}'", text.escape_ascii()),
    }
}

/// Like [`literal`], but bash still expands the wildcards.
fn pattern(text: &[u8]) -> String {
    let is_special = |byte: &u8| b"*?[!]".contains(byte);
    let parts = text.chunk_by(|first, second| is_special(first) == is_special(second));
    parts
        .map(|part| if is_special(&part[0]) { part.to_str_lossy().into() } else { literal(part) })
        .collect()
}

/// A whole word for bash, in which [`FOLDER_MARK`] becomes the temporary folder.
fn word_for_bash(text: &[u8], is_glob: bool) -> String {
    let parts = text.split_str(FOLDER_MARK).map(if is_glob { pattern } else { literal });
    let word = parts.collect::<Vec<_>>().join("\"$dir\"");
    if word.is_empty() { "\"\"".to_owned() } else { word }
}

/// What the first command of each pipeline reads, unless it has a redirect of its own.
#[derive(Clone, Copy)]
pub enum PastedInput<'a> {
    Nothing,
    Test,
    Text(&'a [u8]),
}

/// The RUN lines to reproduce, and what they ran with.
pub struct Reproduction<'a> {
    pub lines: Vec<&'a CommandList>,
    pub input: PastedInput<'a>,
    pub test: &'a TestFile,
    pub context: &'a Context,
    pub environment: &'a Environment,
}

impl Reproduction<'_> {
    /// The command, with each of its lines on a new line and indented.
    pub fn command(&self) -> String {
        let mut steps = vec![r#"cd "${1:?}""#.to_owned()];
        // Each `..` gets a level of its own to climb, so that it stays in the temporary folder.
        let words = self.commands().flat_map(Command::all_words);
        let climbs: usize =
            words.filter_map(Word::text).map(|text| text.matches("..").count()).sum();
        if climbs > 0 {
            let inner = vec!["in"; climbs].join("/");
            steps.push(format!("mkdir -p {inner} && cd {inner}"));
        }
        if self.lines.iter().any(|list| list.mentions_temporary()) {
            steps.push(format!("dir=$PWD && mkdir {TEMPORARY_FOLDER}"));
        }
        let lines = self.lines.iter().map(|list| self.line(list));
        let script: Vec<String> = [steps.join(" && ")].into_iter().chain(lines).collect();
        let script =
            script.join(if self.lines.len() > 1 { " || exit\n      " } else { " || exit; " });
        format!(
            "\n    env -i {} bash -o pipefail -c '{}' bash \"$(mktemp -d)\" </dev/null",
            self.variables().join(" "),
            script.replace('\'', r"'\''")
        )
    }

    fn commands(&self) -> impl Iterator<Item = &Command> {
        self.lines.iter().flat_map(|list| list.commands())
    }

    /// The arguments of `env`. Variables that are in no key are left to the user's shell, since a
    /// cached message would show old values.
    fn variables(&self) -> Vec<String> {
        let is_unknown =
            |name| !BUILTINS.contains(&name) && ToolEntry::of(name).kind == Kind::Unknown;
        let inherits = self.commands().any(|command| command.program().is_none_or(is_unknown));
        let inherited = self.context.settings.environment.keys().filter(|name| {
            *name != "PATH"
                && !self.environment.contains_key(*name)
                && (inherits || *name == mirctl_probe::LIBRARY_PATH)
        });
        [format!("PATH={}:\"$PATH\"", quote(&self.context.toolchain.finder.bin))]
            .into_iter()
            .chain(inherited.map(|name| format!("{name}=\"${name}\"")))
            .chain(self.environment.iter().map(|(name, value)| quote(format!("{name}={value}"))))
            .collect()
    }

    fn line(&self, list: &CommandList) -> String {
        let mut text = String::new();
        for pipeline in &list.pipelines {
            text += match pipeline.connector {
                _ if text.is_empty() => "",
                Connector::Always => "; ",
                Connector::OnSuccess => " && ",
                Connector::OnFailure => " || ",
            };
            let mut input = match self.input {
                PastedInput::Nothing => None,
                PastedInput::Test => Some(format!("< {}", self.test_path())),
                PastedInput::Text(text) => {
                    Some(format!("<<< {}", word_for_bash(text.trim_end(), false)))
                }
            };
            let stages = pipeline.commands.iter().map(|command| self.stage(command, input.take()));
            text += &stages.collect::<Vec<_>>().join(" | ");
        }
        text
    }

    /// One command of a pipeline.
    fn stage(&self, command: &Command, input: Option<String>) -> String {
        let copy = writes_beside_test(command).then(|| {
            let name = self.test.path.file_name().unwrap_or_default();
            format!("\"$1\"/{}", literal(name.as_bytes()))
        });
        let temporary = Path::new(FOLDER_MARK).join(self.test.temporary_name());
        let paths = Paths {
            test: &self.test.path,
            folder: self.test.folder(),
            temporary: &temporary,
            tools: &self.context.toolchain.finder.bin,
        };
        let plain = |word: &Word| word_for_bash(word.resolve(&paths).as_bytes(), false);
        let argument = |word: &Word| match &copy {
            Some(copy) if word.is_test() => copy.clone(),
            _ => word_for_bash(word.resolve(&paths).as_bytes(), word.is_glob),
        };

        let (prefixes, words) = command.split_prefixes();
        let not = self
            .context
            .toolchain
            .finder
            .find("not")
            .map(|not| literal(not.as_os_str().as_bytes()));
        let (mut parts, mut is_negated) = (Vec::new(), false);
        for prefix in prefixes {
            match (prefix, &not) {
                (Prefix::Not, Some(not)) => parts.push(not.clone()),
                (Prefix::NotCrash, Some(not)) => parts.push(format!("{not} --crash")),
                (Prefix::Not | Prefix::NotCrash, None) => is_negated = !is_negated,
                (Prefix::ClearEnvironment, _) => parts.push("env -i".to_owned()),
                (Prefix::Unset(name), _) => parts.push(format!("env -u {}", plain(name))),
                (Prefix::Set(pair), _) => parts.push(format!("env {}", plain(pair))),
            }
        }
        parts.extend(
            words
                .iter()
                .take(1)
                .map(|word| word.text().map_or_else(|| argument(word), |name| self.program(name))),
        );
        parts.extend(words.iter().skip(1).map(argument));
        parts.extend(input);
        parts.extend(command.redirects.iter().map(|redirect| match redirect {
            Redirect::Input(file) => format!("< {}", plain(file)),
            Redirect::Join(Stream::Error) => "2>&1".to_owned(),
            Redirect::Join(Stream::Output) => ">&2".to_owned(),
            Redirect::Write { stream, file, append } => {
                let descriptor = if *stream == Stream::Error { "2" } else { "" };
                format!("{descriptor}{} {}", if *append { ">>" } else { ">" }, plain(file))
            }
        }));
        let text = format!("{}{}", if is_negated { "! " } else { "" }, parts.join(" "));
        match copy {
            Some(copy) => format!("{{ cp -f {} {copy} && {text}; }}", self.test_path()),
            None if is_negated => format!("{{ {text}; }}"),
            None => text,
        }
    }

    fn test_path(&self) -> String {
        literal(self.test.path.as_os_str().as_bytes())
    }

    /// The program that mirctl ran for `name`.
    fn program(&self, name: &str) -> String {
        if name.contains('/')
            || BUILTINS.contains(&name)
            || ToolEntry::of(name).kind == Kind::Filter
        {
            return literal(name.as_bytes());
        }
        match self.context.toolchain.finder.find(name) {
            Some(path) => literal(path.as_os_str().as_bytes()),
            // With a slash, bash cannot take it for a keyword, an assignment or a program on PATH.
            None => literal(self.context.toolchain.finder.bin.join(name).as_os_str().as_bytes()),
        }
    }
}

/// Whether a tool is given the test by name and no output, so that it may write a file beside it.
/// mirctl gave such a tool a copy.
fn writes_beside_test(command: &Command) -> bool {
    let is_output = |word: &Word| {
        word.text()
            .is_some_and(|text| matches!(text, "-o" | "--o" | "-o=-" | "--o=-" | "-o=/dev/null"))
    };
    command.program().is_some_and(|name| ToolEntry::of(name).reads_ir)
        && command.words.iter().any(Word::is_test)
        && !command.words.iter().any(is_output)
}

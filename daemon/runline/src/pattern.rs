//! The substitutions of a lit configuration, which are regular expressions.

use std::borrow::Cow;
use std::sync::OnceLock;

use fancy_regex::Regex;

/// Stands for the build's folder of tools, with its slash, until a word is resolved. So that
/// folder's path is never lexed, and a tool in a command's first place keeps its plain name.
pub const TOOLS: &str = "%{tools}/";

/// One entry of lit's `config.substitutions`.
#[derive(Debug)]
pub struct Pattern {
    source: String,
    /// `${1}` in it is the first group, and `$$` a dollar sign.
    replacement: String,
    /// Text that every match holds. A suite has some 150 patterns, and a line matches a few.
    literal: String,
    compiled: OnceLock<Result<Regex, String>>,
}

impl Pattern {
    pub fn new(source: String, replacement: String) -> Pattern {
        Pattern {
            literal: required_literal(&source),
            source,
            replacement,
            compiled: OnceLock::new(),
        }
    }

    /// What lit makes of the name of a tool: its path, unless the name is part of a longer one.
    pub fn for_tool(name: &str) -> Pattern {
        Pattern::new(format!(r"(?<![-.^/<])\b{name}\b(?![-.])"), format!("{TOOLS}{name}"))
    }

    /// The name and the text, if this simply defines a `%name`. Tools have their plain names.
    pub fn as_definition(&self) -> Option<(String, String)> {
        (self.literal.len() > 1
            && self.literal.starts_with('%')
            && !self.replacement.contains("${"))
        .then(|| (self.literal.clone(), self.replacement.replace(TOOLS, "").replace("$$", "$")))
    }

    pub(crate) fn apply<'a>(&self, line: &'a str) -> Result<Cow<'a, str>, String> {
        if !line.contains(&self.literal) {
            return Ok(line.into());
        }
        let unusable = |error: fancy_regex::Error| {
            format!("the lit configuration's substitution `{}` fails: {error}", self.source)
        };
        let regex = self.compiled.get_or_init(|| Regex::new(&self.source).map_err(unusable));
        regex
            .as_ref()
            .map_err(String::clone)?
            .try_replacen(line, 0, &self.replacement)
            .map_err(unusable)
    }
}

/// The longest run of plain characters that is outside any group and is not optional.
fn required_literal(pattern: &str) -> String {
    let (mut runs, mut depth) = (vec![String::new()], 0_usize);
    let mut chars = pattern.chars().peekable();
    while let Some(c) = chars.next() {
        let plain = match c {
            '\\' => match chars.next() {
                Some('b') => continue,
                // The text of `\x41` or `\1` is not what it matches.
                Some('x' | 'u' | 'U' | '0'..='9') if depth == 0 => return String::new(),
                escaped => escaped.filter(char::is_ascii_punctuation),
            },
            '|' if depth == 0 => return String::new(),
            '(' if pattern.starts_with("(?i") => return String::new(),
            '(' => {
                depth += 1;
                None
            }
            ')' => {
                depth = depth.saturating_sub(1);
                None
            }
            '[' => {
                chars.next_if_eq(&'^');
                chars.next_if_eq(&']');
                while chars
                    .next()
                    .is_some_and(|inner| inner != ']' && (inner != '\\' || chars.next().is_some()))
                {
                }
                None
            }
            '?' | '*' | '{'
                if c != '{'
                    || chars.peek().is_some_and(|next| next.is_ascii_digit() || *next == ',') =>
            {
                runs.last_mut().and_then(String::pop);
                while c == '{' && chars.next().is_some_and(|inner| inner != '}') {}
                None
            }
            '.' | '^' | '$' | '+' => None,
            _ => Some(c),
        };
        match (plain.filter(|_| depth == 0), runs.last_mut()) {
            (Some(c), Some(run)) => run.push(c),
            _ => runs.push(String::new()),
        }
    }
    runs.into_iter().max_by_key(String::len).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_literal_is_in_every_match() {
        let cases = [
            (r"(?<!(\.|\-|/))%\bllc_dwarf\b(?!(\-|\.))", "%llc_dwarf"),
            (r"\| \bcount\b", "| count"),
            ("%{fs-sep}", "%{fs-sep}"),
            (r"%tools?_[a\]-]long{0,2}", "%tool"),
            (r"FileCheck .*", "FileCheck "),
            (r"%a|%b", ""),
            (r"a\x41bc", ""),
            (r"(?i)name", ""),
        ];
        for (pattern, literal) in cases {
            assert_eq!(required_literal(pattern), literal, "{pattern}");
        }
    }
}

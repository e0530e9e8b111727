//! The check prefixes of a test's RUN lines.

use std::ops::Range;

use foldhash::HashMap;
use mirctl_runline::CommandList;

use crate::directive::{Directive, is_prefix_byte};
use crate::splice::Splice;
use crate::text::{Scan, is_blank, is_space};

/// The prefix of a FileCheck command that names none.
pub const DEFAULT: &str = "CHECK";

/// An index into [`Prefixes`].
pub type PrefixId = usize;

/// The names of FileCheck's prefix option, without dashes.
pub const PREFIX_OPTIONS: [&str; 2] = ["check-prefixes", "check-prefix"];

/// An option as it is written in a text.
pub struct WrittenOption<'a> {
    pub range: Range<usize>,
    /// With any quotes. Empty if the option takes none.
    pub value: &'a [u8],
}

/// Finds an option in a text that need not be a whole command, such as a test or one line of it.
/// The first of `names` must start with the last.
pub fn written_options<'a>(
    text: &'a [u8],
    names: &'a [&str],
    takes_value: bool,
) -> impl Iterator<Item = WrittenOption<'a>> {
    let stem = names.last().copied().unwrap_or_default();
    memchr::memmem::find_iter(text, stem).filter_map(move |at| {
        let before = text[..at].strip_suffix(b"-")?;
        let start = before.trim_suffix(b"-").len();
        let rest = text[at..].after_any(names)?;
        let value = match rest.after("=") {
            Some(value) => value,
            None if takes_value => rest.past1(is_blank)?,
            None => rest,
        };
        let end = match value {
            [quote @ (b'"' | b'\''), quoted @ ..] => quoted.cut(*quote).map(|(_, rest)| rest),
            _ => None,
        };
        let rest = end.unwrap_or(value).past(|byte| !is_space(byte));
        Some(WrittenOption { range: start..text.len() - rest.len(), value: value.up_to(rest) })
    })
}

/// A text without an option and the blanks before it.
pub fn without_option(text: &[u8], names: &[&str], takes_value: bool) -> Vec<u8> {
    let mut out = Splice::new(text);
    for WrittenOption { range, .. } in written_options(text, names, takes_value) {
        let start = text[..range.start].without_trailing(is_blank).len();
        if out.is_ahead(start) {
            out.replace(start..range.end);
        }
    }
    out.finish().into_owned()
}

/// Every prefix that a text names in an option, even in a definition or a disabled RUN line.
pub fn named_in(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let lists = written_options(text, &PREFIX_OPTIONS, true).map(|option| option.value);
    lists.flat_map(|list| list.split(|&byte| !is_prefix_byte(byte))).filter(|name| !name.is_empty())
}

/// The prefixes of each FileCheck command in a RUN line, as lit's shell passes them to it.
pub fn of_each_filecheck(run_line: &str) -> Vec<Vec<String>> {
    let Ok(list) = CommandList::parse(run_line) else { return Vec::new() };
    let is_filecheck = |word: &&str| word.rsplit('/').next() == Some("FileCheck");
    let mut lists = Vec::new();
    for command in list.commands() {
        let words: Vec<&str> = command.words.iter().map(|word| word.text().unwrap_or("")).collect();
        lists.extend(words.split(is_filecheck).skip(1).map(in_arguments));
    }
    lists
}

fn in_arguments(arguments: &[&str]) -> Vec<String> {
    let (mut names, mut words) = (Vec::new(), arguments.iter().copied());
    while let Some(word) = words.next() {
        let (name, value) = word.split_once('=').map_or((word, None), |(n, v)| (n, Some(v)));
        if name.starts_with('-') && PREFIX_OPTIONS.contains(&name.trim_start_matches('-')) {
            let list = value.or_else(|| words.next()).unwrap_or_default();
            names.extend(list.split(',').filter(|name| !name.is_empty()).map(String::from));
        }
    }
    if names.is_empty() { vec![DEFAULT.to_owned()] } else { names }
}

/// The prefixes that the FileCheck part of a generating line uses.
pub fn used_by(filecheck: &str) -> Vec<String> {
    let names = of_each_filecheck(filecheck).concat();
    if names.is_empty() { vec![DEFAULT.to_owned()] } else { names }
}

/// The prefixes of some RUN lines, numbered in order of first use.
#[derive(Clone, Default)]
pub struct Prefixes {
    names: Vec<String>,
    ids: HashMap<Vec<u8>, PrefixId>,
    /// Each run's prefixes, in its own order.
    pub of_run: Vec<Vec<PrefixId>>,
}

impl Prefixes {
    pub fn new(runs: impl IntoIterator<Item = Vec<String>>) -> Self {
        let mut prefixes = Self::default();
        for names in runs {
            let ids = names.into_iter().map(|name| prefixes.intern(name)).collect();
            prefixes.of_run.push(ids);
        }
        prefixes
    }

    fn intern(&mut self, name: String) -> PrefixId {
        *self.ids.entry(name.clone().into_bytes()).or_insert_with(|| {
            self.names.push(name);
            self.names.len() - 1
        })
    }

    pub fn count(&self) -> usize {
        self.names.len()
    }

    pub fn name(&self, id: PrefixId) -> &str {
        &self.names[id]
    }

    /// The prefixes of each run, by name.
    pub fn lists(&self) -> Vec<Vec<String>> {
        let names = |run: &Vec<PrefixId>| run.iter().map(|&id| self.names[id].clone()).collect();
        self.of_run.iter().map(names).collect()
    }

    pub fn id(&self, name: &[u8]) -> Option<PrefixId> {
        self.ids.get(name).copied()
    }

    /// For each prefix, the runs that have it.
    pub fn runs_of_each(&self) -> Vec<Vec<usize>> {
        let mut runs = vec![Vec::new(); self.count()];
        for (run, prefixes) in self.of_run.iter().enumerate() {
            prefixes.iter().for_each(|&prefix| runs[prefix].push(run));
        }
        runs
    }

    /// The line as a check with one of these prefixes.
    #[inline]
    pub fn check<'a>(&self, line: &'a [u8]) -> Option<Directive<'a>> {
        Directive::parse(line).filter(|check| self.ids.contains_key(check.prefix))
    }

    #[inline]
    pub fn own(&self, line: &[u8]) -> bool {
        self.check(line).is_some()
    }
}

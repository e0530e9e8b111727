//! The check prefixes of a test's RUN lines.

use std::ops::Range;

use foldhash::HashMap;

use crate::RunLine;
use crate::directive::Directive;
use crate::text::{Scan, is_space};

/// An index into [`Prefixes`].
pub type PrefixId = usize;

/// One `--check-prefix` or `--check-prefixes` option of a command.
pub struct PrefixOption<'a> {
    pub range: Range<usize>,
    pub list: &'a [u8],
}

pub fn prefix_options(command: &[u8]) -> impl Iterator<Item = PrefixOption<'_>> {
    const NAME: &str = "-check-prefix";
    memchr::memmem::find_iter(command, NAME).filter_map(|at| {
        let value = command[at + NAME.len()..].maybe("es").after_any(&["=", " "])?;
        let (list, rest) = value.span1(|byte| !is_space(byte))?;
        let start = at - usize::from(command[..at].ends_with(b"-"));
        Some(PrefixOption { range: start..command.len() - rest.len(), list })
    })
}

/// The prefixes that a command's options name.
pub fn named_in(command: &[u8]) -> impl Iterator<Item = &[u8]> {
    prefix_options(command).flat_map(|option| option.list.split(|&byte| byte == b','))
}

/// The prefixes that a FileCheck command uses.
pub fn used_by(filecheck: &str) -> Vec<String> {
    let named = named_in(filecheck.as_bytes()).map(|name| String::from_utf8_lossy(name).into());
    let named: Vec<String> = named.collect();
    if named.is_empty() { vec!["CHECK".to_owned()] } else { named }
}

/// The prefixes of each FileCheck command in a RUN line.
pub fn of_each_filecheck(run: &RunLine) -> impl Iterator<Item = Vec<String>> {
    run.text.split("FileCheck").skip(1).map(used_by)
}

/// The prefixes of the generating RUN lines, numbered in order of first use.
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

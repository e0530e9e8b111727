//! Reads the old and the new text of a test, each in one pass.

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};

use crate::directive::{Directive, Kind, is_separator};
use crate::draft::Line;
use crate::generators::{Generator, opt};
use crate::outline::outline;
use crate::prefixes::{PREFIX_OPTIONS, PrefixId, Prefixes, without_option};
use crate::repair::orphans;
use crate::style::CheckStyle;
use crate::text::{Scan, is_space};
use crate::{Plan, header, run_line};

/// One FileCheck command of a RUN line.
#[derive(Clone)]
pub struct Run {
    /// On disk.
    pub line: usize,
    /// The whole RUN line.
    pub text: String,
    pub prefixes: Vec<PrefixId>,
    pub generates: bool,
    /// Its index in [`Plan::lines`].
    pub index: Option<usize>,
}

/// What one text checks, and what else it holds.
#[derive(Clone, Default)]
pub struct Summary<'a> {
    pub text: &'a [u8],
    pub plan: Option<&'a Plan>,
    pub runs: Vec<Run>,
    checked: HashSet<(&'a [u8], PrefixId)>,
    /// The 0-based first line of each unit that the test defines.
    pub defined: HashMap<&'a [u8], usize>,
    /// The checks that regenerating replaces, if the test is a generated one.
    pub checks: Vec<Line<'a>>,
    /// The lines that no generator writes: code, remarks, RUN lines and all other checks.
    pub other_lines: Vec<Line<'a>>,
    /// Whether `checks` are in a generator's style.
    pub is_in_style: bool,
    /// Whether some of `checks` are labels, in the kind of comment that generators use.
    pub has_label: bool,
    /// Whether some checks may be left from a RUN line that is gone.
    pub has_unknown_prefix: bool,
}

/// Both texts, with one numbering of their prefixes.
pub struct Comparison<'a> {
    pub old: Summary<'a>,
    /// `None` if it is the old text.
    new: Option<Summary<'a>>,
    pub prefixes: Prefixes,
    pub generators: Vec<&'static Generator>,
}

/// A line without the prefix options and the white space that a repair or a generator may change.
pub fn comparable(line: &[u8]) -> std::borrow::Cow<'_, [u8]> {
    let Some((_, command)) = line.split_once_str("RUN:") else {
        return line.past(is_space).into();
    };
    without_option(command, &PREFIX_OPTIONS, true).trim_ascii().to_vec().into()
}

pub fn have_same_runs(old: &[u8], new: &[u8]) -> bool {
    let texts = |text| run_line::as_written(text).into_iter().map(|run| run.text);
    texts(old).eq(texts(new))
}

/// The FileCheck commands of a text, each with the names of its prefixes.
fn runs(text: &[u8], plan: Option<&Plan>) -> Vec<(Run, Vec<String>)> {
    let written = if plan.is_none() { run_line::as_written(text) } else { Vec::new() };
    let mut generating = plan.map_or(Vec::new(), |plan| plan.prefixes.lists());
    let mut runs = Vec::new();
    for run in plan.map_or(&written, |plan| &plan.run_lines) {
        let index = plan.and_then(|plan| plan.index_of(run));
        let lists =
            index.map_or_else(|| run.prefixes(), |at| vec![std::mem::take(&mut generating[at])]);
        let line = plan.map_or(run.line, |plan| plan.source.line_on_disk(run.line));
        let generates = plan.is_none() || index.is_some();
        let run = || Run { line, text: run.text.clone(), prefixes: Vec::new(), generates, index };
        runs.extend(lists.into_iter().map(|names| (run(), names)));
    }
    runs
}

impl<'a> Comparison<'a> {
    /// Takes the old and the new text, each with its plan if it has one.
    pub fn new(sides: [(&'a [u8], Option<&'a Plan>); 2]) -> Self {
        let [(old, old_plan), (new, new_plan)] = sides;
        let generators = match new_plan.or(old_plan) {
            Some(plan) => plan.generators().map(|(generator, _)| generator).collect(),
            // The scripts that have no generator here write checks much as the IR script does.
            None => vec![&opt::GENERATOR],
        };
        let [old_runs, new_runs] = sides.map(|(text, plan)| runs(text, plan));
        let prefixes =
            Prefixes::new(old_runs.iter().chain(&new_runs).map(|(_, names)| names.clone()));
        let mut ids = prefixes.of_run.iter().cloned();
        let [old_runs, new_runs] = [old_runs, new_runs].map(|runs| {
            let runs = runs.into_iter().zip(&mut ids);
            runs.map(|((run, _), prefixes)| Run { prefixes, ..run }).collect()
        });
        let mut change = Self { old: Summary::default(), new: None, prefixes, generators };
        change.old = change.read(old, old_plan, old_runs);
        change.new = (!std::ptr::eq(old, new)).then(|| change.read(new, new_plan, new_runs));
        change
    }

    pub fn is_identity(&self) -> bool {
        self.new.is_none()
    }

    pub fn newer(&self) -> &Summary<'a> {
        self.new.as_ref().unwrap_or(&self.old)
    }

    pub fn writes(&self, kind: Kind) -> bool {
        self.generators.iter().any(|generator| generator.writes.contains(&kind))
    }

    fn is_typical(&self, check: &Directive) -> bool {
        // The llc generator writes MIR checks too.
        let is_mir = self.generators[0].name == "llc" && check.pattern().starts_with(b"[[");
        let styles = self.generators.iter().map(|generator| generator.style);
        styles.chain(is_mir.then_some(CheckStyle::Mir)).any(|style| style.is_typical(check))
    }

    fn read(&self, text: &'a [u8], plan: Option<&'a Plan>, runs: Vec<Run>) -> Summary<'a> {
        let mut is_generating = vec![false; self.prefixes.count()];
        let generating = runs.iter().filter(|run| run.generates).flat_map(|run| &run.prefixes);
        generating.for_each(|&prefix| is_generating[prefix] = true);
        let mut summary = Summary { text, plan, runs, ..Summary::default() };
        let (mut has_label, mut has_typical) =
            (self.generators[0].style == CheckStyle::Plain, false);
        let (mut previous, mut prefix) = (None, None);
        // Clang's script writes the IR script's checks, in C's comments.
        let marker: &[u8] = if plan.is_none() && text.starts_with(b"//") { b"//" } else { b";" };
        for entry in outline(text, self.generators[0].units) {
            let line = Line { index: entry.index, text: entry.text };
            if let Some(unit) = entry.unit.filter(|_| entry.opens) {
                summary.defined.entry(unit).or_insert(entry.index);
            }
            let Some(check) = entry.directive else {
                // Only a generator puts this around checks, which are for globals.
                let is_fence = line.text.strip_prefix(marker) == Some(b".");
                (has_label, has_typical) = (has_label || is_fence, has_typical || is_fence);
                let is_written = !line.text.is_empty() && !is_separator(line.text);
                summary.other_lines.extend(is_written.then_some(line));
                continue;
            };
            if header::is_unused_entry(line.text) {
                continue;
            }
            if previous.replace((entry.unit, check.prefix)) != previous {
                prefix = self.prefixes.id(check.prefix);
                summary.checked.extend(entry.unit.zip(prefix));
            }
            if prefix.is_some_and(|prefix| is_generating[prefix]) && self.writes(check.kind) {
                summary.checks.push(line);
                has_label |=
                    check.kind == Kind::Label && line.text.past(is_space).starts_with(marker);
                has_typical = has_typical || self.is_typical(&check);
            } else if header::script(line.text).is_none() && !header::is_unused_note(line.text) {
                summary.other_lines.push(line);
                summary.has_unknown_prefix |= prefix.is_none() && orphans::looks_like_check(&check);
            }
        }
        Summary { is_in_style: has_label && has_typical, has_label, ..summary }
    }
}

impl<'a> Summary<'a> {
    /// Whether a run checks a unit.
    pub fn covers(&self, unit: &[u8], run: &Run) -> bool {
        run.prefixes.iter().any(|&prefix| self.checked.contains(&(unit, prefix)))
    }

    /// The units that have checks, some more than once.
    pub fn checked_units(&self) -> impl Iterator<Item = &'a [u8]> {
        self.checked.iter().map(|(unit, _)| *unit)
    }

    /// For each run of `later`, the same run in this text.
    pub fn counterparts(&self, later: &Summary) -> Vec<Option<&Run>> {
        if self.runs.iter().map(|run| &run.text).eq(later.runs.iter().map(|run| &run.text)) {
            return self.runs.iter().map(Some).collect();
        }
        let key = |run: &Run| without_option(run.text.as_bytes(), &PREFIX_OPTIONS, true);
        let mut unpaired: HashMap<Vec<u8>, Vec<&Run>> = HashMap::default();
        self.runs.iter().rev().for_each(|run| unpaired.entry(key(run)).or_default().push(run));
        later.runs.iter().map(|run| unpaired.get_mut(&key(run))?.pop()).collect()
    }

    /// The line on disk of a 0-based line.
    pub fn on_disk(&self, index: usize) -> usize {
        self.plan.map_or(index + 1, |plan| plan.source.line_on_disk(index + 1))
    }

    /// The line on disk that defines a unit.
    pub fn line_of(&self, unit: &[u8]) -> Option<usize> {
        self.defined.get(unit).map(|&index| self.on_disk(index))
    }
}

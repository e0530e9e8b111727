//! The report of `compare`: totals, and then the functions that got worse and better.

mod json;
mod markdown;
mod metric;
mod text;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

pub use json::json;
pub use markdown::markdown;
use metric::{Harm, growth, harm, label, worsening};
use mirctl_proto::gap::Kind;
use mirctl_proto::{
    ChangedFunction, CompareSummary, Figure, Gap, Metric, RunComparison, TestComparison,
};
pub use text::text;

use super::opcodes::{FOR_EACH_FUNCTION, IN_HEADLINE, most_changed};
use crate::paths::Namer;

const TOTALS_HEADING: [&str; 7] = ["", "base", "new", "change", "", "worse in", "better in"];

/// The comparisons of many tests, summed and ranked. A function counts once for each RUN line.
#[derive(Default)]
pub struct Comparison<'a> {
    base: String,
    new: String,
    /// How many had something to compare.
    tests: usize,
    runs: usize,
    neutral: u32,
    unmatched: u32,
    totals: BTreeMap<Metric, Total>,
    /// Worst first.
    regressions: Vec<Entry<'a>>,
    /// Best first.
    gains: Vec<Entry<'a>>,
    /// Each with its test's name.
    gaps: BTreeMap<Kind, Vec<(Cow<'a, str>, &'a Gap)>>,
}

#[derive(Default)]
struct Total {
    sum: Figure,
    /// In how many functions.
    worse: u32,
    better: u32,
}

/// A function that changed under one RUN line.
struct Entry<'a> {
    path: Cow<'a, str>,
    run: &'a RunComparison,
    function: &'a ChangedFunction,
    harm: Harm,
}

/// A function as text and Markdown list it, under the RUN line with the largest change.
struct Listed<'a> {
    entry: &'a Entry<'a>,
    other_runs: usize,
}

impl<'a> Comparison<'a> {
    pub fn of(tests: &'a [TestComparison], summary: &CompareSummary, namer: &Namer) -> Self {
        let (base, new) = (summary.bases.join(" and "), summary.toolchains.join(" and "));
        let mut all = Comparison { base, new, ..Comparison::default() };
        for test in tests {
            let path = namer.name(&test.path).to_string_lossy();
            all.tests += usize::from(!test.runs.is_empty());
            test.runs.iter().for_each(|run| all.add(&path, run));
            for gap in &test.gaps {
                all.gaps.entry(gap.kind()).or_default().push((path.clone(), gap));
            }
        }
        all.regressions.sort_by_cached_key(|entry| Reverse(entry.harm));
        all.gains.sort_by_cached_key(|entry| entry.harm);
        all
    }

    #[expect(clippy::ptr_arg, reason = "cloning a borrowed name is free")]
    fn add(&mut self, path: &Cow<'a, str>, run: &'a RunComparison) {
        self.runs += 1;
        self.neutral += run.neutral;
        self.unmatched += run.unmatched;
        for figure in &run.totals {
            let sum = &mut self.totals.entry(figure.metric()).or_default().sum;
            *sum = Figure {
                metric: figure.metric,
                base: sum.base.saturating_add(figure.base),
                new: sum.new.saturating_add(figure.new),
                functions: sum.functions + figure.functions,
            };
        }
        for function in &run.changed {
            for figure in &function.figures {
                let total = self.totals.entry(figure.metric()).or_default();
                total.worse += u32::from(worsening(figure) > 0);
                total.better += u32::from(worsening(figure) < 0);
            }
            let entry = Entry { path: path.clone(), run, function, harm: harm(&function.figures) };
            let is_worse = entry.harm > Harm::default();
            if is_worse { &mut self.regressions } else { &mut self.gains }.push(entry);
        }
    }

    /// Whether nothing was left out, except what the base compiler is known to reject.
    pub fn is_complete(&self) -> bool {
        self.gaps.keys().all(|kind| *kind == Kind::BaseFails)
    }

    fn functions(&self) -> u32 {
        self.totals.get(&Metric::Instructions).map_or(0, |total| total.sum.functions)
    }

    /// The whole comparison in one line.
    pub fn counts(&self) -> String {
        let gaps: usize = self.gaps.values().map(Vec::len).sum();
        let mut line = match self.runs {
            0 => "no assembly to compare".to_owned(),
            runs => format!(
                "{} worse, {} better, of {} in {} of {}",
                self.regressions.len(),
                self.gains.len(),
                super::counted(self.functions() as usize, "function"),
                super::counted(runs, "RUN line"),
                super::counted(self.tests, "test")
            ),
        };
        let others = [
            (self.neutral as usize, "with other code but the same figures"),
            (self.unmatched as usize, "from one compiler only"),
            (gaps, "not compared"),
        ];
        for (count, what) in others.into_iter().filter(|(count, _)| *count > 0) {
            line += &format!("; {count} {what}");
        }
        line
    }

    /// The cells under [`TOTALS_HEADING`].
    fn total_rows(&self) -> impl Iterator<Item = [String; TOTALS_HEADING.len()]> {
        self.totals.iter().map(|(&metric, Total { sum, worse, better })| {
            let (base, new, change) = (sum.base, sum.new, growth(sum));
            let mean = |total: f64| total / f64::from(sum.functions);
            let [name, base_cell, new_cell, change_cell] = match metric {
                Metric::Occupancy => [
                    "mean occupancy".to_owned(),
                    format!("{:.3}", mean(base as f64)),
                    format!("{:.3}", mean(new as f64)),
                    format!("{:+.3}", mean(change as f64)),
                ],
                _ => {
                    [label(metric).into(), base.to_string(), new.to_string(), format!("{change:+}")]
                }
            };
            let share = (base > 0).then(|| format!("{:+.2}%", 100.0 * change as f64 / base as f64));
            let (share, worse, better) =
                (share.unwrap_or_default(), worse.to_string(), better.to_string());
            [name, base_cell, new_cell, change_cell, share, worse, better]
        })
    }

    /// The opcodes whose count moved most, over all functions.
    fn opcodes(&self) -> Option<String> {
        most_changed(self.regressions.iter().chain(&self.gains).map(Entry::opcodes), IN_HEADLINE)
    }

    /// Each list that has entries: its title, its first `top` functions, and how many more it has.
    fn lists(&self, top: usize) -> impl Iterator<Item = (&str, Vec<Listed<'_>>, usize)> {
        let lists =
            [("regressions, worst first", &self.regressions), ("gains, best first", &self.gains)];
        lists.into_iter().filter(|(_, entries)| !entries.is_empty()).map(move |(title, entries)| {
            let (mut listed, mut places) = (Vec::<Listed>::new(), HashMap::new());
            for entry in entries {
                let place =
                    *places.entry((&entry.path, &entry.function.name)).or_insert(listed.len());
                match listed.get_mut(place) {
                    Some(first) => first.other_runs += 1,
                    None => listed.push(Listed { entry, other_runs: 0 }),
                }
            }
            let more = listed.len().saturating_sub(top);
            listed.truncate(top);
            (title, listed, more)
        })
    }
}

impl<'a> Entry<'a> {
    fn opcodes(&self) -> [&'a [mirctl_proto::OpcodeCount]; 2] {
        [&self.function.added, &self.function.removed]
    }
}

impl Listed<'_> {
    /// `a.ll:3 [gfx900]`.
    fn place(&self) -> String {
        let RunComparison { line, target, .. } = self.entry.run;
        let target = if target.is_empty() { String::new() } else { format!(" [{target}]") };
        format!("{}:{line}{target}", self.entry.path)
    }

    /// ` (and 2 more RUN lines)`, or nothing.
    fn others(&self) -> String {
        match self.other_runs {
            0 => String::new(),
            count => format!(" (and {})", super::counted(count, "more RUN line")),
        }
    }

    fn opcodes(&self) -> Option<String> {
        most_changed([self.entry.opcodes()], FOR_EACH_FUNCTION)
    }
}

fn gap_title(kind: Kind) -> &'static str {
    match kind {
        Kind::NewFails => "the new compiler fails",
        Kind::BothFail => "both compilers fail",
        Kind::CannotRun => "mirctl cannot run the test",
        Kind::BaseNotCached => {
            "the cache has no result from the base; try --builds-ago, or name a compiler with --base"
        }
        Kind::BaseFails => "only the base compiler fails",
    }
}

/// `a.ll:3: message`, on one line.
fn gap_line(path: &str, gap: &Gap) -> String {
    let line = gap.line.map(|line| format!(":{line}")).unwrap_or_default();
    let message = gap.message.lines().next().map(|first| format!(": {first}"));
    format!("{path}{line}{}", message.unwrap_or_default())
}

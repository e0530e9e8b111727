//! `update_mca_test_checks.py`: checks for all of `llvm-mca`'s report, at the end of the test.
//!
//! The algorithms are those of that script's `_get_block_infos`, `_break_down_block`, `_write_block`
//! and `_write_output`.

mod blocks;

use std::collections::{BTreeMap, BTreeSet};

use bstr::ByteSlice;

use super::Generator;
use crate::directive::{Directive, Kind};
use crate::draft::{Draft, put};
use crate::options::catalog;
use crate::outline::Units;
use crate::plan::Outputs;
use crate::rewrite::{self, ir::is_generated};
use crate::style::CheckStyle;
use crate::text::{Scan, is_space, trimmed_lines};
use crate::{Diagnostic, Plan, header};

pub static GENERATOR: Generator = Generator {
    name: "mca",
    script: "update_mca_test_checks.py",
    flags: catalog::MCA,
    writes: &[Kind::Plain, Kind::Next],
    style: CheckStyle::Plain,
    units: Units::WholeFile,
    checks_every_function: false,
    suits: |run_lines| run_lines.iter().any(|run| run.direct("llvm-mca").is_some()),
    select: |_, _, run_lines| {
        Ok(run_lines.iter().filter_map(|run| run.direct("llvm-mca")).collect())
    },
    render,
};

type Names<'a> = BTreeSet<&'a str>;

/// One of the texts that the runs have for a paragraph, and the prefixes that check it.
struct Variant<'a> {
    text: &'a [u8],
    prefixes: Names<'a>,
}

struct ReportWriter<'a> {
    plan: &'a Plan,
    of_run: Vec<Names<'a>>,
    /// A prefix that every run has.
    common: Option<&'a str>,
    /// The prefixes with a `-NOT` check, which the user maintains by hand.
    manual: Names<'a>,
    unused: Names<'a>,
    width: usize,
}

fn render(plan: &Plan, outputs: &Outputs, draft: &mut Draft) -> Result<(), Diagnostic> {
    let names = |run: &Vec<usize>| run.iter().map(|&prefix| plan.prefixes.name(prefix)).collect();
    let of_run: Vec<Names> = plan.prefixes.of_run.iter().map(names).collect();
    let all: Names = of_run.iter().flatten().copied().collect();
    let common = all.iter().copied().find(|name| of_run.iter().all(|run| run.contains(name)));
    let width = all.iter().map(|name| name.len()).max().unwrap_or(0);
    let lead = format!("# {}", header::GENERATED_BY);
    if !plan.lines.is_empty() {
        put!(draft, lead, "utils/", GENERATOR.script);
    }
    let manual = copy_input(plan, &lead, draft);
    let mut writer = ReportWriter { plan, of_run, common, unused: &all - &manual, manual, width };

    let paragraphs: Vec<_> =
        (0..plan.lines.len()).map(|run| blocks::paragraphs(outputs.of(run))).collect();
    let columns = blocks::aligned(&paragraphs);
    for index in 0..columns.iter().map(Vec::len).max().unwrap_or(0) {
        let variants = writer.variants(columns.iter().map(|column| column.get(index).copied()))?;
        if let Some(lines) = writer.interleaved(&variants) {
            writer.write(lines.into_iter(), draft);
            continue;
        }
        let texts = variants.iter().filter(|variant| !variant.text.is_empty());
        let by_prefix: BTreeMap<&str, &[u8]> = texts
            .flat_map(|variant| variant.prefixes.iter().map(|&prefix| (prefix, variant.text)))
            .collect();
        for (prefix, text) in by_prefix {
            writer.write(text.lines().map(|line| (prefix, line)), draft);
        }
    }
    if let Some(prefix) = writer.unused.first() {
        let message = format!("nothing is checked under `{prefix}`; remove it from the RUN line");
        draft.notes.push(Diagnostic::error(None, message));
    }
    draft.drop_trailing_blank_lines();
    if trimmed_lines(plan.source.text()).eq(draft.text.lines()) && plan.source.has_lines_on_disk() {
        draft.text = plan.source.bytes_on_disk().to_vec();
    }
    Ok(())
}

/// Copies all but the generated lines, and gives the prefixes that have a `-NOT` check.
fn copy_input<'a>(plan: &'a Plan, header_lead: &str, draft: &mut Draft) -> Names<'a> {
    let mut manual = Names::new();
    let ends_blank = |draft: &Draft| draft.last_line().is_empty();
    for line in rewrite::all_lines(plan.source.text())
        .filter(|line| !line.text.starts_with_str(header_lead))
    {
        let check = Directive::parse(line.text).filter(|_| line.text.starts_with(b"#"));
        let prefix =
            check.and_then(|check| plan.prefixes.id(check.prefix)).map(|id| plan.prefixes.name(id));
        manual.extend(prefix.filter(|_| check.is_some_and(|check| check.kind == Kind::Not)));
        let is_dropped =
            is_generated(&plan.prefixes, line.text) || line.text.is_empty() && ends_blank(draft);
        if !is_dropped || prefix.is_some_and(|prefix| manual.contains(prefix)) {
            let code = line.text.past(is_space);
            draft.keep_indented(line, if code.len() < line.text.len() { "  " } else { "" }, code);
        }
    }
    if !ends_blank(draft) {
        put!(draft, "");
    }
    manual
}

impl<'a> ReportWriter<'a> {
    /// Groups the runs by their text for one paragraph.
    fn variants(
        &self,
        texts: impl Iterator<Item = Option<&'a [u8]>>,
    ) -> Result<Vec<Variant<'a>>, Diagnostic> {
        let mut groups: Vec<(&[u8], Vec<usize>)> = Vec::new();
        for (run, text) in texts.enumerate().filter_map(|(run, text)| Some((run, text?))) {
            match groups.iter_mut().find(|(known, _)| *known == text) {
                Some((_, runs)) => runs.push(run),
                None => groups.push((text, vec![run])),
            }
        }
        let variant = |(text, runs): &(&'a [u8], Vec<usize>)| {
            let other_runs =
                groups.iter().filter(|(_, others)| others != runs).flat_map(|(_, others)| others);
            let foreign: Names = other_runs.flat_map(|&run| &self.of_run[run]).copied().collect();
            let own: Vec<Names> = runs.iter().map(|&run| &self.of_run[run] - &foreign).collect();
            let shared = own[1..].iter().fold(own[0].clone(), |shared, names| &shared & names);
            let choices = if shared.is_empty() { own } else { vec![shared] };
            let prefixes: Names =
                choices.iter().filter_map(|names| names.first().copied()).collect();
            let is_strict = self.plan.options.mca_strict;
            let problem = match choices.iter().find(|names| is_strict && names.len() > 1) {
                Some(names) => {
                    format!("the prefixes {names:?} check the same output; keep only one")
                }
                None if prefixes.is_empty() && !text.is_empty() => format!(
                    "no prefix sets this RUN line apart where it prints `{}`; give it one of its own",
                    text.first_line().0.trim().to_str_lossy()
                ),
                None => return Ok(Variant { text, prefixes }),
            };
            Err(Diagnostic::error(Some(self.plan.line_of_run(runs[0])), problem))
        };
        groups.iter().map(variant).collect()
    }

    /// Variants that start alike and are equally long, with their shared lines written once.
    fn interleaved(&self, variants: &[Variant<'a>]) -> Option<Vec<(&'a str, &'a [u8])>> {
        let common =
            self.common.filter(|_| variants.len() > 1 && !variants[0].prefixes.is_empty())?;
        let lines: Vec<Vec<&[u8]>> =
            variants.iter().map(|variant| variant.text.lines().collect()).collect();
        let is_shared = |row: usize| lines.iter().all(|own| own[row] == lines[0][row]);
        if lines.iter().any(|own| own.len() != lines[0].len()) || !is_shared(0) {
            return None;
        }
        let mut merged = Vec::new();
        let rows: Vec<(usize, bool)> =
            (0..lines[0].len()).map(|row| (row, is_shared(row))).collect();
        for stretch in rows.chunk_by(|above, below| above.1 == below.1) {
            let owners: BTreeMap<&str, usize> = match stretch[0].1 {
                true => [(common, 0)].into(),
                false => (0..variants.len())
                    .flat_map(|at| variants[at].prefixes.iter().map(move |&name| (name, at)))
                    .collect(),
            };
            for (prefix, variant) in owners {
                merged.extend(stretch.iter().map(|&(row, _)| (prefix, lines[variant][row])));
            }
        }
        Some(merged)
    }

    /// Writes one paragraph of checks.
    fn write(&mut self, lines: impl Iterator<Item = (&'a str, &'a [u8])>, draft: &mut Draft) {
        let (mut previous, mut streak) = (None, 0);
        for (prefix, line) in lines.filter(|(prefix, _)| !self.manual.contains(prefix)) {
            streak += 1;
            if previous != Some(prefix) {
                if previous.is_some()
                    && (streak > 1 || [previous, Some(prefix)].contains(&self.common))
                {
                    put!(draft, "");
                }
                streak = 0;
                self.unused.remove(prefix);
            }
            let directive = if previous.is_some() { "-NEXT:" } else { ":     " };
            put!(
                draft,
                "# ",
                prefix,
                directive,
                " ".repeat(self.width - prefix.len() + 1),
                line.trim_end()
            );
            previous = Some(prefix);
        }
        put!(draft, "");
    }
}

//! `update_mc_test_checks.py`: a check for what `llvm-mc` makes of each line on its own.

mod templates;

use std::borrow::Cow;
use std::cmp::Reverse;

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};

use super::Generator;
use crate::diagnostic::quoted;
use crate::directive::{Directive, Kind};
use crate::draft::{Cause, Draft, Gap, put};
use crate::options::{Options, catalog};
use crate::outline::Units;
use crate::plan::Outputs;
use crate::rewrite::{self, Reader};
use crate::run_line::is_run_line;
use crate::style::CheckStyle;
use crate::text::{Scan, is_blank, is_digit, is_space, is_word};
use crate::{Diagnostic, GeneratingLine, Plan, RunLine, Source, Stdin};

pub static GENERATOR: Generator = Generator {
    name: "mc",
    script: "update_mc_test_checks.py",
    flags: catalog::MC,
    writes: &[Kind::Plain],
    style: CheckStyle::Plain,
    units: Units::Instructions,
    checks_every_function: false,
    suits: |run_lines| run_lines.iter().any(|run| generating(run, "llvm-mc").is_some()),
    select,
    render,
};

/// Expands the substitution that the script defines, as do the `lit.local.cfg` files that have it.
pub fn expand_substitution(run: &RunLine) -> RunLine {
    let text = run.text.replace("%extract-encodings", "sed -n 's/.*encoding://p'");
    RunLine { line: run.line, text }
}

/// Whether the test's instructions are generated too, from its templates.
pub fn has_templates(plan: &Plan) -> bool {
    templates::are_in(&plan.source)
}

/// Whether a line is an assembler directive that may change how later lines are assembled.
pub fn is_assembler_directive(line: &[u8]) -> bool {
    let name = line.past(is_space).after(".").and_then(|name| name.span1(is_word));
    name.is_some_and(|(name, rest)| !rest.starts_with(b":") && name != b"text")
}

/// What to do about a line that cannot be assembled apart from the others.
pub fn isolation_advice(source: &Source, line: &[u8]) -> String {
    let marker = source.comment_marker();
    format!(
        "the mc generator assembles each line alone; if {} spans, affects or needs other lines, put \
         `{marker} UTC_ARGS: --disable` above them and `{marker} UTC_ARGS: --enable` below",
        quoted(line)
    )
}

/// The line as `[not] TOOL ... | FileCheck ...`, with any filters in between.
fn generating(run: &RunLine, tool: &str) -> Option<GeneratingLine> {
    let stages = run.stages();
    let (filecheck, stages) = stages.split_last()?;
    let command = stages.join(" | ");
    let negated = command.strip_prefix("not ").map(str::trim_start);
    let line = run.generating(&[], tool, negated.unwrap_or(&command), filecheck)?;
    // Of a pipe, the script sees only the last stage's status.
    Some(GeneratingLine { may_fail: negated.is_some() || stages.len() > 1, ..line })
}

fn is_instruction(line: &[u8], marker: &str) -> bool {
    let code = line.past(is_space);
    !code.is_empty() && !code.starts_with_str(marker) && Directive::parse(line).is_none()
}

/// The lines to assemble or disassemble.
struct Instructions<'a> {
    lines: Vec<Cow<'a, [u8]>>,
    are_from_templates: bool,
}

impl<'a> Instructions<'a> {
    fn of(source: &'a Source, options: &Options) -> Result<Self, Diagnostic> {
        if source.has_extension("s")
            && let Some(lines) = templates::expand(source)?
        {
            return Ok(Self {
                lines: lines.into_iter().map(Cow::from).collect(),
                are_from_templates: true,
            });
        }
        let mut seen = HashSet::default();
        let lines = rewrite::enabled_lines(source.text(), options, GENERATOR.flags);
        let lines = lines.map(|line| line.text);
        let lines = lines
            .filter(|line| is_instruction(line, source.comment_marker()) && seen.insert(*line));
        Ok(Self { lines: lines.map(Cow::from).collect(), are_from_templates: false })
    }
}

fn select(
    source: &Source,
    options: &Options,
    run_lines: &[RunLine],
) -> Result<Vec<GeneratingLine>, Diagnostic> {
    if !source.has_extension("s") && !source.has_extension("txt") {
        return Err(Diagnostic::error(
            None,
            "the mc generator reads only .s and .txt files; rename the test",
        ));
    }
    let instructions = Instructions::of(source, options)?;
    let inputs: Vec<_> =
        instructions.lines.iter().map(|line| [line, &b"\n"[..]].concat()).collect();
    let lines = run_lines.iter().filter_map(|run| {
        generating(run, "llvm-mc").or_else(|| generating(run, options.tool.as_ref()?))
    });
    Ok(lines.map(|line| GeneratingLine { stdin: Stdin::EachOf(inputs.clone()), ..line }).collect())
}

/// What one run said about one instruction.
#[derive(PartialEq)]
enum Response<'a> {
    /// The first error or warning, from the colon before its column.
    Message(&'a [u8]),
    /// Its lines, without their indentation and the last newline.
    Printed(Vec<u8>),
}

impl<'a> Response<'a> {
    fn of(output: &'a [u8]) -> Self {
        let message = memchr::memchr_iter(b':', output).map(|at| &output[at..]).find(|text| {
            text[1..]
                .past1(is_digit)
                .is_some_and(|rest| rest.after_any(&[": error: ", ": warning: "]).is_some())
        });
        let is_section = |line: &[u8]| line.starts_with(b".") && line.contains_str("text");
        let lines = output.lines().map(|line| line.past(is_blank));
        let printed = lines.filter(|line| !line.is_empty() && !is_section(line));
        message.map_or_else(
            || Self::Printed(bstr::join("\n", printed)),
            |text| Self::Message(text.first_line().0),
        )
    }

    fn text(&self) -> &[u8] {
        match self {
            Self::Message(text) => text,
            Self::Printed(text) => text,
        }
    }
}

/// An instruction's checks.
struct Checked {
    /// The lines, without the last newline.
    text: Vec<u8>,
    /// The least of its disassemblies.
    disassembly: Option<Vec<u8>>,
}

/// Checks an instruction under the most widely shared prefixes whose runs agree.
fn check(
    plan: &Plan,
    runs_of: &[Vec<usize>],
    responses: &[Response],
    used: &mut [bool],
) -> (Checked, Vec<usize>) {
    let response = |prefix: usize| &responses[runs_of[prefix][0]];
    let agrees =
        |&prefix: &usize| runs_of[prefix].iter().all(|&run| responses[run] == *response(prefix));
    let mut chosen: Vec<usize> = (0..runs_of.len()).filter(agrees).collect();
    let disassemblies = chosen.iter().map(|&prefix| response(prefix).text());
    let disassembly =
        disassemblies.filter(|text| text.contains_str("encoding:")).min().map(Vec::from);
    chosen.sort_by_key(|&prefix| Reverse(runs_of[prefix].len()));
    let mut claimed = vec![false; responses.len()];
    chosen.retain(|&prefix| {
        let is_free = runs_of[prefix].iter().all(|&run| !claimed[run]);
        runs_of[prefix].iter().for_each(|&run| claimed[run] = true);
        is_free
    });
    chosen.sort_by_key(|&prefix| plan.prefixes.name(prefix));

    let mut lines: Vec<Vec<u8>> = Vec::new();
    for &prefix in &chosen {
        used[prefix] = true;
        let lead = format!("{} {}: ", plan.source.comment_marker(), plan.prefixes.name(prefix));
        let check = |pattern: &[u8]| [lead.as_bytes(), pattern.trim_end()].concat();
        match response(prefix) {
            // The script glues several lines into one check, which fails.
            Response::Printed(text) if text.contains(&b'\n') => {
                lines.extend(text.lines().map(|line| check(&line.replace("\t", " "))));
            }
            Response::Printed(text) => lines.extend(text.lines().map(check)),
            Response::Message(text) => {
                let position = format!(":[[@LINE-{}]]", lines.len() + 1);
                lines.push(check(&[position.as_bytes(), text].concat()));
            }
        }
    }
    let is_checked = |run: &usize| chosen.iter().any(|&prefix| runs_of[prefix].contains(run));
    let unchecked =
        (0..responses.len()).filter(|run| !responses[*run].text().is_empty() && !is_checked(run));
    (Checked { text: lines.join(&b'\n'), disassembly }, unchecked.collect())
}

fn render(plan: &Plan, outputs: &Outputs, draft: &mut Draft) -> Result<(), Diagnostic> {
    let instructions = Instructions::of(&plan.source, &plan.options)?;
    let runs_of = plan.prefixes.runs_of_each();
    let mut used = vec![false; plan.prefixes.count()];
    let mut checks: HashMap<&[u8], Checked> = HashMap::default();
    for (input, line) in instructions.lines.iter().enumerate() {
        let responses: Vec<_> =
            (0..plan.lines.len()).map(|run| Response::of(outputs.nth(run, input))).collect();
        let (checked, unchecked) = check(plan, &runs_of, &responses, &mut used);
        draft.gaps.extend(unchecked.into_iter().map(|run| Gap {
            unit: line.to_vec(),
            run,
            cause: Cause::Conflict,
        }));
        checks.insert(line, checked);
    }

    let marker = plan.source.comment_marker();
    let mut reader = Reader::new(plan, draft);
    if instructions.are_from_templates {
        let mut in_head = true;
        while let Some(line) = reader.next(draft)? {
            in_head &= line.text.is_empty() || line.text.starts_with_str(marker);
            if in_head {
                draft.keep(line);
            } else if is_instruction(line.text, marker) {
                draft.mark_kept(line);
            }
        }
        draft.drop_trailing_blank_lines();
        instructions
            .lines
            .iter()
            .for_each(|line| put!(draft, "\n", line, "\n", checks[&line[..]].text));
    } else {
        while let Some(line) = reader.next(draft)? {
            let is_separator = matches!(line.text.past(is_space).after(marker), Some(b"" | b"."));
            let is_switched_off = marker == "#" && line.text.contains_str("# COM: ");
            if let Some(checked) = checks.get(line.text) {
                draft.keep(line);
                put!(draft, checked.text);
            } else if !is_separator && !is_switched_off && !plan.prefixes.own(line.text) {
                draft.keep(line);
            }
        }
    }
    if reader.options.unique || reader.options.sort {
        draft.text = rearranged(&draft.text, marker, &checks, &reader.options);
    }
    // A prefix may have all its checks under `--disable`.
    for check in draft.text.lines().filter_map(Directive::parse) {
        plan.prefixes.id(check.prefix).inspect(|&prefix| used[prefix] = true);
    }
    reader.note_unused(0..plan.prefixes.count(), &used, draft);
    Ok(())
}

/// Applies `--unique` and `--sort` to the paragraphs of a test.
fn rearranged(
    text: &[u8],
    marker: &str,
    checks: &HashMap<&[u8], Checked>,
    options: &Options,
) -> Vec<u8> {
    let main_line = |paragraph| {
        <[u8]>::lines(paragraph).find(|line| is_instruction(line, marker) || is_run_line(line))
    };
    let mut paragraphs: Vec<&[u8]> = text.trim_suffix(b"\n").split_str("\n\n").collect();
    if options.unique {
        let mut seen = HashSet::default();
        paragraphs.retain(|paragraph| main_line(paragraph).is_none_or(|line| seen.insert(line)));
    }
    if options.sort {
        paragraphs.sort_by_cached_key(|&paragraph| {
            let line = main_line(paragraph).unwrap_or(paragraph.first_line().0);
            let disassembly = checks.get(line).and_then(|checked| checked.disassembly.as_deref());
            (!is_run_line(line), disassembly.filter(|_| marker == "#").unwrap_or(line))
        });
    }
    let mut text = paragraphs.join(&b"\n\n"[..]);
    text.push(b'\n');
    text
}

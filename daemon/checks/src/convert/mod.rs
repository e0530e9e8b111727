//! Turns a hand-written test into one that can be generated, by removing its old checks.

mod dropped;

use std::sync::Arc;

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};

use crate::blocks::Blocks;
use crate::diagnostic::{listed, quoted};
use crate::directive::{Occurrence, is_separator};
use crate::draft::Line;
use crate::edit::{self, Editor};
use crate::guard::{self, causes};
use crate::plan::Outputs;
use crate::prefixes::{Prefixes, without_option};
use crate::repair::naming;
use crate::source::LineEdits;
use crate::text::{Scan, is_space};
use crate::{Diagnostic, GeneratingLine, Plan, Stdin, rewrite, run_line};

/// What `--convert` does to a test before its prefixes are repaired.
pub struct Conversion {
    /// The plan of the test without its old checks.
    pub plan: Plan,
    /// For each of its generating lines, the index that the line had before.
    pub runs: Vec<usize>,
    /// Otherwise it was generated, and only what people added is removed.
    pub was_hand_written: bool,
    original: Plan,
    /// The 0-based lines that lose a check, each with the length of what remains.
    cut: HashMap<usize, usize>,
}

impl Conversion {
    pub fn of(plan: &Plan, outputs: &Outputs) -> Result<Self, Diagnostic> {
        if plan.source.bytes_on_disk().contains_str("\n<<<<<<<") {
            return Err(Diagnostic::error(
                None,
                "the test has a merge conflict; resolve it before converting",
            ));
        }
        if plan.options.function.is_some() {
            let message = "--convert replaces the checks of a whole test; leave out --function";
            return Err(Diagnostic::error(None, message));
        }
        let was_hand_written = !guard::looks_generated(plan);
        let mut editor = Editor::new(plan);
        let mut runs: Vec<usize> = (0..plan.lines.len()).collect();
        let mut reserved = HashSet::default();
        if was_hand_written {
            reserved.extend(plan.other_prefixes());
            let lists = plan.prefixes.lists();
            let without_checks = lines_without_checks(plan, outputs)?;
            reserved.extend(without_checks.iter().flat_map(|&run| lists[run].clone()));
            runs.retain(|run| !without_checks.contains(run));
            give_up_prefixes(plan, &runs, &reserved, &mut editor)?;
            hide_from_generators(plan, &without_checks, &mut editor);
        }
        let cut = remove_checks(plan, was_hand_written, &reserved, &mut editor)?;

        let mut converted = editor.finish();
        let lists = converted.prefixes.lists();
        converted.prefixes = Prefixes::new(runs.iter().map(|&run| lists[run].clone()));
        converted.lines = runs.iter().map(|&run| converted.lines[run].clone()).collect();
        check_same_instructions(&converted)?;
        Ok(Self { plan: converted, runs, was_hand_written, original: plan.clone(), cut })
    }

    pub fn removes_checks(&self) -> bool {
        !self.cut.is_empty()
    }

    /// What the conversion leaves of an old line.
    pub fn remainder<'a>(&self, line: &Line<'a>) -> &'a [u8] {
        self.cut.get(&line.index).map_or(line.text, |&length| &line.text[..length])
    }

    /// What the user should know about `new`, which `plan` wrote from the converted test.
    pub fn report(&self, plan: &Plan, new: &[u8]) -> Vec<Diagnostic> {
        let hidden = (0..self.original.lines.len()).filter(|run| !self.runs.contains(run));
        let hidden = hidden.map(|run| {
            let message = "this RUN line prints nothing that checks can be generated for, so it \
                           keeps its checks, and its doubled comment marker makes generators pass it over";
            Diagnostic::warning(Some(self.original.line_of_run(run)), message)
        });
        self.original
            .notes
            .iter()
            .cloned()
            .chain(hidden)
            .chain(dropped::report(self, plan, new))
            .collect()
    }
}

/// The plan without `-asm-verbose=false` on its generating lines. Hand-written checks often want
/// that, but functions are found by the comments that it turns off.
pub fn with_comments(mut plan: Plan) -> Plan {
    const OPTION: &[&str] = &["asm-verbose"];
    let is_terse = |line: &GeneratingLine| {
        matches!(run_line::option_value(&line.command, OPTION), Some("0" | "false"))
    };
    if plan.generator.name != "llc"
        || !plan.lines.iter().any(is_terse)
        || guard::looks_generated(&plan)
    {
        return plan;
    }
    let (source, mut edits) = (plan.source.clone(), LineEdits::new());
    let written: Vec<&[u8]> = source.text().lines().collect();
    let remove = |text: &mut String| {
        *text = without_option(text.as_bytes(), OPTION, true).to_str_lossy().into()
    };
    for line in plan.lines.iter_mut().filter(|line| is_terse(line)) {
        let extent = edit::extent(&written, line.line).unwrap_or_default();
        let mut edited = extent.map(|index| (index, without_option(written[index], OPTION, true)));
        let Some((index, new)) = edited.find(|(index, new)| new != written[*index]) else {
            continue;
        };
        edits.insert(index, Some(new));
        remove(&mut line.command);
        plan.run_lines
            .iter_mut()
            .filter(|run| run.line == line.line)
            .for_each(|run| remove(&mut run.text));
        let message =
            "the conversion removed -asm-verbose, as functions are found by their comments";
        plan.notes.push(Diagnostic::warning(Some(source.line_on_disk(index + 1)), message));
    }
    Plan { source: Arc::new(source.edited(&edits)), ..plan }
}

/// The generating lines whose output yields no check. Fails if that is all of them.
fn lines_without_checks(plan: &Plan, outputs: &Outputs) -> Result<Vec<usize>, Diagnostic> {
    let alone = plan.with_private_prefixes();
    let draft = alone.draft(outputs)?;
    let blocks =
        Blocks::of(&draft.text, plan.generator.units, |prefix| alone.prefixes.id(prefix).is_some());
    let blocks = blocks.units().flat_map(|(_, blocks)| blocks);
    let with_checks: HashSet<usize> =
        blocks.filter_map(|block| alone.prefixes.id(block.prefix)).collect();
    if let Some(first) = plan.lines.first().filter(|_| with_checks.is_empty()) {
        let why = causes::nothing_found(plan.generator, &first.command, plan.source.text());
        return Err(Diagnostic::error(
            Some(plan.line_of_run(0)),
            format!("no check can be generated: {why}"),
        ));
    }
    // Each header of a test with several keeps its lines.
    Ok((0..plan.lines.len())
        .filter(|run| plan.parts.is_empty() && !with_checks.contains(run))
        .collect())
}

/// Takes the `reserved` prefixes, whose checks stay hand-written, off these generating lines.
fn give_up_prefixes(
    plan: &Plan,
    runs: &[usize],
    reserved: &HashSet<String>,
    editor: &mut Editor,
) -> Result<(), Diagnostic> {
    let (lists, mut left_without) = (plan.prefixes.lists(), Vec::new());
    for &run in runs {
        let (shared, own): (Vec<_>, Vec<_>) =
            lists[run].iter().cloned().partition(|name| reserved.contains(name));
        match (shared.is_empty(), own.is_empty()) {
            (true, _) => {}
            _ if !editor.can_edit(run) => {
                let message = format!(
                    "a RUN line that generates nothing needs the checks of {}, and this line gets \
                     its prefixes from a substitution; spell them out here",
                    listed(shared.iter().map(|name| quoted(name.as_bytes())))
                );
                return Err(Diagnostic::error(Some(plan.line_of_run(run)), message));
            }
            (_, true) => left_without.push(run),
            (_, false) => editor.set_prefixes(run, &own),
        }
    }
    if !left_without.is_empty() {
        let name = naming::names(plan, std::slice::from_ref(&left_without), plan.source.text());
        left_without.into_iter().for_each(|run| editor.set_prefixes(run, &name));
    }
    Ok(())
}

/// Doubles the comment marker of these generating lines. lit still runs them, and no script does.
fn hide_from_generators(plan: &Plan, runs: &[usize], editor: &mut Editor) {
    let lines: Vec<&[u8]> = plan.source.text().lines().collect();
    let extents = runs.iter().filter_map(|&run| edit::extent(&lines, plan.lines[run].line));
    for index in extents.flatten().filter(|&index| run_line::is_run_line(lines[index])) {
        let (indent, comment) = lines[index].span(is_space);
        let marker = if comment.starts_with(b"//") { &comment[..2] } else { &comment[..1] };
        editor.edits.insert(index, Some([indent, marker, comment].concat()));
    }
}

/// Removes the checks of the generating lines, wherever FileCheck would find them.
fn remove_checks(
    plan: &Plan,
    was_hand_written: bool,
    reserved: &HashSet<String>,
    editor: &mut Editor,
) -> Result<HashMap<usize, usize>, Diagnostic> {
    let is_converted = |name: &[u8]| {
        plan.prefixes.id(name).is_some_and(|id| !reserved.contains(plan.prefixes.name(id)))
    };
    let draft = plan.draft_without_output()?;
    let (mut cut, mut follows_blank, mut follows_check) = (HashMap::default(), false, false);
    for line in rewrite::enabled_lines(plan.source.text(), &plan.options, plan.generator.flags) {
        // Generated checks stay until they are replaced, as their variable names are reused.
        let is_generated = |check: &Occurrence| {
            !was_hand_written && plan.writes(check.kind) && !draft.is_kept(line.index)
        };
        let check = Occurrence::find(line.text, is_converted).filter(|check| !is_generated(check));
        let is_removed = match &check {
            Some(check) => check.remainder.is_empty(),
            None => {
                follows_check && (is_separator(line.text) || follows_blank && line.text.is_empty())
            }
        };
        if let Some(check) = check {
            cut.insert(line.index, check.remainder.len());
            editor.edits.insert(line.index, Some(check.remainder.to_vec()));
        }
        if is_removed {
            editor.edits.insert(line.index, None);
        } else {
            follows_blank = line.text.is_empty();
        }
        follows_check = is_removed;
    }
    Ok(cut)
}

/// Fails if removing checks changed the lines that an MC test has assembled.
fn check_same_instructions(converted: &Plan) -> Result<(), Diagnostic> {
    let Some(first) = converted.lines.first().filter(|line| matches!(line.stdin, Stdin::EachOf(_)))
    else {
        return Ok(());
    };
    let lines =
        (converted.generator.select)(&converted.source, &converted.options, &converted.run_lines)?;
    if lines.iter().all(|line| line.stdin == first.stdin) {
        return Ok(());
    }
    let marker = converted.source.comment_marker();
    let message = format!(
        "the mc generator takes some old checks for instructions; put each on a line of its own that starts with `{marker}`"
    );
    Err(Diagnostic::error(None, message))
}

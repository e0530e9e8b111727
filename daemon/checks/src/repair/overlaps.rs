//! Repairs prefixes that give one RUN line two blocks of checks for a function, of which FileCheck
//! can match only one. That happens when a line names a shared prefix after a narrower one, or when
//! two prefixes are shared by sets of lines that cross.

use std::cmp::Reverse;

use bstr::ByteSlice;

use crate::blocks::Blocks;
use crate::directive::{Kind, Occurrence};
use crate::draft::Draft;
use crate::edit::Editor;
use crate::outline::Units;
use crate::prefixes::PrefixId;
use crate::{Plan, header};

/// The plan after one step towards having no overlap, if its draft has one that can be removed.
pub fn reduced(plan: &Plan, draft: &Draft) -> Option<Plan> {
    let overlapping = find(plan, draft)?;
    let (runs_of, mut editor) = (plan.prefixes.runs_of_each(), Editor::new(plan));
    let mut lists = plan.prefixes.of_run.clone();
    for (_, list) in lists.iter_mut().enumerate().filter(|(run, _)| editor.can_edit(*run)) {
        list.sort_by_key(|&prefix| Reverse(runs_of[prefix].len()));
    }
    if lists == plan.prefixes.of_run {
        let can_leave = |&run: &usize| editor.can_edit(run) && lists[run].len() > 1;
        let is_needed = |prefix| plan.other_prefixes().any(|it| it == plan.prefixes.name(prefix));
        let removable = (overlapping.into_iter())
            .filter(|&prefix| runs_of[prefix].iter().all(can_leave) && !is_needed(prefix));
        let removable =
            removable.filter_map(|prefix| Some((prefix, generated_lines(plan, draft, prefix)?)));
        let (prefix, lines) = removable.min_by_key(|(prefix, _)| runs_of[*prefix].len())?;
        lists.iter_mut().for_each(|list| list.retain(|&other| other != prefix));
        editor.edits.extend(lines.into_iter().map(|index| (index, None)));
    }
    for (run, list) in
        lists.iter().enumerate().filter(|(run, list)| **list != plan.prefixes.of_run[*run])
    {
        let names: Vec<_> =
            list.iter().map(|&prefix| plan.prefixes.name(prefix).to_owned()).collect();
        editor.set_prefixes(run, &names);
    }
    Some(editor.finish())
}

/// Prefixes of one run that each have a label for the same function.
pub fn find(plan: &Plan, draft: &Draft) -> Option<Vec<PrefixId>> {
    (plan.generator.units == Units::Functions).then_some(())?;
    let blocks =
        Blocks::of(&draft.text, Units::Functions, |prefix| plan.prefixes.id(prefix).is_some());
    blocks.units().find_map(|(_, blocks)| {
        let labelled = blocks
            .iter()
            .filter(|block| block.checks.iter().any(|check| check.kind == Kind::Label));
        let written: Vec<_> = labelled.filter_map(|block| plan.prefixes.id(block.prefix)).collect();
        let of_run =
            |run: &Vec<PrefixId>| run.iter().copied().filter(|id| written.contains(id)).collect();
        plan.prefixes.of_run.iter().map(of_run).find(|both: &Vec<_>| both.len() > 1)
    })
}

/// The 0-based lines with a prefix's checks, if they are all generated.
pub fn generated_lines(plan: &Plan, draft: &Draft, prefix: PrefixId) -> Option<Vec<usize>> {
    let (text, name) = (plan.source.text(), plan.prefixes.name(prefix));
    let has_check = |line| Occurrence::find(line, |word| word == name.as_bytes()).is_some();
    let lines: Vec<_> = text
        .lines()
        .enumerate()
        .filter(|(_, line)| has_check(line))
        .map(|(index, _)| index)
        .collect();
    let is_generated = |&index: &usize| header::has_generated_header(text) && !draft.is_kept(index);
    lines.iter().all(is_generated).then_some(lines)
}

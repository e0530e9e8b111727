//! Tests that have the headers of several scripts, such as one for `opt` and one for `llc`.
//!
//! Each generator rewrites the text in turn. A script puts its header on top, so the first header
//! belongs to the one that ran last, and that order is kept.

use std::ops::Range;
use std::sync::Arc;

use crate::draft::{Draft, Gap};
use crate::generators::{self, GENERATORS, Generator};
use crate::options::Options;
use crate::plan::{Outputs, options_for};
use crate::prefixes::Prefixes;
use crate::source::LineEdits;
use crate::text::Scan;
use crate::{Diagnostic, GeneratingLine, Plan, PlanRequest, RunLine, Source, header};

/// One header of a test, and the generating lines that belong to it.
#[derive(Clone)]
pub struct Part {
    pub generator: &'static Generator,
    pub options: Options,
    runs: Range<usize>,
}

type Selected = (Vec<Part>, Vec<GeneratingLine>);

/// Shares out the RUN lines. `None` unless the headers start with `first`, and another one that is
/// named there has lines too.
pub fn select(
    source: &Source,
    first: &Generator,
    request: &PlanRequest,
    run_lines: &[RunLine],
) -> Result<Option<Selected>, Diagnostic> {
    let mut named: Vec<(&'static Generator, (usize, &[u8]))> = Vec::new();
    for header in header::lines(source.text()).map(|(index, line)| (index + 1, line)) {
        let generator = header::script(header.1).and_then(generators::of_script);
        let is_new = |new: &&Generator| named.iter().all(|(known, _)| known.name != new.name);
        named.extend(generator.filter(is_new).map(|generator| (generator, header)));
    }
    if named.len() < 2 || named[0].0.name != first.name || named[0].1.0 != 1 {
        return Ok(None);
    }
    // Two generators may read one line. It goes to the one that a new test would get.
    let owner = |run: &RunLine| {
        let is_named = |name| named.iter().any(|(generator, _)| generator.name == name);
        let mut candidates = GENERATORS.iter().filter(|generator| is_named(generator.name));
        Some(candidates.find(|generator| (generator.suits)(std::slice::from_ref(run)))?.name)
    };
    let (mut parts, mut lines) = Selected::default();
    for &(generator, header) in &named {
        let is_free = |run: &&RunLine| {
            owner(run).is_none_or(|owner| owner == generator.name)
                && lines.iter().all(|line| line.line != run.line)
        };
        let free: Vec<_> = run_lines.iter().filter(is_free).cloned().collect();
        let (options, start) = (options_for(generator, request, Some(header))?, lines.len());
        lines.extend((generator.select)(source, &options, &free)?);
        if parts.is_empty() || lines.len() > start {
            parts.push(Part { generator, options, runs: start..lines.len() });
        }
    }
    Ok((parts.len() > 1).then_some((parts, lines)))
}

impl Part {
    /// Rewrites a text that has no headers.
    fn draft(
        &self,
        whole: &Plan,
        source: Arc<Source>,
        outputs: &Outputs,
        draft: Draft,
    ) -> Result<Draft, Diagnostic> {
        let plan = Plan {
            source,
            generator: self.generator,
            options: self.options.clone(),
            lines: whole.lines[self.runs.clone()].to_vec(),
            prefixes: Prefixes::new(whole.prefixes.lists().drain(self.runs.clone())),
            parts: Vec::new(),
            ..whole.clone()
        };
        plan.write_into(draft, &outputs.only(self.runs.clone()))
    }
}

pub fn draft(plan: &Plan, outputs: &Outputs) -> Result<Draft, Diagnostic> {
    let edits: LineEdits =
        header::lines(plan.source.text()).map(|(index, _)| (index, None)).collect();
    let original = Arc::new(plan.source.edited(&edits));
    let mut all = Draft::for_source(&plan.source);
    let (mut source, mut headers, mut alone) = (original.clone(), Vec::new(), Vec::new());
    for part in plan.parts.iter().rev() {
        let mut draft = Draft::for_source(&source);
        draft.unused = std::mem::take(&mut all.unused);
        let draft = part.draft(plan, source, outputs, draft)?;
        let body = draft.text.first_line().1;
        headers.splice(..0, draft.text.up_to(body).iter().copied());
        source = Arc::new(plan.source.with_text(body.to_vec()));
        all.gaps.extend(
            draft.gaps.into_iter().map(|gap| Gap { run: part.runs.start + gap.run, ..gap }),
        );
        all.notes.extend(draft.notes);
        all.unused = draft.unused;
        alone.push(part.draft(plan, original.clone(), outputs, Draft::for_source(&original))?);
    }
    all.keep_where(|index| {
        let without_headers = index - edits.range(..index).count();
        !edits.contains_key(&index) && alone.iter().all(|draft| draft.is_kept(without_headers))
    });
    all.text = [&headers, source.text()].concat();
    Ok(all)
}

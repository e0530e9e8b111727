//! Walks over a test's old text: keeps the input, drops old checks and makes room for new ones.

pub mod ir;
pub mod mir;

use std::ops::Range;

use crate::draft::{Draft, Line, put};
use crate::options::catalog::Spec;
use crate::options::{COMMAND_KEY, Options};
use crate::prefixes::PrefixId;
use crate::text::{Scan, lines_with, trimmed_lines};
use crate::{Diagnostic, Plan, header};

/// Every line of a text.
pub fn all_lines(text: &[u8]) -> impl Iterator<Item = Line<'_>> {
    trimmed_lines(text).enumerate().map(|(index, text)| Line { index, text })
}

/// The lines of a text without the unused-prefix note and its list.
pub fn lines_without_note(text: &[u8]) -> impl Iterator<Item = Line<'_>> {
    let note = unused_note(text).unwrap_or_default();
    all_lines(text).filter(move |line| !note.contains(&line.index))
}

/// The lines of a text that no `UTC_ARGS: --disable` covers, without the unused-prefix note.
pub fn enabled_lines<'a>(
    text: &'a [u8],
    options: &Options,
    flags: &'static [Spec],
) -> impl Iterator<Item = Line<'a>> + use<'a> {
    let mut options = options.clone();
    lines_without_note(text).filter(move |line| {
        // `Reader` reports a command that is wrong.
        _ = options.apply_command(flags, line.text);
        !options.disabled
    })
}

/// The lines of the unused-prefix note. Whatever was added below its list stays in the test.
fn unused_note(text: &[u8]) -> Option<Range<usize>> {
    let (start, at) = lines_with(text, header::UNUSED_NOTE).next()?;
    let below = || trimmed_lines(text[at..].first_line().1);
    if below().all(|line| line.is_empty() || header::is_unused_entry(line)) {
        return Some(start..usize::MAX);
    }
    Some(start..start + 1 + below().take_while(|line| header::is_unused_entry(line)).count())
}

/// Reads a test line by line, following the `UTC_ARGS` in it.
pub struct Reader<'a> {
    plan: &'a Plan,
    lines: Box<dyn Iterator<Item = Line<'a>> + 'a>,
    /// The lines with `UTC_ARGS` that are still to come, last first.
    commands: Vec<Line<'a>>,
    old_header: String,
    /// The options in force.
    pub options: Options,
    /// Every command read so far. These come into force at the next command below the header.
    pub accumulated: Options,
}

impl<'a> Reader<'a> {
    /// Starts the draft with the new header.
    pub fn new(plan: &'a Plan, draft: &mut Draft) -> Self {
        put!(draft, plan.header());
        let text = plan.source.text();
        let command = |(index, at): (usize, usize)| Line { index, text: text[at..].first_line().0 };
        let mut commands: Vec<_> = lines_with(text, COMMAND_KEY).map(command).collect();
        commands.reverse();
        Self {
            plan,
            lines: Box::new(lines_without_note(text)),
            commands,
            old_header: format!("{} {}", plan.source.comment_marker(), header::GENERATED_BY),
            options: plan.options.clone(),
            accumulated: plan.options.clone(),
        }
    }

    /// Applies all `UTC_ARGS` lines in advance, so that the first one brings the flags of the later
    /// ones into force too. The llc and IR scripts behave so, because they read the test twice.
    pub fn having_read_ahead(mut self) -> Result<Self, Diagnostic> {
        for command in self.commands.clone().into_iter().rev() {
            self.accumulate(command)?;
        }
        Ok(self)
    }

    /// Ends the test with a check that always matches for each of `prefixes` that has no other.
    pub fn note_unused(
        &self,
        prefixes: impl Iterator<Item = PrefixId>,
        used: &[bool],
        draft: &mut Draft,
    ) {
        let unused = prefixes.filter(|&prefix| !used[prefix] && !self.options.no_unused_note);
        draft.unused.extend(unused.map(|prefix| self.plan.prefixes.name(prefix).to_owned()));
        let marker = self.plan.source.comment_marker();
        if !draft.unused.is_empty() {
            put!(draft, marker, marker, " ", header::UNUSED_NOTE);
        }
        for name in &draft.unused {
            put!(draft, marker, " ", name, ": ", header::ANYTHING);
        }
    }

    fn accumulate(&mut self, command: Line) -> Result<(), Diagnostic> {
        let line = self.plan.source.line_on_disk(command.index + 1);
        let applied = self.accumulated.apply_command(self.plan.generator.flags, command.text);
        applied.map_err(|why| Diagnostic::error(Some(line), why))
    }

    /// The next line to rewrite. Lines under `--disable` go straight to the draft.
    #[inline]
    pub fn next(&mut self, draft: &mut Draft) -> Result<Option<Line<'a>>, Diagnostic> {
        while let Some(line) = self.lines.next() {
            let is_header = line.text.starts_with(self.old_header.as_bytes());
            while let Some(command) = self.commands.pop_if(|next| next.index <= line.index) {
                self.accumulate(command)?;
                if !is_header {
                    self.options = self.accumulated.clone();
                }
            }
            match (is_header, self.options.disabled) {
                (true, _) => {}
                (false, true) => draft.keep(line),
                (false, false) => return Ok(Some(line)),
            }
        }
        Ok(None)
    }
}

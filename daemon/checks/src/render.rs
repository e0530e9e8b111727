//! Makes a test's new text from its tools' output, and has the guard judge it.

use bstr::ByteSlice;
use bytes::Bytes;

use crate::convert::Conversion;
use crate::guard::{self, GeneratorNotes, Hints};
use crate::{Diagnostic, Plan, Severity, VerifyStep, repair, verify};

/// How a rendered test differs from the bytes on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    None,
    /// It only gains blank lines, as some tests do each time a script runs.
    OnlyBlankLines,
    Real,
}

/// A regenerated test.
#[derive(Clone, Debug)]
pub struct Rendered {
    pub text: Vec<u8>,
    pub change: Change,
    /// An error means that the guard refuses the change. Only a real change has any.
    pub findings: Vec<Diagnostic>,
    /// What must succeed before a real change is written.
    pub verify: Vec<VerifyStep>,
    /// Whether the test will pass if `verify` does. It will not if it checks an address, or if lit
    /// takes a check for a directive.
    pub is_repeatable: bool,
}

impl Plan {
    /// Regenerates the test. `outputs[i]` has one entry for each run of `lines()[i]`.
    pub fn render(&self, printed: &[Vec<Bytes>]) -> Result<Rendered, Diagnostic> {
        let all_outputs = self.read(printed)?;
        let conversion = self.converts.then(|| Conversion::of(self, &all_outputs)).transpose()?;
        let (converted, runs) = match &conversion {
            Some(conversion) => (&conversion.plan, conversion.runs.clone()),
            None => (self, (0..self.lines.len()).collect()),
        };
        let some_outputs = conversion.as_ref().map(|_| all_outputs.only(runs.iter().copied()));
        let outputs = some_outputs.as_ref().unwrap_or(&all_outputs);
        let repaired = self.fixes_prefixes.then(|| repair::repaired(converted, outputs)).flatten();
        let plan = repaired.as_ref().unwrap_or(converted);

        let draft = plan.draft(outputs)?;
        let change = compare(self.source.bytes_on_disk(), &draft.text);
        let old = self.source.text();
        let new = if change == Change::Real { &draft.text } else { old };
        let hints = Hints { plan: Some(self), outputs: printed, merge: None };
        let notes = GeneratorNotes { plan, draft: &draft, conversion: conversion.as_ref() };
        let mut findings = guard::judge(old, new, &hints, Some(&notes));
        findings.extend(conversion.iter().flat_map(|conversion| conversion.report(plan, new)));
        let (mut verify, mut is_repeatable) = (Vec::new(), true);
        if change == Change::Real {
            verify = verify::steps(plan, &runs, new, conversion.is_some());
            is_repeatable = guard::is_repeatable(new, &plan.prefixes);
        } else {
            findings.iter_mut().for_each(|finding| finding.severity = Severity::Warning);
        }
        Ok(Rendered { text: draft.text, change, findings, verify, is_repeatable })
    }
}

pub(crate) fn compare(old: &[u8], new: &[u8]) -> Change {
    if old == new {
        return Change::None;
    }
    let mut old_lines = old.lines_with_terminator().peekable();
    let mut new_lines = new.lines_with_terminator();
    let only_blanks = new_lines.all(|line| old_lines.next_if_eq(&line).is_some() || line == b"\n");
    if only_blanks && old_lines.next().is_none() { Change::OnlyBlankLines } else { Change::Real }
}

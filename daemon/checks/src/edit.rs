//! Edits the FileCheck options of a test's RUN lines, in its text and in its plan alike.

use std::ops::Range;
use std::sync::Arc;

use bstr::ByteSlice;

use crate::Plan;
use crate::prefixes::{self, PREFIX_OPTIONS, Prefixes, without_option, written_options};
use crate::source::LineEdits;
use crate::text::append;

const FILECHECK: &str = "FileCheck";

/// The 0-based lines of the RUN line that starts at a 1-based one.
pub fn extent(lines: &[&[u8]], first: usize) -> Option<Range<usize>> {
    let from_first = lines.get(first - 1..)?;
    let more = from_first.iter().position(|line| !line.trim_end().ends_with(b"\\"))?;
    Some(first - 1..first + more)
}

/// A generating line's FileCheck command, as the test spells it.
struct WrittenCommand {
    /// The 0-based line on which it starts.
    index: usize,
    /// That line up to the end of `FileCheck`.
    head: Vec<u8>,
    /// The rest of it, and its continuation lines.
    arguments: Vec<u8>,
}

/// Collects edits to a test.
pub struct Editor<'a> {
    plan: &'a Plan,
    /// `None` for a line whose prefixes come from a substitution.
    written: Vec<Option<WrittenCommand>>,
    /// The FileCheck part of each generating line.
    filechecks: Vec<String>,
    pub edits: LineEdits,
}

impl<'a> Editor<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let lines: Vec<&[u8]> = plan.source.text().lines().collect();
        let locate = |first: usize, list: Vec<String>| {
            let extent = extent(&lines, first)?;
            let index = extent.clone().rfind(|&index| lines[index].contains_str(FILECHECK))?;
            let text = lines[index..extent.end].join(&b'\n');
            let (head, arguments) = text.split_at(lines[index].rfind(FILECHECK)? + FILECHECK.len());
            let named: Vec<&[u8]> = prefixes::named_in(arguments).collect();
            let is_spelt_out = list.iter().map(String::as_bytes).eq(named.iter().copied())
                || named.is_empty() && list == [prefixes::DEFAULT];
            let (head, arguments) = (head.to_vec(), arguments.to_vec());
            is_spelt_out.then_some(WrittenCommand { index, head, arguments })
        };
        let runs = plan.lines.iter().zip(plan.prefixes.lists());
        Self {
            plan,
            written: runs.map(|(line, list)| locate(line.line, list)).collect(),
            filechecks: plan.lines.iter().map(|line| line.filecheck.clone()).collect(),
            edits: LineEdits::new(),
        }
    }

    pub fn can_edit(&self, run: usize) -> bool {
        self.written[run].is_some()
    }

    /// Rewrites the arguments of a generating line's FileCheck. Only the last edit of a line counts.
    pub fn rewrite(&mut self, run: usize, rewrite: impl Fn(&[u8]) -> Vec<u8>) {
        let Some(WrittenCommand { index, head, arguments }) = &self.written[run] else { return };
        let [old, new] = [arguments, &rewrite(arguments)].map(|text| [&head[..], text].concat());
        let lines = (*index..).zip(new.lines()).zip(old.lines());
        for ((index, new), _) in lines.filter(|((_, new), old)| new != old) {
            self.edits.insert(index, Some(new.to_vec()));
        }
        if old != new {
            let expanded = rewrite(&self.plan.lines[run].filecheck.as_bytes()[FILECHECK.len()..]);
            self.filechecks[run] = [FILECHECK, &expanded.to_str_lossy()].concat();
        }
    }

    /// Puts one option with these prefixes in place of the first, and removes the others.
    pub fn set_prefixes(&mut self, run: usize, prefixes: &[String]) {
        let name = PREFIX_OPTIONS[usize::from(prefixes.len() == 1)];
        self.rewrite(run, |arguments| {
            let first = written_options(arguments, &PREFIX_OPTIONS, true).next();
            let range = first.map(|option| option.range);
            let (mut text, rest) = match range {
                Some(range) if arguments[range.start..].starts_with(b"--") => {
                    (arguments[..=range.start].to_vec(), &arguments[range.end..])
                }
                Some(range) => (arguments[..range.start].to_vec(), &arguments[range.end..]),
                None => (b" -".to_vec(), arguments),
            };
            append!(text, "-", name, "=", prefixes.join(","));
            append!(text, without_option(rest, &PREFIX_OPTIONS, true));
            text
        });
    }

    /// The plan of the edited test. Its commands are the same, so their outputs still serve.
    pub fn finish(self) -> Plan {
        let mut plan = self.plan.clone();
        for (line, filecheck) in plan.lines.iter_mut().zip(self.filechecks) {
            let run = plan.run_lines.iter_mut().find(|run| run.line == line.line);
            if let Some(run) = run
                && let Some(before) = run.text.strip_suffix(&line.filecheck)
            {
                run.text = [before, &filecheck].concat();
            }
            line.filecheck = filecheck;
        }
        let removed: Vec<usize> =
            self.edits.iter().filter(|(_, new)| new.is_none()).map(|(index, _)| *index).collect();
        let numbers = plan.lines.iter_mut().map(|line| &mut line.line);
        for number in numbers.chain(plan.run_lines.iter_mut().map(|run| &mut run.line)) {
            *number -= removed.partition_point(|&index| index + 1 < *number);
        }
        plan.source = Arc::new(plan.source.edited(&self.edits));
        plan.prefixes =
            Prefixes::new(plan.lines.iter().map(|line| prefixes::used_by(&line.filecheck)));
        plan
    }
}

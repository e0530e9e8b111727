//! Rewrites the prefix options of a RUN line, and nothing else in it.

use bstr::ByteSlice;

use crate::Plan;
use crate::prefixes::{self, prefix_options};
use crate::text::{Scan, append, is_blank};

const FILECHECK: &str = "FileCheck";

/// Where a RUN line's FileCheck command is written.
pub struct Place {
    /// The 0-based line on which the command starts.
    index: usize,
    /// That line up to the end of `FileCheck`.
    head: Vec<u8>,
    /// The rest of it, and its continuation lines.
    arguments: Vec<u8>,
}

impl Place {
    /// The place of each generating line, if its prefixes are spelt out there.
    pub fn of_each(plan: &Plan, lists: &[Vec<String>]) -> Vec<Option<Self>> {
        let lines: Vec<&[u8]> = plan.source.text().lines().collect();
        let place = |first: usize| {
            let from_first = lines.get(first..)?;
            let more = from_first.iter().position(|line| !line.trim_end().ends_with(b"\\"))?;
            let at = from_first[..=more].iter().rposition(|line| line.contains_str(FILECHECK))?;
            let text = from_first[at..=more].join(&b'\n');
            let (head, arguments) =
                text.split_at(from_first[at].rfind(FILECHECK)? + FILECHECK.len());
            Some(Self { index: first + at, head: head.to_vec(), arguments: arguments.to_vec() })
        };
        let places = plan.lines.iter().zip(lists).map(|(line, list)| {
            place(line.line - 1)
                .filter(|place| prefixes::used_by(&place.arguments.to_str_lossy()) == *list)
        });
        places.collect()
    }

    /// The lines that differ once the command has these prefixes.
    pub fn rewritten(&self, prefixes: &[String]) -> Vec<(usize, Vec<u8>)> {
        let arguments = &self.arguments[..];
        let option = format!(
            "-check-prefix{}={}",
            if prefixes.len() > 1 { "es" } else { "" },
            prefixes.join(",")
        );
        let (mut text, mut copied) = (self.head.clone(), 0);
        for old in prefix_options(arguments) {
            let Some(between) = arguments.get(copied..old.range.start) else { continue };
            if copied == 0 {
                let dashes = usize::from(arguments[old.range.start..].starts_with(b"--"));
                append!(text, between, "-".repeat(dashes), option);
            } else {
                append!(text, between.without_trailing(is_blank));
            }
            copied = old.range.end;
        }
        if copied == 0 {
            append!(text, " -", option);
        }
        append!(text, arguments[copied..]);
        let old = [&self.head[..], arguments].concat();
        let lines = (self.index..).zip(text.lines()).zip(old.lines());
        lines
            .filter(|((_, new), old)| new != old)
            .map(|((index, new), _)| (index, new.to_vec()))
            .collect()
    }
}

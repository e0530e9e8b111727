//! Shows how a stale test would change, and where a failing one fails.

use std::time::Duration;

use blake3::Hash;
use bstr::ByteSlice;
use mirctl_checks::review;
use mirctl_store::Table;
use similar::{Algorithm, TextDiff};

use crate::engine::Engine;
use crate::key::Key;
use crate::verdict::Report;

/// After this the diff is still right, but may be longer than it need be.
const DIFF_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Diff {
    #[default]
    None,
    Full,
    WithoutRenaming,
}

#[derive(Clone, Copy, Default)]
pub struct Review {
    pub diff: Diff,
    pub stat: bool,
    /// Whether a failing test's report has FileCheck's dump.
    pub dump: bool,
}

fn stat_key(engine: &Engine, change_id: &Hash) -> Hash {
    Key::new("stat").text(&engine.build).hash(change_id).finish()
}

impl Review {
    /// Completes the report of a stale test without its text, if the cache allows.
    pub(super) fn recall(self, engine: &Engine, report: &mut Report) -> Option<()> {
        (self.diff == Diff::None).then_some(())?;
        if self.stat {
            report.changes =
                engine.cache().load(Table::Texts, &stat_key(engine, &report.change_id?))?;
        }
        Some(())
    }

    pub(super) fn complete(self, engine: &Engine, report: &mut Report, old: &[u8], new: &[u8]) {
        if let Some(change_id) = report.change_id.filter(|_| self.stat) {
            report.changes = review::stat(old, new);
            engine.cache().save(Table::Texts, &stat_key(engine, &change_id), &report.changes);
        }
        report.diff = match self.diff {
            Diff::None => Vec::new(),
            Diff::Full => hunks(old, new),
            Diff::WithoutRenaming => hunks(old, &review::without_renaming(old, new)),
        };
    }
}

/// The first line of `old` that differs from `new` by more than its line end, from 1. It is always
/// a line that `old` has.
pub(super) fn first_changed_line(old: &[u8], new: &[u8]) -> u32 {
    let old = mirctl_checks::without_byte_order_mark(old);
    let equal = old.lines().zip(new.lines()).take_while(|(old, new)| old == new).count();
    (equal + 1).min(old.lines().count()).max(1) as u32
}

fn hunks(old: &[u8], new: &[u8]) -> Vec<u8> {
    let diff = TextDiff::configure()
        .algorithm(Algorithm::Patience)
        .timeout(DIFF_TIME)
        .diff_lines(old, new);
    let mut text = Vec::new();
    diff.unified_diff().to_writer(&mut text).expect("writing to memory cannot fail");
    text
}

//! A run's result, with the inputs for which it holds. Changing these layouts needs a new kind of key.

use std::path::PathBuf;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Input, Scope};

/// The most records under one key. All are read by one look-up.
const MAX_RECORDS: usize = 16;
/// Older records are dropped once a key's results come to this much.
const MAX_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

/// What a run produced.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Output {
    pub exit: Exit,
    pub stdout: Bytes,
    pub stderr: Bytes,
    /// Relative to the private folder. A folder comes before what it holds.
    pub changes: Vec<(PathBuf, Change)>,
}

/// What a run left at a path.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Change {
    Removed,
    Folder { mode: u32 },
    File { mode: u32, bytes: Bytes },
}

impl Output {
    /// The result of a command that only prints.
    pub fn printed(code: i32, stdout: Bytes) -> Output {
        Output { exit: Exit::Code(code), stdout, stderr: Bytes::new(), changes: Vec::new() }
    }

    /// Both streams, and each file that it wrote.
    pub(super) fn texts(&self) -> impl Iterator<Item = &Bytes> {
        let written = self.changes.iter().filter_map(|(_, change)| match change {
            Change::File { bytes, .. } => Some(bytes),
            Change::Folder { .. } | Change::Removed => None,
        });
        [&self.stdout, &self.stderr].into_iter().chain(written)
    }

    pub(super) fn bytes(&self) -> usize {
        self.texts().map(Bytes::len).sum()
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Record {
    pub inputs: Vec<Input>,
    pub output: Output,
}

/// The records under one key, newest first.
#[derive(Default, Deserialize, Serialize)]
pub struct Records(Vec<Record>);

impl Records {
    /// The first record that holds, or else which input of the newest one has changed. Blocks.
    pub fn find(self, scope: Scope) -> Result<Record, Option<String>> {
        let mut changed = None;
        for record in self.0 {
            match record.inputs.iter().find(|input| !scope.holds(input)) {
                Some(input) => _ = changed.get_or_insert_with(|| format!("{input} changed")),
                None => return Ok(record),
            }
        }
        Err(changed)
    }

    /// Those whose inputs pass the test.
    pub fn only(mut self, is_wanted: impl Fn(&[Input]) -> bool) -> Records {
        self.0.retain(|record| is_wanted(&record.inputs));
        self
    }

    pub fn with_inputs(&self, inputs: &[Input]) -> Option<&Record> {
        self.0.iter().find(|record| record.inputs == inputs)
    }

    pub fn add(&mut self, new: Record) {
        let mut bytes = new.output.bytes();
        self.0.retain(|old| {
            bytes += old.output.bytes();
            old.inputs != new.inputs && bytes <= MAX_BYTES
        });
        self.0.truncate(MAX_RECORDS - 1);
        self.0.insert(0, new);
    }
}

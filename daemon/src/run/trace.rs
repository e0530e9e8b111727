//! What some runs took, and what their results rest on.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::input::{Root, State};
use super::key::KeyParts;
use super::{Input, RunError, TestFile, Uncacheable};

/// The sum of some runs. Each run gives one, and its caller merges them.
#[derive(Default)]
pub struct Trace {
    pub compiled: u32,
    pub cached: u32,
    pub compile_time: Duration,
    /// Those outside the private folder, which a verdict rests on.
    pub inputs: HashSet<Input>,
    /// Running again could give another result, even with the same inputs.
    pub is_uncacheable: bool,
    /// Something was written that a later RUN line could see.
    pub has_written: bool,
    /// By the RUN line's line: its first miss, or else its last hit.
    pub notes: BTreeMap<usize, RunNote>,
}

/// What `explain` needs to know of one compile.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct RunNote {
    pub command: String,
    pub parts: KeyParts,
    pub was_cached: bool,
    /// Its result is another build's.
    #[serde(skip)]
    pub is_reused: bool,
    /// What kept a record from holding.
    pub why_outdated: Option<String>,
    pub uncacheable: Option<Uncacheable>,
}

impl Trace {
    pub fn merge(&mut self, later: Trace) {
        self.compiled += later.compiled;
        self.cached += later.cached;
        self.compile_time += later.compile_time;
        self.inputs.extend(later.inputs);
        self.is_uncacheable |= later.is_uncacheable;
        self.has_written |= later.has_written;
        for (line, note) in later.notes {
            if self.notes.get(&line).is_none_or(|earlier| earlier.was_cached) {
                self.notes.insert(line, note);
            }
        }
    }

    /// Keeps those of a run's inputs that the verdict's own key does not cover.
    pub(super) fn add_inputs(
        &mut self,
        inputs: Vec<Input>,
        test: &TestFile,
    ) -> Result<(), RunError> {
        for input in inputs {
            let (path, state) = match input {
                Input::Path(Root::FileSystem, path, state) => (path, state),
                Input::Path(Root::TestFolder, path, state) => (test.folder().join(path), state),
                Input::Path(Root::PrivateFolder, ..)
                | Input::TestFolder(_)
                | Input::PrivateFolder(_)
                | Input::ToolsFolder(_)
                | Input::Umask(_)
                | Input::LimitsAtLeast(_)
                | Input::LimitsExactly(_) => continue,
                other => {
                    self.inputs.insert(other);
                    continue;
                }
            };
            match state {
                State::File { digest: Some(digest), .. } if test.is_at(&path) => {
                    if digest != test.digest() {
                        return Err(RunError::Edited);
                    }
                }
                _ => _ = self.inputs.insert(Input::Path(Root::FileSystem, path, state)),
            }
        }
        Ok(())
    }

    /// Merges the traces of work that was done side by side, and gives its results in order.
    pub fn gather<T>(&mut self, results: impl IntoIterator<Item = (T, Trace)>) -> Vec<T> {
        let take = |(result, trace)| {
            self.merge(trace);
            result
        };
        results.into_iter().map(take).collect()
    }
}

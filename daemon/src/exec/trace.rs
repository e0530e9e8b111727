//! What running one test's commands took, and what its result rests on.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use blake3::Hash;
use serde::{Deserialize, Serialize};

use super::run_key::KeyParts;

/// Something outside the test that must stay the same for its verdict to hold.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum Dependency {
    Tool {
        name: String,
        identity: Hash,
    },
    Plugin {
        host: String,
        path: PathBuf,
        identity: Hash,
    },
    /// `None`: nothing was there.
    File {
        path: PathBuf,
        digest: Option<Hash>,
    },
    HostCpu(Hash),
}

/// The compile of one RUN line: its first miss, or else its last hit.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct RunRecord {
    pub command: String,
    pub parts: KeyParts,
    pub was_cached: bool,
    /// Why it is never cached.
    pub opacity: Option<String>,
}

#[derive(Default)]
pub struct Trace {
    pub compiled: u32,
    pub cached: u32,
    pub compile_time: Duration,
    pub dependencies: Vec<Dependency>,
    /// Something ran that could give another result next time.
    pub is_volatile: bool,
    /// By the RUN line's line.
    pub records: BTreeMap<usize, RunRecord>,
}

impl Trace {
    pub fn depend_on(&mut self, dependency: Dependency) {
        if !self.dependencies.contains(&dependency) {
            self.dependencies.push(dependency);
        }
    }

    pub fn record(&mut self, line: usize, record: RunRecord) {
        if self.records.get(&line).is_none_or(|earlier| earlier.was_cached) {
            self.records.insert(line, record);
        }
    }
}

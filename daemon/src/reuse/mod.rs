//! Tells whether a run of an earlier build of a tool holds for the present one.
//!
//! It keeps what `mirctl-codemap` works out: each build's summary, each run's coverage and each
//! comparison of two builds. It knows nothing of a run's arguments or result.

mod effort;
mod maps;

use std::sync::Arc;
use std::time::Duration;

use blake3::Hash;
pub use effort::{Budget, Effort};
pub use maps::Mapped;
use mirctl_codemap::{Comparison, Coverage, Summary};
use mirctl_store::Table;
use quick_cache::sync::Cache as Memo;
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use crate::cache::Cache;
use crate::key::Key;
use crate::toolchain::Tool;

/// Part of every key here. Raise it when a digest comes to cover something else.
const METHOD: u8 = 1;
const MAX_COMPARISONS: usize = 256;
const MAX_ANSWERS: usize = 500_000;
const FORGOTTEN: &str =
    "the tool changed, and the cache has lost the record of what this run executed";
const NOT_READ: &str = "the tool changed, and running this was quicker than comparing the builds";

/// The code that one run executed.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Executed {
    /// The identity of the tool that made the run.
    pub build: Hash,
    /// Where the store has its [`StoredCoverage`].
    coverage: Hash,
}

/// The functions that a run entered, and where the store has the summary that numbers them.
#[derive(Deserialize, Serialize)]
pub struct StoredCoverage {
    pub summary: Hash,
    pub coverage: Coverage,
}

/// Why a run does not hold for a build, or why a build cannot be compared.
pub type Reason = Arc<str>;

pub struct Builds {
    cache: Arc<Cache>,
    maps: maps::Maps,
    /// By the earlier build's summary and the later build's identity.
    comparisons: Memo<(Hash, Hash), Arc<Comparison>>,
    /// By a run's coverage and a build's identity, so that a warm request reads neither again.
    answers: Memo<(Hash, Hash), Option<Reason>>,
}

impl Builds {
    pub fn new(cache: Arc<Cache>) -> Builds {
        let (comparisons, answers) = (Memo::new(MAX_COMPARISONS), Memo::new(MAX_ANSWERS));
        Builds { maps: maps::Maps::new(cache.clone()), cache, comparisons, answers }
    }

    /// The tool's code map, or why it has none. Blocks, for about a second after a relink.
    pub fn map(&self, tool: &Tool) -> Result<Arc<Mapped>, Reason> {
        self.maps.of(tool)
    }

    /// The tool's code map, if it has one that the budget allows waiting for. Blocks.
    pub fn map_within(&self, tool: &Tool, budget: &Budget) -> Option<Arc<Mapped>> {
        budget.allows(|| self.maps.wait_for(tool)).then(|| self.map(tool).ok())?
    }

    /// Stores the flags that an instrumented run of this build left.
    pub fn keep(&self, build: &Mapped, flags: &[u8]) -> Executed {
        build.store_summary(&self.cache);
        let stored = StoredCoverage { summary: build.summary, coverage: Coverage::of(flags) };
        let key = key("coverage").hash(&stored.summary).bytes(stored.coverage.as_bytes()).finish();
        self.cache.save(Table::Texts, &key, &stored);
        Executed { build: build.identity, coverage: key }
    }

    pub fn coverage(&self, executed: &Executed) -> Option<StoredCoverage> {
        self.cache.load(Table::Texts, &executed.coverage)
    }

    pub fn summary(&self, key: &Hash) -> Option<Summary> {
        self.cache.load(Table::Texts, key)
    }

    /// The summary of the build with this identity, if it has ever been mapped.
    pub fn summary_of(&self, identity: &Hash) -> Option<Summary> {
        self.summary(&self.cache.load(Table::Digests, &maps::summary_pointer(identity))?)
    }

    /// Why `tool` might make the run differently. `None` if it is shown not to. Blocks.
    pub fn difference(&self, executed: &Executed, tool: &Tool, budget: &Budget) -> Option<Reason> {
        if executed.build == tool.identity {
            return None;
        }
        let answer = self.answers.get_or_insert_with(&(executed.coverage, tool.identity), || {
            let StoredCoverage { summary, coverage } = self.coverage(executed).ok_or(FORGOTTEN)?;
            Ok(self.comparison(summary, tool, budget)?.difference(&coverage).map(Reason::from))
        });
        answer.unwrap_or_else(Some)
    }

    fn comparison(
        &self,
        earlier: Hash,
        tool: &Tool,
        budget: &Budget,
    ) -> Result<Arc<Comparison>, Reason> {
        let pair = (earlier, tool.identity);
        // It is stored so that a restarted daemon need not read the build again.
        let key = key("comparison").hash(&earlier).hash(&tool.identity).finish();
        let wait = || match self.cache.store.contains(Table::Texts, key.as_bytes()) {
            true => Duration::ZERO,
            false => self.maps.wait_for(tool),
        };
        if !budget.allows(wait) {
            return Err(NOT_READ.into());
        }
        let compare = || {
            if let Some(stored) = self.cache.load(Table::Texts, &key) {
                return Ok(Arc::new(stored));
            }
            let later = self
                .map(tool)
                .map_err(|why| format!("the tool changed, and cannot be compared: {why}"))?;
            let comparison = later.map.compare_with(&self.summary(&earlier).ok_or(FORGOTTEN)?);
            self.cache.save(Table::Texts, &key, &comparison);
            Ok(Arc::new(comparison))
        };
        remembered(&self.comparisons, &pair, compare)
    }

    /// One line for each tool seen: whether its results can outlast a relink, and if not, why.
    pub fn describe(&self) -> Vec<String> {
        self.maps.describe()
    }
}

fn key(kind: &str) -> Key {
    Key::new(kind).bytes([METHOD])
}

/// The value under `key`. One thread makes a missing one, and the others wait off the runtime.
fn remembered<K: Clone + Eq + std::hash::Hash, V: Clone, E>(
    memo: &Memo<K, V>,
    key: &K,
    make: impl FnOnce() -> Result<V, E>,
) -> Result<V, E> {
    memo.get(key).map_or_else(|| block_in_place(|| memo.get_or_insert_with(key, make)), Ok)
}

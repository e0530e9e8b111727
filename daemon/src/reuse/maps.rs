//! The code maps of the tools in use, each made once.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use blake3::Hash;
use mirctl_codemap::CodeMap;
use mirctl_probe::Program;
use mirctl_store::Table;
use parking_lot::RwLock;
use quick_cache::sync::Cache as Memo;

use super::{Reason, key, remembered};
use crate::cache::Cache;
use crate::toolchain::Tool;

/// The map of a statically linked `llc` takes about 30 MB.
const MAX_TOOLS: usize = 24;

/// A build of a tool, with its map.
pub struct Mapped {
    pub identity: Hash,
    pub map: CodeMap,
    /// Where the store has the map's summary.
    pub summary: Hash,
}

impl Mapped {
    /// Stores the summary, unless it is there. The store may lose it while the map is still in use.
    pub(super) fn store_summary(&self, cache: &Cache) {
        if !cache.store.contains(Table::Texts, self.summary.as_bytes()) {
            cache.save(Table::Texts, &self.summary, &self.map.summary);
        }
        let pointer = summary_pointer(&self.identity);
        if !cache.store.contains(Table::Digests, pointer.as_bytes()) {
            cache.save(Table::Digests, &pointer, &self.summary);
        }
    }
}

pub(super) struct Maps {
    cache: Arc<Cache>,
    /// By the tool's path, so that a new build's map takes the place of the old one's.
    latest: Memo<PathBuf, Arc<RwLock<Option<Outcome>>>>,
}

struct Outcome {
    program: Arc<Program>,
    result: Result<Arc<Mapped>, Reason>,
}

impl Outcome {
    /// A refusal holds only until the tool is linked again, even to the same bytes.
    fn answer_for(&self, tool: &Tool) -> Option<Result<Arc<Mapped>, Reason>> {
        let holds = match &self.result {
            Ok(mapped) => mapped.identity == tool.identity,
            Err(_) => self.program.has_same_files(&tool.program),
        };
        holds.then(|| self.result.clone())
    }
}

pub(super) fn summary_pointer(identity: &Hash) -> Hash {
    key("summary of build").hash(identity).finish()
}

impl Maps {
    pub fn new(cache: Arc<Cache>) -> Maps {
        Maps { cache, latest: Memo::new(MAX_TOOLS) }
    }

    /// About how long [`Self::of`] would block.
    pub fn wait_for(&self, tool: &Tool) -> Duration {
        self.known(tool).map_or_else(|| CodeMap::time_to_make(&tool.program), |_| Duration::ZERO)
    }

    fn known(&self, tool: &Tool) -> Option<Result<Arc<Mapped>, Reason>> {
        self.latest.get(&tool.real_path)?.try_read()?.as_ref()?.answer_for(tool)
    }

    pub fn of(&self, tool: &Tool) -> Result<Arc<Mapped>, Reason> {
        if tool.is_gone {
            return Err("that build has been replaced".into());
        }
        if let Some(known) = self.known(tool) {
            return known;
        }
        let slot = remembered(&self.latest, &tool.real_path, || Ok::<_, Reason>(Arc::default()))?;
        tokio::task::block_in_place(|| {
            let mut outcome = slot.write();
            outcome.as_ref().and_then(|it| it.answer_for(tool)).unwrap_or_else(|| {
                let result = self.make(tool).map_err(|why| format!("{why:#}").into());
                *outcome = Some(Outcome { program: tool.program.clone(), result: result.clone() });
                result
            })
        })
    }

    fn make(&self, tool: &Tool) -> anyhow::Result<Arc<Mapped>> {
        ensure!(!tool.program.is_script, "it is a script");
        let read = || CodeMap::of(&tool.program, |library| self.cache.digest_of_code(library));
        // However odd its files are, the tool can still be run.
        let map = catch_unwind(AssertUnwindSafe(read))
            .map_err(|_| anyhow!("its files are malformed"))??;
        let summary = key("summary").bytes(postcard::to_stdvec(&map.summary)?).finish();
        let mapped = Mapped { identity: tool.identity, map, summary };
        mapped.store_summary(&self.cache);
        Ok(Arc::new(mapped))
    }

    pub fn describe(&self) -> Vec<String> {
        let describe = |result: &Result<Arc<Mapped>, Reason>| match result {
            Ok(mapped) => {
                let (recorded, all) = mapped.map.function_counts();
                format!("reuse across relinks ({recorded} of {all} functions recorded)")
            }
            Err(why) => format!("no reuse across relinks ({why})"),
        };
        let lines = self
            .latest
            .iter()
            .filter_map(|(path, slot)| Some((path, describe(&slot.try_read()?.as_ref()?.result))));
        let lines = BTreeMap::from_iter(lines).into_iter();
        lines.map(|(path, line)| format!("{}: {line}", path.display())).collect()
    }
}

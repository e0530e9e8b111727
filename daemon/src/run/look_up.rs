//! Finds and keeps a run's records in this machine's cache.
//!
//! Each build of a tool has its own key. Beside those lies one list for all builds, which says what
//! code each record's run executed. Through it, a relinked tool finds an earlier build's record.

use blake3::Hash;
use mirctl_store::Table;
use serde::{Deserialize, Serialize};

use super::key::KeyParts;
use super::record::{Record, Records};
use super::{Context, Input, Scope};
use crate::reuse::Executed;
use crate::toolchain::Tool;

/// The most records of one run, over all builds, whose code is known.
const MAX_RECORDED: usize = 8;

/// A record that holds.
pub struct Hit {
    pub record: Record,
    /// `None` if its run was not instrumented.
    pub code: Option<Executed>,
    /// It is another build's.
    pub is_reused: bool,
}

/// What the run of one record executed.
#[derive(Deserialize, Serialize)]
struct Recorded {
    code: Executed,
    /// Tells the record from the others under its key.
    inputs: Hash,
}

/// The place of one run in the cache.
#[derive(Clone, Copy)]
pub struct LookUp<'a> {
    pub scope: Scope<'a>,
    pub tool: &'a Tool,
    pub parts: &'a KeyParts,
    /// Whether the tool's runs are instrumented, and other builds' records may hold.
    pub reuses: bool,
}

impl LookUp<'_> {
    /// The record that holds, or else why the newest one does not. Blocks.
    pub fn find(self) -> Result<Hit, Option<String>> {
        let (recorded, context) = (self.recorded(), self.scope.context);
        let mut why = match self.records(self.tool.identity).find(self.scope) {
            Ok(record) => {
                let is_it = |it: &&Recorded| {
                    it.code.build == self.tool.identity && it.inputs == digest(&record.inputs)
                };
                let code = recorded.iter().find(is_it).map(|it| it.code);
                if code.is_some() || !self.needs_code() {
                    return Ok(Hit { record, code, is_reused: false });
                }
                Some("the code that it executed had not been recorded".to_owned())
            }
            Err(why) => why,
        };
        let others =
            recorded.into_iter().enumerate().filter(|(_, it)| it.code.build != self.tool.identity);
        for (position, Recorded { code, inputs }) in others {
            if let Some(difference) =
                context.host.builds.difference(&code, self.tool, &context.budget)
            {
                why.get_or_insert_with(|| difference.to_string());
                continue;
            }
            match self.records(code.build).only(|it| digest(it) == inputs).find(self.scope) {
                Ok(record) => {
                    // The unedited compiler's record is wanted again after each experiment.
                    if position > 0 {
                        self.put_first(Recorded { code, inputs });
                    }
                    return Ok(Hit { record, code: Some(code), is_reused: true });
                }
                Err(changed) => why = why.or(changed),
            }
        }
        Err(why)
    }

    /// Whether only a result that comes with the code that it executed will do. Blocks.
    pub fn needs_code(self) -> bool {
        let Context { budget, host, fork_server, .. } = self.scope.context;
        self.reuses && *fork_server && budget.needs_all_code() && host.builds.map(self.tool).is_ok()
    }

    /// Adds a record of the present build. Blocks.
    pub fn save(self, record: Record, code: Option<Executed>) {
        let cache = &self.scope.context.host.cache;
        let new = code.map(|code| Recorded { code, inputs: digest(&record.inputs) });
        let mut records = self.records(self.tool.identity);
        records.add(record);
        cache.save(Table::Runs, &self.parts.key(), &records);
        new.into_iter().for_each(|new| self.put_first(new));
    }

    fn put_first(self, new: Recorded) {
        let mut recorded = self.recorded();
        recorded.retain(|old| (old.code.build, old.inputs) != (new.code.build, new.inputs));
        recorded.truncate(MAX_RECORDED - 1);
        recorded.insert(0, new);
        let key = self.parts.key_for_all_builds();
        self.scope.context.host.cache.save(Table::Digests, &key, &recorded);
    }

    fn records(self, build: Hash) -> Records {
        let key = self.parts.key_for_build(&build);
        self.scope.context.host.cache.load(Table::Runs, &key).unwrap_or_default()
    }

    /// The most recently used first.
    fn recorded(self) -> Vec<Recorded> {
        let load =
            || self.scope.context.host.cache.load(Table::Digests, &self.parts.key_for_all_builds());
        self.reuses.then(load).flatten().unwrap_or_default()
    }
}

fn digest(inputs: &[Input]) -> Hash {
    blake3::hash(&postcard::to_stdvec(inputs).unwrap_or_default())
}

//! A script's result, with all that the script was told. While that stays the same, so does the
//! result, and Python need not run.

use blake3::Hash;
use bytes::Bytes;
use mirctl_store::Table;
use serde::{Deserialize, Serialize};

use super::{ScriptError, ScriptOutput, Session};
use crate::key::Key;
use crate::run::{Input, Trace};
use crate::shell::Outcome;

#[derive(Deserialize, Serialize)]
pub struct Record {
    /// The files that the script read, beyond those that the key covers.
    pub inputs: Vec<Input>,
    pub commands: Vec<Exchange>,
    pub output: ScriptOutput,
}

/// A command that a script asked for, and the digest of what it got.
#[derive(Deserialize, Serialize)]
pub struct Exchange {
    pub command: String,
    /// `None` for the test.
    pub stdin: Option<Bytes>,
    pub answer: Hash,
}

pub fn digest_of(outcome: &Outcome) -> Hash {
    let key = Key::new("answer").bytes([outcome.failure.is_some().into()]);
    key.bytes(&outcome.stdout).bytes(&outcome.stderr).finish()
}

impl Session<'_> {
    fn key(&self) -> Hash {
        Key::new("script result")
            .hash(&self.script.scripts.digest)
            .text(&self.script.path)
            .list(&self.flags, Key::text)
            .text(&self.test.path)
            .bytes(&self.test.text)
            .finish()
    }

    /// The recorded result, if its files and its commands' outputs are as they were.
    pub(super) async fn replay(
        &self,
        trace: &mut Trace,
    ) -> Result<Option<ScriptOutput>, ScriptError> {
        let context = self.runner.context;
        let load = || context.host.cache.load::<Record>(Table::Runs, &self.key());
        let record = context.quota.compute_on(self.test.text.len(), load).await;
        let Some(record) = record.filter(|record| self.hold(&record.inputs)) else {
            return Ok(None);
        };
        let (mut shell, mut holds) = (self.shell(), Ok(true));
        for Exchange { command, stdin, answer } in &record.commands {
            let outcome = self.execute(&mut shell, command, stdin.as_ref()).await;
            holds = outcome.map(|outcome| digest_of(&outcome) == *answer);
            if !matches!(holds, Ok(true)) {
                break;
            }
        }
        if let Ok(false) = holds {
            // The script is about to ask for these again.
            shell.trace.cached = 0;
        }
        trace.merge(shell.trace);
        trace.inputs.extend(record.inputs);
        Ok(holds?.then_some(record.output))
    }

    pub(super) async fn save(&self, record: &Record) {
        let context = self.runner.context;
        let save = || context.host.cache.save(Table::Runs, &self.key(), record);
        context.quota.compute_on(self.test.text.len(), save).await;
    }
}

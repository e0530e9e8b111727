//! Early cut-off: a test whose runs print what they printed before is not rendered or checked again.

use blake3::Hash;
use bytes::Bytes;
use mirctl_checks::Plan;
use mirctl_store::Table;
use serde::{Deserialize, Serialize};

use super::{Attempt, Renderer};
use crate::key::Key;
use crate::pipeline::job::EarlyExit;
use crate::run::{Input, Scope, Trace};
use crate::settings::Policy;

/// What came of some outputs, and what checking that rested on.
#[derive(Deserialize, Serialize)]
struct Remembered {
    attempt: Attempt,
    inputs: Vec<Input>,
}

impl Renderer<'_> {
    /// What [`Renderer::settle`] makes of the test's own plan, or made of the same outputs before.
    pub(super) async fn recall_or_settle(
        self,
        plan: &Plan,
        trace: &mut Trace,
    ) -> Result<Attempt, EarlyExit> {
        let Renderer { job, input, .. } = self;
        // An editor's text changes with every pause. `explain` and an upload have to visit every run.
        if !input.is_on_disk || job.policy == Policy::LookUp || job.folder.context.is_uploading() {
            return self.settle(plan, trace).await;
        }
        let (context, cache) = (&*job.folder.context, &job.folder.context.host.cache);
        let recall = || {
            let (key, test_folder) = (self.key(), input.path.parent().unwrap_or(input.path));
            let scope = Scope { context, test_folder, private: None };
            let holds = |it: &Remembered| it.inputs.iter().all(|input| scope.holds(input));
            (key, cache.load(Table::Texts, &key).filter(holds))
        };
        let (key, remembered) = job.quota().compute_on(self.bytes(), recall).await;
        if let Some(Remembered { attempt, inputs }) = remembered {
            trace.inputs.extend(inputs);
            return Ok(attempt);
        }
        let mut own = Trace::default();
        let result = self.settle(plan, &mut own).await;
        if let (Ok(attempt), false) = (&result, own.is_uncacheable) {
            let inputs = own.inputs.iter().cloned().collect();
            let save =
                || cache.save(Table::Texts, &key, &Remembered { attempt: attempt.clone(), inputs });
            job.quota().compute_on(attempt.new_text.as_ref().map_or(0, Bytes::len), save).await;
        }
        trace.merge(own);
        result
    }

    fn key(self) -> Hash {
        (Key::new("rendering").hash(&self.job.folder.digest))
            .text(self.input.path)
            .bytes(self.input.bytes)
            .list(self.outputs, |key, outputs| key.list(outputs, Key::bytes))
            .finish()
    }
}

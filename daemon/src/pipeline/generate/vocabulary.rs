//! Gives a plan the words of the neighbouring tests, if it is going to name a prefix.

use std::borrow::Cow;

use mirctl_checks::Plan;

use super::Renderer;
use crate::run::Trace;

impl Renderer<'_> {
    /// The plan with its folder's vocabulary, if it has use for one. The verdict then rests on every
    /// test of the folder, so it is not cached. The runs still are.
    pub(super) async fn with_vocabulary<'p>(
        self,
        plan: &'p Plan,
        trace: &mut Trace,
    ) -> Cow<'p, Plan> {
        let Renderer { job, input, outputs } = self;
        let learn =
            || plan.wants_vocabulary(outputs).then(|| job.folder.neighbours.vocabulary(input.path));
        let Some(vocabulary) = job.quota().compute(learn).await else { return Cow::Borrowed(plan) };
        trace.is_uncacheable = true;
        Cow::Owned(plan.with_vocabulary(vocabulary))
    }

    /// The same for a plan that is to edit prefixes. Any other names none until it is refused.
    pub(super) async fn ready_to_edit<'p>(
        self,
        plan: &'p Plan,
        trace: &mut Trace,
    ) -> Cow<'p, Plan> {
        match self.job.settings().fix_prefixes || self.job.settings().convert {
            true => self.with_vocabulary(plan, trace).await,
            false => Cow::Borrowed(plan),
        }
    }
}

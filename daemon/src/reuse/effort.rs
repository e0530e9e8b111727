//! How long one request waits for a build to be read.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::RwLock;

/// A wait that nobody notices, and that is always worth the reuse.
const UNNOTICED: Duration = Duration::from_millis(100);

/// What a request will spend on knowing which code its runs execute.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Effort {
    /// Its tests take about this long, so it does without a code map that takes longer to make.
    UpTo(Duration),
    /// It records the runs that it has to make anyway.
    #[default]
    Usual,
    /// It also repeats the runs whose results were cached without a record of their code.
    Full,
}

/// A request's [`Effort`], which is known only once its tests are.
#[derive(Default)]
pub struct Budget {
    effort: RwLock<Effort>,
    has_gone_without: AtomicBool,
}

impl Budget {
    pub fn set(&self, effort: Effort) {
        *self.effort.write() = effort;
    }

    pub fn needs_all_code(&self) -> bool {
        *self.effort.read() == Effort::Full
    }

    /// Whether it has refused a wait, so that some of its runs may be unrecorded.
    pub fn has_gone_without(&self) -> bool {
        self.has_gone_without.load(Relaxed)
    }

    pub(super) fn allows(&self, wait: impl FnOnce() -> Duration) -> bool {
        let Effort::UpTo(limit) = *self.effort.read() else { return true };
        let is_allowed = wait() <= limit.max(UNNOTICED);
        self.has_gone_without.fetch_or(!is_allowed, Relaxed);
        is_allowed
    }
}

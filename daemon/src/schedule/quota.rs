//! One request's share of the machine.

use std::num::NonZero;
use std::sync::{Arc, LazyLock};

use tokio::sync::Semaphore;

/// Less data than this is quicker to work through than to hand a worker thread over for.
const LITTLE_BYTES: usize = 256 << 10;

pub static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));

/// A request's bound on its tool processes and on its own threads. Each request has one, so that
/// none queues behind another's work.
pub struct Quota {
    pub jobs: usize,
    computing: Semaphore,
}

impl Quota {
    pub fn new(jobs: usize) -> Arc<Quota> {
        Arc::new(Quota { jobs: jobs.max(1), computing: Semaphore::new(*CORES + 1) })
    }

    /// Does blocking work without stalling other tasks, and without a thread for every file.
    pub async fn compute<T>(&self, work: impl FnOnce() -> T) -> T {
        let _turn = self.computing.acquire().await;
        tokio::task::block_in_place(work)
    }

    /// Like [`Self::compute`], for work that goes through about `bytes` of data.
    pub async fn compute_on<T>(&self, bytes: usize, work: impl FnOnce() -> T) -> T {
        if bytes <= LITTLE_BYTES { work() } else { self.compute(work).await }
    }
}

//! Decides which waiting tool run starts next, across all requests.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::oneshot;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Class {
    /// Someone is waiting for one file. It never queues behind a long run of another class.
    Interactive,
    Bulk,
    /// Nobody is waiting. It starts only when nothing else runs.
    Background,
}

/// Lower goes first.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Priority {
    pub class: Class,
    pub rank: usize,
}

impl Priority {
    pub const INTERACTIVE: Priority = Priority { class: Class::Interactive, rank: 0 };
}

/// One request's bound on its tool processes.
pub struct Quota {
    pub jobs: usize,
    running: AtomicUsize,
}

impl Quota {
    pub fn new(jobs: usize) -> Arc<Quota> {
        Arc::new(Quota { jobs: jobs.max(1), running: AtomicUsize::new(0) })
    }
}

#[derive(Clone)]
pub struct Pool {
    cores: usize,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// By class.
    running: [usize; 3],
    /// One for each request that has runs waiting, so that only their heads need a look.
    queues: Vec<Queue>,
    next_ticket: u64,
}

type Place = (Priority, u64);

struct Queue {
    quota: Arc<Quota>,
    waiting: BTreeMap<Place, oneshot::Sender<()>>,
}

impl State {
    fn waiting_under(&mut self, quota: &Arc<Quota>) -> &mut BTreeMap<Place, oneshot::Sender<()>> {
        let found = self.queues.iter().position(|queue| Arc::ptr_eq(&queue.quota, quota));
        let index = found.unwrap_or_else(|| {
            self.queues.push(Queue { quota: quota.clone(), waiting: BTreeMap::new() });
            self.queues.len() - 1
        });
        &mut self.queues[index].waiting
    }
}

/// A place in the queue, and then the right to run one process, until it is dropped.
pub struct Slot {
    pool: Pool,
    place: Place,
    quota: Arc<Quota>,
}

impl Pool {
    pub fn new(cores: usize) -> Pool {
        Pool { cores, state: Arc::default() }
    }

    pub fn running(&self) -> usize {
        self.state.lock().running.iter().sum()
    }

    pub async fn acquire(&self, priority: Priority, quota: &Arc<Quota>) -> Slot {
        let (grant, granted) = oneshot::channel();
        let slot = {
            let mut state = self.state.lock();
            state.next_ticket += 1;
            let place = (priority, state.next_ticket);
            state.waiting_under(quota).insert(place, grant);
            self.dispatch(&mut state);
            Slot { pool: self.clone(), place, quota: quota.clone() }
        };
        _ = granted.await;
        slot
    }

    fn dispatch(&self, State { running, queues, .. }: &mut State) {
        loop {
            queues.retain(|queue| !queue.waiting.is_empty());
            let ready = queues.iter_mut().filter_map(|Queue { quota, waiting }| {
                let first = waiting.first_entry()?;
                self.has_room(*running, first.key().0.class, quota).then_some((first, quota))
            });
            let Some((first, quota)) = ready.min_by_key(|(first, _)| *first.key()) else { return };
            running[first.key().0.class as usize] += 1;
            quota.running.fetch_add(1, Relaxed);
            _ = first.remove().send(());
        }
    }

    fn has_room(&self, running: [usize; 3], class: Class, quota: &Quota) -> bool {
        let ([interactive, bulk, background], capacity) = (running, self.cores.max(quota.jobs));
        quota.running.load(Relaxed) < quota.jobs
            && match class {
                Class::Interactive => interactive < capacity,
                Class::Bulk => interactive + bulk < capacity,
                Class::Background => interactive + bulk == 0 && background < capacity,
            }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        if state.waiting_under(&self.quota).remove(&self.place).is_none() {
            state.running[self.place.0.class as usize] -= 1;
            self.quota.running.fetch_sub(1, Relaxed);
        }
        self.pool.dispatch(&mut state);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn priority(class: Class, rank: usize) -> Priority {
        Priority { class, rank }
    }

    #[test]
    fn runs_start_by_class_and_then_by_rank() {
        let (pool, quota) = (Pool::new(1), Quota::new(1));
        let first = pool.acquire(priority(Class::Bulk, 0), &quota).now_or_never().unwrap();
        let order =
            [priority(Class::Background, 0), priority(Class::Bulk, 9), priority(Class::Bulk, 1)];
        let mut waiting: Vec<_> =
            order.iter().map(|&priority| Box::pin(pool.acquire(priority, &quota))).collect();
        assert!(waiting.iter_mut().all(|slot| slot.now_or_never().is_none()));
        assert!(pool.acquire(Priority::INTERACTIVE, &Quota::new(1)).now_or_never().is_some());
        drop(first);
        while let Some(next) = waiting.pop() {
            assert!(waiting.iter_mut().all(|slot| slot.now_or_never().is_none()));
            assert!(next.now_or_never().is_some());
        }
        assert_eq!(pool.running(), 0);
    }

    #[test]
    fn a_quota_bounds_its_own_request_only() {
        let (pool, quota) = (Pool::new(4), Quota::new(1));
        let _held = pool.acquire(Priority::INTERACTIVE, &quota).now_or_never().unwrap();
        assert!(pool.acquire(Priority::INTERACTIVE, &quota).now_or_never().is_none());
        assert!(pool.acquire(priority(Class::Bulk, 0), &Quota::new(1)).now_or_never().is_some());
        assert_eq!(pool.running(), 1);
    }
}

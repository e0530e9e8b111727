//! Decides which waiting tool run starts next, across all requests.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::Quota;

/// Who is waiting for a run.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Class {
    /// A command on one or two files. It starts at once.
    SmallCommand,
    /// A save under a watch or in an editor. It starts at once, and no other run waits for it.
    Save,
    /// A command on many files. It always gets an equal share of the cores, and any that are free.
    Batch,
    /// Nobody is waiting. It runs at idle priority, and starts only when no batch is running.
    Background,
}

/// Lower goes first.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Priority {
    pub class: Class,
    /// The test's position in its request.
    pub rank: usize,
}

impl Priority {
    pub fn first(class: Class) -> Priority {
        Priority { class, rank: 0 }
    }
}

#[derive(Clone)]
pub struct Pool {
    cores: usize,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// One for each request that has runs waiting or running.
    queues: Vec<Queue>,
    next_number: u64,
}

/// A run's rank, and then its order of arrival.
type Ticket = (usize, u64);

struct Queue {
    quota: Arc<Quota>,
    class: Class,
    running: usize,
    waiting: BTreeMap<Ticket, oneshot::Sender<()>>,
}

impl State {
    fn queue(&mut self, quota: &Arc<Quota>, class: Class) -> &mut Queue {
        let is_own = |queue: &Queue| Arc::ptr_eq(&queue.quota, quota) && queue.class == class;
        let index = self.queues.iter().position(is_own).unwrap_or_else(|| {
            let waiting = BTreeMap::new();
            self.queues.push(Queue { quota: quota.clone(), class, running: 0, waiting });
            self.queues.len() - 1
        });
        &mut self.queues[index]
    }

    fn has_room(&self, queue: &Queue, cores: usize) -> bool {
        let capacity = cores.max(queue.quota.jobs);
        let of = |classes: &'static [Class]| {
            self.queues.iter().filter(move |queue| classes.contains(&queue.class))
        };
        let running = |classes| of(classes).map(|queue| queue.running).sum::<usize>();
        let commands = &[Class::SmallCommand, Class::Batch];
        queue.running < queue.quota.jobs
            && match queue.class {
                Class::SmallCommand | Class::Save => true,
                Class::Batch => {
                    running(commands) < capacity
                        || queue.running < (capacity / of(commands).count()).max(1)
                }
                Class::Background => {
                    running(&[Class::Batch]) == 0 && running(&[Class::Background]) < capacity
                }
            }
    }

    fn dispatch(&mut self, cores: usize) {
        self.queues.retain(|queue| queue.running > 0 || !queue.waiting.is_empty());
        loop {
            let queues = self.queues.iter().enumerate();
            let ready = queues.filter(|(_, it)| !it.waiting.is_empty() && self.has_room(it, cores));
            let Some((index, _)) = ready.min_by_key(|(_, it)| (it.class, it.running)) else {
                return;
            };
            self.queues[index].running += 1;
            self.queues[index].waiting.pop_first().map(|(_, grant)| grant.send(()));
        }
    }
}

/// A place in the queue, and then the right to run one process, until it is dropped.
pub struct Slot {
    pool: Pool,
    class: Class,
    ticket: Ticket,
    quota: Arc<Quota>,
}

impl Pool {
    pub fn new(cores: usize) -> Pool {
        Pool { cores, state: Arc::default() }
    }

    pub fn running(&self) -> usize {
        self.state.lock().queues.iter().map(|queue| queue.running).sum()
    }

    pub async fn acquire(&self, Priority { class, rank }: Priority, quota: &Arc<Quota>) -> Slot {
        let (grant, granted) = oneshot::channel();
        let slot = {
            let mut state = self.state.lock();
            state.next_number += 1;
            let ticket = (rank, state.next_number);
            state.queue(quota, class).waiting.insert(ticket, grant);
            state.dispatch(self.cores);
            Slot { pool: self.clone(), class, ticket, quota: quota.clone() }
        };
        _ = granted.await;
        slot
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        let queue = state.queue(&self.quota, self.class);
        if queue.waiting.remove(&self.ticket).is_none() {
            queue.running -= 1;
        }
        state.dispatch(self.pool.cores);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    /// The slots that a new request gets at once, of the many that it asks for.
    fn take_all(pool: &Pool, class: Class, jobs: usize) -> Vec<Slot> {
        let quota = Quota::new(jobs);
        std::iter::from_fn(|| pool.acquire(Priority::first(class), &quota).now_or_never()).collect()
    }

    #[test]
    fn a_requests_runs_start_by_rank() {
        let (pool, quota) = (Pool::new(1), Quota::new(1));
        let acquire = |rank| Box::pin(pool.acquire(Priority { class: Class::Batch, rank }, &quota));
        let first = acquire(0).now_or_never().unwrap();
        let mut waiting = Vec::from([9, 4, 1].map(acquire));
        assert!(waiting.iter_mut().all(|slot| slot.now_or_never().is_none()));
        drop(first);
        while let Some(next) = waiting.pop() {
            assert!(waiting.iter_mut().all(|slot| slot.now_or_never().is_none()));
            assert!(next.now_or_never().is_some());
        }
        assert_eq!(pool.running(), 0);
    }

    #[test]
    fn no_endless_request_keeps_a_command_from_starting() {
        use Class::{Background, Batch, Save, SmallCommand};
        let cases = [
            (Save, [4, 4, 4, 4]),
            (Background, [4, 4, 4, 0]),
            (SmallCommand, [4, 4, 2, 4]),
            (Batch, [4, 4, 2, 0]),
        ];
        for (endless, expected) in cases {
            let pool = Pool::new(4);
            let held = take_all(&pool, endless, 4);
            let started = [SmallCommand, Save, Batch, Background]
                .map(|class| take_all(&pool, class, 4).len());
            assert_eq!((held.len(), started), (4, expected), "{endless:?}");
        }
    }

    #[test]
    fn a_quota_bounds_its_own_request_only() {
        let pool = Pool::new(4);
        let held = take_all(&pool, Class::Batch, 1);
        assert_eq!([held.len(), take_all(&pool, Class::Batch, 4).len()], [1, 3]);
    }
}

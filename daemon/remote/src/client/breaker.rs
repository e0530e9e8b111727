//! Bounds the time that a failing or slow service can cost.
//!
//! A deadline for each call would not do: a service that answers just inside it could delay a
//! command without limit, and a healthy one would miss it when many transfers share a link. So
//! what is counted is *silence*, the time in which calls are waiting and none gets anywhere.

use std::error::Error;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::SetOnce;
use tokio::time::{Instant, timeout_at};
use tonic::{Code, Status};

/// A silence this short is an ordinary round trip.
const GRACE: Duration = Duration::from_millis(300);
/// Each answer restores this much of the budget, so that a long command can afford a few pauses.
const REFUND: Duration = Duration::from_millis(5);
const MAX_MESSAGE_CHARS: usize = 200;

/// Remembers the first failure, and ends all waits when there is one.
pub struct Breaker {
    failure: SetOnce<String>,
    clock: Mutex<Clock>,
    full_budget: Duration,
}

/// The current silence, and how much more of it is tolerated.
struct Clock {
    waiters: usize,
    silent_since: Instant,
    budget: Duration,
}

/// Counts one call as waiting for as long as it lives.
struct Waiter<'a>(&'a Mutex<Clock>);

impl Breaker {
    /// A breaker that trips after `budget` of silence in all.
    pub fn new(budget: Duration) -> Self {
        let clock = Clock { waiters: 0, silent_since: Instant::now(), budget };
        Self { failure: SetOnce::new(), clock: Mutex::new(clock), full_budget: budget }
    }

    /// The first failure.
    pub fn failure(&self) -> Option<&str> {
        self.failure.get().map(String::as_str)
    }

    /// Runs `work`, unless the breaker has tripped or trips meanwhile. An error trips it.
    pub fn attempt<'a, T>(
        &'a self,
        work: impl Future<Output = Result<T, Status>> + Send + 'a,
    ) -> impl Future<Output = Option<T>> {
        // Boxed here and in `answer`: gRPC futures are large, and each level of nesting copies them.
        // Erasing the type also keeps callers within the compiler's recursion limit.
        let work: BoxFuture<_> = Box::pin(work);
        async {
            let outcome = tokio::select! {
                biased;
                _ = self.failure.wait() => return None,
                outcome = work => outcome,
            };
            outcome.map_err(|status| self.failure.set(describe(&status))).ok()
        }
    }

    /// Awaits an answer that should be prompt.
    pub fn answer<T>(
        &self,
        call: impl Future<Output = Result<T, Status>>,
    ) -> impl Future<Output = Result<T, Status>> {
        let mut call = Box::pin(call);
        async move {
            let _waiter = Waiter::new(&self.clock);
            loop {
                if let Ok(answer) = timeout_at(self.deadline(), &mut call).await {
                    self.progress();
                    return answer;
                }
                if self.deadline() <= Instant::now() {
                    return Err(Status::deadline_exceeded("it is too slow"));
                }
            }
        }
    }

    /// Ends a silence.
    pub fn progress(&self) {
        let mut clock = self.clock.lock();
        let cost = clock.silent_since.elapsed().saturating_sub(GRACE);
        clock.budget = (clock.budget.saturating_sub(cost) + REFUND).min(self.full_budget);
        clock.silent_since = Instant::now();
    }

    fn deadline(&self) -> Instant {
        let clock = self.clock.lock();
        clock.silent_since + GRACE + clock.budget
    }
}

impl<'a> Waiter<'a> {
    fn new(clock: &'a Mutex<Clock>) -> Self {
        let mut state = clock.lock();
        if state.waiters == 0 {
            state.silent_since = Instant::now();
        }
        state.waiters += 1;
        Self(clock)
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.lock().waiters -= 1;
    }
}

/// One short line, which is safe to print whatever the service put in `status`.
pub fn describe(status: &Status) -> String {
    let text = match (status.source(), status.code()) {
        (Some(source), _) => crate::root_cause(source).to_string(),
        (None, Code::Unauthenticated | Code::PermissionDenied) => {
            format!("access was refused: {}", status.message())
        }
        (None, code) if status.message().is_empty() => code.description().into(),
        (None, _) => status.message().into(),
    };
    let printable = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    printable.take(MAX_MESSAGE_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of `waves` rounds of ten calls, each taking `millis`, are answered.
    async fn answered_waves(waves: usize, millis: u64) -> usize {
        let breaker = Breaker::new(Duration::from_secs(3));
        let call = || {
            breaker.attempt(breaker.answer(async {
                tokio::time::sleep(Duration::from_millis(millis)).await;
                Ok(())
            }))
        };
        let mut answered = 0;
        for _ in 0..waves {
            let answers = futures::future::join_all((0..10).map(|_| call())).await;
            answered += usize::from(answers.iter().all(Option::is_some));
            tokio::time::sleep(Duration::from_secs(60)).await;
        }
        answered
    }

    #[tokio::test(start_paused = true)]
    async fn the_budget_is_spent_by_long_silences_only() {
        assert_eq!(answered_waves(100, 250).await, 100);
        assert_eq!(answered_waves(100, 1000).await, 4);
        assert_eq!(answered_waves(100, 4000).await, 0);
    }

    #[test]
    fn a_service_cannot_write_to_the_terminal() {
        assert_eq!(describe(&Status::internal("a\x1b[2J\n::error::b")), "a [2J ::error::b");
        assert_eq!(describe(&Status::internal("x".repeat(999))).len(), MAX_MESSAGE_CHARS);
    }
}

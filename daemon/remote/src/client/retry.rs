//! Repeats calls that failed for a passing reason.
//!
//! tonic repeats nothing, and proxies end connections as a matter of course: nginx does so after
//! 1,000 requests. Every call that mirctl makes is safe to repeat.

use std::error::Error;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tonic::{Code, ConnectError, Status};

/// The pause before each repeat while the service answers no call at all. Then the call fails.
const PAUSES_IN_MILLIS: [u64; 6] = [2, 10, 50, 150, 400, 800];
/// While other calls are answered, one may just be unlucky in the queue for each new connection.
const MOST_ATTEMPTS: usize = 100;

/// The retry policy of one connection.
#[derive(Default)]
pub struct Retrier {
    /// How many calls the service has answered.
    answers: AtomicU64,
}

impl Retrier {
    /// Runs `attempt` until it ends in anything but a transient error, or is given up.
    pub async fn run<T, F: Future<Output = Result<T, Status>>>(
        &self,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T, Status> {
        let (mut attempts, mut pauses) = (0, PAUSES_IN_MILLIS.iter());
        let mut answers = self.answers.load(Relaxed);
        loop {
            let status = match attempt().await {
                Err(status) if is_transient(&status) => status,
                outcome => {
                    self.answers.fetch_add(1, Relaxed);
                    return outcome;
                }
            };
            attempts += 1;
            if std::mem::replace(&mut answers, self.answers.load(Relaxed)) != answers {
                pauses = PAUSES_IN_MILLIS.iter();
            }
            let was_never_up = answers == 0 && is_connect_error(&status);
            match pauses.next().filter(|_| attempts < MOST_ATTEMPTS && !was_never_up) {
                Some(&pause) => {
                    let jittered = fastrand::u64(pause..=pause + pause / 4);
                    tokio::time::sleep(Duration::from_millis(jittered)).await;
                }
                None => return Err(status),
            }
        }
    }
}

/// Whether the service asks for a repeat, or the connection broke. Only the latter has a source.
pub fn is_transient(status: &Status) -> bool {
    status.code() == Code::Unavailable || status.source().is_some()
}

/// Whether the service objects to the size of what was sent. Servers differ in the code for that.
pub fn is_too_large(status: &Status) -> bool {
    matches!(status.code(), Code::InvalidArgument | Code::OutOfRange | Code::ResourceExhausted)
}

fn is_connect_error(status: &Status) -> bool {
    let mut causes = std::iter::successors(status.source(), |&cause| cause.source());
    causes.any(|cause| cause.is::<ConnectError>())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many attempts a call gets whose first `failures` end in `code`, and whether it succeeds.
    async fn attempts(code: Code, failures: usize) -> (usize, bool) {
        let mut attempts = 0;
        let attempt = || {
            attempts += 1;
            std::future::ready(if attempts > failures {
                Ok(())
            } else {
                Err(Status::new(code, ""))
            })
        };
        let succeeded = Retrier::default().run(attempt).await.is_ok();
        (attempts, succeeded)
    }

    #[tokio::test(start_paused = true)]
    async fn only_transient_errors_are_repeated_and_not_for_ever() {
        assert_eq!(attempts(Code::Unavailable, 6).await, (7, true));
        assert_eq!(attempts(Code::Unavailable, 1000).await, (7, false));
        assert_eq!(attempts(Code::PermissionDenied, 1).await, (1, false));
        assert_eq!(attempts(Code::NotFound, 1).await, (1, false));
    }
}

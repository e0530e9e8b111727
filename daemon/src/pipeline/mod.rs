//! The one way that data takes, whoever asks: read, plan, look up or run, render, guard, write.

mod approach;
mod batch;
mod compare;
mod evaluate;
mod generate;
mod history;
mod job;
mod last_failed;
mod lit;
mod new_test;
mod outputs;
mod reach;
mod recording;
mod requirements;
mod review;
mod survey;

pub use batch::{Batch, Order, Writing};
pub use compare::{Base, Comparer, Gap, GapKind, TestComparison};
pub use evaluate::evaluate_buffer;
pub use history::{Explained, SlowTest, explain, slow_tests};
pub use job::Purpose;
pub use last_failed::LastFailed;
pub use outputs::{Excerpt, Query, RunOutput, outputs};
pub use reach::{Wanted, reach};
pub use recording::{budget_for_files, catch_up};
pub use review::{Diff, Review};
pub use survey::{Selection, Survey, Test};

/// How often work is started over because a test, or a tool, changed meanwhile.
pub const ATTEMPTS: usize = 5;

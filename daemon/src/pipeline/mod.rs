//! The one way that data takes, whoever asks: read, plan, look up or run, render, guard, write.

mod batch;
mod evaluate;
mod generate;
mod history;
mod lit;
mod memory;
mod outputs;
mod report;
mod review;
mod support;
mod survey;
mod verdict;

pub use batch::{Batch, Order, Writing};
pub use evaluate::{Purpose, evaluate_buffer};
pub use history::{Explained, explain};
pub use memory::Memory;
pub use outputs::{Excerpt, Query, RunOutput, outputs};
pub use report::{Report, Status};
pub use review::{Diff, Review};
pub use survey::{Selection, Survey, Test};

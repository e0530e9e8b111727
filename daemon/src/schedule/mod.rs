//! Decides when work gets a core. It does not know what the work is.

mod activity;
mod flights;
mod pool;
mod quota;

pub use activity::Activity;
pub use flights::Flights;
pub use pool::{Class, Pool, Priority, Slot};
pub use quota::{CORES, Quota};

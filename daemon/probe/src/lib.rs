//! Looks at files without running them: their stamps, where a path leads, and what a program loads.

mod program;
mod route;
mod stamp;

pub use program::{LIBRARY_PATH, Program};
pub use route::{Resolver, Route};
pub use stamp::Stamp;

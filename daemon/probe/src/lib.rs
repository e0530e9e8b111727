//! Looks at files without running them: their stamps, and what a program loads.

mod program;
mod stamp;

pub use program::{LIBRARY_PATH, Program};
pub use stamp::Stamp;

//! What the tests share.

mod fork;
mod processes;
mod samples;
mod small_llc;
mod toolchain;
mod world;

use std::time::{Duration, Instant};

pub use fork::{COMMON_MODULE, LLC_SCRIPT};
pub use processes::{descendants, is_alive, signal};
pub use samples::*;
pub use small_llc::{CASES, SmallLlc};
pub use toolchain::{ALTERED, OwnToolchain, llvm_bin};
pub use world::{Ran, World};

/// Only bounds a test that is going to fail.
pub const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let begun = Instant::now();
    while !holds() {
        assert!(begun.elapsed() < PATIENCE, "it never came true that {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A number from the environment, for the long form of a seeded test.
pub fn knob(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// The rest of a page's first code block that starts like this, language included.
pub fn code_block<'a>(page: &'a str, start: &str) -> &'a str {
    page.split_once(&format!("```{start}")).unwrap().1.split_once("```").unwrap().0
}

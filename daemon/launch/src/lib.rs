//! Starts tool processes quickly, within limits, and observed or confined when asked.

mod cancel;
mod child;
mod instrumentation;
mod lease;
mod observe;
#[cfg_attr(full_linux, path = "linux/mod.rs")]
#[cfg_attr(not(full_linux), path = "portable.rs")]
mod platform;
mod run;
mod supervise;
mod ulimits;

use std::io;

pub use cancel::Cancel;
pub use instrumentation::{Instrumentation, InstrumentedFile};
pub use lease::{Excluding, Lease, NoLease};
pub use observe::{Access, Event, USUAL_STACK_BYTES};
pub use platform::machine;
pub use run::{End, Finished, Limits, Run};
pub use ulimits::{DecisiveLimits, Ulimits};

/// Runs tools, each in a fresh process. One launcher serves any number of threads.
#[derive(Default)]
pub struct Launcher(platform::Launcher);

impl Launcher {
    /// Runs a tool to its end. Fails if it has changed on disk, or cannot be started or watched.
    pub fn run(&self, run: &Run, cancel: &Cancel) -> io::Result<Finished> {
        if cancel.is_cancelled() {
            return Ok(Finished::without_output(End::Cancelled));
        }
        if !run.program.is_current() {
            return Err(io::Error::other("it has changed on disk"));
        }
        self.0.run(run, cancel)
    }

    /// One line for each tool seen: how it is started, and why.
    pub fn describe(&self) -> Vec<String> {
        self.0.describe()
    }
}

/// Whether this system can observe a run, and if not, why.
pub fn observation_support() -> Result<(), String> {
    platform::observation_support()
}

/// Whether this system can confine a run, and if not, why.
pub fn confinement_support() -> Result<(), String> {
    platform::confinement_support()
}

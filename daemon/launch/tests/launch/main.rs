//! Starts real tools in every way, and compares what they see and do.

#![cfg(full_linux)]
#![expect(clippy::unwrap_used, reason = "a test's helpers may panic too")]

mod confinement;
mod fidelity;
mod job;
mod lifetime;
mod limits;
mod observation;

//! The daemon: read, plan, look up or run, render, guard, write. See `docs/architecture.md`.

mod engine;
mod exec;
mod files;
mod git;
mod home;
mod key;
mod pipeline;
mod request;
mod server;
mod service;
mod toolchain;
mod watch;

pub use exec::quote;
pub use home::Home;
pub use request::is_passed_to_tools;
pub use server::{Options, run};

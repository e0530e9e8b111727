//! The daemon: read, plan, look up or run, render, guard, write. See `docs/architecture.md`.

mod config;
mod engine;
mod exec;
mod files;
mod folder;
mod git;
mod home;
mod key;
mod pipeline;
mod request;
mod server;
mod service;
mod settings;
mod surroundings;
mod toolchain;
mod watch;

pub use exec::quote;
pub use home::Home;
pub use server::{Options, run};
pub use settings::is_passed_to_tools;

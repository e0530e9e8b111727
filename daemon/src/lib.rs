//! The daemon: read, plan, look up or run, render, guard, write. See `docs/architecture.md`.
//!
//! Its modules are layers. `tests/layers.rs` lists them in order, and keeps each from using a later one.

mod cache;
mod engine;
mod files;
mod git;
mod home;
mod key;
mod lit_config;
mod pipeline;
mod request;
mod reuse;
mod run;
mod schedule;
mod script;
mod server;
mod service;
mod settings;
mod shell;
mod toolchain;
mod verdict;
mod watch;

pub use files::walk::reaches as walk_reaches;
pub use home::Home;
pub use server::{Options, run};
pub use settings::is_passed_to_tools;
pub use shell::quote;

//! End-to-end tests: the real binary, daemon, store, LLVM 22 and editors.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod cache;
mod changed;
mod clang;
mod compare;
mod confinement;
mod daemon;
mod daily;
mod editors;
mod failing;
mod faults;
mod guard;
mod inputs;
mod inspect;
mod limits;
mod lit;
mod lit_config;
mod lsp;
mod model;
mod output;
mod paste;
mod readme;
mod relink;
mod remote;
mod review;
mod scripts;
mod settings;
mod support;
mod update;
mod upkeep;
mod waiting;
mod watch;
mod writes;

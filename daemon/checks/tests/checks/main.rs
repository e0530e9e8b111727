//! Tests of the whole crate through its public interface, with LLVM's real tools.

mod comparison;
mod convert;
mod differences;
mod flags;
mod golden;
mod guard;
mod input;
mod merge;
mod outputs;
mod properties;
mod repair;
mod review;
mod support;

//! Turns a test's text and its tools' output into the check lines that LLVM's
//! `update_*_test_checks.py` scripts would write. Nothing here does I/O.
//!
//! [`Source::parse`] cleans a test, [`plan`] says which commands to run, and [`Plan::render`]
//! makes the new text from their output, with the guard's findings.

mod blocks;
mod conflict;
mod diagnostic;
mod directive;
mod draft;
mod generators;
mod guard;
mod header;
pub mod limits;
mod merge;
mod options;
mod outline;
mod output;
mod plan;
mod prefixes;
mod repair;
pub mod review;
mod rewrite;
mod run_line;
mod source;
mod splice;
mod strip;
mod table;
mod text;

pub use diagnostic::{Diagnostic, Severity, Stop};
pub use generators::{check_generator_name, generator_names};
pub use header::has_generated_header;
pub use merge::{Merged, merge};
pub use options::{Arity, Flag, flags};
pub use output::locate::functions_in_output;
pub use plan::{Change, Plan, Rendered, Request, plan};
pub use run_line::{GeneratingLine, RunLine, Stdin};
pub use source::{Source, check_readable, without_byte_order_mark};
pub use strip::{Stripped, strip_comments};

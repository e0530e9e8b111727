//! Turns a test's text and its tools' output into the check lines that LLVM's
//! `update_*_test_checks.py` scripts would write. Nothing here does I/O.
//!
//! [`Source::parse`] cleans a test, [`plan`] says which commands to run, and [`Plan::render`]
//! makes the new text from their output. [`guard`] finds what a new text would lose, and
//! [`Plan::remedies`] lists what may get a refused test through.

mod authority;
mod blocks;
mod combined;
mod conflict;
mod convert;
mod diagnostic;
mod directive;
mod draft;
mod edit;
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
mod remedy;
mod render;
mod repair;
pub mod review;
mod rewrite;
mod run_line;
mod source;
mod splice;
mod strip;
mod style;
mod table;
mod text;
mod verify;

pub use authority::{ConflictProbe, ScriptChoice, ScriptRuns, choose_script, judge_script};
pub use diagnostic::{Diagnostic, Severity};
pub use generators::{check_generator_name, generator_names, lacks_generator};
pub use guard::{Hints, MergeHints, guard};
pub use header::has_generated_header;
pub use merge::{Merged, merge};
pub use options::{Arity, Flag, flags};
pub use output::input_name::{may_encode_input_name, with_input_name};
pub use output::locate::functions_in_output;
pub use plan::{Plan, PlanRequest, plan};
pub use remedy::Remedy;
pub use render::{Change, Rendered};
pub use repair::Vocabulary;
pub use run_line::{GeneratingLine, RunLine, Stdin, undefined_substitution};
pub use source::{Source, check_readable, without_byte_order_mark};
pub use strip::{Stripped, strip_comments};
pub use verify::VerifyStep;

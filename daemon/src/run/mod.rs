//! One run of one program, and its cache. It does not know of shells, tests' verdicts or requests.
//!
//! A run's [key](key) holds what is known beforehand. Under it lie a few [records](record), each
//! with a result and the [inputs](input) that its run was [seen to touch](recorder).

mod attempt;
mod call;
mod context;
mod error;
mod input;
mod invocation;
mod key;
mod look_up;
mod private;
mod process;
mod program;
mod record;
mod recorder;
mod remote;
mod runner;
mod stack;
mod stdin_form;
mod test_file;
#[cfg(test)]
mod tests;
mod trace;

pub use call::{Argument, Call, Style};
pub use context::{Context, Host};
pub use error::{RunError, Uncacheable};
pub use input::{Input, Scope};
pub use private::{PrivateFolder, TEMPORARY_FOLDER, WorkingFolder};
pub use program::observe_program;
pub use record::{Exit, Output};
pub use remote::Remotes;
pub use runner::{Completed, Runner};
pub use stack::{is_frame, stack_of};
pub use stdin_form::StdinForm;
pub use test_file::TestFile;
pub use trace::{RunNote, Trace};

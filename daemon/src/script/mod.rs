//! Runs a checkout's own `update_*_test_checks.py` on a copy of a test. It does not know whether
//! the result is fit to be written.
//!
//! A loaded [interpreter](interpreter) forks for each test. In the [session](session) that follows,
//! the script's commands go through mirctl's shell. The result is [recorded](record) with them.

mod channel;
mod checkout;
mod interpreter;
mod modules;
mod proven;
mod record;
mod session;

pub use checkout::{Script, Scripts};
pub use interpreter::Interpreters;
pub use session::{ScriptError, ScriptOutput, Session};

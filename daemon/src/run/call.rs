//! A command as the shell hands it over.

use std::ffi::OsString;

use bytes::Bytes;

use super::{TestFile, WorkingFolder};
use crate::settings::Environment;

/// How a tool is shown the test.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// As a copy, so that no key holds a path of the checkout.
    Script,
    /// By its path. `path_matters`: the RUN lines use that path as text too.
    Lit { path_matters: bool },
}

/// A command with its words resolved and its prefixes, such as `not`, taken off.
#[derive(Clone)]
pub struct Call<'a> {
    pub name: String,
    pub arguments: Vec<Argument>,
    pub environment: Environment,
    pub stdin: Bytes,
    pub cwd: WorkingFolder,
    pub merge_stderr: bool,
    pub uses_stderr: bool,
    pub expects_crash: bool,
    pub test: &'a TestFile,
    pub style: Style,
}

#[derive(Clone)]
pub struct Argument {
    pub text: OsString,
    /// It ends in `%s`, so a copy of the test can stand in.
    pub ends_with_test: bool,
}

impl Call<'_> {
    /// About how much there is to hash.
    pub(super) fn input_bytes(&self) -> usize {
        let names_test = self.arguments.iter().any(|argument| argument.ends_with_test);
        self.stdin.len() + if names_test { self.test.text.len() } else { 0 }
    }
}

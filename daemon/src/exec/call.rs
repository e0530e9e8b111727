//! A command as the shell hands it over.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;
use bytes::Bytes;

use super::private::{Entry, Listing, Place};
use super::{Style, Subject};
use crate::request::Environment;
use crate::toolchain::{Kind, Tool};

/// A command with its words resolved and its prefixes, such as `not`, taken off.
#[derive(Clone)]
pub struct Call<'a> {
    pub name: String,
    pub arguments: Vec<Argument>,
    pub environment: Environment,
    pub stdin: Bytes,
    pub cwd: Place,
    pub merge_stderr: bool,
    pub uses_stderr: bool,
    pub expects_crash: bool,
    pub subject: &'a Subject,
    pub style: Style,
    /// Why it must run as written and uncached, if that is already known.
    pub opacity: Option<String>,
}

#[derive(Clone)]
pub struct Argument {
    pub text: OsString,
    /// It holds `%s` or `%S`.
    pub is_from_checkout: bool,
}

impl Call<'_> {
    /// About how much there is to hash.
    pub fn input_bytes(&self) -> usize {
        let names_test = self.arguments.iter().any(|argument| argument.is_from_checkout);
        self.stdin.len() + if names_test { self.subject.text.len() } else { 0 }
    }

    /// Why no key could stand for this call, as far as its words show.
    pub fn find_opacity(&self, kind: Kind, tool: &Tool, private: &Listing) -> Option<String> {
        let name = &self.name;
        let arguments = || self.arguments.iter().map(|argument| argument.text.as_bytes());
        let changes_loading =
            |variable: &&String| variable.starts_with("LD_") || *variable == "PATH";
        // The loader would search for a plug-in with no folder in its name.
        let loads_by_search = |argument: &[u8]| {
            !argument.contains(&b'/') && is_plugin(OsStr::from_bytes(argument).as_ref())
        };
        if kind == Kind::Unknown {
            Some(format!("it runs `{name}`, which could do anything"))
        } else if tool.program.is_script {
            Some(format!(
                "{} is a script, which could run anything",
                tool.program.executable.display()
            ))
        } else if let Some(variable) = self.environment.keys().find(changes_loading) {
            Some(format!("it sets {variable}"))
        } else if self.cwd.inside().is_none()
            || arguments().any(|argument| self.climbs_out(argument))
        {
            Some("it leaves the private folder".to_owned())
        } else if private.values().any(|entry| *entry == Entry::Special) {
            Some("its private folder holds a link or a very large file".to_owned())
        } else if kind.is_llvm() && arguments().any(|argument| argument.starts_with(b"@")) {
            Some("it takes arguments from a file".to_owned())
        } else if kind == Kind::Compiler && arguments().any(loads_by_search) {
            Some("it loads a plug-in".to_owned())
        } else {
            None
        }
    }

    /// Whether the argument holds a relative path that leads out of the private folder.
    fn climbs_out(&self, argument: &[u8]) -> bool {
        let after_flag = argument.get(2..).filter(|_| argument.starts_with(b"-"));
        let parts = [argument]
            .into_iter()
            .chain(after_flag)
            .flat_map(|text| text.split(|byte| b"=,".contains(byte)));
        let mut paths = parts
            .filter(|part| part.contains_str(".."))
            .map(|part| Path::new(OsStr::from_bytes(part)));
        paths.any(|path| path.is_relative() && self.cwd.join(path).inside().is_none())
    }
}

pub fn is_plugin(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    name.ends_with(b".so") || name.contains_str(".so.")
}

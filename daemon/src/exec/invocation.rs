//! Works out everything that one run of a program depends on.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use blake3::Hash;
use bstr::ByteSlice;
use bytes::Bytes;
use regex::bytes::Regex;

use super::call::{Argument, Call, is_plugin};
use super::private::{Entry, Listing, Place};
use super::shell::Style;
use super::subject::Fed;
use super::{Dependency, Halt, Runner};
use crate::files::{self, Stamp};
use crate::request::{Environment, Trust};
use crate::toolchain::{HOST_CPU, Kind, Tool};

/// Where copies of a run's inputs are put, in the private folder.
pub const STAGING_FOLDER: &str = "mirctl-inputs";
/// A test may check the end of its own path. `test/CodeGen/X86/a.ll` is the same in every checkout.
const PATH_PARTS_SHOWN: usize = 4;
const STREAMS: [&str; 4] = ["/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr"];

/// A call as it will really be made.
pub struct Invocation {
    pub name: String,
    pub kind: Kind,
    pub tool: Arc<Tool>,
    pub arguments: Vec<OsString>,
    pub environment: Environment,
    pub stdin: Fed,
    pub cwd: Place,
    pub merge_stderr: bool,
    pub expects_crash: bool,
    /// Copies to make in the private folder.
    pub staged: Vec<(PathBuf, Bytes)>,
    /// How the arguments name the test, and the lines that it keeps there.
    pub test_name: Option<(PathBuf, Option<Arc<[u32]>>)>,
    /// Paths outside the private folder that the tool sees, and what was there.
    pub outside: Vec<(PathBuf, Option<(Stamp, Hash)>)>,
    pub plugins: Vec<Arc<Tool>>,
    pub private: Listing,
    pub uses_host: bool,
    /// Why its result cannot be cached.
    pub opacity: Option<String>,
}

impl Invocation {
    pub fn prepare(runner: &Runner, call: &Call, private: Listing) -> Result<Invocation, Halt> {
        let kind = Kind::of(&call.name);
        let tool = runner.tool(&call.name)?;
        let has_flag = |start: &str| {
            call.arguments.iter().any(|argument| argument.text.as_bytes().contains_str(start))
        };
        let mut invocation = Invocation {
            name: call.name.clone(),
            kind,
            opacity: call.opacity.clone().or_else(|| call.find_opacity(kind, &tool, &private)),
            tool,
            arguments: Vec::new(),
            environment: call.environment.clone(),
            stdin: Fed::whole(&call.stdin),
            cwd: call.cwd.clone(),
            merge_stderr: call.merge_stderr,
            expects_crash: call.expects_crash,
            staged: Vec::new(),
            test_name: None,
            outside: Vec::new(),
            plugins: Vec::new(),
            private,
            uses_host: kind == Kind::Compiler
                && (has_flag("native")
                    || has_flag("-version")
                    || call.name == "llvm-mca" && !has_flag("-mcpu")),
        };
        if invocation.strips_comments(call) {
            invocation.stdin = call.subject.strip(&call.stdin);
        }
        invocation.notice_includes(&invocation.stdin.text.clone());
        for argument in &call.arguments {
            let text = invocation.take_argument(runner, call, argument)?;
            invocation.arguments.push(text);
        }
        for bytes in
            invocation.private_inputs().filter_map(|(_, bytes)| bytes.cloned()).collect::<Vec<_>>()
        {
            invocation.notice_includes(&bytes);
        }
        if invocation.uses_host {
            runner.trace.lock().depend_on(Dependency::HostCpu(*HOST_CPU));
        }
        Ok(invocation)
    }

    /// Messages on standard error quote lines and their numbers, so a run that uses them gets the real text.
    fn strips_comments(&self, call: &Call) -> bool {
        matches!(self.name.as_str(), "llc" | "opt") && !call.uses_stderr && self.opacity.is_none()
    }

    fn notice_includes(&mut self, text: &[u8]) {
        static INCLUDE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?i-u)\.inc(lude|bin)[\s\\"]"#).expect("a valid pattern")
        });
        if self.kind == Kind::Compiler && INCLUDE.is_match(text) {
            self.opacity.get_or_insert_with(|| "its input has `.include` or `.incbin`".to_owned());
        }
    }

    /// Accounts for each file that the argument names, and gives the argument that the tool gets.
    fn take_argument(
        &mut self,
        runner: &Runner,
        call: &Call,
        argument: &Argument,
    ) -> Result<OsString, Halt> {
        let text = argument.text.as_bytes();
        let (mut taken, mut done) = (Vec::new(), 0);
        for range in absolute_paths(text) {
            let path = Path::new(OsStr::from_bytes(&text[range.clone()]));
            if range.start < done || STREAMS.iter().any(|stream| path == *stream) {
                continue;
            }
            let replacement = if path == call.subject.path {
                Some(self.take_test(call, range.len() == text.len())?)
            } else {
                self.take_file(runner, call, path, argument.is_from_checkout)?
            };
            if let Some(replacement) = replacement {
                taken.extend(
                    [&text[done..range.start], replacement.as_os_str().as_bytes()].concat(),
                );
                done = range.end;
            }
        }
        taken.extend(&text[done..]);
        Ok(OsString::from_vec(taken))
    }

    fn take_test(&mut self, call: &Call, is_whole_argument: bool) -> Result<PathBuf, Halt> {
        let subject = call.subject;
        let may_move = call.style != Style::Lit { path_matters: true };
        let fed = match is_whole_argument && may_move && self.strips_comments(call) {
            true => subject.strip(&subject.text),
            false => Fed::whole(&subject.text),
        };
        self.notice_includes(&fed.text);
        let wants_copy =
            fed.lines.is_some() || call.style == Style::Script && call.opacity.is_none();
        let name = if subject.is_on_disk && !wants_copy {
            let now = files::read(&subject.path)?;
            if now.bytes != subject.text {
                return Err(Halt::Edited);
            }
            self.outside.push((subject.path.clone(), Some((now.stamp, blake3::hash(&now.bytes)))));
            subject.path.clone()
        } else if call.style == Style::Script {
            self.stage(subject.path.file_name().unwrap_or_default().as_ref(), fed.text)
        } else {
            let end: Vec<_> = subject.path.iter().rev().take(PATH_PARTS_SHOWN).collect();
            let end = end.into_iter().rev().filter(|part| *part != "/" && *part != "..");
            self.stage(&end.collect::<PathBuf>(), fed.text)
        };
        self.test_name = Some((name.clone(), fed.lines));
        Ok(name)
    }

    /// Gives the name to use if a file is there.
    fn take_file(
        &mut self,
        runner: &Runner,
        call: &Call,
        path: &Path,
        may_copy: bool,
    ) -> Result<Option<PathBuf>, Halt> {
        if self.opacity.is_some() {
            return Ok(None);
        }
        let file = match files::read_start(path, if is_plugin(path) { 0 } else { u64::MAX }) {
            Ok(file) => file,
            Err(_) if path.symlink_metadata().is_err() => {
                runner
                    .trace
                    .lock()
                    .depend_on(Dependency::File { path: path.to_owned(), digest: None });
                self.outside.push((path.to_owned(), None));
                return Ok(None);
            }
            // A pattern such as `//` is not meant as a folder.
            Err(_)
                if path.parent().is_none()
                    && matches!(self.name.as_str(), "grep" | "sed" | "tr" | "cut") =>
            {
                return Ok(None);
            }
            Err(_) => {
                self.opacity =
                    Some(format!("it names {}, which is not a plain file", path.display()));
                return Ok(None);
            }
        };
        if is_plugin(path) {
            self.take_plugin(runner, path)?;
            return Ok(Some(path.to_owned()));
        }
        let digest = blake3::hash(&file.bytes);
        runner
            .trace
            .lock()
            .depend_on(Dependency::File { path: path.to_owned(), digest: Some(digest) });
        self.notice_includes(&file.bytes);
        if may_copy && call.style == Style::Script {
            // A copy keeps the checkout's path out of the key.
            return Ok(Some(self.stage(path.file_name().unwrap_or_default().as_ref(), file.bytes)));
        }
        self.outside.push((path.to_owned(), Some((file.stamp, digest))));
        Ok(Some(path.to_owned()))
    }

    fn take_plugin(&mut self, runner: &Runner, path: &Path) -> Result<(), Halt> {
        let request = runner.request;
        if request.trust == Trust::Confined {
            return Err(Halt::Held("it loads a plug-in".to_owned()));
        }
        match request.identify(path, Some(&self.tool)) {
            Ok(plugin) => {
                let (host, path, identity) = (self.name.clone(), path.to_owned(), plugin.identity);
                runner.trace.lock().depend_on(Dependency::Plugin { host, path, identity });
                self.plugins.push(plugin);
            }
            Err(error) => self.opacity = Some(format!("{error:#}")),
        }
        Ok(())
    }

    fn stage(&mut self, name: &Path, bytes: Bytes) -> PathBuf {
        let path = Path::new(STAGING_FOLDER).join(self.staged.len().to_string()).join(name);
        self.staged.push((path.clone(), bytes));
        path
    }

    /// What the tool may read in the private folder. `None` is a folder.
    pub fn private_inputs(&self) -> impl Iterator<Item = (&Path, Option<&Bytes>)> {
        let reads_only_named = matches!(self.name.as_str(), "llc" | "opt" | "FileCheck" | "sed");
        let is_named = |path: &Path| {
            let name = path.file_name().unwrap_or_default().as_bytes();
            self.arguments.iter().any(|argument| argument.as_bytes().contains_str(name))
        };
        self.private.iter().filter_map(move |(path, entry)| match entry {
            Entry::File(bytes, _) => {
                (!reads_only_named || is_named(path)).then_some((path.as_path(), Some(bytes)))
            }
            _ => Some((path.as_path(), None)),
        })
    }

    pub fn are_tools_current(&self) -> bool {
        self.plugins.iter().chain([&self.tool]).all(|tool| tool.program.is_current())
    }

    /// Whether the files outside are as they were hashed. An edit, or the tool itself, may have written one.
    pub fn is_outside_untouched(&self) -> bool {
        self.outside.iter().all(|(path, found)| match found {
            None => path.symlink_metadata().is_err(),
            Some(found) => {
                files::read(path).is_ok_and(|now| (now.stamp, blake3::hash(&now.bytes)) == *found)
            }
        })
    }
}

/// The parts of an argument that could be absolute paths, longest first at each start:
/// `/a`, `-I/a`, `-option=/a`, `-option=/a,/b`.
fn absolute_paths(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    const MAX_PARTS: usize = 32;
    let opens_path =
        |&at: &usize| at == 0 || b"=,".contains(&text[at - 1]) || at == 2 && text[0] == b'-';
    memchr::memchr_iter(b'/', text).filter(opens_path).flat_map(move |start| {
        let commas = memchr::memchr_iter(b',', &text[start..])
            .take(MAX_PARTS)
            .map(move |comma| start + comma);
        [text.len()].into_iter().chain(commas).map(move |end| start..end)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_found_wherever_options_put_them() {
        let found = |text: &'static str| {
            absolute_paths(text.as_bytes()).map(|range| &text[range]).collect::<Vec<_>>()
        };
        assert_eq!(found("-list=/a b,/c"), ["/a b,/c", "/a b", "/c"]);
        assert_eq!(found("-I/a/b"), ["/a/b"]);
        assert!(found("s/a/b/").is_empty());
    }
}

//! A call as it will really be made: its tool, and the text that it gets in place of the test.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use bytes::Bytes;

use super::test_file::ToolInput;
use super::{Call, Style, TestFile, Uncacheable, WorkingFolder};
use crate::settings::Environment;
use crate::toolchain::{Kind, Tool, ToolEntry, clang, is_built_with_llvm};

/// Where a copy of the test is put, in the working folder.
pub const COPY_FOLDER: &str = "mirctl-inputs";
/// What LLVM's lit configuration sets for other programs. In keys, these would keep checkouts, and
/// `update` and `test`, from sharing results.
const IGNORED_BY_KNOWN_TOOLS: [&str; 5] = [
    "CAML_LD_LIBRARY_PATH",
    "LLVM_CAS_MAX_MAPPING_SIZE",
    "LLVM_DISABLE_CRASH_REPORT",
    "OCAMLPATH",
    "OCAMLRUNPARAM",
];

pub struct Invocation {
    pub name: String,
    pub entry: ToolEntry,
    pub tool: Arc<Tool>,
    pub arguments: Vec<OsString>,
    pub environment: Environment,
    pub stdin: ToolInput,
    pub cwd: WorkingFolder,
    pub merge_stderr: bool,
    pub expects_crash: bool,
    /// It is called by its path, as under lit. Only its messages could tell, so otherwise it gets
    /// its plain name, and other builds can share the result.
    pub sees_own_path: bool,
    pub test_folder: PathBuf,
    /// The arguments name files in the test's folder, and the key holds a placeholder for that
    /// folder, so that other checkouts can use the result.
    pub is_relocatable: bool,
    /// The copy that the arguments name in place of the test, relative to the working folder.
    pub copy: Option<(PathBuf, ToolInput)>,
    /// Why it is neither looked up nor observed.
    pub uncacheable: Option<Uncacheable>,
}

impl Invocation {
    /// Without `prefers_copy`, the tool is shown the test itself whenever that is on disk.
    pub fn new(call: &Call, tool: Arc<Tool>, prefers_copy: bool) -> Invocation {
        let (entry, test) = (ToolEntry::of(&call.name), call.test);
        let uncacheable = why_uncacheable(call, entry, &tool);
        // Messages on standard error quote lines and their numbers, so such a run gets the real text.
        let strips = entry.reads_ir && !call.uses_stderr && uncacheable.is_none();
        let feed =
            |text: &Bytes, strips| if strips { test.strip(text) } else { ToolInput::whole(text) };

        let naming = || call.arguments.iter().filter(|argument| argument.ends_with_test);
        let copy = naming().next().and_then(|_| {
            let is_source = naming().all(|argument| argument.text == test.path);
            let may_move = prefers_copy && call.style != Style::Lit { path_matters: true };
            let input = feed(&test.text, strips && is_source && may_move);
            let is_wanted = input.lines.is_some() || may_move && call.style == Style::Script;
            (is_wanted || !test.is_on_disk).then(|| (path_of_copy(test, call.style), input))
        });
        let arguments = call.arguments.iter().map(|argument| match &copy {
            Some((copy, _)) if argument.ends_with_test => {
                let before = argument.text.len() - test.path.as_os_str().len();
                let parts = [&argument.text.as_bytes()[..before], copy.as_os_str().as_bytes()];
                OsString::from_vec(parts.concat())
            }
            _ => argument.text.clone(),
        });
        let mut environment = call.environment.clone();
        if uncacheable.is_none() {
            environment.retain(|name, _| !IGNORED_BY_KNOWN_TOOLS.contains(&name.as_str()));
            if call.name != "FileCheck" {
                environment.remove("FILECHECK_OPTS");
            }
        }
        let mut invocation = Invocation {
            name: call.name.clone(),
            entry,
            tool,
            arguments: arguments.collect(),
            environment,
            stdin: feed(&call.stdin, strips),
            cwd: call.cwd.clone(),
            merge_stderr: call.merge_stderr,
            expects_crash: call.expects_crash,
            sees_own_path: call.uses_stderr
                && call.style != Style::Script
                && is_built_with_llvm(&call.name),
            test_folder: test.folder().to_owned(),
            is_relocatable: false,
            copy,
            uncacheable,
        };
        if let Some((copy, _)) = invocation.copy.as_ref().filter(|_| entry.reads_c) {
            let given = call.arguments.iter().map(|argument| argument.text.clone()).collect();
            let remapped = clang::with_remapped_file(given, &test.path, copy);
            invocation.arguments = remapped.unwrap_or(invocation.arguments);
        }
        invocation.is_relocatable =
            call.style == Style::Script && invocation.mentions(test.folder());
        invocation
    }

    /// Whether some argument holds `text`.
    pub fn mentions(&self, text: impl AsRef<OsStr>) -> bool {
        let text = text.as_ref().as_bytes();
        self.arguments.iter().any(|argument| argument.as_bytes().contains_str(text))
    }

    pub fn is_compile(&self) -> bool {
        self.entry.kind == Kind::Compiler
    }

    /// The file that `-o` names, unless the output is standard output.
    pub fn output_file(&self) -> Option<&Path> {
        let words: Vec<_> =
            self.arguments.iter().map(|it| it.to_str().unwrap_or_default()).collect();
        last_value(&words, "o").filter(|file| *file != "-").map(Path::new)
    }

    pub fn uses_host_cpu(&self) -> bool {
        self.entry.uses_host_cpu(|text| self.mentions(text))
    }

    /// The files that it may read when confined: the test's folder, and the paths that end its
    /// arguments. This only grants rights. A run that needs more is held, and is never wrong.
    pub fn readable(&self) -> Vec<PathBuf> {
        let parts = self.arguments.iter().flat_map(|argument| argument.as_bytes().split_str(","));
        let paths = parts.filter_map(|part| Some(&part[part.find_byte(b'/')?..]));
        let paths = paths.map(|path| PathBuf::from(OsStr::from_bytes(path)));
        let named = paths
            .filter(|path| path.is_file() || path.starts_with(&self.test_folder) && path.is_dir());
        let prefix = self.tool.real_path.ancestors().nth(2).filter(|_| self.entry.reads_c);
        let headers =
            prefix.into_iter().flat_map(|it| [it.join("lib/clang"), it.join("lib64/clang")]);
        named.chain(headers.filter(|it| it.is_dir())).chain([self.test_folder.clone()]).collect()
    }
}

fn why_uncacheable(call: &Call, entry: ToolEntry, tool: &Tool) -> Option<Uncacheable> {
    let changes_loading = |name: &&String| name.starts_with("LD_") || *name == "PATH";
    if entry.kind == Kind::Unknown {
        Some(Uncacheable::UnknownProgram(call.name.clone()))
    } else if tool.program.is_script {
        Some(Uncacheable::Script(tool.program.executable.clone()))
    } else if let Some(name) = call.environment.keys().find(changes_loading) {
        Some(Uncacheable::ChangesLoading(name.clone()))
    } else if call.cwd.inside().is_none() {
        Some(Uncacheable::LeavesFolder)
    } else if entry.has_no_other_input {
        None
    } else {
        mirctl_launch::observation_support().err().map(Uncacheable::Unobserved)
    }
}

/// Under lit, a test may check the end of its own path.
pub(super) fn path_of_copy(test: &TestFile, style: Style) -> PathBuf {
    match style {
        Style::Script => Path::new(COPY_FOLDER).join(test.path.file_name().unwrap_or_default()),
        Style::Lit { .. } => {
            [OsStr::new(COPY_FOLDER)].into_iter().chain(test.path_tail()).collect()
        }
    }
}

/// The value that an option is last given, as `-name=value` or `-name value`.
pub(super) fn last_value<'w>(words: &[&'w str], name: &str) -> Option<&'w str> {
    words.iter().enumerate().rev().find_map(|(at, word)| {
        match word.strip_prefix('-')?.trim_start_matches('-').strip_prefix(name)? {
            "" => words.get(at + 1).copied(),
            rest => rest.strip_prefix('='),
        }
    })
}

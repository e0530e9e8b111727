//! What a CMake and Ninja tree gave its linker.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use bstr::ByteSlice;

const BUILD_FILE: &str = "build.ninja";
/// How far above a program that file is looked for.
const MAX_DEPTH: usize = 6;
/// What a compiler adds to a link by itself.
const RUNTIME_FILES: [&str; 9] = [
    "crt1.o",
    "Scrt1.o",
    "crti.o",
    "crtbegin.o",
    "crtbeginS.o",
    "libgcc.a",
    "libc_nonshared.a",
    "libpthread_nonshared.a",
    "libstdc++_nonshared.a",
];
/// The flags that make it add more.
const RUNTIME_FLAGS: [(&[u8], &str); 2] =
    [(b"-static-libstdc++", "libstdc++.a"), (b"-static-libgcc", "libgcc_eh.a")];

/// A build folder's link steps.
pub struct BuildTree {
    root: PathBuf,
    text: Vec<u8>,
    /// Where each step stands in `text`, by its output.
    steps: HashMap<PathBuf, Range<usize>>,
    /// Where the compiler has the linker look for libraries.
    library_folders: Vec<PathBuf>,
}

/// An object file or archive that may have gone into a link.
pub struct LinkInput {
    pub path: PathBuf,
    /// The build makes it, so it may have been made again since the link.
    pub is_built: bool,
}

impl BuildTree {
    /// The tree that links `program`, whose path has no symbolic link in it.
    pub fn around(program: &Path) -> anyhow::Result<BuildTree> {
        (folders_above(program).filter_map(BuildTree::read).find(|tree| tree.links(program)))
            .context("it is not in the CMake and Ninja tree that linked it")
    }

    /// Whether [`Self::around`] has any tree to try. It reads none.
    pub fn may_hold(program: &Path) -> bool {
        folders_above(program).any(|folder| folder.join(BUILD_FILE).exists())
    }

    fn read(root: &Path) -> Option<BuildTree> {
        let text = std::fs::read(root.join(BUILD_FILE)).ok()?;
        let mut steps = HashMap::new();
        for at in memchr::memmem::find_iter(&text, "_LINKER__") {
            let start = text[..at].rfind_byte(b'\n').map_or(0, |newline| newline + 1);
            let end = text[at..].find("\n\n").map_or(text.len(), |length| at + length);
            if let [build, output, ..] = &words(&text[start..at])[..]
                && build == b"build"
            {
                steps.insert(root.join(OsStr::from_bytes(output)), start..end);
            }
        }
        Some(BuildTree { root: root.into(), text, steps, library_folders: library_folders(root) })
    }

    pub fn links(&self, file: &Path) -> bool {
        self.steps.contains_key(file)
    }

    /// The inputs of `file`'s link, with each of the tree's own archives replaced by its objects.
    /// It does no harm to list too many: the linked file shows which were used.
    pub fn inputs_of(&self, file: &Path) -> Vec<LinkInput> {
        let built = self.files_of(file).into_iter().flat_map(|path| match self.links(&path) {
            true => self.files_of(&path),
            false => vec![path],
        });
        let built = built.map(|path| LinkInput { is_built: path.starts_with(&self.root), path });
        let named = self.named_by_flags(file).into_iter();
        let mut inputs: Vec<_> =
            built.chain(named.map(|path| LinkInput { path, is_built: false })).collect();
        let mut seen = std::collections::HashSet::new();
        inputs.retain(|input| seen.insert(input.path.clone()));
        inputs
    }

    fn lines_of(&self, output: &Path) -> impl Iterator<Item = &[u8]> {
        self.steps.get(output).into_iter().flat_map(|step| self.text[step.clone()].lines())
    }

    /// The objects and archives that a step depends on.
    fn files_of(&self, output: &Path) -> Vec<PathBuf> {
        let words = words(self.lines_of(output).next().unwrap_or_default()).into_iter();
        let inputs = words.skip_while(|word| word != b":").take_while(|word| word != b"||");
        let files = inputs.filter(|word| word.ends_with(b".o") || word.ends_with(b".a"));
        files.map(|word| self.root.join(OsStr::from_bytes(&word))).collect()
    }

    /// The archives and start files that the linker finds by searching.
    fn named_by_flags(&self, output: &Path) -> Vec<PathBuf> {
        let values = self.lines_of(output).filter_map(|line| {
            let value = line.trim_ascii().strip_prefix(b"LINK_")?.split_once_str(" = ")?.1;
            shlex::bytes::split(&value.replace("$$", "$"))
        });
        let flags: Vec<_> = values.flatten().collect();
        let after = |prefix: &'static str| {
            let rests = flags.iter().filter_map(move |flag| flag.strip_prefix(prefix.as_bytes()));
            rests.map(|rest| rest.to_str_lossy())
        };
        let folders = after("-L").map(|folder| self.root.join(&*folder));
        let folders: Vec<_> = folders.chain(self.library_folders.iter().cloned()).collect();
        let find = |name: &str| folders.iter().map(|it| it.join(name)).find(|it| it.is_file());

        let static_only = after("-l").filter(|name| find(&format!("lib{name}.so")).is_none());
        let asked = RUNTIME_FLAGS.iter().filter(|(flag, _)| flags.iter().any(|it| it == flag));
        let runtime = RUNTIME_FILES.into_iter().chain(asked.map(|(_, file)| *file));
        let libraries = static_only.filter_map(|name| find(&format!("lib{name}.a")));
        libraries.chain(runtime.filter_map(find)).collect()
    }
}

/// Splits a `build` line into its words. The colon after the outputs is a word too.
fn words(line: &[u8]) -> Vec<Vec<u8>> {
    let (mut words, mut word, mut bytes) = (Vec::new(), Vec::new(), line.iter());
    while let Some(&byte) = bytes.next() {
        match byte {
            b'$' => word.extend(bytes.next()),
            b' ' => words.push(std::mem::take(&mut word)),
            b':' => words.extend([std::mem::take(&mut word), b":".into()]),
            _ => word.push(byte),
        }
    }
    words.into_iter().chain([word]).filter(|word| !word.is_empty()).collect()
}

/// What CMake found out when it first tried the compilers.
fn library_folders(root: &Path) -> Vec<PathBuf> {
    let versions = root.join("CMakeFiles").read_dir().into_iter().flatten().flatten();
    let versions = versions.filter(|it| it.file_name().as_bytes()[0].is_ascii_digit());
    let files = versions.flat_map(|it| {
        ["CXX", "C"].map(|language| it.path().join(format!("CMake{language}Compiler.cmake")))
    });
    let lists = files.filter_map(|file| {
        let text = std::fs::read_to_string(file).ok()?;
        let list = text.split_once("_IMPLICIT_LINK_DIRECTORIES \"")?.1.split_once('"')?.0;
        Some(Vec::from_iter(list.split(';').map(PathBuf::from)))
    });
    lists.flatten().collect()
}

fn folders_above(program: &Path) -> impl Iterator<Item = &Path> {
    program.ancestors().skip(1).take(MAX_DEPTH)
}

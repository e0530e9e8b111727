//! The test that commands work on, and the way back from what a tool was given to the file on disk.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};

use blake3::Hash;
use bytes::Bytes;
use mirctl_checks::Source;
use regex::{Captures, Regex};

use super::TEMPORARY_FOLDER;

pub struct TestFile {
    pub path: PathBuf,
    /// What `%s` holds.
    pub text: Bytes,
    /// `text` is exactly the file at `path`, so a tool may read it there.
    pub is_on_disk: bool,
    /// Where `text` came from, if its lines may have moved.
    pub source: Option<Arc<Source>>,
    stripped: OnceLock<ToolInput>,
    digest: OnceLock<Hash>,
}

/// Text as a tool gets it.
#[derive(Clone)]
pub struct ToolInput {
    pub text: Bytes,
    /// The original line of each line, if some were removed.
    pub lines: Option<Arc<[u32]>>,
}

impl ToolInput {
    pub fn whole(text: &Bytes) -> ToolInput {
        ToolInput { text: text.clone(), lines: None }
    }

    fn stripped(text: &Bytes) -> ToolInput {
        match mirctl_checks::strip_comments(text) {
            Some(stripped) => {
                ToolInput { text: stripped.text.into(), lines: Some(stripped.lines.into()) }
            }
            None => ToolInput::whole(text),
        }
    }
}

impl TestFile {
    pub fn new(
        path: PathBuf,
        text: Bytes,
        is_on_disk: bool,
        source: Option<Arc<Source>>,
    ) -> TestFile {
        let (stripped, digest) = Default::default();
        TestFile { path, text, is_on_disk, source, stripped, digest }
    }

    /// What `%S` stands for.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// The last parts of its path. `test/CodeGen/X86/a.ll` is the same in every checkout.
    pub fn path_tail(&self) -> impl Iterator<Item = &OsStr> {
        const PARTS: usize = 4;
        let parts = self.path.iter().skip(self.path.iter().count().saturating_sub(PARTS));
        parts.filter(|part| *part != "/" && *part != "..")
    }

    /// Its folder from the suite's on, such as `test/CodeGen/X86`. Empty if it is in no `test`.
    pub fn folder_in_suite(&self) -> PathBuf {
        let parts = Vec::from_iter(self.folder().iter().filter(|part| *part != ".."));
        let suite = parts.iter().rposition(|part| *part == "test").unwrap_or(parts.len());
        parts[suite..].iter().collect()
    }

    pub(super) fn digest(&self) -> Hash {
        *self.digest.get_or_init(|| blake3::hash(&self.text))
    }

    /// Whether the file with this real path is the test, and should hold `text`.
    pub(super) fn is_at(&self, real_path: &Path) -> bool {
        self.is_on_disk
            && real_path.file_name() == self.path.file_name()
            && (real_path == self.path || self.path.canonicalize().is_ok_and(|it| it == real_path))
    }

    /// `text` without comments. The test's own text is stripped once for all its RUN lines.
    pub fn strip(&self, text: &Bytes) -> ToolInput {
        if std::ptr::eq::<[u8]>(&**text, &*self.text) {
            return self.stripped.get_or_init(|| ToolInput::stripped(text)).clone();
        }
        ToolInput::stripped(text)
    }

    /// What `%t` stands for, relative to the private folder.
    pub fn temporary_name(&self) -> PathBuf {
        let name = self.path.file_name().unwrap_or_default();
        Path::new(TEMPORARY_FOLDER).join(name).with_added_extension("tmp")
    }

    pub fn line_on_disk(&self, line: usize) -> usize {
        self.source.as_ref().map_or(line, |source| source.line_on_disk(line))
    }

    /// Whether line N of `text` is line N of the test, as after a `sed` that only substitutes.
    pub fn lines_up_with(&self, text: &[u8]) -> bool {
        let count = |text| memchr::memchr_iter(b'\n', text).count();
        count(text) == count(&self.text)
    }

    /// Turns each `name:LINE:` of a tool's message into the place on disk. Gives the first such line.
    pub fn relocate(
        &self,
        message: &str,
        name: &str,
        lines: Option<&[u32]>,
    ) -> (String, Option<usize>) {
        static LINE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^:(\d{1,9}):").expect("a valid pattern"));
        let mut first = None;
        let mut pieces = message.split(name);
        let mut relocated = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            relocated += &self.path.to_string_lossy();
            relocated += &LINE.replace(piece, |found: &Captures| {
                let given: usize = found[1].parse().unwrap_or(1);
                let kept =
                    lines.and_then(|lines| lines.get(given.saturating_sub(1)).or(lines.last()));
                let line = self.line_on_disk(kept.map_or(given, |&line| line as usize));
                first.get_or_insert(line);
                format!(":{line}:")
            });
        }
        (relocated, first)
    }
}

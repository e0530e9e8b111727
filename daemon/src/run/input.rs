//! The things that a result rests on, beyond its key, and whether they are still the same.

use std::fmt;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use blake3::Hash;
use mirctl_launch::DecisiveLimits;
use serde::{Deserialize, Serialize};

use super::{Context, PrivateFolder};
use crate::files::Stamp;
use crate::key::Key;
use crate::reuse::Executed;
use crate::toolchain::HOST_CPU;

/// Something that must stay the same for a record, or a verdict, to hold.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub enum Input {
    /// What was at a path, which has no symbolic link before its last part.
    Path(Root, PathBuf, State),
    /// The identity of the tool of this name. `None` if there was none.
    Tool(String, Option<Hash>),
    HostCpu(Hash),
    /// The folders of PATH, for a run that looked for a program.
    SearchPath(Vec<PathBuf>),
    /// The test's folder, for a relocatable run that turned out to depend on where that is.
    TestFolder(PathBuf),
    /// The private folder's path, for a run whose output shows it.
    PrivateFolder(PathBuf),
    /// The build's folder of tools, for a run whose output shows it.
    ToolsFolder(PathBuf),
    /// A file, with its mode, whose size and content do not matter.
    Present(PathBuf, u32),
    /// For a run that made files.
    Umask(u32),
    /// The limits that are known to be enough for the run.
    LimitsAtLeast(DecisiveLimits),
    /// For a run that crashed, perhaps because of them.
    LimitsExactly(DecisiveLimits),
    /// The time limit in seconds, for a run that reached it.
    Timeout(u64),
    /// What a run executed of the tool of this name. A verdict has it in place of the whole tool.
    Code(String, Executed),
}

/// The folder that an input's path starts from.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub enum Root {
    FileSystem,
    PrivateFolder,
    TestFolder,
}

/// What is at a path. A digest is there only if the run read the file or listed the folder.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub enum State {
    /// Looking there gives the error with this number.
    Absent(i32),
    File {
        mode: u32,
        size: u64,
        digest: Option<Hash>,
    },
    Folder {
        mode: u32,
        digest: Option<Hash>,
    },
    Link(PathBuf),
    /// Something that no record can describe, such as a device.
    Special,
}

/// Where inputs are looked for.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub context: &'a Context,
    pub test_folder: &'a Path,
    /// A verdict has none.
    pub private: Option<&'a PrivateFolder>,
}

impl Scope<'_> {
    /// Whether the input is as it was. Blocks.
    pub fn holds(&self, input: &Input) -> bool {
        let Scope { context, test_folder, private } = *self;
        match input {
            Input::Path(root, path, state) => {
                let base = match root {
                    Root::FileSystem => Some(Path::new("/")),
                    Root::PrivateFolder => private.and_then(|private| private.path().ok()),
                    Root::TestFolder => Some(test_folder),
                };
                *state != State::Special
                    && base.is_some_and(|base| {
                        self.state_of(&base.join(path), state.has_digest()).0 == *state
                    })
            }
            Input::Tool(name, identity) => {
                context.toolchain.tool(name).ok().map(|tool| tool.identity) == *identity
            }
            Input::Code(name, code) => context.toolchain.tool(name).is_ok_and(|tool| {
                code.build == tool.identity
                    || context.reuse
                        && context.host.builds.difference(code, &tool, &context.budget).is_none()
            }),
            Input::HostCpu(cpu) => *cpu == *HOST_CPU,
            Input::SearchPath(folders) => context.search_path().eq(folders.iter().cloned()),
            Input::TestFolder(folder) => folder == test_folder,
            Input::PrivateFolder(path) => {
                private.is_some_and(|it| it.path().is_ok_and(|it| it == path))
            }
            Input::ToolsFolder(folder) => *folder == context.toolchain.finder.bin,
            Input::Present(path, then) => {
                matches!(self.state_of(path, false).0, State::File { mode, .. } if mode == *then)
            }
            Input::Umask(umask) => *umask == context.ulimits.umask,
            Input::LimitsAtLeast(needed) => {
                context.ulimits.decisive().iter().zip(needed).all(|(given, needed)| given >= needed)
            }
            Input::LimitsExactly(limits) => *limits == context.ulimits.decisive(),
            Input::Timeout(seconds) => *seconds == context.timeout.as_secs(),
        }
    }

    /// What is at `path` now, and a file's stamp.
    pub(super) fn state_of(&self, path: &Path, with_digest: bool) -> (State, Option<Stamp>) {
        let metadata = match path.symlink_metadata() {
            Ok(metadata) => metadata,
            Err(error) => {
                return (error.raw_os_error().map_or(State::Special, State::Absent), None);
            }
        };
        let state = self.describe(path, &metadata, with_digest).unwrap_or(State::Special);
        (state, metadata.is_file().then(|| Stamp::from(&metadata)))
    }

    fn describe(&self, path: &Path, metadata: &Metadata, with_digest: bool) -> Option<State> {
        let mode = metadata.mode() & 0o7777;
        // These files change with no change to their stamps.
        let is_the_kernels = path.starts_with("/proc") || path.starts_with("/sys");
        if metadata.is_symlink() {
            path.read_link().ok().map(State::Link)
        } else if metadata.is_dir() {
            let digest = if with_digest { Some(digest_of_folder(path)?) } else { None };
            Some(State::Folder { mode, digest })
        } else if !metadata.is_file()
            || is_the_kernels
            || self.private.is_some_and(|private| private.is_unusual(path, metadata))
        {
            None
        } else {
            let digest = || self.context.host.cache.digest(path, metadata.into());
            let digest = with_digest.then(digest).transpose().ok()?;
            Some(State::File { mode, size: metadata.len(), digest })
        }
    }
}

/// Covers each entry's name and kind, which is all that listing a folder tells.
fn digest_of_folder(path: &Path) -> Option<Hash> {
    let entries = path.read_dir().ok()?.map(|entry| {
        let (entry, kind) = entry.and_then(|it| it.file_type().map(|kind| (it, kind))).ok()?;
        Some((entry.file_name(), [kind.is_dir(), kind.is_symlink()].map(u8::from)))
    });
    let mut entries: Vec<_> = entries.collect::<Option<_>>()?;
    entries.sort();
    Some(Key::new("folder").list(entries, |key, (name, kind)| key.text(name).bytes(kind)).finish())
}

impl Input {
    /// The file or folder that it is about.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Input::Path(_, path, _) | Input::Present(path, _) => Some(path),
            _ => None,
        }
    }
}

impl State {
    pub(super) fn has_digest(&self) -> bool {
        matches!(self, State::File { digest: Some(_), .. } | State::Folder { digest: Some(_), .. })
    }

    pub(super) fn is_absent(&self) -> bool {
        matches!(self, State::Absent(_))
    }
}

/// Names the input, for `explain`.
impl fmt::Display for Input {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Input::Path(_, path, _) => write!(out, "{}", Path::new(".").join(path).display()),
            Input::Tool(name, _) | Input::Code(name, _) => out.write_str(name),
            Input::HostCpu(_) => out.write_str("the processor"),
            Input::SearchPath(_) => out.write_str("PATH"),
            Input::TestFolder(_) => out.write_str("the test's folder"),
            Input::PrivateFolder(_) => out.write_str("the private folder's path"),
            Input::ToolsFolder(_) => out.write_str("the tools' folder"),
            Input::Present(path, _) => write!(out, "{}", path.display()),
            Input::Umask(_) => out.write_str("the umask"),
            Input::LimitsAtLeast(_) | Input::LimitsExactly(_) => out.write_str("a ulimit"),
            Input::Timeout(_) => out.write_str("the time limit"),
        }
    }
}

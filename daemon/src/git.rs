//! Tells files that git put on disk from those that the user saved or built.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use bstr::ByteSlice;

use crate::files::{self, Stamp};
use crate::settings::{Environment, search_path};

/// How long to wait for git to write the index.
const INDEX_WAIT: Duration = Duration::from_secs(3);
/// How long to wait for git to store a file that it has just written, as `git am` does.
const OBJECT_WAIT: Duration = Duration::from_millis(300);
const POLL: Duration = Duration::from_millis(20);

/// The nearest work tree around a file.
#[derive(Eq, Ord, PartialEq, PartialOrd)]
struct WorkTree {
    top: PathBuf,
    git_folder: PathBuf,
}

impl WorkTree {
    fn around(path: &Path) -> Option<WorkTree> {
        path.ancestors().skip(1).find_map(|top| {
            let mut git_folder = top.join(".git");
            if !git_folder.is_dir() {
                // A linked work tree or a submodule points to its folder.
                let link = std::fs::read_to_string(git_folder).ok()?;
                git_folder = top.join(link.strip_prefix("gitdir:")?.trim());
            }
            Some(WorkTree { top: top.to_owned(), git_folder })
        })
    }

    /// Git holds this lock while it writes files, and writes the index after the last of them.
    fn lock(&self) -> PathBuf {
        self.git_folder.join("index.lock")
    }

    fn git<S: AsRef<OsStr>>(
        &self,
        arguments: impl IntoIterator<Item = S>,
        environment: &Environment,
    ) -> anyhow::Result<Output> {
        Command::new("git")
            .arg("--literal-pathspecs")
            .args(arguments)
            .current_dir(&self.top)
            .env_clear()
            .envs(environment.get_key_value("HOME"))
            .env("PATH", std::env::join_paths(search_path(environment))?)
            // A partial clone would ask its remote for each object that it lacks.
            .envs([("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", "none")])
            .stdin(Stdio::null())
            .output()
            .context("cannot run git")
    }

    /// What a git command prints. It must succeed.
    fn output<S: AsRef<OsStr>>(
        &self,
        arguments: impl IntoIterator<Item = S>,
        environment: &Environment,
    ) -> anyhow::Result<Vec<u8>> {
        let output = self.git(arguments, environment)?;
        ensure!(output.status.success(), "git says: {}", output.stderr.trim().as_bstr());
        Ok(output.stdout)
    }

    /// Whether some git command has been at work since `stamp`. Taking or releasing the lock
    /// changes the time of the folder that it is in.
    fn was_active_since(&self, stamp: &Stamp) -> bool {
        self.lock().exists()
            || Stamp::of(&self.git_folder)
                .is_some_and(|folder| folder.modified() >= stamp.modified())
    }

    /// Whether the repository has the file's present text as an object.
    fn stores_text_of(&self, path: &Path, environment: &Environment) -> anyhow::Result<bool> {
        let name =
            self.output([OsStr::new("hash-object"), "--".as_ref(), path.as_ref()], environment)?;
        let (arguments, begun) = (["cat-file", "-e", name.trim().to_str()?], Instant::now());
        loop {
            let may_store_it_yet = self.lock().exists() && begun.elapsed() < OBJECT_WAIT;
            let is_stored = self.git(arguments, environment)?.status.success();
            if is_stored || !may_store_it_yet {
                return Ok(is_stored);
            }
            std::thread::sleep(OBJECT_WAIT / 3);
        }
    }

    fn first_tracked(
        &self,
        files: &[PathBuf],
        environment: &Environment,
    ) -> anyhow::Result<Option<PathBuf>> {
        let (lock, begun) = (self.lock(), Instant::now());
        while lock.exists() {
            ensure!(begun.elapsed() < INDEX_WAIT, "git holds {}", lock.display());
            std::thread::sleep(POLL);
        }
        let names = files.iter().filter_map(|file| file.strip_prefix(&self.top).ok());
        let arguments = ["ls-files", "-z", "--"].map(Path::new).into_iter().chain(names);
        let listing = self.output(arguments, environment)?;
        let first = listing.split_once_str("\0");
        Ok(first.map(|(name, _)| self.top.join(OsStr::from_bytes(name))))
    }
}

/// Whether git, rather than the user, made the write with `stamp`: git was at work at the time, and
/// the text is one that it has stored. Blocks, but runs no git for the usual save.
pub fn has_written(path: &Path, stamp: &Stamp, environment: &Environment) -> anyhow::Result<bool> {
    let active = WorkTree::around(path).filter(|tree| tree.was_active_since(stamp));
    active.map_or(Ok(false), |tree| tree.stores_text_of(path, environment))
}

/// One of `files`, or of the files that they link to, that git tracks. Blocks.
pub fn find_tracked<'a>(
    files: impl Iterator<Item = &'a Path>,
    environment: &Environment,
) -> anyhow::Result<Option<PathBuf>> {
    let mut by_tree = BTreeMap::<_, Vec<_>>::new();
    for file in files.flat_map(files::real_paths) {
        if let Some(tree) = WorkTree::around(&file) {
            by_tree.entry(tree).or_default().push(file);
        }
    }
    by_tree
        .iter()
        .find_map(|(tree, files)| tree.first_tracked(files, environment).transpose())
        .transpose()
}

//! Tells files that git put on disk from those that the user saved or built.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use bstr::ByteSlice;

use crate::files::{self, Stamp};
use crate::settings::{Environment, search_path};

const LOCK_PATIENCE: Duration = Duration::from_secs(3);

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

    fn first_tracked(
        &self,
        files: &[PathBuf],
        environment: &Environment,
    ) -> anyhow::Result<Option<PathBuf>> {
        let (lock, begun) = (self.lock(), Instant::now());
        while lock.exists() {
            ensure!(begun.elapsed() < LOCK_PATIENCE, "git holds {}", lock.display());
            std::thread::sleep(Duration::from_millis(20));
        }
        let listing = Command::new("git")
            .args(["--literal-pathspecs", "ls-files", "-z", "--"])
            .args(files.iter().filter_map(|file| file.strip_prefix(&self.top).ok()))
            .current_dir(&self.top)
            .env_clear()
            .envs(environment.get_key_value("HOME"))
            .env("PATH", std::env::join_paths(search_path(environment))?)
            .stdin(Stdio::null())
            .output()
            .context("cannot run git")?;
        ensure!(listing.status.success(), "git says: {}", listing.stderr.trim().as_bstr());
        let first = listing.stdout.split_once_str("\0");
        Ok(first.map(|(name, _)| self.top.join(OsStr::from_bytes(name))))
    }
}

/// Runs no git, so it is quick enough for every save, and errs towards yes.
pub fn may_have_written(path: &Path, stamp: &Stamp) -> bool {
    WorkTree::around(path).is_some_and(|tree| {
        let index = Stamp::of(&tree.git_folder.join("index"));
        tree.lock().exists() || index.is_some_and(|index| index.modified() >= stamp.modified())
    })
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

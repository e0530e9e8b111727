//! Asks git which files have changed, and where a repository starts.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use bstr::ByteSlice;
use mirctl_proto::decode_path;

/// The variables that tie git to one repository. Hooks inherit some, which hold only in the folder
/// that the hook starts in: anywhere else, `GIT_DIR` makes git take that place for the top.
const REPOSITORY_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_PREFIX"];

/// A work tree and the repository that it belongs to.
struct Repository {
    top: PathBuf,
    git_dir: PathBuf,
}

fn git() -> Command {
    let mut command = Command::new("git");
    command.arg("--literal-pathspecs");
    command
}

/// A git command that runs in `folder`, whatever repository the environment names.
fn git_in(folder: &Path) -> Command {
    let mut command = git();
    command.arg("-C").arg(folder);
    REPOSITORY_VARIABLES.iter().for_each(|name| _ = command.env_remove(name));
    command
}

/// What a git command prints, without the last line end.
fn output(command: &mut Command) -> anyhow::Result<Vec<u8>> {
    let output = command.output().context("--changed needs git; install it")?;
    ensure!(
        output.status.success(),
        "git cannot say what changed: {}",
        output.stderr.trim().as_bstr()
    );
    Ok(output.stdout.trim_suffix(b"\n").to_vec())
}

impl Repository {
    fn seen_by(git: impl Fn() -> Command) -> anyhow::Result<Repository> {
        let path = |flag| anyhow::Ok(decode_path(&output(git().args(["rev-parse", flag]))?).into());
        Ok(Repository { top: path("--show-toplevel")?, git_dir: path("--absolute-git-dir")? })
    }

    /// The innermost repository around `folder`. One that only the environment names counts too.
    fn around(folder: &Path) -> anyhow::Result<Repository> {
        let found = Repository::seen_by(|| git_in(folder));
        if std::env::var_os("GIT_DIR").is_none() {
            return found;
        }
        let real_folder = folder.canonicalize().unwrap_or_default();
        let named =
            Repository::seen_by(git).ok().filter(|named| real_folder.starts_with(&named.top));
        match (found, named) {
            // With no `GIT_WORK_TREE`, its top is merely the current folder.
            (Ok(found), Some(named)) if named.top.starts_with(&found.top) => {
                Ok(if std::env::var_os("GIT_WORK_TREE").is_some() { named } else { found })
            }
            (Err(_), Some(named)) => Ok(named),
            (found, _) => found,
        }
    }

    fn git_in(&self, folder: &Path) -> Command {
        let mut command = git_in(folder);
        command.env("GIT_DIR", &self.git_dir).env("GIT_WORK_TREE", &self.top);
        command
    }

    /// The object that `name` stands for, when read in `folder`.
    fn resolve(&self, folder: &Path, name: impl AsRef<OsStr>) -> anyhow::Result<String> {
        let arguments = ["rev-parse", "--verify", "--end-of-options"];
        Ok(String::from_utf8(output(self.git_in(folder).args(arguments).arg(name))?)?)
    }

    fn commit(&self, revision: &str) -> anyhow::Result<String> {
        self.resolve(&self.top, format!("{revision}^{{commit}}"))
    }

    /// The merge base of `revision` and HEAD, or `None` before the first commit.
    fn merge_base(&self, revision: &str) -> anyhow::Result<Option<String>> {
        let commit = match self.commit(revision) {
            Err(_) if revision == "HEAD" => return Ok(None),
            commit => commit.with_context(|| format!("--changed={revision}"))?,
        };
        // A shallow clone may not reach back to the merge base.
        let base = output(self.git_in(&self.top).args(["merge-base", &commit, "HEAD"]));
        Ok(Some(base.map_or(Ok(commit), String::from_utf8)?))
    }

    /// The files that `inner` names in `folder` and that are new since `base` or differ from it.
    fn changed_since(
        &self,
        base: Option<&str>,
        folder: &Path,
        inner: &OsStr,
    ) -> anyhow::Result<Vec<PathBuf>> {
        let list =
            |arguments: &[&str]| output(self.git_in(folder).args(arguments).arg("--").arg(inner));
        let tracked = match base {
            Some(base) => list(&[
                "diff",
                "-z",
                "--name-only",
                "--relative",
                "--no-renames",
                "--ignore-submodules=none",
                "--diff-filter=d",
                base,
            ])?,
            None => list(&["ls-files", "-z"])?,
        };
        let untracked = list(&["ls-files", "-z", "--others", "--exclude-standard"])?;
        let mut files = Vec::new();
        for name in tracked.split_str("\0").filter(|name| !name.is_empty()).map(decode_path) {
            let path = folder.join(name);
            if path.is_symlink() || !path.join(".git").exists() {
                files.push(path);
                continue;
            }
            // A submodule is compared with the commit that `base` records for it.
            let submodule = Repository::seen_by(|| git_in(&path))?;
            let recorded = base.and_then(|base| {
                let entry = [format!("{base}:./").as_ref(), name.as_os_str()].join(OsStr::new(""));
                submodule.commit(&self.resolve(folder, entry).ok()?).ok()
            });
            files.extend(submodule.changed_since(recorded.as_deref(), &path, ".".as_ref())?);
        }
        files.extend(untracked.split_str("\0").map(|name| folder.join(decode_path(name))));
        files.retain(|file| file.is_file());
        Ok(files)
    }
}

/// The top of the work tree around `folder`.
pub fn top_folder(folder: &Path) -> anyhow::Result<PathBuf> {
    Ok(Repository::around(folder)?.top)
}

/// Like [`top_folder`], but in a submodule it is the top of the outermost superproject.
pub fn project_folder(folder: &Path) -> Option<PathBuf> {
    let tops = std::iter::successors(top_folder(folder).ok(), |top| {
        let above = output(git_in(top).args(["rev-parse", "--show-superproject-working-tree"]));
        above.ok().filter(|above| !above.is_empty()).map(|above| decode_path(&above).into())
    });
    tops.last()
}

/// The files at or under `path` that are new, or differ from the merge base with
/// `revision`. Those in submodules count, and those that a walk leaves out do not.
pub fn changed_files(path: &Path, revision: &str) -> anyhow::Result<Vec<PathBuf>> {
    let path = crate::paths::absolute(path)?;
    let (folder, inner) = match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if !path.is_dir() => (folder, name),
        _ => (path.as_path(), OsStr::new(".")),
    };
    let repository = Repository::around(folder)?;
    let base = repository.merge_base(revision)?;
    let mut files = repository.changed_since(base.as_deref(), folder, inner)?;
    files.retain(|file| mirctl_daemon::walk_reaches(&path, file));
    Ok(files)
}

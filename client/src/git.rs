//! Asks git which files have changed.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use bstr::ByteSlice;
use mirctl_proto::decode_path;

fn git<S: AsRef<OsStr>>(
    folder: &Path,
    arguments: impl IntoIterator<Item = S>,
) -> anyhow::Result<Vec<u8>> {
    let mut command = Command::new("git");
    let output = command.arg("--literal-pathspecs").arg("-C").arg(folder).args(arguments).output();
    let output = output.context("--changed needs git; install it")?;
    ensure!(
        output.status.success(),
        "git cannot say what changed: {}",
        output.stderr.trim().as_bstr()
    );
    Ok(output.stdout.strip_suffix(b"\n").unwrap_or(&output.stdout).to_vec())
}

pub fn top_folder(folder: &Path) -> anyhow::Result<PathBuf> {
    Ok(decode_path(&git(folder, ["rev-parse", "--show-toplevel"])?).to_owned())
}

/// The files under `path` that are new, or differ from where `revision` and HEAD parted.
pub fn changed_files(path: &Path, revision: &str) -> anyhow::Result<Vec<PathBuf>> {
    let path = crate::paths::absolute(path)?;
    let (folder, inner) = match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if !path.is_dir() => (folder, name),
        _ => (path.as_path(), OsStr::new(".")),
    };
    let commit = git(
        folder,
        ["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")],
    );
    let commit = String::from_utf8(commit.with_context(|| format!("--changed={revision}"))?)?;
    // A shallow clone may not reach back to where they parted.
    let base =
        git(folder, ["merge-base", &commit, "HEAD"]).map_or(Ok(commit), String::from_utf8)?;
    let list = |arguments: &[&str]| {
        git(folder, arguments.iter().map(OsStr::new).chain(["--".as_ref(), inner]))
    };
    let mut names = list(&[
        "diff",
        "-z",
        "--name-only",
        "--relative",
        "--no-renames",
        "--diff-filter=d",
        &base,
    ])?;
    names.extend(list(&["ls-files", "-z", "--others", "--exclude-standard"])?);
    let files = names.split_str("\0").map(|name| folder.join(decode_path(name)));
    Ok(files.filter(|file| file.is_file()).collect())
}

//! Tells a file that git wrote from one that the user saved, without running git.

use std::path::{Path, PathBuf};

use crate::files::Stamp;

/// Git holds `index.lock` while it writes files, and writes the index after the last of them.
pub fn may_have_written(path: &Path, stamp: &Stamp) -> bool {
    let Some(git) = path.ancestors().skip(1).find_map(git_folder) else { return false };
    git.join("index.lock").exists()
        || Stamp::of(&git.join("index")).is_some_and(|index| index.modified() >= stamp.modified())
}

fn git_folder(top: &Path) -> Option<PathBuf> {
    let entry = top.join(".git");
    if entry.is_dir() {
        return Some(entry);
    }
    // A linked work tree or a submodule points to its folder.
    Some(top.join(std::fs::read_to_string(entry).ok()?.strip_prefix("gitdir:")?.trim()))
}

//! `--format github`: workflow commands that GitHub Actions shows on the changed lines.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use mirctl_proto::{FileStatus, Report, decode_path};

use super::printable;
use crate::git;
use crate::paths::Namer;

thread_local! {
    /// Each folder's path from the top of its repository. Finding one takes several git commands.
    static FOLDERS: RefCell<HashMap<PathBuf, Option<PathBuf>>> = RefCell::default();
}

/// The path by which GitHub knows a file, unless it is in no repository.
fn path_in_repository(path: &Path) -> Option<PathBuf> {
    let (folder, name) = (path.parent()?, path.file_name()?);
    let find = || {
        let top = git::project_folder(folder)?;
        Some(folder.canonicalize().ok()?.strip_prefix(top).ok()?.to_owned())
    };
    FOLDERS.with_borrow_mut(|folders| {
        Some(folders.entry(folder.to_owned()).or_insert_with(find).as_ref()?.join(name))
    })
}

/// One workflow command for each thing that is said of a file.
pub fn annotations(report: &Report) -> String {
    let is_stale = report.status() == FileStatus::Stale;
    if report.status() == FileStatus::Unsupported || !is_stale && report.diagnostics.is_empty() {
        return String::new();
    }
    let name = path_in_repository(decode_path(&report.path))
        .unwrap_or_else(|| Namer::like(&[]).name(&report.path).to_owned());
    let escape = |text: &str| printable(text).replace('%', "%25").replace('\n', "%0A");
    let file = escape(&name.to_string_lossy()).replace(':', "%3A").replace(',', "%2C");
    let annotate = |is_error, line: Option<u32>, message: &str| {
        let (level, line) = (if is_error { "error" } else { "warning" }, line.unwrap_or(1));
        format!("::{level} file={file},line={line},title=mirctl::{}\n", escape(message))
    };
    let stale = is_stale.then(|| {
        let command = format!("mirctl update {}", mirctl_daemon::quote(&name));
        annotate(true, report.first_stale_line, &format!("its checks are stale; run `{command}`"))
    });
    let others =
        report.diagnostics.iter().map(|found| annotate(found.is_error, found.line, &found.message));
    stale.into_iter().chain(others).collect()
}

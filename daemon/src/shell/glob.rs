//! Expands `*` and `?` in a word, as lit does.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use glob::Pattern;
use mirctl_launch::Access;

use super::Shell;
use crate::run::RunError;

impl Shell<'_> {
    /// The paths that match, in order. Each folder that is searched becomes an input of the test.
    pub(super) fn glob(&mut self, pattern: &Path) -> Result<Vec<OsString>, RunError> {
        let cwd = self.cwd.on_disk(&self.private)?;
        let mut found = vec![PathBuf::new()];
        for part in pattern {
            let Some(wildcards) = wildcards_in(part) else {
                found.iter_mut().for_each(|path| path.push(part));
                continue;
            };
            for folder in std::mem::take(&mut found) {
                self.depend_on(Access::List, &cwd.join(&folder))?;
                let entries = cwd.join(&folder).read_dir().into_iter().flatten().flatten();
                let names = entries.map(|entry| entry.file_name()).filter(|name| {
                    (!is_hidden(name) || is_hidden(part))
                        && wildcards.matches(&name.to_string_lossy())
                });
                found.extend(names.map(|name| folder.join(name)));
            }
        }
        for path in &found {
            self.depend_on(Access::Inspect, &cwd.join(path))?;
        }
        found.retain(|path| cwd.join(path).symlink_metadata().is_ok());
        found.sort();
        Ok(found.into_iter().map(PathBuf::into_os_string).collect())
    }
}

/// As in lit, `**` is no more than `*`.
fn wildcards_in(part: &OsStr) -> Option<Pattern> {
    let mut text: Vec<char> = part.to_string_lossy().chars().collect();
    text.dedup_by(|this, previous| *this == '*' && *previous == '*');
    let text = String::from_iter(text);
    text.contains(['*', '?', '[']).then(|| Pattern::new(&text).ok())?
}

fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

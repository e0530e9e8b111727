//! Paths on their way to the daemon, and back to the user.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Context;
use bstr::ByteSlice;
use mirctl_proto::{decode_path, encode_path};

/// Makes a path absolute and resolves its `..`. Other symbolic links stay as the user named them.
pub fn absolute(path: &Path) -> anyhow::Result<PathBuf> {
    // A command may name thousands of files.
    static CWD: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::current_dir().ok());
    let from_cwd = CWD.as_ref().filter(|_| !path.is_empty()).map(|cwd| cwd.join(path));
    let whole = from_cwd
        .map_or_else(|| std::path::absolute(path), Ok)
        .with_context(|| format!("`{}` is not a usable path", path.display()))?;
    let climbs = whole
        .ancestors()
        .find(|above| above.components().next_back() == Some(Component::ParentDir));
    let resolved = climbs
        .and_then(|above| Some(above.canonicalize().ok()?.join(whole.strip_prefix(above).ok()?)));
    Ok(resolved.unwrap_or(whole).components().collect())
}

pub fn encode(paths: &[PathBuf]) -> anyhow::Result<Vec<Vec<u8>>> {
    paths.iter().map(|path| Ok(encode_path(&absolute(path)?))).collect()
}

/// Replaces each `@FILE` with the paths that it lists. No path at all means the current folder.
pub fn expand(arguments: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let mut paths = Vec::from_iter(arguments.is_empty().then(|| PathBuf::from(".")));
    for argument in arguments {
        let Some(list) =
            argument.as_os_str().as_bytes().strip_prefix(b"@").filter(|_| !argument.exists())
        else {
            paths.push(argument.clone());
            continue;
        };
        let list = Path::new(OsStr::from_bytes(list));
        let text = std::fs::read(list)
            .with_context(|| format!("{}: cannot read this list", list.display()))?;
        let lines = mirctl_checks::without_byte_order_mark(&text).lines().map(<[u8]>::trim_ascii);
        paths
            .extend(lines.filter(|line| !line.is_empty()).map(|line| decode_path(line).to_owned()));
    }
    Ok(paths)
}

/// Shows paths in the way that the user gave them: absolute, or from the current folder.
pub struct Namer {
    cwd: Option<PathBuf>,
}

impl Namer {
    pub fn like(given: &[PathBuf]) -> Namer {
        Namer {
            cwd: std::env::current_dir()
                .ok()
                .filter(|_| given.iter().all(|path| path.is_relative())),
        }
    }

    pub fn name<'a>(&self, encoded: &'a [u8]) -> &'a Path {
        let path = decode_path(encoded);
        let inner = self.cwd.as_ref().and_then(|cwd| path.strip_prefix(cwd).ok());
        inner.map_or(path, |inner| if inner.is_empty() { Path::new(".") } else { inner })
    }

    /// Puts the name in place of the daemon's own spelling, at the start of a message's lines.
    pub fn rename_in(&self, message: &str, encoded: &[u8]) -> String {
        let line_start = |path: &Path| format!("\n  {}:", path.display());
        message.replace(&line_start(decode_path(encoded)), &line_start(self.name(encoded)))
    }
}

//! Runs the checkout's lit configuration, and observes what it touches.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, anyhow};
use bstr::ByteSlice;
use serde::Deserialize;

use crate::files;
use crate::run::{Context, Input, PrivateFolder, observe_program};
use crate::settings::{find_program, search_path};

const SCRIPT: &str = include_str!("query.py");
/// Python's own library and the programs' libraries. Checking them would slow every request.
const SYSTEM_FOLDERS: [&str; 5] = ["/etc", "/lib", "/lib64", "/usr/lib", "/usr/share"];

#[derive(Deserialize)]
pub struct Answer {
    /// Each distinct configuration, as JSON.
    pub configs: Vec<String>,
    /// For each folder, the index of its configuration, or why it has none.
    pub folders: Vec<Result<usize, String>>,
}

/// Asks about the folders that have these chains of `lit.local.cfg` files. Also gives what the
/// answer rests on, even if it is an error. Blocks.
pub fn ask(
    context: &Context,
    lit: &Path,
    site_config: &Path,
    chains: &[Vec<PathBuf>],
) -> anyhow::Result<(Result<Answer, String>, Vec<Input>)> {
    let python = find_program("python3", search_path(&context.settings.environment))
        .context("there is no python3 on PATH")?;
    let private = PrivateFolder::new(context.host.scratch.clone());
    let answer = private.path()?.join("answer.json");
    let question = serde_json::to_vec(&serde_json::json!({
        "lit": lit.to_str(),
        "site_config": site_config.to_str(),
        "tools_mark": mirctl_runline::TOOLS,
        "chains": serde_json::to_value(chains)?,
        "answer": answer.to_str(),
    }))?;
    let (said, mut inputs) =
        observe_program(context, &private, &python, &["-B", "-c", SCRIPT], &question)?;
    // The keys hold the local configurations' bytes.
    let is_checked = |path: &Path| {
        !SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
            && !path.ancestors().any(is_python_library)
            && !path.ends_with(super::LOCAL_CONFIG)
    };
    inputs.retain(|input| input.path().is_none_or(is_checked));
    let answer = files::read(&answer).map_err(|_| {
        anyhow!("{}", said.lines().rfind(|line| !line.is_empty()).unwrap_or_default().as_bstr())
    });
    let answer = answer.and_then(|file| Ok(serde_json::from_slice(&file.bytes)?));
    Ok((answer.map_err(|error| error.to_string()), inputs))
}

/// Whether the folder is one such as `lib/python3.11`.
fn is_python_library(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"python3"))
        && folder.parent().is_some_and(|parent| parent.ends_with("lib"))
}

//! A tool's identity is its content, and that of the shared libraries it loads.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};
use blake3::Hash;
use mirctl_probe::Program;
use mirctl_store::Table;
use parking_lot::Mutex;

use crate::git;
use crate::key::Key;
use crate::request::{Request, Trust};

const MAX_REMEMBERED: usize = 1_000;

pub struct Tool {
    pub program: Arc<Program>,
    /// Holds no path, so it is the same wherever the tool is installed.
    pub identity: Hash,
}

#[derive(Default)]
pub struct Tools {
    known: Mutex<HashMap<Hash, Arc<Tool>>>,
}

impl Request {
    /// Identifies a program, or a plug-in of the program `host`.
    pub fn identify(&self, path: &Path, host: Option<&Tool>) -> anyhow::Result<Arc<Tool>> {
        let (tools, library_path) = (&self.engine.tools, self.settings.library_path());
        let key = Key::new("tool").text(path).list(library_path, Key::text).finish();
        let known = tools.known.lock().get(&key).cloned();
        if let Some(tool) =
            known.filter(|tool| tool.program.is_current() && tool.program.is_search_unchanged())
        {
            return Ok(tool);
        }
        let tool = tokio::task::block_in_place(|| self.inspect(path, host))
            .with_context(|| format!("cannot use {}", path.display()))?;
        let tool = Arc::new(tool);
        let mut known = tools.known.lock();
        if known.len() >= MAX_REMEMBERED {
            known.clear();
        }
        known.insert(key, tool.clone());
        Ok(tool)
    }

    fn inspect(&self, path: &Path, host: Option<&Tool>) -> anyhow::Result<Tool> {
        // Inspecting runs whatever loader the program names.
        self.admit(&[path])?;
        let library_path = self.settings.library_path();
        let program = match host {
            Some(host) => host.program.inspect_plugin(path, library_path)?,
            None => Program::inspect(path, library_path)?,
        };
        let digests = self.admit(&Vec::from_iter(program.files()))?;
        let identity = digests.iter().fold(Key::new("identity"), Key::hash).finish();
        Ok(Tool { program: program.into(), identity })
    }

    /// Hashes files of code. Some of it runs before any confinement, and git overwrites ignored
    /// files in silence, so bytes that git tracks are refused until the user has run tests with them.
    fn admit(&self, files: &[&Path]) -> anyhow::Result<Vec<Hash>> {
        const ADVICE: &str = "if you trust it, run `mirctl check` on a test once";
        let (mut digests, mut unseen) = (Vec::new(), Vec::new());
        for &file in files {
            let digest = self.engine.digest(file).with_context(|| file.display().to_string())?;
            let mark = Key::new("admitted").hash(&digest).finish();
            if self.engine.load::<()>(Table::Digests, &mark).is_none() {
                unseen.push((file, mark));
            }
            digests.push(digest);
        }
        if self.trust != Trust::Typed {
            let files = unseen.iter().map(|(file, _)| *file);
            match git::find_tracked(files, &self.settings.environment) {
                Ok(None) => {}
                Ok(Some(file)) => {
                    bail!("{} came from git, not from a build; {ADVICE}", file.display())
                }
                Err(why) => bail!("it may have come from git ({why:#}); {ADVICE}"),
            }
        }
        unseen.iter().for_each(|(_, mark)| self.engine.save(Table::Digests, mark, &()));
        Ok(digests)
    }
}

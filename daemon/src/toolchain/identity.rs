//! A tool's identity is its content, and that of the shared libraries it loads.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use blake3::Hash;
use mirctl_probe::Program;
use parking_lot::Mutex;

use crate::engine::Engine;
use crate::key::Key;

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

impl Engine {
    /// Identifies a program, or a plug-in of the program `host`.
    pub fn identify(
        &self,
        path: &Path,
        library_path: Option<&str>,
        host: Option<&Tool>,
    ) -> anyhow::Result<Arc<Tool>> {
        let key = Key::new("tool").text(path).list(library_path, Key::text).finish();
        let known = self.tools.known.lock().get(&key).cloned();
        if let Some(tool) =
            known.filter(|tool| tool.program.is_current() && tool.program.is_search_unchanged())
        {
            return Ok(tool);
        }
        let tool = self
            .inspect(path, library_path, host)
            .with_context(|| format!("cannot use {}", path.display()))?;
        let tool = Arc::new(tool);
        let mut known = self.tools.known.lock();
        if known.len() >= MAX_REMEMBERED {
            known.clear();
        }
        known.insert(key, tool.clone());
        Ok(tool)
    }

    fn inspect(
        &self,
        path: &Path,
        library_path: Option<&str>,
        host: Option<&Tool>,
    ) -> anyhow::Result<Tool> {
        // Hashing first waits for a linker that is just finishing.
        self.digest(path)?;
        let program = match host {
            Some(host) => host.program.inspect_plugin(path, library_path)?,
            None => Program::inspect(path, library_path)?,
        };
        let mut identity = Key::new("identity");
        for file in program.files() {
            identity =
                identity.hash(&self.digest(file).with_context(|| file.display().to_string())?);
        }
        Ok(Tool { program: program.into(), identity: identity.finish() })
    }
}

//! A tool's identity is its content, and that of the shared libraries it loads.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use blake3::Hash;
use mirctl_launch::Launcher;
use mirctl_probe::Program;
use mirctl_store::Table;

use crate::cache::Cache;
use crate::files::Scratch;
use crate::git;
use crate::key::Key;
use crate::settings::{Policy, Settings};

const MAX_REMEMBERED: usize = 1_000;
/// How many builds of the tool at one path are remembered, the present one among them.
const MAX_BUILDS: usize = 16;

#[derive(Clone)]
pub struct Tool {
    pub program: Arc<Program>,
    /// The executable's path, with no symbolic link in it.
    pub real_path: PathBuf,
    /// Holds no path, so it is the same wherever the tool is installed.
    pub identity: Hash,
    /// The other identities that the tool at this path has been seen with, newest first.
    pub earlier: Vec<Hash>,
    /// It stands for an earlier build, so `program` is not what `identity` identifies.
    pub is_gone: bool,
}

impl Tool {
    /// The build that was at its path `builds_back` builds ago, from 1. Its files are gone, so it is
    /// only for looking results up and must never be run.
    pub(super) fn earlier_build(&self, builds_back: usize) -> Option<Tool> {
        let identity = *self.earlier.get(builds_back.checked_sub(1)?)?;
        Some(Tool { identity, earlier: Vec::new(), is_gone: true, ..self.clone() })
    }

    /// Whether a new run would still execute the same files.
    pub fn is_current(&self) -> bool {
        self.program.is_current() && self.program.is_search_unchanged()
    }
}

/// Identifies tools, and remembers them between requests.
pub struct Tools {
    pub(super) cache: Arc<Cache>,
    pub(super) launcher: Arc<Launcher>,
    pub(super) scratch: Arc<Scratch>,
    known: quick_cache::sync::Cache<Hash, Arc<Tool>>,
}

impl Tools {
    pub fn new(cache: Arc<Cache>, launcher: Arc<Launcher>, scratch: Arc<Scratch>) -> Tools {
        Tools { cache, launcher, scratch, known: quick_cache::sync::Cache::new(MAX_REMEMBERED) }
    }

    /// Blocks.
    pub(super) fn identify(
        &self,
        path: &Path,
        settings: &Settings,
        policy: Policy,
    ) -> anyhow::Result<Arc<Tool>> {
        let key = Key::new("tool").text(path).list(settings.library_path(), Key::text).finish();
        if let Some(tool) = self.known.get(&key).filter(|tool| tool.is_current()) {
            return Ok(tool);
        }
        let inspect = || {
            // Inspecting runs whatever loader the program names.
            self.hash_if_trusted(&[path], settings, policy)?;
            let program = Program::inspect(path, settings.library_path())?;
            let digests =
                self.hash_if_trusted(&Vec::from_iter(program.files()), settings, policy)?;
            let identity = digests.iter().fold(Key::new("identity"), Key::hash).finish();
            let real_path = path.canonicalize()?;
            let earlier = self.note_build(path, identity);
            anyhow::Ok(Tool {
                program: program.into(),
                real_path,
                identity,
                earlier,
                is_gone: false,
            })
        };
        let tool = Arc::new(inspect().with_context(|| format!("cannot use {}", path.display()))?);
        self.known.insert(key, tool.clone());
        Ok(tool)
    }

    /// Records that the tool at `path` now has this identity, and gives its earlier ones.
    fn note_build(&self, path: &Path, identity: Hash) -> Vec<Hash> {
        let key = Key::new("builds").text(path).finish();
        let mut builds: Vec<Hash> = self.cache.load(Table::Digests, &key).unwrap_or_default();
        if builds.first() != Some(&identity) {
            builds.retain(|build| *build != identity);
            builds.insert(0, identity);
            builds.truncate(MAX_BUILDS);
            self.cache.save(Table::Digests, &key, &builds);
        }
        builds.split_off(1)
    }

    /// Hashes files of code, and marks them as trusted. Some of that code runs before any
    /// confinement, and a git checkout can overwrite a build folder. So bytes that git tracks are
    /// refused until the user has run tests with them.
    fn hash_if_trusted(
        &self,
        files: &[&Path],
        settings: &Settings,
        policy: Policy,
    ) -> anyhow::Result<Vec<Hash>> {
        const ADVICE: &str = "if you trust it, run `mirctl check` on a test once";
        let (mut digests, mut untrusted) = (Vec::new(), Vec::new());
        for &file in files {
            let digest =
                self.cache.digest_of_code(file).with_context(|| file.display().to_string())?;
            let mark = Key::new("admitted").hash(&digest).finish();
            if self.cache.load::<()>(Table::Digests, &mark).is_none() {
                untrusted.push((file, mark));
            }
            digests.push(digest);
        }
        if policy.confines() {
            let files = untrusted.iter().map(|(file, _)| *file);
            match git::find_tracked(files, &settings.environment) {
                Ok(None) => {}
                Ok(Some(file)) => {
                    bail!("{} came from git, not from a build; {ADVICE}", file.display())
                }
                Err(why) => bail!("it may have come from git ({why:#}); {ADVICE}"),
            }
        }
        untrusted.iter().for_each(|(_, mark)| self.cache.save(Table::Digests, mark, &()));
        Ok(digests)
    }
}

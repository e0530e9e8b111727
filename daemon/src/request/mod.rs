//! One command's view of the world: its settings, and the folders and toolchains as it found them.

mod config;
mod folder;
mod settings;
mod surroundings;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use foldhash::HashMap;
use parking_lot::Mutex;

pub use self::config::Config;
pub use self::folder::{Folder, LOCAL_RULES_FEATURE};
pub use self::settings::{Environment, RemoteSettings, Settings, is_passed_to_tools, search_path};
use self::surroundings::{Project, Scout, Surroundings};
use crate::engine::{CORES, Engine};
use crate::exec::{Quota, Remotes};
use crate::toolchain::{Location, Origin, Toolchain, locate};

/// Who asked, which decides what may run.
#[derive(Clone, Copy, PartialEq)]
pub enum Trust {
    /// The user typed the command, so RUN lines may do anything.
    Typed,
    /// The user typed a command that may choose the tools, but runs no RUN line freely.
    Looking,
    /// A watch or an editor, acting on files that the user may never have read.
    Confined,
}

pub struct Request {
    pub engine: Arc<Engine>,
    pub settings: Arc<Settings>,
    pub trust: Trust,
    pub quota: Arc<Quota>,
    pub remotes: Remotes,
    pub tool_time: Mutex<Duration>,
    found: Mutex<Found>,
}

#[derive(Default)]
struct Found {
    scout: Scout,
    projects: HashMap<Project, (Config, Arc<Toolchain>)>,
    folders: HashMap<Arc<Surroundings>, Arc<Folder>>,
}

impl Request {
    pub fn new(
        engine: Arc<Engine>,
        mut settings: Settings,
        trust: Trust,
    ) -> anyhow::Result<Arc<Request>> {
        if let Some(name) = &settings.generator {
            mirctl_checks::check_generator_name(name).map_err(anyhow::Error::msg)?;
        }
        if trust != Trust::Typed {
            settings.remote = RemoteSettings::default();
        }
        Ok(Arc::new(Request {
            engine,
            trust,
            quota: Quota::new(settings.jobs.unwrap_or(*CORES)),
            remotes: Remotes::new(settings.remote.clone())?,
            settings: Arc::new(settings),
            tool_time: Mutex::default(),
            found: Mutex::default(),
        }))
    }

    /// Blocks the first time, to read settings and identify tools.
    pub fn folder(&self, path: &Path) -> anyhow::Result<Arc<Folder>> {
        let Found { scout, projects, folders } = &mut *self.found.lock();
        let surroundings = scout.look(path);
        if let Some(folder) = folders.get(&surroundings) {
            return Ok(folder.clone());
        }
        let Surroundings { project, local_configs } = &*surroundings;
        if !projects.contains_key(project) {
            let config =
                project.config.as_deref().map(Config::load).transpose()?.unwrap_or_default();
            let location = locate(&self.settings, &config, project.checkout.as_deref())?;
            projects.insert(project.clone(), (config, self.open_toolchain(&location)?));
        }
        let (config, toolchain) = &projects[project];
        let shared_cache = match self.trust {
            Trust::Typed => self.remotes.cache(config)?,
            Trust::Looking | Trust::Confined => None,
        };
        let (build, toolchain) = (&self.engine.build, toolchain.clone());
        let folder =
            Folder::new(local_configs, build, &self.settings, config, toolchain, shared_cache);
        Ok(folders.entry(surroundings).or_insert(Arc::new(folder)).clone())
    }

    pub fn folder_of(&self, test: &Path) -> anyhow::Result<Arc<Folder>> {
        self.folder(test.parent().unwrap_or(test))
    }

    fn open_toolchain(&self, location: &Location) -> anyhow::Result<Arc<Toolchain>> {
        let Engine { registry, scratch, .. } = &*self.engine;
        if self.trust == Trust::Confined
            && location.origin == Origin::Checkout
            && !registry.contains(&location.bin)
        {
            bail!(
                "the checkout names the tools in {}, which you have not used yet; run `mirctl check` on a test once",
                location.bin.display()
            );
        }
        let toolchain = Toolchain::open(self, location)?;
        if self.trust != Trust::Confined {
            registry.add(scratch, &location.bin);
        }
        Ok(Arc::new(toolchain))
    }

    /// Makes the request look at its tools afresh, after one was replaced under it.
    pub fn forget_tools(&self) {
        *self.found.lock() = Found::default();
    }

    pub fn toolchains(&self) -> BTreeSet<String> {
        self.found.lock().projects.values().map(|(_, toolchain)| toolchain.describe()).collect()
    }
}

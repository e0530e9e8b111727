//! One command's view of the world: its settings, and the folders and toolchains as it found them.

mod config_finder;
mod folder;
mod neighbours;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use foldhash::HashMap;
use parking_lot::Mutex;

use self::config_finder::{ConfigFinder, FolderConfigs, Project};
pub use self::folder::Folder;
use crate::engine::Engine;
use crate::lit_config::Suite;
use crate::reuse::Budget;
use crate::run::{Context, Remotes};
use crate::schedule::{Activity, CORES, Quota};
use crate::script::Scripts;
use crate::settings::{Config, Policy, RemoteSettings, Settings};
use crate::toolchain::{ChosenBy, Location, Toolchain, locate};

const DEFAULT_TIMEOUT_SECONDS: u64 = 30 * 60;

pub struct Request {
    pub engine: Arc<Engine>,
    pub settings: Arc<Settings>,
    pub policy: Policy,
    pub quota: Arc<Quota>,
    pub activity: Arc<Activity>,
    pub budget: Arc<Budget>,
    pub remotes: Remotes,
    opened: Mutex<Opened>,
}

/// What the request has read so far.
#[derive(Default)]
struct Opened {
    finder: ConfigFinder,
    projects: HashMap<Project, (Config, Arc<Context>)>,
    /// By checkout.
    scripts: HashMap<PathBuf, Arc<Scripts>>,
    folders: HashMap<Arc<FolderConfigs>, Arc<Folder>>,
    /// By their folders and tools. `None` where the build has no site configuration.
    suites: HashMap<(PathBuf, PathBuf), Option<Suite>>,
    /// Why some lit configuration could not be used.
    lit_problem: Option<String>,
    /// A tool that was replaced after some test may have been finished with it.
    replaced_tool: Option<PathBuf>,
}

impl Request {
    pub fn new(
        engine: Arc<Engine>,
        mut settings: Settings,
        policy: Policy,
    ) -> anyhow::Result<Arc<Request>> {
        if let Some(name) = &settings.generator {
            mirctl_checks::check_generator_name(name).map_err(anyhow::Error::msg)?;
        }
        if policy.confines() {
            settings.remote = RemoteSettings::default();
        }
        Ok(Arc::new(Request {
            engine,
            policy,
            quota: Quota::new(settings.jobs.unwrap_or(*CORES)),
            activity: Arc::default(),
            budget: Arc::default(),
            remotes: Remotes::new(settings.remote.clone())?,
            settings: Arc::new(settings),
            opened: Mutex::default(),
        }))
    }

    /// Blocks the first time, to read settings and identify tools.
    pub fn folder(&self, path: &Path) -> anyhow::Result<Arc<Folder>> {
        let Opened { finder, projects, scripts, folders, suites, lit_problem, .. } =
            &mut *self.opened.lock();
        let configs = finder.find(path);
        if let Some(folder) = folders.get(&configs) {
            return Ok(folder.clone());
        }
        let FolderConfigs { project, suite, local_configs } = &*configs;
        if !projects.contains_key(project) {
            let config =
                project.config.as_deref().map(Config::load).transpose()?.unwrap_or_default();
            let location = locate(&self.settings, &config, project.checkout.as_deref())?;
            let context = self.open_context(&location, &config)?;
            projects.insert(project.clone(), (config, Arc::new(context)));
        }
        let (config, context) = &projects[project];
        let suite = suite.as_ref().and_then(|root| {
            let key = (root.clone(), context.toolchain.finder.bin.clone());
            suites.entry(key).or_insert_with(|| Suite::open(root, context)).as_mut()
        });
        let lit = suite.map(|it| it.config(local_configs, self.policy, &self.engine.lit_configs));
        let lit = lit.transpose().unwrap_or_else(|why| {
            lit_problem.get_or_insert(format!("{why:#}"));
            None
        });
        let Engine { build, interpreters, .. } = &*self.engine;
        let scripts = project.checkout.as_ref().map(|checkout| {
            let find = || Scripts::of(checkout, self.engine.cache(), build, interpreters).into();
            scripts.entry(checkout.clone()).or_insert_with(find).clone()
        });
        let folder = Folder::new(local_configs, lit, build, config, context.clone(), scripts);
        Ok(folders.entry(configs).or_insert(Arc::new(folder)).clone())
    }

    pub fn folder_of(&self, test: &Path) -> anyhow::Result<Arc<Folder>> {
        self.folder(test.parent().unwrap_or(test))
    }

    /// The name by which lit knows a test, such as `CodeGen/X86/a.ll`. Outside a suite, it is the
    /// path from the caller's folder. Blocks.
    pub fn name_of(&self, test: &Path) -> PathBuf {
        let in_suite = self.opened.lock().finder.path_in_suite(test);
        in_suite.unwrap_or_else(|| self.settings.relative_path(test).to_owned())
    }

    fn open_context(&self, location: &Location, config: &Config) -> anyhow::Result<Context> {
        let Request { engine, settings, policy, .. } = self;
        if *policy == Policy::Unattended
            && location.chosen_by == ChosenBy::Checkout
            && !engine.registry.contains(&location.bin)
        {
            bail!(
                "the checkout names the tools in {}, which you have not used yet; run `mirctl check` on a test once",
                location.bin.display()
            );
        }
        let toolchain = Toolchain::open(engine.tools.clone(), location, settings.clone(), *policy)?;
        if *policy != Policy::Unattended {
            engine.registry.add(&engine.host.scratch, &location.bin);
        }
        let seconds =
            settings.timeout_seconds.or(config.timeout).unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        Ok(Context {
            host: engine.host.clone(),
            toolchain: toolchain.into(),
            settings: settings.clone(),
            ulimits: settings.ulimits(),
            fork_server: settings.fork_server.or(config.fork_server).unwrap_or(true),
            reuse: settings.reuse.or(config.reuse).unwrap_or(true),
            budget: self.budget.clone(),
            timeout: Duration::from_secs(seconds.min(u32::MAX.into())),
            quota: self.quota.clone(),
            activity: self.activity.clone(),
            shared_cache: if policy.confines() { None } else { self.remotes.cache(config)? },
            workers: self.remotes.workers.clone(),
        })
    }

    /// If a tool that the request has used has changed on disk, makes it look at its tools afresh.
    pub fn refresh_tools(&self) {
        let mut opened = self.opened.lock();
        let replaced = opened.projects.values().find_map(|(_, it)| it.toolchain.replaced_tool());
        if replaced.is_some() {
            *opened = Opened { replaced_tool: replaced, ..Opened::default() };
        }
    }

    /// A tool that has been replaced since the last call, so that some results are of its old build.
    pub fn take_replaced_tool(&self) -> Option<PathBuf> {
        self.refresh_tools();
        self.opened.lock().replaced_tool.take()
    }

    /// A warning if some test's verdict may differ from lit's.
    pub fn lit_warning(&self) -> Option<String> {
        let why = self.opened.lock().lit_problem.clone()?;
        Some(format!("the build's lit configuration was not used: {why}"))
    }

    pub fn toolchains(&self) -> BTreeSet<String> {
        self.opened.lock().projects.values().map(|(_, it)| it.toolchain.describe()).collect()
    }
}

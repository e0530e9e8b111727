//! The state that all requests share.

use std::sync::Arc;

use mirctl_store::Store;
use tokio::sync::watch;

use crate::cache::Cache;
use crate::files::Scratch;
use crate::home::Home;
use crate::lit_config::LitConfigs;
use crate::run::Host;
use crate::script::Interpreters;
use crate::toolchain::{Registry, Tools};
use crate::verdict::Memory;

pub struct Engine {
    pub home: Home,
    /// Identifies this build of mirctl, and so its generators.
    pub build: String,
    pub host: Arc<Host>,
    pub tools: Arc<Tools>,
    pub interpreters: Arc<Interpreters>,
    pub registry: Registry,
    pub lit_configs: LitConfigs,
    pub memory: Memory,
    /// Signalled whenever what a watch would report may have changed.
    pub status_changed: watch::Sender<()>,
}

impl Engine {
    pub fn open(home: Home, build: String, cache_bytes: u64) -> Engine {
        let cache = Cache::new(Store::open(&home.store(), cache_bytes));
        let host = Host::new(cache, Scratch::open(home.scratch()));
        Engine {
            tools: Tools::new(host.cache.clone(), host.launcher.clone(), host.scratch.clone())
                .into(),
            host: host.into(),
            interpreters: Arc::default(),
            registry: Registry::load(home.toolchains()),
            lit_configs: LitConfigs::default(),
            memory: Memory::default(),
            status_changed: watch::Sender::new(()),
            home,
            build,
        }
    }

    pub fn cache(&self) -> &Cache {
        &self.host.cache
    }
}

//! What a run needs beyond its own command.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use mirctl_launch::{Launcher, Ulimits};

use super::remote::{RemoteWorkers, SharedCache};
use crate::cache::Cache;
use crate::files::Scratch;
use crate::reuse::{Budget, Builds};
use crate::schedule::{Activity, CORES, Flights, Pool, Quota};
use crate::settings::{Settings, search_path};
use crate::toolchain::Toolchain;

/// What all runs on this machine share.
pub struct Host {
    pub cache: Arc<Cache>,
    pub builds: Builds,
    pub launcher: Arc<Launcher>,
    pub scratch: Arc<Scratch>,
    pub pool: Pool,
    pub(super) flights: Flights,
}

impl Host {
    pub fn new(cache: Cache, scratch: Scratch) -> Host {
        let cache = Arc::new(cache);
        Host {
            builds: Builds::new(cache.clone()),
            cache,
            launcher: Arc::default(),
            scratch: scratch.into(),
            pool: Pool::new(*CORES),
            flights: Flights::default(),
        }
    }
}

/// What the runs of one folder's tests share, within one request.
#[derive(Clone)]
pub struct Context {
    pub host: Arc<Host>,
    pub toolchain: Arc<Toolchain>,
    pub settings: Arc<Settings>,
    pub ulimits: Ulimits,
    pub fork_server: bool,
    /// Whether runs record the code that they execute, and outlast a relink that leaves it alone.
    pub reuse: bool,
    pub budget: Arc<Budget>,
    pub timeout: Duration,
    pub quota: Arc<Quota>,
    pub activity: Arc<Activity>,
    pub shared_cache: Option<Arc<SharedCache>>,
    pub workers: Option<Arc<RemoteWorkers>>,
}

impl Context {
    pub fn is_uploading(&self) -> bool {
        self.shared_cache.as_ref().is_some_and(|cache| cache.is_uploading)
    }

    /// The folders of the PATH that tools get: the build's first, as under lit.
    pub(super) fn search_path(&self) -> impl Iterator<Item = PathBuf> {
        let own = [self.toolchain.finder.bin.clone()];
        own.into_iter().chain(search_path(&self.settings.environment))
    }
}

//! The state that all requests share.

use std::num::NonZero;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use mirctl_launch::Launcher;
use mirctl_store::{Store, Table};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, watch};

use crate::Home;
use crate::exec::{Flights, Pool};
use crate::files::{Digests, Scratch};
use crate::pipeline::Memory;
use crate::toolchain::{Registry, Tools};

/// How often work is started over because a test, or a tool, changed meanwhile.
pub const ATTEMPTS: usize = 5;

const LITTLE_BYTES: usize = 256 << 10;

pub static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));

pub struct Engine {
    pub home: Home,
    /// Identifies this build of mirctl, and so its generators.
    pub build: String,
    pub store: Store,
    pub launcher: Launcher,
    pub pool: Pool,
    pub flights: Flights,
    pub digests: Digests,
    pub tools: Tools,
    pub registry: Registry,
    pub memory: Memory,
    pub scratch: Scratch,
    /// Signalled whenever what a watch would report may have changed.
    pub news: watch::Sender<()>,
    computing: Semaphore,
    has_saved: AtomicBool,
}

impl Engine {
    pub fn open(home: Home, build: String, cache_bytes: u64) -> Engine {
        Engine {
            store: Store::open(&home.store(), cache_bytes),
            launcher: Launcher::default(),
            pool: Pool::new(*CORES),
            flights: Flights::default(),
            digests: Digests::default(),
            tools: Tools::default(),
            registry: Registry::load(home.toolchains()),
            memory: Memory::default(),
            scratch: Scratch::open(home.scratch()),
            news: watch::Sender::new(()),
            computing: Semaphore::new(*CORES + 1),
            has_saved: AtomicBool::new(false),
            home,
            build,
        }
    }

    /// Does blocking work without stalling other tasks, and without a thread for every file.
    pub async fn compute<T>(&self, work: impl FnOnce() -> T) -> T {
        let _turn = self.computing.acquire().await;
        tokio::task::block_in_place(work)
    }

    /// Works through `bytes` of data. A little is quicker to do than to make room for.
    pub async fn compute_on<T>(&self, bytes: usize, work: impl FnOnce() -> T) -> T {
        if bytes <= LITTLE_BYTES { work() } else { self.compute(work).await }
    }

    /// Tidies up after a request or a sweep.
    pub async fn settle(&self) {
        self.compute(|| {
            self.store.flush();
            if self.has_saved.swap(false, Relaxed) {
                mirctl_launch::machine::release_free_memory();
            }
        })
        .await;
    }

    /// A stored value. One that does not decode is a miss.
    pub fn load<T: DeserializeOwned>(&self, table: Table, key: &blake3::Hash) -> Option<T> {
        postcard::from_bytes(&self.store.get(table, key.as_bytes())?).ok()
    }

    pub fn save(&self, table: Table, key: &blake3::Hash, value: &impl Serialize) {
        self.has_saved.store(true, Relaxed);
        match postcard::to_stdvec(value) {
            Ok(bytes) => self.store.put(table, key.as_bytes(), &bytes),
            Err(error) => tracing::debug!(%error, "not cached"),
        }
    }
}

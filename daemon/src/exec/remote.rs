//! One request's use of a shared cache and of an execution service.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use blake3::Hash;
use bytes::Bytes;
use mirctl_remote::{Endpoint, Job, RemoteCache, RemoteExecutor};
use mirctl_store::Table;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::task::TaskTracker;

use super::invocation::Invocation;
use super::pool::Slot;
use super::process::{Exit, Output};
use crate::engine::Engine;
use crate::request::{Config, RemoteSettings};
use crate::toolchain::Kind;

const UPLOADS_AT_ONCE: usize = 32;
const REMOTE_RUNS_AT_ONCE: usize = 32;

pub struct Remotes {
    settings: RemoteSettings,
    caches: Mutex<HashMap<Endpoint, Arc<SharedCache>>>,
    farm: Option<Farm>,
}

pub struct SharedCache {
    remote: RemoteCache,
    pub is_uploading: bool,
    uploads: TaskTracker,
    upload_turns: Semaphore,
}

pub struct Farm {
    executor: RemoteExecutor,
    workers: Semaphore,
}

impl RemoteSettings {
    fn endpoint(&self, url: &str, token: Option<&String>, instance: Option<&String>) -> Endpoint {
        let instance = self.instance.as_ref().or(instance).cloned().unwrap_or_default();
        Endpoint {
            url: url.to_owned(),
            instance,
            token: token.cloned(),
            ca_file: self.ca_file.clone(),
        }
    }
}

impl Remotes {
    pub fn new(settings: RemoteSettings) -> anyhow::Result<Remotes> {
        ensure!(
            !settings.upload || settings.cache_url.is_some(),
            "--remote-upload sends only to a cache that you name; add --remote, or set MIRCTL_REMOTE"
        );
        let farm = settings.execution_url.as_ref().map(|url| {
            let endpoint = settings.endpoint(url, settings.execution_token.as_ref(), None);
            let executor = RemoteExecutor::new(&endpoint, &settings.platform)?;
            anyhow::Ok(Farm { executor, workers: Semaphore::new(REMOTE_RUNS_AT_ONCE) })
        });
        Ok(Remotes { farm: farm.transpose()?, settings, caches: Mutex::default() })
    }

    /// The cache for tests under `config`. One that only the checkout names gets no token.
    pub fn cache(&self, config: &Config) -> anyhow::Result<Option<Arc<SharedCache>>> {
        let (settings, instance) = (&self.settings, config.remote_instance.as_ref());
        let endpoint = match (&settings.cache_url, &config.remote) {
            (Some(url), _) => settings.endpoint(url, settings.cache_token.as_ref(), instance),
            (None, Some(url)) => settings.endpoint(url, None, instance),
            (None, None) => return Ok(None),
        };
        let mut caches = self.caches.lock();
        if !caches.contains_key(&endpoint) {
            let cache = SharedCache {
                remote: RemoteCache::new(&endpoint)?,
                is_uploading: settings.upload,
                uploads: TaskTracker::new(),
                upload_turns: Semaphore::new(UPLOADS_AT_ONCE),
            };
            caches.insert(endpoint.clone(), Arc::new(cache));
        }
        Ok(caches.get(&endpoint).cloned())
    }

    /// The execution service, if there is one and the run needs nothing of this machine.
    pub(super) fn farm_for(&self, invocation: &Invocation) -> Option<&Farm> {
        let is_portable = invocation.kind == Kind::Compiler
            && !invocation.uses_host
            && !invocation.expects_crash
            && invocation.outside.is_empty()
            && invocation.plugins.is_empty()
            && invocation.private.is_empty();
        self.farm.as_ref().filter(|_| is_portable)
    }

    /// Waits for the uploads, and gives a warning for each remote that failed.
    pub async fn finish(&self) -> Vec<String> {
        let caches: Vec<_> = self.caches.lock().values().cloned().collect();
        for cache in &caches {
            cache.uploads.close();
            cache.uploads.wait().await;
        }
        let of_farm = self.farm.as_ref().and_then(|farm| farm.executor.warning());
        caches.iter().filter_map(|cache| cache.remote.warning()).chain(of_farm).collect()
    }
}

impl SharedCache {
    pub(super) async fn get(&self, key: &Hash) -> Option<Bytes> {
        self.remote.get(key.as_bytes()).await
    }

    /// Uploads a stored run in the background, if uploading is on. A queued upload holds only its key.
    pub(super) fn offer(self: &Arc<Self>, key: Hash, engine: &Arc<Engine>, may_be_there: bool) {
        if !self.is_uploading {
            return;
        }
        let (cache, engine) = (self.clone(), engine.clone());
        self.uploads.spawn(async move {
            let _turn = cache.upload_turns.acquire().await;
            if may_be_there && cache.get(&key).await.is_some() {
                return;
            }
            if let Some(value) =
                engine.compute(|| engine.store.get(Table::Runs, key.as_bytes())).await
            {
                cache.remote.put(key.as_bytes(), value.into()).await;
            }
        });
    }
}

impl Farm {
    pub(super) async fn worker(&self) -> Option<SemaphorePermit<'_>> {
        self.workers.acquire().await.ok()
    }

    /// An error leaves the run to this machine, which also has the last word on any failure.
    /// It holds the slot that `spare_slot` gave, if a slow worker lost the run to it.
    pub(super) async fn run(
        &self,
        invocation: &Invocation,
        timeout: Duration,
        spare_slot: impl Future<Output = Slot>,
    ) -> Result<Output, Option<Slot>> {
        let job = job(invocation, timeout).ok_or(None)?;
        let done = self.executor.run_or_take_back(&job, spare_slot).await?.ok_or(None)?;
        let wrote_nothing = done.files.len() == job.files.len()
            && done.files.iter().all(|file| job.files.contains(file));
        let output = Output {
            exit: Exit::Code(0),
            stdout: done.stdout,
            stderr: done.stderr,
            changes: Vec::new(),
        };
        (done.exit_code == 0 && wrote_nothing).then_some(output).ok_or(None)
    }
}

fn job(invocation: &Invocation, timeout: Duration) -> Option<Job> {
    let arguments =
        invocation.arguments.iter().map(|argument| argument.to_str().map(str::to_owned));
    Some(Job {
        tool: invocation.tool.program.clone(),
        argv: [Some(invocation.name.clone())]
            .into_iter()
            .chain(arguments)
            .collect::<Option<_>>()?,
        env: invocation.environment.clone().into_iter().collect(),
        stdin: invocation.stdin.text.clone(),
        files: invocation.staged.clone(),
        merge_stderr: invocation.merge_stderr,
        timeout,
    })
}

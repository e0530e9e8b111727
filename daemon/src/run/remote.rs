//! One request's use of a shared cache and of an execution service.

use std::collections::HashMap;
use std::ffi::OsString;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::ensure;
use blake3::Hash;
use mirctl_remote::{Endpoint, Job, RemoteCache, RemoteExecutor};
use mirctl_store::Table;
use parking_lot::Mutex;
use regex::bytes::Regex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::task::TaskTracker;

use super::invocation::Invocation;
use super::record::Records;
use super::{Context, Input, Output, PrivateFolder};
use crate::schedule::Slot;
use crate::settings::{Config, RemoteSettings};

const UPLOADS_AT_ONCE: usize = 32;
const REMOTE_RUNS_AT_ONCE: usize = 32;

pub struct Remotes {
    settings: RemoteSettings,
    caches: Mutex<HashMap<Endpoint, Arc<SharedCache>>>,
    pub workers: Option<Arc<RemoteWorkers>>,
}

pub struct SharedCache {
    remote: RemoteCache,
    pub is_uploading: bool,
    uploads: TaskTracker,
    upload_turns: Semaphore,
}

/// An execution service.
pub struct RemoteWorkers {
    executor: RemoteExecutor,
    turns: Semaphore,
}

/// The right to have one run made remotely.
pub struct Worker<'a> {
    executor: &'a RemoteExecutor,
    _permit: Option<SemaphorePermit<'a>>,
}

fn endpoint(
    settings: &RemoteSettings,
    url: &str,
    token: Option<&String>,
    instance: Option<&String>,
) -> Endpoint {
    Endpoint {
        url: url.to_owned(),
        instance: settings.instance.as_ref().or(instance).cloned().unwrap_or_default(),
        token: token.cloned(),
        ca_file: settings.ca_file.clone(),
    }
}

impl Remotes {
    pub fn new(settings: RemoteSettings) -> anyhow::Result<Remotes> {
        ensure!(
            !settings.upload || settings.cache_url.is_some(),
            "--remote-upload sends only to a cache that you name; add --remote, or set MIRCTL_REMOTE"
        );
        let workers = settings.execution_url.as_ref().map(|url| {
            let endpoint = endpoint(&settings, url, settings.execution_token.as_ref(), None);
            let executor = RemoteExecutor::new(&endpoint, &settings.platform)?;
            anyhow::Ok(Arc::new(RemoteWorkers {
                executor,
                turns: Semaphore::new(REMOTE_RUNS_AT_ONCE),
            }))
        });
        Ok(Remotes { workers: workers.transpose()?, settings, caches: Mutex::default() })
    }

    /// The cache for tests under `config`. One that only the checkout names gets no token.
    pub fn cache(&self, config: &Config) -> anyhow::Result<Option<Arc<SharedCache>>> {
        let (settings, instance) = (&self.settings, config.remote_instance.as_ref());
        let endpoint = match (&settings.cache_url, &config.remote) {
            (Some(url), _) => endpoint(settings, url, settings.cache_token.as_ref(), instance),
            (None, Some(url)) => endpoint(settings, url, None, instance),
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

    /// Waits for the uploads, and gives a warning for each remote that failed.
    pub async fn finish(&self) -> Vec<String> {
        let caches: Vec<_> = self.caches.lock().values().cloned().collect();
        for cache in &caches {
            cache.uploads.close();
            cache.uploads.wait().await;
        }
        let of_workers = self.workers.as_ref().and_then(|workers| workers.executor.warning());
        caches.iter().filter_map(|cache| cache.remote.warning()).chain(of_workers).collect()
    }
}

impl SharedCache {
    pub(super) async fn get(&self, key: &Hash) -> Option<Records> {
        postcard::from_bytes(&self.remote.get(key.as_bytes()).await?).ok()
    }

    /// Uploads the stored record that has these inputs, in the background, if uploading is on. A
    /// queued upload holds no result. `is_key_shared`: the remote may have records to keep.
    pub(super) fn offer(
        self: &Arc<Self>,
        key: Hash,
        inputs: &[Input],
        context: &Arc<Context>,
        is_key_shared: bool,
    ) {
        if !self.is_uploading {
            return;
        }
        let (cache, inputs, context) = (self.clone(), inputs.to_vec(), context.clone());
        self.uploads.spawn(async move {
            let _turn = cache.upload_turns.acquire().await;
            let shared = if is_key_shared { cache.get(&key).await } else { None };
            let mut shared = shared.unwrap_or_default();
            if shared.with_inputs(&inputs).is_some() {
                return;
            }
            let encode = || {
                let local: Records = context.host.cache.load(Table::Runs, &key)?;
                shared.add(local.with_inputs(&inputs)?.clone());
                postcard::to_stdvec(&shared).ok()
            };
            if let Some(value) = context.quota.compute(encode).await {
                cache.remote.put(key.as_bytes(), value.into()).await;
            }
        });
    }
}

impl RemoteWorkers {
    pub(super) async fn acquire(&self) -> Worker<'_> {
        Worker { executor: &self.executor, _permit: self.turns.acquire().await.ok() }
    }
}

/// Whether a run may go to a worker. A worker cannot be observed, and may see files of its own. So
/// it gets only runs that name no file but the test, and have no directive that could.
pub(super) fn is_self_contained(invocation: &Invocation, private: &PrivateFolder) -> bool {
    static INCLUDE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i-u)\.inc(lude|bin)").expect("a valid pattern"));
    let copy = invocation.copy.as_ref();
    let names_file = |argument: &OsString| {
        argument.as_encoded_bytes().contains(&b'/')
            && argument != "/dev/null"
            && copy.is_none_or(|(path, _)| path != argument)
    };
    let mut texts = copy.iter().map(|(_, copy)| copy).chain([&invocation.stdin]);
    invocation.is_compile()
        && !invocation.uses_host_cpu()
        && !invocation.expects_crash
        && !invocation.arguments.iter().any(names_file)
        && private.is_empty()
        && !texts.any(|input| INCLUDE.is_match(&input.text))
}

impl Worker<'_> {
    /// An error leaves the run to this machine, which also has the last word on any failure.
    /// It holds the slot that `spare_slot` gave, if a slow worker lost the run to it.
    pub(super) async fn run(
        self,
        invocation: &Invocation,
        timeout: Duration,
        spare_slot: impl Future<Output = Slot>,
    ) -> Result<Output, Option<Slot>> {
        let job = job(invocation, timeout).ok_or(None)?;
        let done = self.executor.run_or_take_back(&job, spare_slot).await?.ok_or(None)?;
        let wrote_nothing = done.files.len() == job.files.len()
            && done.files.iter().all(|file| job.files.contains(file));
        let output = Output { stderr: done.stderr, ..Output::printed(0, done.stdout) };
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
        files: invocation
            .copy
            .iter()
            .map(|(path, copy)| (path.clone(), copy.text.clone()))
            .collect(),
        merge_stderr: invocation.merge_stderr,
        timeout,
    })
}

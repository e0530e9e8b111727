//! Runs a tool on an Execution service.

mod action;
mod bundle;
mod operation;
mod tree;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use mirctl_probe::Program;
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::OnceCell;
use tokio::time::timeout;
use tonic::{Code, Status};

use self::bundle::Bundle;
use self::operation::ExecutionEnd;
use crate::client::{Connection, is_too_large};
use crate::{Digest, Endpoint, Error, api, blocking};

/// How long a job is left to a worker while this machine has nothing to do.
const TAKE_BACK_AFTER: Duration = Duration::from_secs(10);
/// The breaker's budget. It is more than a cache's, since accepting a large library takes a while.
const SILENCE_LIMIT: Duration = Duration::from_secs(15);
/// The time-out of the first call, which only tests that the service answers.
const PING_LIMIT: Duration = Duration::from_secs(3);
/// The longest time-out that an action asks for. A service rejects one over its own maximum, which
/// it does not announce; NativeLink's default is 1,200 s.
const LONGEST_ACTION: Duration = Duration::from_secs(600);
const DOWNLOADS_AT_ONCE: usize = 16;

/// One run of a tool.
#[derive(Clone, Debug)]
pub struct Job {
    /// What to run.
    pub tool: Arc<Program>,
    /// The arguments, starting with the bare name that the tool should see as its own.
    pub argv: Vec<String>,
    /// The environment.
    pub env: Vec<(String, String)>,
    /// The standard input.
    pub stdin: Bytes,
    /// Files in the working folder, by relative path.
    pub files: Vec<(PathBuf, Bytes)>,
    /// Whether standard error goes to standard output.
    pub merge_stderr: bool,
    /// How long the tool may run.
    pub timeout: Duration,
}

/// What a [`Job`] gave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobOutput {
    /// The tool's exit status.
    pub exit_code: i32,
    /// The standard output.
    pub stdout: Bytes,
    /// The standard error.
    pub stderr: Bytes,
    /// Every file in the working folder afterwards, sorted by path.
    pub files: Vec<(PathBuf, Bytes)>,
}

/// One command's use of an Execution service. Its calls never fail; see [`Self::warning`].
pub struct RemoteExecutor {
    url: String,
    connection: Connection,
    platform: api::Platform,
    shell: OnceCell<Bundle>,
    tools: Mutex<HashMap<Arc<Program>, Arc<OnceCell<Bundle>>>>,
    was_busy: AtomicBool,
    /// Whether the service has rejected an action that had a time-out.
    omits_timeout: AtomicBool,
}

impl RemoteExecutor {
    /// Checks the settings. `platform` chooses workers. Nothing connects until the first job.
    pub fn new(endpoint: &Endpoint, platform: &[(String, String)]) -> Result<Self, Error> {
        let mut platform = platform.to_vec();
        platform.sort();
        platform.dedup();
        let property = |(name, value)| api::platform::Property { name, value };
        Ok(Self {
            url: endpoint.url.clone(),
            connection: Connection::new(endpoint, SILENCE_LIMIT)?,
            platform: api::Platform { properties: platform.into_iter().map(property).collect() },
            shell: OnceCell::new(),
            tools: Mutex::default(),
            was_busy: AtomicBool::new(false),
            omits_timeout: AtomicBool::new(false),
        })
    }

    /// Runs `job`. Dropping the future cancels it.
    ///
    /// `None` means that it must run locally: it cannot be shipped, the service failed, or the
    /// tool did. A tool's failure may be the worker's doing, so it is never taken as the result.
    pub async fn run(&self, job: &Job) -> Option<JobOutput> {
        if !action::can_ship(job) {
            return None;
        }
        self.connection.breaker.attempt(self.try_run(job)).await?
    }

    /// Like [`Self::run`], but cancels a slow job once `local_slot` resolves, and returns that
    /// slot.
    pub async fn run_or_take_back<T>(
        &self,
        job: &Job,
        local_slot: impl Future<Output = T>,
    ) -> Result<Option<JobOutput>, T> {
        let overdue = async {
            tokio::time::sleep(job.timeout.min(TAKE_BACK_AFTER)).await;
            local_slot.await
        };
        tokio::select! {
            output = self.run(job) => Ok(output),
            slot = overdue => {
                self.was_busy.store(true, Relaxed);
                Err(slot)
            }
        }
    }

    /// One line on what went wrong, if anything did.
    pub fn warning(&self) -> Option<String> {
        let url = &self.url;
        match self.connection.breaker.failure() {
            Some(failure) => Some(format!("went on without remote execution on {url}: {failure}")),
            None => self.was_busy.load(Relaxed).then(|| {
                format!(
                    "ran here what no worker of {url} did in time; check its load and the platform"
                )
            }),
        }
    }

    async fn try_run(&self, job: &Job) -> Result<Option<JobOutput>, Status> {
        let shell = self.shell.get_or_try_init(|| async {
            let ping = timeout(PING_LIMIT, self.connection.upload_missing(vec![])).await;
            ping.map_err(|_| Status::deadline_exceeded("it is too slow"))??;
            self.ship(blocking(|| Ok(Program::inspect("/bin/sh".as_ref(), None)?)).await?.into())
                .await
        });
        let shell = shell.await?.clone();
        let cell = self.tools.lock().entry(job.tool.clone()).or_default().clone();
        let tool = cell.get_or_try_init(|| self.ship(job.tool.clone())).await?.clone();

        let end = loop {
            let timeout =
                (!self.omits_timeout.load(Relaxed)).then(|| job.timeout.min(LONGEST_ACTION));
            let inputs = (job.clone(), shell.clone(), tool.clone(), self.platform.clone());
            let build =
                move || Ok(action::build(&inputs.0, &inputs.1, &inputs.2, inputs.3, timeout));
            let Some((action, blobs)) = blocking(build).await? else { return Ok(None) };
            match self.connection.upload_missing(blobs).await {
                Err(status) if is_too_large(&status) => return Ok(None),
                outcome => outcome?,
            }
            match operation::execute(&self.connection, action, job.timeout).await {
                Err(status) if status.code() == Code::InvalidArgument && timeout.is_some() => {
                    self.omits_timeout.store(true, Relaxed);
                }
                end => break end?,
            }
        };
        match end {
            ExecutionEnd::Exited(result) => self.collect(*result).await,
            ExecutionEnd::TimedOut => Ok(None),
            ExecutionEnd::Withdrawn => {
                self.was_busy.store(true, Relaxed);
                Ok(None)
            }
        }
    }

    async fn ship(&self, tool: Arc<Program>) -> Result<Bundle, Status> {
        let (bundle, blobs) = blocking(move || Ok(Bundle::of(&tool)?)).await?;
        self.connection.upload_missing(blobs).await?;
        Ok(bundle)
    }

    async fn collect(&self, result: api::ActionResult) -> Result<Option<JobOutput>, Status> {
        let stderr = self.stream(result.stderr_digest, result.stderr_raw);
        let started = result.output_files.iter().any(|file| file.path == action::STARTED);
        if !started || result.exit_code == action::CANNOT_LOAD {
            let message = String::from_utf8_lossy(&stderr.await?).trim().to_owned();
            return Err(Status::aborted(format!("its workers cannot start the tool: {message}")));
        }
        if result.exit_code != 0 {
            return Ok(None);
        }
        let stdout = self.stream(result.stdout_digest, result.stdout_raw);
        let files = self.files(&result.output_directories);
        let (stdout, stderr, files) = tokio::try_join!(stdout, stderr, files)?;
        Ok(files.map(|files| JobOutput { exit_code: result.exit_code, stdout, stderr, files }))
    }

    async fn stream(&self, digest: Option<api::Digest>, raw: Vec<u8>) -> Result<Bytes, Status> {
        match digest.filter(|digest| !digest.hash.is_empty()) {
            Some(digest) => self.connection.fetch(Digest::parse(Some(&digest))?, raw).await,
            None => Ok(raw.into()),
        }
    }

    async fn files(
        &self,
        directories: &[api::OutputDirectory],
    ) -> Result<Option<Vec<(PathBuf, Bytes)>>, Status> {
        let work = directories.iter().find(|directory| directory.path == action::WORK);
        let work = work.ok_or_else(|| Status::aborted("it did not return the working folder"))?;
        let tree = self.connection.fetch(Digest::parse(work.tree_digest.as_ref())?, vec![]).await?;
        let tree = api::Tree::decode(tree).map_err(|error| Status::data_loss(error.to_string()))?;
        let Some(files) = tree::flatten(&tree) else { return Ok(None) };
        let downloads = stream::iter(files).map(|(path, digest)| async move {
            Ok::<_, Status>((path, self.connection.fetch(digest, vec![]).await?))
        });
        downloads.buffered(DOWNLOADS_AT_ONCE).try_collect().await.map(Some)
    }
}

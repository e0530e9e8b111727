//! A remote action cache, used as a map from keys to values.
//!
//! A key becomes an action that is never executed. Its one output file is the key followed by the
//! value, compressed, so a result filed under the wrong action is noticed.

use std::io::Read;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::Semaphore;
use tonic::{Code, Status};

use crate::api::action_cache_client::ActionCacheClient;
use crate::client::{Blob, Connection, MAX_DOWNLOAD_BYTES, describe, is_too_large};
use crate::{Digest, Endpoint, Error, api, sized_work};

const OUTPUT: &str = "result";
const SILENCE_LIMIT: Duration = Duration::from_secs(3);
const LOOKUPS_AT_ONCE: usize = 256;
const UPLOADS_AT_ONCE: usize = 32;
/// A few bad entries are only misses, so that uploading can replace them.
const TOLERATED_BAD_ENTRIES: u32 = 8;
const ZSTD_LEVEL: i32 = 3;

/// One command's use of a remote cache. Its calls never fail; see [`Self::warning`].
pub struct RemoteCache {
    url: String,
    reads: Connection,
    /// A connection of its own, so that slow or refused uploads cost no hits.
    writes: Connection,
    lookups: Semaphore,
    uploads: Semaphore,
    bad_entries: AtomicU32,
    first_bad_entry: OnceLock<String>,
    oversized: Oversized,
}

/// The results that were not uploaded because of their size.
struct Oversized {
    /// The smallest size that the service refused. Larger results are not sent, so a cache that
    /// refuses everything is soon left alone.
    least_bytes: AtomicU64,
    count: AtomicU32,
    first_reason: OnceLock<String>,
}

impl RemoteCache {
    /// Checks the settings. Nothing connects until the first call.
    pub fn new(endpoint: &Endpoint) -> Result<Self, Error> {
        Ok(Self {
            url: endpoint.url.clone(),
            reads: Connection::new(endpoint, SILENCE_LIMIT)?,
            writes: Connection::new(endpoint, SILENCE_LIMIT)?,
            lookups: Semaphore::new(LOOKUPS_AT_ONCE),
            uploads: Semaphore::new(UPLOADS_AT_ONCE),
            bad_entries: AtomicU32::new(0),
            first_bad_entry: OnceLock::new(),
            oversized: Oversized {
                least_bytes: AtomicU64::new(u64::MAX),
                count: AtomicU32::new(0),
                first_reason: OnceLock::new(),
            },
        })
    }

    /// The verified value of `key`.
    pub async fn get(&self, key: &[u8; 32]) -> Option<Bytes> {
        let lookup = async {
            let _turn = self.lookups.acquire().await;
            match self.download(*key).await {
                Err(status) if status.code() == Code::NotFound => Ok(None),
                Err(status)
                    if status.code() == Code::DataLoss
                        && self.bad_entries.fetch_add(1, Relaxed) < TOLERATED_BAD_ENTRIES =>
                {
                    self.first_bad_entry.get_or_init(|| describe(&status));
                    Ok(None)
                }
                result => result.map(Some),
            }
        };
        self.reads.breaker.attempt(lookup).await?
    }

    /// Uploads `value` under `key`.
    pub async fn put(&self, key: &[u8; 32], value: Bytes) {
        let upload = self.writes.breaker.attempt(async {
            let _turn = self.uploads.acquire().await;
            self.upload(*key, value).await
        });
        self.reads.breaker.attempt(async { Ok(upload.await) }).await;
    }

    /// One line on what went wrong, if anything did.
    pub fn warning(&self) -> Option<String> {
        let url = &self.url;
        if let Some(failure) = self.reads.breaker.failure() {
            Some(format!("went on without the remote cache {url}: {failure}"))
        } else if let Some(failure) = self.writes.breaker.failure() {
            Some(format!("stopped uploading to the remote cache {url}: {failure}"))
        } else if let Some(reason) = self.oversized.first_reason.get() {
            let results = match self.oversized.count.load(Relaxed) {
                1 => "1 result".to_owned(),
                count => format!("{count} results"),
            };
            Some(format!("did not upload {results} to the remote cache {url}: {reason}"))
        } else {
            let reason = self.first_bad_entry.get()?;
            Some(format!("ignored a corrupt entry in the remote cache {url}: {reason}"))
        }
    }

    async fn download(&self, key: [u8; 32]) -> Result<Bytes, Status> {
        let [action, _command] = action_for(&key);
        let request = api::GetActionResultRequest {
            instance_name: self.reads.instance.clone(),
            action_digest: action.digest.field(),
            inline_output_files: vec![OUTPUT.into()],
            ..Default::default()
        };
        let result = self.reads.call(request, async |transport, request| {
            ActionCacheClient::new(transport).get_action_result(request).await
        });
        let result = result.await?;
        let mismatch = || Status::data_loss("it sent something other than the result asked for");
        let file = result.into_inner().output_files.pop().ok_or_else(mismatch)?;
        let digest = Digest::parse(file.digest.as_ref()).map_err(|_| mismatch())?;
        let blob = self.reads.fetch(digest, file.contents).await?;
        sized_work(blob.len(), move || unpack(&key, &blob).ok_or_else(mismatch)).await
    }

    async fn upload(&self, key: [u8; 32], value: Bytes) -> Result<(), Status> {
        if value.len() as u64 >= MAX_DOWNLOAD_BYTES {
            return Ok(());
        }
        let output = sized_work(value.len(), move || {
            let compressed = zstd::bulk::compress(&value, ZSTD_LEVEL)?;
            Ok(Blob::new([&key[..], &compressed].concat().into()))
        });
        let output = output.await?;
        let (size, oversized) = (output.digest.size, &self.oversized);
        if size < oversized.least_bytes.load(Relaxed) {
            match self.send(key, output).await {
                Err(status) if is_too_large(&status) => {
                    oversized.least_bytes.fetch_min(size, Relaxed);
                    oversized.first_reason.get_or_init(|| describe(&status));
                }
                outcome => return outcome,
            }
        }
        oversized.count.fetch_add(1, Relaxed);
        Ok(())
    }

    async fn send(&self, key: [u8; 32], output: Blob) -> Result<(), Status> {
        let [action, command] = action_for(&key);
        let file = api::OutputFile {
            path: OUTPUT.into(),
            digest: output.digest.field(),
            ..Default::default()
        };
        let request = api::UpdateActionResultRequest {
            instance_name: self.writes.instance.clone(),
            action_digest: action.digest.field(),
            action_result: Some(api::ActionResult {
                output_files: vec![file],
                ..Default::default()
            }),
            ..Default::default()
        };
        self.writes.upload(vec![action, command, output]).await?;
        let update = self.writes.call(request, async |transport, request| {
            ActionCacheClient::new(transport).update_action_result(request).await
        });
        update.await.map(drop)
    }
}

/// The action that stands for `key`, and its command.
fn action_for(key: &[u8; 32]) -> [Blob; 2] {
    let command = Blob::message(&api::Command {
        arguments: vec!["mirctl-result-1".into(), hex::encode(key)],
        output_paths: vec![OUTPUT.into()],
        ..Default::default()
    });
    let action = Blob::message(&api::Action {
        command_digest: command.digest.field(),
        input_root_digest: Digest::of(b"").field(),
        ..Default::default()
    });
    [action, command]
}

fn unpack(key: &[u8; 32], blob: &[u8]) -> Option<Bytes> {
    let decoder = zstd::Decoder::with_buffer(blob.strip_prefix(key)?).ok()?;
    let mut value = Vec::new();
    let length = decoder.take(MAX_DOWNLOAD_BYTES).read_to_end(&mut value).ok()?;
    (MAX_DOWNLOAD_BYTES > length as u64).then(|| value.into())
}

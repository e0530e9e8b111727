//! Bazel's Remote Execution API v2: a cache client, an execution client and a cache server.
//! `docs/shared-cache.md` describes their use.

mod cache;
mod client;
mod digest;
mod exec;
pub mod server;

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;

pub use crate::cache::RemoteCache;
pub use crate::client::Endpoint;
pub use crate::digest::Digest;
pub use crate::exec::{Job, JobOutput, RemoteExecutor};

/// A setting that cannot work, or a server that cannot go on. The message says what to do.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// Runs `work` on a thread that may block.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, tonic::Status> + Send + 'static,
) -> Result<T, tonic::Status> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(|error| tonic::Status::internal(error.to_string()))?
}

/// Runs `work` on `bytes` of data: here if that is quicker than handing it to another thread.
async fn sized_work<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T, tonic::Status> + Send + 'static,
) -> Result<T, tonic::Status> {
    if bytes <= 32 << 10 { work() } else { blocking(work).await }
}

/// The innermost error of a chain, which tonic's own messages omit.
fn root_cause<'a>(mut error: &'a (dyn std::error::Error + 'static)) -> &'a dyn std::error::Error {
    while let Some(source) = error.source() {
        error = source;
    }
    error
}

/// Reads a file of certificates, or a key.
fn read_pem(path: &std::path::Path) -> Result<String, Error> {
    match std::fs::read_to_string(path) {
        Ok(text) if text.contains("-----BEGIN ") => Ok(without_bom(&text).into()),
        Ok(_) => Err(Error(format!("{} is not a PEM file; convert it", path.display()))),
        Err(error) => Err(Error(format!("cannot read the PEM file {}: {error}", path.display()))),
    }
}

fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

//! The ActionCache and Capabilities services.

use std::mem;

use bazel_remote_apis::build::bazel::semver::SemVer;
use mirctl_store::Table;
use prost::Message;
use tonic::{Request, Response, Status};

use super::access::MayWrite;
use super::blobs::{Blobs, cannot_store};
use super::cas::require_sha256;
use super::{Cache, LOOKUP_BYTES, MAX_BATCH_BYTES, ServerState};
use crate::api::action_cache_server::ActionCache;
use crate::api::capabilities_server::Capabilities;
use crate::{Digest, api};

/// The size up to which an answer is filled with the outputs that the client asked to inline.
const MAX_INLINED_BYTES: u64 = 1 << 20;

#[tonic::async_trait]
impl ActionCache for Cache {
    async fn get_action_result(
        &self,
        request: Request<api::GetActionResultRequest>,
    ) -> Result<Response<api::ActionResult>, Status> {
        let request = request.into_inner();
        let mut result = look_up(&self.0, &request)?;
        let bytes = referenced_bytes(&mut result);
        self.answer_sized(bytes, move |state| complete(state, result, &request)).await
    }

    async fn update_action_result(
        &self,
        request: Request<api::UpdateActionResultRequest>,
    ) -> Result<Response<api::ActionResult>, Status> {
        let request = request.into_inner();
        self.answer_sized(request.encoded_len() as u64, |state| update(state, request)).await
    }
}

#[tonic::async_trait]
impl Capabilities for Cache {
    async fn get_capabilities(
        &self,
        request: Request<api::GetCapabilitiesRequest>,
    ) -> Result<Response<api::ServerCapabilities>, Status> {
        let update_enabled = matches!(request.extensions().get(), Some(MayWrite(true)));
        let version = |minor| Some(SemVer { major: 2, minor, ..Default::default() });
        let cache = api::CacheCapabilities {
            digest_functions: vec![api::digest_function::Value::Sha256.into()],
            action_cache_update_capabilities: Some(api::ActionCacheUpdateCapabilities {
                update_enabled,
            }),
            max_batch_total_size_bytes: MAX_BATCH_BYTES as i64,
            max_cas_blob_size_bytes: self.0.blobs.max_bytes as i64,
            symlink_absolute_path_strategy: api::symlink_absolute_path_strategy::Value::Allowed
                .into(),
            ..Default::default()
        };
        Ok(Response::new(api::ServerCapabilities {
            cache_capabilities: Some(cache),
            low_api_version: version(0),
            high_api_version: version(3),
            ..Default::default()
        }))
    }
}

/// An output's digest field and inline content, and whether a client wants it inlined.
struct OutputField<'a> {
    digest: &'a mut Option<api::Digest>,
    content: &'a mut Vec<u8>,
    wanted: bool,
}

fn outputs<'a>(
    result: &'a mut api::ActionResult,
    request: &api::GetActionResultRequest,
) -> Vec<OutputField<'a>> {
    let output = |digest, content, wanted| OutputField { digest, content, wanted };
    let mut outputs = vec![
        output(&mut result.stdout_digest, &mut result.stdout_raw, request.inline_stdout),
        output(&mut result.stderr_digest, &mut result.stderr_raw, request.inline_stderr),
    ];
    outputs.retain(|stream| stream.digest.is_some() || !stream.content.is_empty());
    let wanted: std::collections::HashSet<_> = request.inline_output_files.iter().collect();
    let files = result.output_files.iter_mut();
    outputs.extend(files.map(|f| output(&mut f.digest, &mut f.contents, wanted.contains(&f.path))));
    outputs
}

fn action_key(instance: &str, action: Option<&api::Digest>) -> Result<Vec<u8>, Status> {
    Ok([&Digest::parse(action)?.hash, instance.as_bytes()].concat())
}

fn look_up(
    state: &ServerState,
    request: &api::GetActionResultRequest,
) -> Result<api::ActionResult, Status> {
    require_sha256(request.digest_function)?;
    let key = action_key(&request.instance_name, request.action_digest.as_ref())?;
    let stored = state.blobs.store.get(Table::Actions, &key).ok_or_else(miss)?;
    api::ActionResult::decode(&*stored).map_err(|_| miss())
}

fn miss() -> Status {
    Status::not_found("no result for this action")
}

/// An upper bound on the bytes that [`complete`] reads. With an output directory there is none.
fn referenced_bytes(result: &mut api::ActionResult) -> u64 {
    let start = if result.output_directories.is_empty() { 0 } else { u64::MAX };
    let digests = outputs(result, &Default::default()).into_iter().flat_map(|it| it.digest);
    let sizes = digests.map(|digest| digest.size_bytes.max(0) as u64 + LOOKUP_BYTES);
    sizes.fold(start, u64::saturating_add)
}

/// Inlines what was asked for. Fails unless every blob of `result` is here.
fn complete(
    state: &ServerState,
    mut result: api::ActionResult,
    request: &api::GetActionResultRequest,
) -> Result<api::ActionResult, Status> {
    let mut room = MAX_INLINED_BYTES.saturating_sub(result.encoded_len() as u64);
    for output in outputs(&mut result, request) {
        let digest = Digest::parse(output.digest.as_ref())?;
        if output.wanted && digest.size <= room {
            *output.content = state.blobs.read(digest)?;
            room -= digest.size;
            state.metrics.sent_bytes.inc_by(digest.size);
        } else {
            state.blobs.require(digest)?;
        }
    }
    for directory in &result.output_directories {
        require_directory(&state.blobs, directory).map_err(|_| miss())?;
    }
    Ok(result)
}

/// Fails unless every blob under an output directory is here.
fn require_directory(blobs: &Blobs, output: &api::OutputDirectory) -> Result<(), Status> {
    let mut directories = Vec::new();
    if output.tree_digest.is_some() || output.root_directory_digest.is_none() {
        let tree: api::Tree = blobs.message(Digest::parse(output.tree_digest.as_ref())?)?;
        directories.push(tree.root);
        directories.extend(tree.children.into_iter().map(Some));
    }
    if let Some(root) = &output.root_directory_digest {
        directories.extend(blobs.directories(Digest::parse(Some(root))?)?);
    }
    for directory in directories {
        for file in directory.ok_or_else(|| Status::not_found("a directory is missing"))?.files {
            blobs.require(Digest::parse(file.digest.as_ref())?)?;
        }
    }
    Ok(())
}

fn update(
    state: &ServerState,
    request: api::UpdateActionResultRequest,
) -> Result<api::ActionResult, Status> {
    require_sha256(request.digest_function)?;
    let key = action_key(&request.instance_name, request.action_digest.as_ref())?;
    let no_result = || Status::invalid_argument("the action result is missing");
    let mut result = request.action_result.ok_or_else(no_result)?;
    // Inline content is verified and stored as a blob, like any other upload.
    for output in outputs(&mut result, &Default::default()) {
        let content = mem::take(output.content);
        if content.is_empty() {
            Digest::parse(output.digest.as_ref())?;
        } else {
            let actual = Digest::of(&content);
            let claimed = Digest::parse(Some(output.digest.get_or_insert_with(|| actual.into())))?;
            state.blobs.insert(claimed, actual, &*content)?;
            state.metrics.received_bytes.inc_by(actual.size);
        }
    }
    state
        .blobs
        .store
        .try_put(Table::Actions, &key, &result.encode_to_vec())
        .map_err(cannot_store)?;
    Ok(result)
}

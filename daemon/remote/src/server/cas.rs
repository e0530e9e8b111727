//! The ContentAddressableStorage service.

use bazel_remote_apis::google::rpc;
use futures::stream::{self, BoxStream, StreamExt};
use prost::Message;
use tonic::{Request, Response, Status, Streaming};

use super::{Cache, LOOKUP_BYTES, MAX_BATCH_BYTES, ServerState};
use crate::api::content_addressable_storage_server::ContentAddressableStorage;
use crate::api::digest_function::Value as DigestFunction;
use crate::{Digest, api};

const TREE_PAGE_BYTES: usize = 1 << 20;

#[tonic::async_trait]
impl ContentAddressableStorage for Cache {
    type GetTreeStream = BoxStream<'static, Result<api::GetTreeResponse, Status>>;
    type GetChunkMappingStream = stream::Empty<Result<api::GetChunkMappingResponse, Status>>;

    async fn find_missing_blobs(
        &self,
        request: Request<api::FindMissingBlobsRequest>,
    ) -> Result<Response<api::FindMissingBlobsResponse>, Status> {
        let request = request.into_inner();
        require_sha256(request.digest_function)?;
        self.answer(|state| {
            let mut missing_blob_digests = Vec::new();
            for digest in request.blob_digests {
                if !state.blobs.contains(Digest::parse(Some(&digest))?) {
                    missing_blob_digests.push(digest);
                }
            }
            Ok(api::FindMissingBlobsResponse { missing_blob_digests })
        })
        .await
    }

    async fn batch_update_blobs(
        &self,
        request: Request<api::BatchUpdateBlobsRequest>,
    ) -> Result<Response<api::BatchUpdateBlobsResponse>, Status> {
        let request = request.into_inner();
        require_sha256(request.digest_function)?;
        let bytes = batch_bytes(request.requests.iter().map(|blob| blob.data.len() as u64))?;
        self.answer_sized(bytes, |state| {
            let responses = request.requests.into_iter().map(|blob| {
                let status = item_status(store(state, &blob).err());
                api::batch_update_blobs_response::Response { digest: blob.digest, status }
            });
            Ok(api::BatchUpdateBlobsResponse { responses: responses.collect() })
        })
        .await
    }

    async fn batch_read_blobs(
        &self,
        request: Request<api::BatchReadBlobsRequest>,
    ) -> Result<Response<api::BatchReadBlobsResponse>, Status> {
        let request = request.into_inner();
        require_sha256(request.digest_function)?;
        let bytes = batch_bytes(request.digests.iter().map(|it| it.size_bytes.max(0) as u64))?;
        self.answer_sized(bytes, |state| {
            let responses = request.digests.into_iter().map(|digest| {
                let read = Digest::parse(Some(&digest)).and_then(|digest| state.blobs.read(digest));
                let (data, error) = read.map_or_else(|e| (vec![], Some(e)), |data| (data, None));
                state.metrics.sent_bytes.inc_by(data.len() as u64);
                let (digest, status) = (Some(digest), item_status(error));
                api::batch_read_blobs_response::Response { digest, data, status, compressor: 0 }
            });
            Ok(api::BatchReadBlobsResponse { responses: responses.collect() })
        })
        .await
    }

    async fn get_tree(
        &self,
        request: Request<api::GetTreeRequest>,
    ) -> Result<Response<Self::GetTreeStream>, Status> {
        let pages = self.answer(|state| tree_pages(state, request.into_inner())).await?;
        Ok(pages.map(|pages| stream::iter(pages).map(Ok).boxed()))
    }

    async fn split_blob(
        &self,
        _: Request<api::SplitBlobRequest>,
    ) -> Result<Response<api::SplitBlobResponse>, Status> {
        Err(no_chunking())
    }

    async fn splice_blob(
        &self,
        _: Request<api::SpliceBlobRequest>,
    ) -> Result<Response<api::SpliceBlobResponse>, Status> {
        Err(no_chunking())
    }

    async fn get_chunk_mapping(
        &self,
        _: Request<api::GetChunkMappingRequest>,
    ) -> Result<Response<Self::GetChunkMappingStream>, Status> {
        Err(no_chunking())
    }

    async fn register_chunk_mapping(
        &self,
        _: Request<Streaming<api::RegisterChunkMappingRequest>>,
    ) -> Result<Response<api::RegisterChunkMappingResponse>, Status> {
        Err(no_chunking())
    }
}

/// Refuses a request that names another digest function.
pub fn require_sha256(function: i32) -> Result<(), Status> {
    match DigestFunction::try_from(function) {
        Ok(DigestFunction::Unknown | DigestFunction::Sha256) => Ok(()),
        _ => Err(Status::invalid_argument("this cache takes SHA-256 digests only")),
    }
}

fn no_chunking() -> Status {
    Status::unimplemented("this cache does not split or splice blobs")
}

/// The cost in bytes of a batch of blobs of these sizes. Fails if the batch is too large.
fn batch_bytes(sizes: impl ExactSizeIterator<Item = u64>) -> Result<u64, Status> {
    let (count, bytes) = (sizes.len() as u64, sizes.fold(0, u64::saturating_add));
    if bytes > MAX_BATCH_BYTES {
        let message = format!("a batch is over {MAX_BATCH_BYTES} bytes; use ByteStream");
        return Err(Status::invalid_argument(message));
    }
    Ok(bytes + count * LOOKUP_BYTES)
}

fn item_status(error: Option<Status>) -> Option<rpc::Status> {
    Some(error.map_or_else(rpc::Status::default, |error| rpc::Status {
        code: error.code().into(),
        message: error.message().into(),
        details: vec![],
    }))
}

fn store(
    state: &ServerState,
    blob: &api::batch_update_blobs_request::Request,
) -> Result<(), Status> {
    if blob.compressor != 0 {
        return Err(Status::invalid_argument("this cache takes uncompressed blobs only"));
    }
    let claimed = Digest::parse(blob.digest.as_ref())?;
    state.blobs.insert(claimed, Digest::of(&blob.data), &*blob.data)?;
    state.metrics.received_bytes.inc_by(claimed.size);
    Ok(())
}

/// The pages of a `GetTree` answer. A page's token is the number of directories before the next
/// page.
fn tree_pages(
    state: &ServerState,
    request: api::GetTreeRequest,
) -> Result<Vec<api::GetTreeResponse>, Status> {
    require_sha256(request.digest_function)?;
    let root = Digest::parse(request.root_digest.as_ref())?;
    state.blobs.require(root)?;
    let skipped = match request.page_token.as_str() {
        "" => 0,
        token => token.parse().map_err(|_| Status::invalid_argument("unknown page token"))?,
    };
    let (mut pages, mut page, mut bytes) = (Vec::new(), Vec::new(), 0);
    let directories = state.blobs.directories(root)?.into_iter().flatten();
    for (position, directory) in directories.enumerate().skip(skipped) {
        let full = page.len() as i32 == request.page_size
            || bytes + directory.encoded_len() > TREE_PAGE_BYTES;
        if full && !page.is_empty() {
            let directories = std::mem::take(&mut page);
            pages.push(api::GetTreeResponse { directories, next_page_token: position.to_string() });
            bytes = 0;
        }
        bytes += directory.encoded_len();
        page.push(directory);
    }
    pages.push(api::GetTreeResponse { directories: page, next_page_token: String::new() });
    Ok(pages)
}

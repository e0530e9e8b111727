//! The ByteStream service. An upload waits in an unnamed file until its digest is verified.

use std::io::{Seek, Write};
use std::time::Duration;

use bazel_remote_apis::google::bytestream::byte_stream_server::ByteStream;
use bazel_remote_apis::google::bytestream::{
    QueryWriteStatusRequest, QueryWriteStatusResponse, ReadRequest, ReadResponse, WriteRequest,
    WriteResponse,
};
use futures::stream::{self, BoxStream, StreamExt};
use tonic::{Request, Response, Status, Streaming};

use super::Cache;
use super::blobs::{CHUNK_BYTES, cannot_store};
use crate::digest::Hasher;
use crate::{Digest, api, sized_work};

/// An upload that sends nothing for this long is dropped.
const IDLE_LIMIT: Duration = Duration::from_secs(60);
/// An upload up to this size waits in memory.
const IN_MEMORY_BYTES: u64 = 256 << 10;

/// How many chunks of large uploads may be waiting at once.
pub fn spool_permits(max_blob_bytes: u64) -> usize {
    (max_blob_bytes.div_ceil(CHUNK_BYTES) * 4).clamp(256, u32::MAX.into()) as usize
}

#[tonic::async_trait]
impl ByteStream for Cache {
    type ReadStream = BoxStream<'static, Result<ReadResponse, Status>>;

    async fn read(
        &self,
        request: Request<ReadRequest>,
    ) -> Result<Response<Self::ReadStream>, Status> {
        let request = request.into_inner();
        let digest = parse_resource(&request.resource_name)?;
        let (start, limit) = (request.read_offset as u64, request.read_limit);
        if start > digest.size || limit < 0 {
            return Err(Status::out_of_range("the range is outside the blob"));
        }
        let end = if limit == 0 { digest.size } else { digest.size.min(start + limit as u64) };
        let piece = move |state: &super::ServerState, index: u64| {
            let mut data = state.blobs.chunk(digest, index)?;
            data.truncate((end - index * CHUNK_BYTES) as usize);
            data.drain(..(start.saturating_sub(index * CHUNK_BYTES) as usize).min(data.len()));
            state.metrics.sent_bytes.inc_by(data.len() as u64);
            Ok(ReadResponse { data })
        };
        let mut indexes = start / CHUNK_BYTES..end.div_ceil(CHUNK_BYTES);
        let first_index = indexes.next();
        let first = self.answer(move |state| {
            state.blobs.require(digest)?;
            first_index.map(|index| piece(state, index)).transpose()
        });
        let cache = self.clone();
        let rest = stream::iter(indexes).then(move |index| {
            let cache = cache.clone();
            async move { Ok(cache.answer(move |state| piece(state, index)).await?.into_inner()) }
        });
        Ok(first.await?.map(|first| stream::iter(first).map(Ok).chain(rest).boxed()))
    }

    async fn write(
        &self,
        request: Request<Streaming<WriteRequest>>,
    ) -> Result<Response<WriteResponse>, Status> {
        let mut messages = request.into_inner();
        let mut message = next(&mut messages).await?;
        let claimed = parse_resource(&message.resource_name)?;
        self.0.blobs.check_size(claimed)?;
        let permits =
            if claimed.size > IN_MEMORY_BYTES { claimed.size.div_ceil(CHUNK_BYTES) } else { 0 };
        let _room = (self.0.spool.try_acquire_many(permits as u32))
            .map_err(|_| Status::resource_exhausted("too many large uploads are under way"))?;

        let mut spool =
            tempfile::spooled_tempfile_in(IN_MEMORY_BYTES as usize, &self.0.blobs.folder);
        let (mut hasher, mut received) = (Hasher::default(), 0);
        loop {
            let WriteRequest { write_offset, finish_write, data, .. } = message;
            if write_offset != received as i64 {
                return Err(Status::invalid_argument("uploads do not resume; start at offset 0"));
            }
            received += data.len() as u64;
            if received > claimed.size {
                return Err(Status::invalid_argument("an upload is longer than its digest says"));
            }
            (spool, hasher) = sized_work(received as usize, move || {
                hasher.update(&data);
                spool.write_all(&data).map_err(cannot_store)?;
                Ok((spool, hasher))
            })
            .await?;
            if finish_write {
                break;
            }
            message = next(&mut messages).await?;
        }
        self.answer(move |state| {
            spool.rewind()?;
            state.blobs.insert(claimed, hasher.finish(), spool)?;
            state.metrics.received_bytes.inc_by(received);
            Ok(WriteResponse { committed_size: received as i64 })
        })
        .await
    }

    async fn query_write_status(
        &self,
        request: Request<QueryWriteStatusRequest>,
    ) -> Result<Response<QueryWriteStatusResponse>, Status> {
        let digest = parse_resource(&request.get_ref().resource_name)?;
        self.answer(move |state| {
            let complete = state.blobs.contains(digest);
            let committed_size = if complete { digest.size as i64 } else { 0 };
            Ok(QueryWriteStatusResponse { committed_size, complete })
        })
        .await
    }
}

async fn next(messages: &mut Streaming<WriteRequest>) -> Result<WriteRequest, Status> {
    let message = tokio::time::timeout(IDLE_LIMIT, messages.message()).await;
    let message = message.map_err(|_| Status::deadline_exceeded("an upload stalled"))??;
    message.ok_or_else(|| Status::invalid_argument("an upload ended before it was finished"))
}

/// The digest in `[INSTANCE/][uploads/ID/]blobs/HASH/SIZE[/ANYTHING]`.
fn parse_resource(name: &str) -> Result<Digest, Status> {
    let mut parts = name.split('/').skip_while(|&part| part != "blobs").skip(1);
    match (parts.next(), parts.next().and_then(|size| size.parse().ok())) {
        (Some(hash), Some(size_bytes)) => {
            Digest::parse(Some(&api::Digest { hash: hash.into(), size_bytes }))
        }
        _ => Err(Status::invalid_argument("a resource name must have blobs/SHA256/SIZE in it")),
    }
}

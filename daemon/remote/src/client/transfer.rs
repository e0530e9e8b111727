//! Moves blobs: small ones in batches, large ones as byte streams.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use bazel_remote_apis::google::bytestream::byte_stream_client::ByteStreamClient;
use bazel_remote_apis::google::bytestream::{ReadRequest, WriteRequest};
use bazel_remote_apis::google::rpc;
use bytes::Bytes;
use futures::future::try_join_all;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use super::{Connection, Transport};
use crate::api::content_addressable_storage_client::ContentAddressableStorageClient as CasClient;
use crate::digest::{Digest, Hasher};
use crate::{api, blocking};

/// The most that a service can make this process hold for one result.
pub const MAX_DOWNLOAD_BYTES: u64 = 1 << 30;

/// The size of a batch. It is under every known server's limit, so none has to be asked for its
/// own.
const BATCH_BYTES: u64 = 1 << 20;
const BATCH_BYTES_PER_BLOB: u64 = 100;
const CHUNK_BYTES: u64 = 64 << 10;

/// Something to upload.
#[derive(Clone)]
pub struct Blob {
    /// The digest of its content.
    pub digest: Digest,
    source: Source,
}

#[derive(Clone)]
enum Source {
    Memory(Bytes),
    File(PathBuf),
}

impl Blob {
    /// Hashes `bytes`.
    pub fn new(bytes: Bytes) -> Self {
        Self { digest: Digest::of(&bytes), source: Source::Memory(bytes) }
    }

    /// Encodes and hashes `message`.
    pub fn message(message: &impl prost::Message) -> Self {
        Self::new(message.encode_to_vec().into())
    }

    /// Hashes a file, which is read again if it has to be sent.
    pub fn file(path: &Path) -> io::Result<Self> {
        let mut hasher = Hasher::default();
        io::copy(&mut File::open(path)?, &mut hasher)?;
        Ok(Self { digest: hasher.finish(), source: Source::File(path.into()) })
    }

    fn reader(&self) -> io::Result<Box<dyn Read + Send>> {
        Ok(match &self.source {
            Source::Memory(bytes) => Box::new(Cursor::new(bytes.clone())),
            Source::File(path) => Box::new(File::open(path)?),
        })
    }
}

impl Connection {
    /// Uploads those of `blobs` that the service lacks.
    pub async fn upload_missing(&self, mut blobs: Vec<Blob>) -> Result<(), Status> {
        blobs.sort_by_key(|blob| blob.digest.hash);
        blobs.dedup_by_key(|blob| blob.digest);
        let request = api::FindMissingBlobsRequest {
            instance_name: self.instance.clone(),
            blob_digests: blobs.iter().map(|blob| blob.digest.into()).collect(),
            ..Default::default()
        };
        let response = self.call(request, async |transport, request| {
            CasClient::new(transport).find_missing_blobs(request).await
        });
        let missing = response.await?.into_inner().missing_blob_digests;
        blobs.retain(|blob| missing.contains(&blob.digest.into()));
        self.upload(blobs).await
    }

    /// Uploads `blobs`.
    pub async fn upload(&self, blobs: Vec<Blob>) -> Result<(), Status> {
        let (mut batches, mut room) = (vec![], 0);
        for blob in blobs {
            let cost = blob.digest.size + BATCH_BYTES_PER_BLOB;
            match (&blob.source, batches.last_mut()) {
                (Source::Memory(bytes), last) if cost <= BATCH_BYTES => {
                    let request = api::batch_update_blobs_request::Request {
                        digest: blob.digest.field(),
                        data: bytes.to_vec(),
                        ..Default::default()
                    };
                    match last {
                        Some(batch) if cost <= room => Vec::push(batch, request),
                        _ => {
                            batches.push(vec![request]);
                            room = BATCH_BYTES;
                        }
                    }
                    room -= cost;
                }
                _ => self.call(&blob, |transport, blob| self.write_stream(transport, blob)).await?,
            }
        }
        try_join_all(batches.into_iter().map(|batch| self.write_batch(batch))).await.map(drop)
    }

    /// The blob named by `digest`, verified: `inlined` if that is not empty, else a download.
    /// A wrong blob is a `DataLoss` error.
    pub async fn fetch(&self, digest: Digest, inlined: Vec<u8>) -> Result<Bytes, Status> {
        let bytes = match digest.size {
            size if size == 0 || !inlined.is_empty() => inlined,
            ..=MAX_DOWNLOAD_BYTES => {
                self.call(digest, |transport, digest| self.read_stream(transport, digest)).await?
            }
            _ => return Err(Status::data_loss("it offered a blob of over 1 GiB")),
        };
        crate::sized_work(bytes.len(), move || match Digest::of(&bytes) == digest {
            true => Ok(bytes.into()),
            false => Err(Status::data_loss("it sent a blob that does not match its digest")),
        })
        .await
    }

    async fn write_batch(
        &self,
        requests: Vec<api::batch_update_blobs_request::Request>,
    ) -> Result<(), Status> {
        let instance_name = self.instance.clone();
        let request = api::BatchUpdateBlobsRequest { instance_name, requests, digest_function: 0 };
        self.call(request, async |transport, request| {
            let response = CasClient::new(transport).batch_update_blobs(request).await?;
            response.into_inner().responses.into_iter().try_for_each(|each| check(each.status))
        })
        .await
    }

    async fn write_stream(&self, transport: Transport, blob: &Blob) -> Result<(), Status> {
        let id = uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid();
        let mut name = self.resource(&format!("uploads/{id}/blobs/{}", blob.digest));
        let (size, mut reader) = (blob.digest.size, blob.reader()?);
        let (sender, receiver) = mpsc::channel(2);
        let breaker = self.breaker.clone();
        let feed = async move {
            for offset in (0..size.max(1)).step_by(CHUNK_BYTES as usize) {
                let mut data = vec![0; CHUNK_BYTES.min(size - offset) as usize];
                (reader, data) = blocking(move || {
                    reader.read_exact(&mut data)?;
                    Ok((reader, data))
                })
                .await?;
                let request = WriteRequest {
                    resource_name: std::mem::take(&mut name),
                    write_offset: offset as i64,
                    finish_write: offset + CHUNK_BYTES >= size,
                    data,
                };
                if sender.send(request).await.is_err() {
                    break;
                }
                breaker.progress();
            }
            drop(sender);
            std::future::pending().await
        };
        let mut client = ByteStreamClient::new(transport);
        // A service that already has the blob may answer before it is all sent.
        let response = tokio::select! {
            response = client.write(ReceiverStream::new(receiver)) => response?,
            failure = feed => return failure,
        };
        match response.into_inner().committed_size as u64 == size {
            true => Ok(()),
            false => Err(Status::aborted("it kept only part of an upload")),
        }
    }

    async fn read_stream(&self, transport: Transport, digest: Digest) -> Result<Vec<u8>, Status> {
        let resource_name = self.resource(&format!("blobs/{digest}"));
        let request = ReadRequest { resource_name, ..Default::default() };
        let mut stream = ByteStreamClient::new(transport).read(request).await?.into_inner();
        let mut bytes = Vec::new();
        while bytes.len() as u64 <= digest.size
            && let Some(response) = stream.message().await?
        {
            let whole_chunks = bytes.len() / CHUNK_BYTES as usize;
            bytes.extend(response.data);
            // Only whole chunks count, or a byte a second would keep the call alive.
            if bytes.len() / CHUNK_BYTES as usize > whole_chunks {
                self.breaker.progress();
            }
        }
        Ok(bytes)
    }

    fn resource(&self, path: &str) -> String {
        if self.instance.is_empty() { path.into() } else { format!("{}/{path}", self.instance) }
    }
}

/// Turns a status inside a response into an error, unless it is OK.
pub fn check(status: Option<rpc::Status>) -> Result<(), Status> {
    match status {
        Some(status) if status.code != 0 => Err(Status::new(status.code.into(), status.message)),
        _ => Ok(()),
    }
}

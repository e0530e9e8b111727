//! The server, called as any other client of the protocol might.

use api::action_cache_client::ActionCacheClient;
use api::content_addressable_storage_client::ContentAddressableStorageClient as CasClient;
use bazel_remote_apis::google::bytestream::byte_stream_client::ByteStreamClient;
use bazel_remote_apis::google::bytestream::{QueryWriteStatusRequest, ReadRequest, WriteRequest};
use futures::{StreamExt, TryStreamExt, stream};
use prost::Message;

use crate::*;

/// Calls that give a status code where they fail.
#[derive(Clone)]
pub struct Raw(pub Channel);

impl Raw {
    async fn has(&self, digest: Digest) -> bool {
        let blob_digests = vec![digest.into()];
        let request = api::FindMissingBlobsRequest { blob_digests, ..Default::default() };
        let response = CasClient::new(self.0.clone()).find_missing_blobs(request).await.unwrap();
        response.get_ref().missing_blob_digests.is_empty()
    }

    async fn batch(&self, digest: Digest, data: &[u8]) -> Code {
        let (digest, data) = (digest.field(), data.to_vec());
        let requests =
            vec![api::batch_update_blobs_request::Request { digest, data, compressor: 0 }];
        let request = api::BatchUpdateBlobsRequest { requests, ..Default::default() };
        match CasClient::new(self.0.clone()).batch_update_blobs(request).await {
            Ok(response) => response.get_ref().responses[0].status.as_ref().unwrap().code.into(),
            Err(status) => status.code(),
        }
    }

    async fn write(&self, messages: Vec<WriteRequest>) -> Code {
        let outcome = ByteStreamClient::new(self.0.clone()).write(stream::iter(messages)).await;
        outcome.map_or_else(|status| status.code(), |_| Code::Ok)
    }

    pub async fn add(&self, data: &[u8]) -> Digest {
        assert_eq!(self.write(messages(Digest::of(data), data)).await, Code::Ok);
        Digest::of(data)
    }

    pub async fn read(
        &self,
        digest: Digest,
        read_offset: i64,
        read_limit: i64,
    ) -> Result<Vec<u8>, Code> {
        let request =
            ReadRequest { resource_name: format!("blobs/{digest}"), read_offset, read_limit };
        let pieces = ByteStreamClient::new(self.0.clone()).read(request).await;
        let pieces = pieces.map_err(|status| status.code())?.into_inner();
        pieces.map_ok(|piece| piece.data).try_concat().await.map_err(|status| status.code())
    }

    async fn update(&self, result: api::ActionResult) -> Code {
        let (action_digest, action_result) = (Digest::of(b"action").field(), Some(result));
        let request =
            api::UpdateActionResultRequest { action_digest, action_result, ..Default::default() };
        let outcome = ActionCacheClient::new(self.0.clone()).update_action_result(request).await;
        outcome.map_or_else(|status| status.code(), |_| Code::Ok)
    }

    async fn look_up(&self) -> Result<api::ActionResult, Code> {
        let action_digest = Digest::of(b"action").field();
        let request = api::GetActionResultRequest {
            action_digest,
            inline_stdout: true,
            ..Default::default()
        };
        let outcome = ActionCacheClient::new(self.0.clone()).get_action_result(request).await;
        outcome.map(tonic::Response::into_inner).map_err(|status| status.code())
    }
}

async fn start() -> (TestServer, Raw) {
    let server = TestServer::start(|options| {
        (options.cap_bytes, options.max_blob_bytes) = (16 << 20, 3 << 20);
    });
    let server = server.await;
    let raw = Raw(channel(server.address));
    (server, raw)
}

fn messages(digest: Digest, data: &[u8]) -> Vec<WriteRequest> {
    let piece = |offset: usize| WriteRequest {
        resource_name: format!("any/uploads/1/blobs/{digest}/note"),
        write_offset: offset as i64,
        finish_write: offset + 300_000 >= data.len(),
        data: data[offset..data.len().min(offset + 300_000)].to_vec(),
    };
    (0..data.len().max(1)).step_by(300_000).map(piece).collect()
}

#[tokio::test]
async fn a_wrong_digest_is_refused_and_harms_no_stored_blob() {
    let (_server, raw) = start().await;
    for length in [10, 2 * MIB] {
        let (data, forged) = (noise(1, length), noise(2, length));
        let digest = raw.add(&data).await;
        let absent = Digest::of(&noise(3, length));
        let resized = Digest { size: digest.size - 1, ..digest };
        for (claimed, sent) in [(digest, &forged), (absent, &forged), (resized, &data)] {
            assert_eq!(raw.batch(claimed, sent).await, Code::InvalidArgument);
            assert_eq!(raw.write(messages(claimed, sent)).await, Code::InvalidArgument);
        }
        assert!(!raw.has(absent).await && !raw.has(resized).await);
        assert!(raw.read(digest, 0, 0).await.unwrap() == data);
    }
    assert!(raw.has(Digest::of(b"")).await && !raw.has(Digest { hash: [0; 32], size: 0 }).await);
}

#[tokio::test]
async fn a_cut_off_or_gapped_upload_stores_nothing_and_can_be_repeated() {
    let (_server, raw) = start().await;
    let data = noise(1, 2 * MIB);
    let (digest, whole) = (Digest::of(&data), messages(Digest::of(&data), &data));
    for sent in [vec![], whole[..5].to_vec(), whole[1..].to_vec()] {
        assert_eq!(raw.write(sent).await, Code::InvalidArgument);
    }

    let mut streams = ByteStreamClient::new(raw.0.clone());
    let (sender, receiver) = tokio::sync::mpsc::channel(1);
    let send_some =
        stream::iter(&whole[..6]).for_each(async |m| sender.send(m.clone()).await.unwrap());
    tokio::select! {
        outcome = streams.write(tokio_stream::wrappers::ReceiverStream::new(receiver)) => panic!("{outcome:?}"),
        () = send_some => {}
    }
    let query = QueryWriteStatusRequest { resource_name: whole[0].resource_name.clone() };
    let status = streams.query_write_status(query.clone()).await.unwrap().into_inner();
    assert_eq!((status.committed_size, status.complete, raw.has(digest).await), (0, false, false));

    assert_eq!(raw.write(whole).await, Code::Ok);
    assert!(streams.query_write_status(query).await.unwrap().get_ref().complete);
}

#[tokio::test]
async fn oversized_blobs_batches_and_messages_are_refused() {
    let (_server, raw) = start().await;
    let (over, far_over) = (noise(1, 3 * MIB + 1), noise(1, 5 * MIB));
    assert_eq!(raw.write(messages(Digest::of(&over), &over)).await, Code::InvalidArgument);
    assert_eq!(raw.batch(Digest::of(&over), &over).await, Code::InvalidArgument);
    assert_eq!(raw.batch(Digest::of(&far_over), &far_over).await, Code::OutOfRange);
    assert!(!raw.has(Digest::of(&over)).await);

    let digest = raw.add(&over[1..]).await;
    let read = async |digests| {
        let request = api::BatchReadBlobsRequest { digests, ..Default::default() };
        CasClient::new(raw.0.clone()).batch_read_blobs(request).await
    };
    assert!(read(vec![digest.into()]).await.unwrap().get_ref().responses[0].data == over[1..]);
    assert_eq!(read(vec![digest.into(); 2]).await.unwrap_err().code(), Code::InvalidArgument);
}

#[tokio::test]
async fn any_range_of_a_blob_can_be_read() {
    let (_server, raw) = start().await;
    let data = noise(1, 2 * MIB + 5);
    let digest = raw.add(&data).await;
    for start in [0, 7, MIB - 1, MIB, data.len()] {
        for limit in [0, 1, MIB, i64::MAX as usize] {
            let end = if limit == 0 { data.len() } else { data.len().min(start + limit) };
            let read = raw.read(digest, start as i64, limit as i64).await.unwrap();
            assert!(read == data[start..end], "{start}, {limit}");
        }
    }
    for (start, limit) in [(-1, 0), (0, -1), (data.len() as i64 + 1, 0)] {
        assert_eq!(raw.read(digest, start, limit).await, Err(Code::OutOfRange));
    }
    assert_eq!(raw.read(Digest::of(b"absent"), 0, 0).await, Err(Code::NotFound));
}

/// A root, its one subfolder, and in that a file with `content`.
fn folders(content: &[u8]) -> [api::Directory; 2] {
    let file = api::FileNode {
        name: "f".into(),
        digest: Digest::of(content).field(),
        ..Default::default()
    };
    let child = api::Directory { files: vec![file], ..Default::default() };
    let node =
        api::DirectoryNode { name: "d".into(), digest: Digest::of(&child.encode_to_vec()).field() };
    [api::Directory { directories: vec![node], ..Default::default() }, child]
}

#[tokio::test]
async fn a_hit_needs_every_blob_and_ends_with_eviction() {
    let [root, child] = folders(b"in tree");
    let tree = api::Tree { root: Some(root), children: vec![child] }.encode_to_vec();
    let [root, child] = folders(b"in folder").map(|folder| folder.encode_to_vec());
    let field = |bytes: &[u8]| Digest::of(bytes).field();
    let result = api::ActionResult {
        output_files: vec![api::OutputFile { digest: field(b"file"), ..Default::default() }],
        output_directories: vec![
            api::OutputDirectory { tree_digest: field(&tree), ..Default::default() },
            api::OutputDirectory { root_directory_digest: field(&root), ..Default::default() },
        ],
        stderr_digest: field(b"stderr"),
        ..Default::default()
    };
    let blobs: [&[u8]; 7] = [b"file", b"stderr", &tree, b"in tree", &root, &child, b"in folder"];
    for withheld in blobs {
        let (_server, raw) = start().await;
        assert_eq!(raw.update(result.clone()).await, Code::Ok);
        for blob in blobs.into_iter().filter(|&blob| blob != withheld) {
            raw.add(blob).await;
        }
        assert_eq!(raw.look_up().await, Err(Code::NotFound));
        raw.add(withheld).await;
        assert_eq!(raw.look_up().await.as_ref(), Ok(&result));
        if withheld == b"file" {
            for seed in 0..20 {
                raw.add(&noise(seed, MIB)).await;
            }
            assert_eq!(raw.look_up().await, Err(Code::NotFound));
        }
    }
}

#[tokio::test]
async fn inline_outputs_are_verified_and_become_blobs() {
    let (_server, raw) = start().await;
    let result = |stdout_digest| api::ActionResult {
        stdout_raw: "out".into(),
        stdout_digest,
        ..Default::default()
    };
    assert_eq!(raw.update(result(Digest::of(b"not").field())).await, Code::InvalidArgument);
    assert_eq!(raw.update(result(None)).await, Code::Ok);
    assert_eq!(raw.look_up().await, Ok(result(Digest::of(b"out").field())));
    assert!(raw.has(Digest::of(b"out")).await);
}

#[tokio::test]
async fn a_tree_is_listed_in_pages() {
    let (_server, raw) = start().await;
    let [root, child] = folders(b"content");
    raw.add(&child.encode_to_vec()).await;
    let root_digest = raw.add(&root.encode_to_vec()).await.field();
    let list = async |page_size, page_token| -> Vec<api::GetTreeResponse> {
        let root_digest = root_digest.clone();
        let request =
            api::GetTreeRequest { root_digest, page_size, page_token, ..Default::default() };
        let pages = CasClient::new(raw.0.clone()).get_tree(request).await.unwrap();
        pages.into_inner().try_collect().await.unwrap()
    };
    assert_eq!(list(0, String::new()).await[0].directories, [root, child.clone()]);
    let token = list(1, String::new()).await[0].next_page_token.clone();
    assert_eq!(list(1, token).await[0].directories, [child]);
}

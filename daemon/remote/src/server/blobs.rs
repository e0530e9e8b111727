//! Blobs in the store. Each is kept in chunks, so that no call holds a large one in memory.

use std::collections::{HashSet, VecDeque};
use std::io::{self, Read};
use std::path::PathBuf;

use mirctl_store::{Store, Table};
use prost::Message;
use tonic::Status;

use crate::{Digest, api};

/// The length of every chunk but a blob's last. It is part of the store's format.
pub const CHUNK_BYTES: u64 = 1 << 20;
/// The most directory data that one call will decode.
const MAX_TREE_BYTES: u64 = 64 << 20;

/// The server's store. Every method blocks.
pub struct Blobs {
    /// Where blobs and action results are.
    pub store: Store,
    /// The store's folder.
    pub folder: PathBuf,
    /// The largest blob accepted.
    pub max_bytes: u64,
}

impl Blobs {
    /// Whether the whole blob is here. This counts as a use of it.
    pub fn contains(&self, digest: Digest) -> bool {
        let present = |index| self.store.contains(Table::Blobs, &chunk_key(digest, index));
        if digest.size == 0 { digest == Digest::of(b"") } else { chunks(digest).all(present) }
    }

    /// Like [`Self::contains`], with a `NotFound` error.
    pub fn require(&self, digest: Digest) -> Result<(), Status> {
        if self.contains(digest) { Ok(()) } else { Err(missing(digest)) }
    }

    /// One chunk of a blob.
    pub fn chunk(&self, digest: Digest, index: u64) -> Result<Vec<u8>, Status> {
        self.store.get(Table::Blobs, &chunk_key(digest, index)).ok_or_else(|| missing(digest))
    }

    /// A whole blob. The caller has bounded its size.
    pub fn read(&self, digest: Digest) -> Result<Vec<u8>, Status> {
        if digest.size == 0 {
            return self.require(digest).map(|()| Vec::new());
        }
        let mut bytes = self.chunk(digest, 0)?;
        for index in chunks(digest).skip(1) {
            bytes.extend(self.chunk(digest, index)?);
        }
        Ok(bytes)
    }

    /// A blob that holds a message about directories.
    pub fn message<M: Message + Default>(&self, digest: Digest) -> Result<M, Status> {
        check_tree_size(digest.size)?;
        M::decode(&*self.read(digest)?)
            .map_err(|_| Status::invalid_argument(format!("blob {digest} is not a directory")))
    }

    /// The directories at and under `root`, breadth first; `None` for each that is missing.
    pub fn directories(&self, root: Digest) -> Result<Vec<Option<api::Directory>>, Status> {
        let (mut pending, mut seen) = (VecDeque::from([root]), HashSet::from([root]));
        let (mut found, mut bytes) = (Vec::new(), 0);
        while let Some(digest) = pending.pop_front() {
            bytes += digest.size;
            check_tree_size(bytes)?;
            let directory: Option<api::Directory> =
                self.contains(digest).then(|| self.message(digest)).transpose()?;
            for node in directory.iter().flat_map(|directory| &directory.directories) {
                let child = Digest::parse(node.digest.as_ref())?;
                pending.extend(seen.insert(child).then_some(child));
            }
            found.push(directory);
        }
        Ok(found)
    }

    /// Refuses a blob that is over the limit.
    pub fn check_size(&self, digest: Digest) -> Result<(), Status> {
        if digest.size > self.max_bytes {
            let (size, limit) = (digest.size, self.max_bytes);
            let message = format!("a blob of {size} bytes is over this cache's limit of {limit}");
            return Err(Status::invalid_argument(message));
        }
        Ok(())
    }

    /// Stores `content`, whose digest is `actual`, if that is what the client claimed.
    pub fn insert(
        &self,
        claimed: Digest,
        actual: Digest,
        mut content: impl Read,
    ) -> Result<(), Status> {
        self.check_size(claimed)?;
        if claimed != actual {
            let message = format!("an upload named {claimed} has the digest {actual}");
            return Err(Status::invalid_argument(message));
        }
        if self.contains(actual) {
            return Ok(());
        }
        for index in chunks(actual) {
            let mut chunk = vec![0; CHUNK_BYTES.min(actual.size - index * CHUNK_BYTES) as usize];
            content.read_exact(&mut chunk)?;
            let stored = self.store.try_put(Table::Blobs, &chunk_key(actual, index), &chunk);
            stored.map_err(cannot_store)?;
        }
        Ok(())
    }
}

/// The answer when the disk fails. Its details go to the log alone.
pub fn cannot_store(error: io::Error) -> Status {
    tracing::error!(%error, "could not store an upload");
    Status::resource_exhausted("this cache is full or cannot write to its disk")
}

fn missing(digest: Digest) -> Status {
    Status::not_found(format!("no blob {digest}"))
}

fn check_tree_size(bytes: u64) -> Result<(), Status> {
    if bytes > MAX_TREE_BYTES {
        return Err(Status::invalid_argument("a tree's listing is over 64 MiB"));
    }
    Ok(())
}

fn chunks(digest: Digest) -> std::ops::Range<u64> {
    0..digest.size.div_ceil(CHUNK_BYTES)
}

fn chunk_key(digest: Digest, index: u64) -> Vec<u8> {
    [&digest.hash[..], &digest.size.to_le_bytes(), &index.to_le_bytes()].concat()
}

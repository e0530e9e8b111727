//! Digests, by which the protocol names blobs.

use std::fmt;
use std::io::{self, Write};

use ring::digest::{Context, SHA256};
use tonic::Status;

use crate::api;

/// A blob's SHA-256 hash and length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest {
    /// The hash.
    pub hash: [u8; 32],
    /// The length in bytes.
    pub size: u64,
}

impl Digest {
    /// The digest of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        let mut hasher = Hasher::default();
        hasher.update(bytes);
        hasher.finish()
    }

    /// Checks a digest that came off the wire.
    pub fn parse(digest: Option<&api::Digest>) -> Result<Self, Status> {
        let digest = digest.ok_or_else(|| Status::invalid_argument("a digest is missing"))?;
        let mut hash = [0; 32];
        match (hex::decode_to_slice(&digest.hash, &mut hash), digest.size_bytes.try_into()) {
            (Ok(()), Ok(size)) => Ok(Self { hash, size }),
            _ => Err(Status::invalid_argument("a digest is malformed; use SHA-256")),
        }
    }

    /// The digest as a message's field.
    pub fn field(self) -> Option<api::Digest> {
        Some(self.into())
    }
}

impl From<Digest> for api::Digest {
    fn from(digest: Digest) -> Self {
        Self { hash: hex::encode(digest.hash), size_bytes: digest.size as i64 }
    }
}

/// `HASH/SIZE`, as in a resource name.
impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", hex::encode(self.hash), self.size)
    }
}

/// Computes a [`Digest`] piece by piece.
pub struct Hasher {
    context: Context,
    size: u64,
}

impl Default for Hasher {
    fn default() -> Self {
        Self { context: Context::new(&SHA256), size: 0 }
    }
}

impl Hasher {
    /// Adds the next piece.
    pub fn update(&mut self, bytes: &[u8]) {
        self.context.update(bytes);
        self.size += bytes.len() as u64;
    }

    /// The digest of all the pieces.
    pub fn finish(self) -> Digest {
        let mut hash = [0; 32];
        hash.copy_from_slice(self.context.finish().as_ref());
        Digest { hash, size: self.size }
    }
}

impl Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

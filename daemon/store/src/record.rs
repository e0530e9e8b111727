//! One key and value as a log holds them: a header, the key, then the value, compressed.

use std::io;

use parking_lot::Mutex;
use zstd::bulk::Compressor;

use crate::Table;

/// The length of a record's header.
pub const HEADER_BYTES: usize = 20;

const MAX_VALUE_BYTES: usize = 1 << 30;
/// Below this, compression costs more than it saves.
const MIN_COMPRESSED_BYTES: usize = 128;
const ZSTD_LEVEL: i32 = 1;

/// A key with its table's number in front.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct TableKey(Vec<u8>);

impl TableKey {
    /// The key for `key` in `table`.
    pub fn new(table: Table, key: &[u8]) -> Self {
        Self([&[table as u8], key].concat())
    }

    /// The bytes that a record holds.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// The lengths and checksum that precede a key and value.
pub struct Header {
    body_checksum: u32,
    /// The length of the key that follows.
    pub key_bytes: u32,
    stored_bytes: u32,
    /// Equal to `stored_bytes` when the value is not compressed.
    value_bytes: u32,
}

impl Header {
    /// Reads a header, unless its own checksum fails.
    pub fn parse(bytes: &[u8; HEADER_BYTES]) -> Option<Self> {
        let (words, _) = bytes.as_chunks();
        let word = |index: usize| u32::from_le_bytes(words[index]);
        (word(0) == crc32fast::hash(&bytes[4..])).then(|| Self {
            body_checksum: word(1),
            key_bytes: word(2),
            stored_bytes: word(3),
            value_bytes: word(4),
        })
    }

    /// The length of the whole record.
    pub fn record_bytes(&self) -> u64 {
        HEADER_BYTES as u64 + u64::from(self.key_bytes) + u64::from(self.stored_bytes)
    }
}

/// The record for `key` and `value`.
pub fn encode(key: &TableKey, value: &[u8]) -> io::Result<Vec<u8>> {
    if key.0.len() + value.len() > MAX_VALUE_BYTES {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, "the value is over 1 GiB"));
    }
    let compressed = (value.len() >= MIN_COMPRESSED_BYTES)
        .then(|| compress(value))
        .transpose()?
        .filter(|compressed| compressed.len() < value.len());
    let stored = compressed.as_deref().unwrap_or(value);

    let mut record = [&[0; HEADER_BYTES], key.as_bytes(), stored].concat();
    let body_checksum = crc32fast::hash(&record[HEADER_BYTES..]);
    let fields = [body_checksum, key.0.len() as u32, stored.len() as u32, value.len() as u32];
    let fields = fields.map(u32::to_le_bytes);
    record[..4].copy_from_slice(&crc32fast::hash(fields.as_flattened()).to_le_bytes());
    record[4..HEADER_BYTES].copy_from_slice(fields.as_flattened());
    Ok(record)
}

/// Compresses with a compressor that is reused. Setting one up takes longer than compressing most
/// values.
fn compress(value: &[u8]) -> io::Result<Vec<u8>> {
    static SPARE: Mutex<Option<Compressor>> = Mutex::new(None);
    let spare = SPARE.lock().take();
    let mut compressor = spare.map_or_else(|| Compressor::new(ZSTD_LEVEL), Ok)?;
    let compressed = compressor.compress(value);
    *SPARE.lock() = Some(compressor);
    compressed
}

/// Whether `record` is undamaged and belongs to `key`.
pub fn verify(key: &TableKey, record: &[u8]) -> bool {
    split(record).is_some_and(|(header, body)| {
        header.record_bytes() == record.len() as u64
            && body[..header.key_bytes as usize] == key.0
            && header.body_checksum == crc32fast::hash(body)
    })
}

/// The value in a record that has passed [`verify`].
pub fn decode(record: &[u8]) -> Option<Vec<u8>> {
    let (header, body) = split(record)?;
    let stored = body.get(header.key_bytes as usize..)?;
    if header.stored_bytes == header.value_bytes {
        return Some(stored.to_vec());
    }
    zstd::bulk::decompress(stored, header.value_bytes as usize).ok()
}

fn split(record: &[u8]) -> Option<(Header, &[u8])> {
    let (header, body) = record.split_first_chunk()?;
    Some((Header::parse(header)?, body))
}

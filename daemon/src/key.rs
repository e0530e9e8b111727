//! Cache keys, hashed so that no two different lists of fields can give the same bytes.

use std::ffi::OsStr;

use blake3::{Hash, Hasher};

pub struct Key(Hasher);

impl Key {
    /// `kind` names what the key is for, and the layout of its value.
    pub fn new(kind: &str) -> Key {
        Key(Hasher::new()).bytes(kind)
    }

    pub fn bytes(mut self, field: impl AsRef<[u8]>) -> Key {
        let field = field.as_ref();
        self.0.update(&(field.len() as u64).to_le_bytes()).update(field);
        self
    }

    pub fn text(self, field: impl AsRef<OsStr>) -> Key {
        self.bytes(field.as_ref().as_encoded_bytes())
    }

    pub fn hash(self, field: &Hash) -> Key {
        self.bytes(field.as_bytes())
    }

    pub fn list<T>(self, items: impl IntoIterator<Item = T>, add: impl Fn(Key, T) -> Key) -> Key {
        items.into_iter().fold(self, |key, item| add(key.bytes([1]), item)).bytes([0])
    }

    pub fn finish(self) -> Hash {
        self.0.finalize()
    }
}

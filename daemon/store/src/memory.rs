//! A bounded store in memory, for records that the disk cannot take.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use crate::record::TableKey;

const HALF_BYTES: usize = 16 << 20;
const OVERHEAD_PER_ENTRY: usize = 200;

/// Records in two maps. When the newer is full, the older is dropped.
#[derive(Default)]
pub struct MemoryStore {
    newer: HashMap<TableKey, Arc<[u8]>>,
    older: HashMap<TableKey, Arc<[u8]>>,
    newer_bytes: usize,
}

impl MemoryStore {
    /// The record of `key`.
    pub fn get(&self, key: &TableKey) -> Option<Arc<[u8]>> {
        self.newer.get(key).or_else(|| self.older.get(key)).cloned()
    }

    /// Keeps `record`, if it fits in a half.
    pub fn put(&mut self, key: TableKey, record: Vec<u8>) {
        self.remove(&key);
        let cost = record.len() + OVERHEAD_PER_ENTRY;
        if cost > HALF_BYTES {
            return;
        }
        if self.newer_bytes + cost > HALF_BYTES {
            self.older = mem::take(&mut self.newer);
            self.newer_bytes = 0;
        }
        self.newer_bytes += cost;
        self.newer.insert(key, record.into());
    }

    /// Forgets `key`.
    pub fn remove(&mut self, key: &TableKey) {
        self.newer.remove(key);
        self.older.remove(key);
    }

    /// The number of keys.
    pub fn entries(&self) -> u64 {
        (self.newer.len() + self.older.len()) as u64
    }
}

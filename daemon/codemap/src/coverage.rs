//! The functions that one run entered.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// A set of one build's functions, as a bit for each, in the order of its [`crate::Summary`].
#[derive(Clone, Deserialize, Serialize)]
pub struct Coverage(Bytes);

impl Coverage {
    /// Packs the flags that an instrumented run left, each 0 or 1.
    pub fn of(flags: &[u8]) -> Coverage {
        let pack = |eight: &[u8]| eight.iter().rfold(0, |bits, flag| bits << 1 | flag & 1);
        Coverage(flags.chunks(8).map(pack).collect())
    }

    pub fn contains(&self, function: u32) -> bool {
        self.0.get(function as usize / 8).is_some_and(|bits| bits >> (function % 8) & 1 == 1)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

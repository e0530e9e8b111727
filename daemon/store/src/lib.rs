//! The size-capped store of cached results.

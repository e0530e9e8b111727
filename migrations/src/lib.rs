//! The store's format version and its ordered upgrade steps.

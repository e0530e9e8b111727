//! The daemon that plans, runs, caches and writes.

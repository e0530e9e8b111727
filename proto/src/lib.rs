//! The daemon's gRPC interface.

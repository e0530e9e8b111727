//! The Remote Execution API: cache server, cache client and execution client.

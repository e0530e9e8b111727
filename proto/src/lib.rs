//! The daemon's gRPC interface, generated from `mirctl.proto`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

tonic::include_proto!("mirctl.v1");

/// The encoded `FileDescriptorSet`, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
/// The request header that names the caller's build.
pub const BUILD_HEADER: &str = "mirctl-build";
/// The largest message in either direction: room for the largest test, twice.
pub const MAX_MESSAGE_BYTES: usize = 1 << 30;

/// A path as messages carry it.
pub fn encode_path(path: &Path) -> Vec<u8> {
    path.as_os_str().as_bytes().to_vec()
}

/// The path that a message carries.
pub fn decode_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

impl FileStatus {
    /// The status as users read it: `unchanged`, `xfail`.
    pub fn word(self) -> String {
        self.as_str_name().trim_start_matches("FILE_STATUS_").to_ascii_lowercase()
    }

    /// Whether the file makes a command exit with 1.
    pub fn is_finding(self) -> bool {
        matches!(self, Self::Stale | Self::Refused | Self::Fail | Self::Xpass)
    }
}

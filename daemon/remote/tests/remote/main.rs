//! The clients and the server, over real sockets on loopback.

#![cfg(test)]

mod access;
mod client;
mod execution;
mod nginx;
mod protocol;
mod proxy;
mod worker;

use std::net::SocketAddr;
use std::path::Path;

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bytes::Bytes;
use mirctl_remote::server::{Access, Options, Security, Server, Tokens};
use mirctl_remote::{Digest, Endpoint, RemoteCache};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tonic::Code;
use tonic::transport::Channel;

const ANY_PORT: &str = "127.0.0.1:0";
const MIB: usize = 1 << 20;

fn options(folder: &Path) -> Options {
    Options {
        listen: ANY_PORT.parse().unwrap(),
        folder: folder.into(),
        cap_bytes: 256 << 20,
        max_blob_bytes: 32 << 20,
        access: Access::Open,
        security: Security::Plain,
        metrics_listen: Some(ANY_PORT.parse().unwrap()),
    }
}

/// A server that runs until the test ends.
struct TestServer {
    address: SocketAddr,
    metrics_address: SocketAddr,
    _folder: tempfile::TempDir,
}

impl TestServer {
    async fn start(adjust: impl FnOnce(&mut Options)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut options = options(folder.path());
        adjust(&mut options);
        let server = Server::bind(options).await.unwrap();
        let (address, metrics_address) = (server.address(), server.metrics_address().unwrap());
        tokio::spawn(server.run(std::future::pending()));
        Self { address, metrics_address, _folder: folder }
    }

    /// The value of one Prometheus series, or 0.
    async fn metric(&self, series: &str) -> u64 {
        let mut socket = tokio::net::TcpStream::connect(self.metrics_address).await.unwrap();
        socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await.unwrap();
        let mut text = String::new();
        socket.read_to_string(&mut text).await.unwrap();
        assert!(text.ends_with("# EOF\n"), "{text}");
        text.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok()).unwrap_or(0)
    }
}

fn endpoint(address: SocketAddr) -> Endpoint {
    Endpoint { url: format!("grpc://{address}"), ..Default::default() }
}

fn cache_at(address: SocketAddr) -> RemoteCache {
    RemoteCache::new(&endpoint(address)).unwrap()
}

fn channel(address: SocketAddr) -> Channel {
    Channel::from_shared(format!("http://{address}")).unwrap().connect_lazy()
}

/// Reproducible bytes that do not compress.
fn noise(seed: u64, length: usize) -> Bytes {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes.into()
}

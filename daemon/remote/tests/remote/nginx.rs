//! The clients, through a real nginx in front of the server.

use std::net::TcpListener;
use std::process::{Child, Command};

use futures::future::join_all;

use crate::*;

const KEY: &[u8; 32] = &[1; 32];

/// An nginx that passes gRPC on to a server until it is dropped.
struct Nginx {
    process: Child,
    address: SocketAddr,
    folder: tempfile::TempDir,
}

impl Nginx {
    /// `directives` go in its `server` block.
    fn start(upstream: SocketAddr, directives: &str) -> Nginx {
        // nginx cannot choose a port, and another test may take a free one first.
        (0..5).find_map(|_| Nginx::try_start(upstream, directives)).expect("nginx starts")
    }

    fn try_start(upstream: SocketAddr, directives: &str) -> Option<Nginx> {
        let folder = tempfile::tempdir().unwrap();
        let address = TcpListener::bind(ANY_PORT).unwrap().local_addr().unwrap();
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|module| format!("{module}_temp_path .;"))
            .concat();
        let configuration = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
             http {{ {temporary} log_format short '$connection $status'; access_log log short;
               server {{ listen {address} http2; {directives}
                 location / {{ grpc_pass grpc://{upstream}; }} }} }}"
        );
        std::fs::write(folder.path().join("nginx.conf"), configuration).unwrap();
        std::fs::write(folder.path().join("users"), "ci:{PLAIN}p@ss wörd\n").unwrap();
        let process = Command::new("/usr/sbin/nginx")
            .args(["-e", "errors", "-c", "nginx.conf", "-p"])
            .arg(folder.path())
            .spawn()
            .expect("nginx is installed");
        let mut nginx = Nginx { process, address, folder };
        // It writes this file once it listens.
        while !nginx.folder.path().join("nginx.pid").exists() {
            nginx.process.try_wait().unwrap().is_none().then_some(())?;
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        Some(nginx)
    }

    /// The connection's number and the HTTP status of each request so far.
    fn requests(&self) -> Vec<(u32, u32)> {
        let log = std::fs::read_to_string(self.folder.path().join("log")).unwrap();
        let pairs = log.lines().filter_map(|line| line.split_once(' '));
        pairs.map(|(number, status)| (number.parse().unwrap(), status.parse().unwrap())).collect()
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

/// Uploads `count` values at once, and reads them all back.
async fn round_trip(cache: &RemoteCache, count: u64, length: usize) {
    let key = |number: u64| Digest::of(&number.to_le_bytes()).hash;
    join_all((0..count).map(|n| async move { cache.put(&key(n), noise(n, length)).await })).await;
    let found = join_all((0..count).map(|n| async move { cache.get(&key(n)).await })).await;
    assert_eq!(cache.warning(), None);
    assert!(found.into_iter().eq((0..count).map(|number| Some(noise(number, length)))));
}

#[tokio::test]
async fn no_call_is_lost_when_nginx_ends_its_connections() {
    for (directives, count, length) in [
        ("", 1100, 100),
        ("keepalive_requests 40;", 200, 100),
        ("keepalive_requests 3; client_max_body_size 0;", 6, 2 * MIB),
    ] {
        let server = TestServer::start(|_| {}).await;
        let nginx = Nginx::start(server.address, directives);
        round_trip(&cache_at(nginx.address), count, length).await;
        let connections = nginx.requests().into_iter().map(|(connection, _)| connection);
        assert!(connections.collect::<std::collections::HashSet<_>>().len() > 2, "{directives}");
    }
}

#[tokio::test]
async fn an_error_page_from_nginx_is_retried() {
    let server = TestServer::start(|_| {}).await;
    let nginx = Nginx::start(server.address, "if ($connection_requests ~ [137]$) { return 502; }");
    round_trip(&cache_at(nginx.address), 20, 100).await;
    assert!(nginx.requests().iter().any(|&(_, status)| status == 502));
}

#[tokio::test]
async fn a_server_that_stays_down_behind_nginx_is_given_up() {
    let reserved = tokio::net::TcpSocket::new_v4().unwrap();
    reserved.bind(ANY_PORT.parse().unwrap()).unwrap();
    let nginx = Nginx::start(reserved.local_addr().unwrap(), "");
    let cache = cache_at(nginx.address);
    assert_eq!(cache.get(KEY).await, None);
    assert!(cache.warning().unwrap().ends_with("HTTP 502 Bad Gateway"), "{:?}", cache.warning());
}

#[tokio::test]
async fn a_result_over_the_body_limit_of_nginx_stops_no_other() {
    let server = TestServer::start(|_| {}).await;
    let nginx = Nginx::start(server.address, "");
    for (key, length) in [(KEY, 8 * MIB), (&[3; 32], MIB + 1000)] {
        let cache = cache_at(nginx.address);
        cache.put(&[2; 32], noise(0, length)).await;
        cache.put(key, noise(1, MIB - 1000)).await;
        assert!(cache.get(key).await == Some(noise(1, MIB - 1000)), "{:?}", cache.warning());
        let warning = cache.warning().unwrap();
        assert!(warning.starts_with("did not upload 1 result"), "{warning}");
    }
}

#[tokio::test]
async fn basic_credentials_are_sent_and_never_shown() {
    let server = TestServer::start(|_| {}).await;
    let nginx = Nginx::start(server.address, "auth_basic cache; auth_basic_user_file users;");
    let holding = |token: &str| {
        RemoteCache::new(&Endpoint { token: Some(token.into()), ..endpoint(nginx.address) })
            .unwrap()
    };
    for token in ["Basic ci:p@ss wörd", "basic Y2k6cEBzcyB3w7ZyZA==\r\n"] {
        round_trip(&holding(token), 2, 100).await;
    }
    let refused = holding("Basic ci:wrong");
    assert_eq!(refused.get(KEY).await, None);
    let url = endpoint(nginx.address).url;
    let warning = format!(
        "went on without the remote cache {url}: access was refused: HTTP 401 Unauthorized"
    );
    assert_eq!(refused.warning(), Some(warning));
}

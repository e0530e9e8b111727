//! The cache client, against good and bad servers.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use futures::future::join_all;

use crate::proxy::Direction;
use crate::*;

const KEY: &[u8; 32] = &[1; 32];

#[tokio::test]
async fn values_of_every_size_reach_another_client_of_the_same_instance() {
    let server = TestServer::start(|_| {}).await;
    let named = Endpoint { instance: "team/main".into(), ..endpoint(server.address) };
    let [writer, reader] = [(); 2].map(|()| RemoteCache::new(&named).unwrap());
    for (number, length) in (0..).zip([0, 1, MIB - 200, MIB - 100, MIB, 5 * MIB + 1]) {
        let value = noise(0, length);
        assert_eq!(reader.get(&[number; 32]).await, None);
        writer.put(&[number; 32], value.clone()).await;
        assert!(reader.get(&[number; 32]).await == Some(value), "{length} bytes");
    }
    assert_eq!((writer.warning(), reader.warning()), (None, None));
    assert_eq!(cache_at(server.address).get(KEY).await, None);
}

#[tokio::test]
async fn hundreds_of_hits_take_one_compressed_call_each() {
    let server = TestServer::start(|_| {}).await;
    let cache = &cache_at(server.address);
    let key = |number: u64| Digest::of(&number.to_le_bytes()).hash;
    let value = |number| Bytes::from(format!("v_mov_b32 v{number}, 0\n").repeat(500));
    join_all((0..600).map(|n| async move { cache.put(&key(n), value(n)).await })).await;
    let found = join_all((0..600).map(|n| async move { cache.get(&key(n)).await })).await;
    assert!(found.into_iter().eq((0..600).map(|number| Some(value(number)))));
    let calls = |method| format!("mirctl_requests_total{{method=\"{method}\",code=\"Ok\"}}");
    assert_eq!(server.metric(&calls("GetActionResult")).await, 600);
    assert_eq!(server.metric(&calls("Read")).await, 0);
    assert!((1..600 * 200).contains(&server.metric("mirctl_sent_bytes_total").await));
}

#[tokio::test]
async fn a_server_that_is_down_is_a_miss_and_a_warning() {
    let reserved = tokio::net::TcpSocket::new_v4().unwrap();
    reserved.bind(ANY_PORT.parse().unwrap()).unwrap();
    let cache = cache_at(reserved.local_addr().unwrap());
    assert_eq!(cache.get(KEY).await, None);
    assert!(cache.warning().unwrap().contains("Connection refused"));
}

#[tokio::test]
async fn a_silent_server_is_given_up_for_good() {
    let server = TestServer::start(|_| {}).await;
    let cache = cache_at(proxy::start(server.address, |_, _, _: &mut [u8]| false).await);
    tokio::time::pause();
    let upload = cache.put(KEY, noise(0, 100));
    let (found, ()) = tokio::join!(join_all((0..600).map(|_| cache.get(KEY))), upload);
    assert!(found.iter().all(Option::is_none));
    assert!(cache.warning().unwrap().contains("too slow"));
    assert_eq!(futures::FutureExt::now_or_never(cache.get(KEY)), Some(None));
    assert_eq!(futures::FutureExt::now_or_never(cache.put(KEY, Bytes::new())), Some(()));
}

#[tokio::test]
async fn a_corrupted_download_is_a_miss_whether_inlined_or_streamed() {
    for length in [10_000, 2 * MIB] {
        let server = TestServer::start(|_| {}).await;
        cache_at(server.address).put(KEY, noise(0, length)).await;
        cache_at(server.address).put(&[2; 32], "sound".into()).await;
        let flip = |direction, passed: usize, piece: &mut [u8]| {
            if direction == Direction::Down && (passed..passed + piece.len()).contains(&5000) {
                piece[5000 - passed] ^= 1;
            }
            true
        };
        let cache = cache_at(proxy::start(server.address, flip).await);
        assert_eq!(cache.get(KEY).await, None);
        assert!(cache.warning().unwrap().contains("does not match its digest"));
        assert_eq!(cache.get(&[2; 32]).await.unwrap(), "sound");
    }
}

#[tokio::test]
async fn an_oversized_result_is_a_warning_and_costs_no_other_upload_or_hit() {
    let server = TestServer::start(|options| options.max_blob_bytes = 1000).await;
    for (key, length) in [(KEY, 2000), (&[3; 32], 8 * MIB)] {
        let cache = cache_at(server.address);
        cache.put(&[2; 32], noise(0, length)).await;
        cache.put(key, "small".into()).await;
        assert!(cache.warning().unwrap().starts_with("did not upload 1 result to"));
        assert!(cache.warning().unwrap().contains("limit of 1000"), "{:?}", cache.warning());
        assert_eq!(cache.get(key).await.unwrap(), "small");
    }
}

#[tokio::test]
async fn a_cache_that_takes_nothing_is_not_sent_everything() {
    let server = TestServer::start(|options| options.max_blob_bytes = 1).await;
    let cache = cache_at(server.address);
    for number in 0..50 {
        cache.put(&[number; 32], noise(number.into(), 100)).await;
    }
    assert!(cache.warning().unwrap().starts_with("did not upload 50 results"));
    let sent = server.metric(r#"mirctl_requests_total{method="BatchUpdateBlobs",code="Ok"}"#);
    assert_eq!(sent.await, 1);
}

#[test]
fn unusable_settings_are_refused_at_once() {
    let error = |url: &str, token: Option<&str>| {
        let token = token.map(String::from);
        let endpoint = Endpoint { url: url.into(), token, ..Default::default() };
        assert!(!format!("{endpoint:?}").contains("secret"));
        RemoteCache::new(&endpoint).err().map(|error| error.to_string())
    };
    for url in ["", "host:1", "http://host:1", "grpc://", "grpc://h:99999", "grpc://h:1/x"] {
        assert!(error(url, None).unwrap().contains("write grpc://HOST:PORT"), "{url}");
    }
    for url in ["grpc://cache.invalid:1", "grpc://localhost.invalid", "grpc://192.0.2.1:1"] {
        for token in ["secret", "Basic me:secret"] {
            assert!(error(url, Some(token)).unwrap().contains("clear text"), "{url}");
        }
        assert_eq!(error(url, None), None);
    }
    for url in ["grpc://localhost:1", "grpc://127.0.0.1:1/", "grpc://[::1]:1"] {
        assert_eq!(error(url, Some("secret\r\n")), None);
    }
    assert!(!error("grpc://me:hunter2@localhost:1", None).unwrap().contains("hunter2"));
}

const FOLDER: &str = "MIRCTL_TEST_SERVER";

#[tokio::test]
#[ignore = "the server that another test kills"]
async fn server_process() {
    let Some(folder) = std::env::var_os(FOLDER) else { return };
    let server = Server::bind(options(folder.as_ref())).await.unwrap();
    println!("\n{}", server.address());
    server.run(tokio::time::sleep(std::time::Duration::from_secs(60))).await.unwrap();
}

struct ServerProcess(Child);

impl ServerProcess {
    fn start(folder: &Path) -> (Self, SocketAddr) {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["client::server_process", "--exact", "--ignored", "--nocapture"]);
        let mut process = Self(command.env(FOLDER, folder).stdout(Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(process.0.stdout.as_mut().unwrap()).lines();
        let address = lines.find_map(|line| line.unwrap().parse().ok()).unwrap();
        (process, address)
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[tokio::test]
async fn a_server_killed_in_mid_transfer_gives_and_keeps_nothing_partial() {
    let folder = tempfile::tempdir().unwrap();
    let (value, other_key) = (noise(0, 20 * MIB), &[2; 32]);
    for fatal in [Direction::Down, Direction::Up] {
        let (process, address) = ServerProcess::start(folder.path());
        cache_at(address).put(KEY, value.clone()).await;
        let process = std::sync::Mutex::new(Some(process));
        let kill = move |direction, passed, _: &mut [u8]| {
            if direction == fatal && passed > 2 * MIB {
                process.lock().unwrap().take();
            }
            true
        };
        let cache = cache_at(proxy::start(address, kill).await);
        match fatal {
            Direction::Down => assert_eq!(cache.get(KEY).await, None),
            Direction::Up => cache.put(other_key, value.clone()).await,
        }
        assert!(cache.warning().is_some());
    }
    let (_process, address) = ServerProcess::start(folder.path());
    let cache = cache_at(address);
    assert!(cache.get(KEY).await == Some(value));
    assert_eq!((cache.get(other_key).await, cache.warning()), (None, None));
}

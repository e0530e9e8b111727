//! Tokens, TLS, health, and starting and stopping.

use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::*;

const READ: &str = "read-token-for-tests";
const WRITE: &str = "write-token-for-tests";

fn tokens() -> Access {
    Access::Tokens(
        Tokens::new(&format!("\u{feff}{READ}\r\n\r\nanother-read-token"), WRITE).unwrap(),
    )
}

#[tokio::test]
async fn each_token_allows_what_it_should() {
    let server = TestServer::start(|options| options.access = tokens()).await;
    let cache = |token: Option<&str>| {
        let token = token.map(String::from);
        RemoteCache::new(&Endpoint { token, ..endpoint(server.address) }).unwrap()
    };
    cache(Some(WRITE)).put(&[1; 32], "value".into()).await;
    for (token, reads, refusal) in [
        (None, false, "needs a bearer token"),
        (Some(""), false, "needs a bearer token"),
        (Some("wrong-token-for-tests"), false, "does not know the token"),
        (Some(READ), true, "can only read"),
    ] {
        assert_eq!(cache(token).get(&[1; 32]).await.is_some(), reads, "{token:?}");
        for length in [10, 2 * MIB] {
            let writer = cache(token);
            writer.put(&[2; 32], noise(0, length)).await;
            assert!(writer.warning().unwrap().contains(refusal), "{:?}", writer.warning());
        }
    }
    let mut request = tonic::Request::new(api::UpdateActionResultRequest::default());
    request.metadata_mut().insert("authorization", format!("Bearer {READ}").parse().unwrap());
    let mut actions = api::action_cache_client::ActionCacheClient::new(channel(server.address));
    let status = actions.update_action_result(request).await.unwrap_err();
    assert_eq!(status.code(), Code::PermissionDenied);
    assert_eq!(cache(Some(WRITE)).get(&[2; 32]).await, None);
    assert!(server.metric("mirctl_received_bytes_total").await < 1000);
}

#[test]
fn weak_or_shared_tokens_are_refused_without_being_shown() {
    for (read, write) in
        [("", WRITE), (READ, "for-tests"), (READ, READ), (READ, "a b c d e f g h i")]
    {
        assert!(!Tokens::new(read, write).unwrap_err().to_string().contains("for-tests"));
    }
    assert!(!format!("{:?}", tokens()).contains("for-tests"));
}

#[tokio::test]
async fn an_exposed_server_does_not_start() {
    // The store's path is a file, so nothing could be bound even without the check.
    let file = tempfile::NamedTempFile::new().unwrap();
    for (listen, access, security, expected) in [
        ("192.0.2.1:1", Access::Open, Security::Plain, "loopback only"),
        ("0.0.0.0:1", tokens(), Security::Plain, "clear text"),
        (ANY_PORT, Access::Open, Security::Proxy, "anyone write"),
        (ANY_PORT, tokens(), Security::Proxy, "choose another --dir"),
    ] {
        let options =
            Options { listen: listen.parse().unwrap(), access, security, ..options(file.path()) };
        let error = Server::bind(options).await.err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn tls_works_with_the_right_certificate_only() {
    let folder = tempfile::tempdir().unwrap();
    let [(certificate, key), (stranger, _)] = ["ours", "stranger"].map(|name| {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let paths = (folder.path().join(name), folder.path().join(name).with_extension("key"));
        std::fs::write(&paths.0, made.cert.pem()).unwrap();
        std::fs::write(&paths.1, made.signing_key.serialize_pem()).unwrap();
        paths
    });
    let security = Security::Tls { certificate: certificate.clone(), key };
    let server =
        TestServer::start(|options| (options.access, options.security) = (tokens(), security));
    let server = server.await;
    for (scheme, ca_file, works) in
        [("grpcs", &certificate, true), ("grpcs", &stranger, false), ("grpc", &certificate, false)]
    {
        let url = format!("{scheme}://{}", server.address);
        let (token, ca_file) = (Some(WRITE.into()), Some(ca_file.clone()));
        let cache =
            RemoteCache::new(&Endpoint { url, token, ca_file, ..Default::default() }).unwrap();
        cache.put(&[1; 32], "value".into()).await;
        assert_eq!(cache.get(&[1; 32]).await.is_some(), works, "{:?}", cache.warning());
    }
}

#[tokio::test]
async fn health_needs_no_token() {
    let server = TestServer::start(|options| options.access = tokens()).await;
    let mut health = HealthClient::new(channel(server.address));
    let response = health.check(HealthCheckRequest::default()).await.unwrap();
    assert_eq!(response.get_ref().status(), ServingStatus::Serving);
}

#[tokio::test]
async fn a_stopped_server_frees_its_store_and_the_next_has_its_values() {
    let folder = tempfile::tempdir().unwrap();
    for expected in [None, Some(Bytes::from("value"))] {
        let server = Server::bind(options(folder.path())).await.unwrap();
        let second = Server::bind(options(folder.path())).await;
        assert!(second.err().unwrap().to_string().contains("locked"));
        let cache = cache_at(server.address());
        let session = async {
            assert_eq!(cache.get(&[1; 32]).await, expected);
            cache.put(&[1; 32], "value".into()).await;
        };
        server.run(session).await.unwrap();
    }
}

//! Tokens, and the check that each call passes before its body is read.

use std::fmt;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, header};
use axum::middleware::Next;
use axum::response::Response;
use tonic::transport::server::{TcpConnectInfo, TlsConnectInfo};
use tonic::{Code, Status};

use super::Cache;
use crate::{Digest, Error};

const MIN_TOKEN_CHARS: usize = 16;

/// The methods that change nothing. Any other needs a write token.
const READS: [&str; 7] = [
    "BatchReadBlobs",
    "FindMissingBlobs",
    "GetActionResult",
    "GetCapabilities",
    "GetTree",
    "QueryWriteStatus",
    "Read",
];
const WRITES: [&str; 3] = ["BatchUpdateBlobs", "UpdateActionResult", "Write"];

/// Who may use the server.
#[derive(Debug)]
pub enum Access {
    /// Anyone who can connect.
    Open,
    /// Holders of a token.
    Tokens(Tokens),
}

/// The accepted tokens. Only their hashes are kept, so comparing leaks nothing through timing.
pub struct Tokens {
    read: Vec<Digest>,
    write: Vec<Digest>,
}

impl Tokens {
    /// Takes each kind's tokens, one a line.
    pub fn new(read: &str, write: &str) -> Result<Self, Error> {
        let tokens = Self { read: parse("read", read)?, write: parse("write", write)? };
        if tokens.read.iter().any(|token| tokens.write.contains(token)) {
            return Err(Error("a read token is also a write token; make them differ".into()));
        }
        Ok(tokens)
    }
}

impl fmt::Debug for Tokens {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Tokens").finish_non_exhaustive()
    }
}

fn parse(kind: &str, text: &str) -> Result<Vec<Digest>, Error> {
    let lines = crate::without_bom(text).lines().map(str::trim);
    let tokens: Vec<_> = lines.filter(|line| !line.is_empty()).collect();
    let sound = |token: &&str| {
        token.len() >= MIN_TOKEN_CHARS && token.bytes().all(|byte| byte.is_ascii_graphic())
    };
    if tokens.is_empty() || !tokens.iter().all(sound) {
        return Err(Error(format!(
            "a {kind} token must be {MIN_TOKEN_CHARS} or more ASCII characters with no space; \
             make one with `openssl rand -hex 32`"
        )));
    }
    Ok(tokens.iter().map(|token| Digest::of(token.as_bytes())).collect())
}

impl Access {
    /// Whether the caller may write; an error if it may not even read.
    pub(super) fn may_write(&self, headers: &HeaderMap) -> Result<bool, Status> {
        let Self::Tokens(tokens) = self else { return Ok(true) };
        let credentials = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let token = match credentials.and_then(|text| text.split_once(' ')) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => token,
            _ => return Err(Status::unauthenticated("this cache needs a bearer token")),
        };
        let token = Digest::of(token.trim().as_bytes());
        if tokens.write.contains(&token) || tokens.read.contains(&token) {
            Ok(tokens.write.contains(&token))
        } else {
            Err(Status::unauthenticated("this cache does not know the token"))
        }
    }
}

/// Attached to each request that is let in.
#[derive(Clone, Copy)]
pub(super) struct MayWrite(pub bool);

/// Admits, counts and logs a call.
pub(super) async fn authorize(
    State(cache): State<Cache>,
    mut request: Request,
    next: Next,
) -> Response {
    let called = request.uri().path().rsplit('/').next();
    let method = READS.into_iter().chain(WRITES).find(|&name| Some(name) == called);
    let method = method.unwrap_or("other");
    let extensions = request.extensions();
    let over_tls = || extensions.get::<TlsConnectInfo<TcpConnectInfo>>().map(|tls| tls.get_ref());
    let peer = extensions.get().or_else(over_tls).and_then(TcpConnectInfo::remote_addr);
    let peer = peer.map(tracing::field::display);

    let response = match cache.0.access.may_write(request.headers()) {
        Ok(may_write) if may_write || READS.contains(&method) => {
            request.extensions_mut().insert(MayWrite(may_write));
            next.run(request).await
        }
        Ok(_) => Status::permission_denied("this token can only read").into_http(),
        Err(status) => status.into_http(),
    };

    // A call that fails before its first message has its status in the headers.
    let status = Status::from_header_map(response.headers()).unwrap_or_else(|| Status::ok(""));
    cache.0.metrics.count_call(method, status.code());
    match status.code() {
        code @ (Code::Ok | Code::NotFound) => tracing::debug!(method, ?code, peer, "answered"),
        code => tracing::warn!(method, ?code, peer, reason = status.message(), "refused"),
    }
    response
}

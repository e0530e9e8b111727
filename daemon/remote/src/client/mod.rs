//! What the cache and execution clients share: the connection, retries and blob transfer.

mod breaker;
mod retry;
mod transfer;
mod transport;

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tonic::Status;
use tonic::codegen::http::HeaderValue;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Uri};

pub use self::breaker::{Breaker, describe};
use self::retry::Retrier;
pub use self::retry::{is_too_large, is_transient};
pub use self::transfer::{Blob, MAX_DOWNLOAD_BYTES, check};
pub use self::transport::Transport;
use crate::Error;

/// A service's address and credentials.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Endpoint {
    /// `grpc://HOST:PORT`, or `grpcs://HOST:PORT` for TLS.
    pub url: String,
    /// The instance name; often empty.
    pub instance: String,
    /// A bearer token, or `Basic USER:PASSWORD`. It is sent only over TLS or to a loopback address.
    pub token: Option<String>,
    /// PEM certificates to trust instead of the system's.
    pub ca_file: Option<PathBuf>,
}

impl Endpoint {
    /// The token, unless it is empty: CI gives a job an empty string for a secret that it
    /// withholds.
    fn token(&self) -> Option<&str> {
        self.token.as_deref().map(str::trim).filter(|token| !token.is_empty())
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("Endpoint")
            .field("url", &self.url)
            .field("instance", &self.instance)
            .field("token", &self.token.as_ref().map(|_| "hidden"))
            .field("ca_file", &self.ca_file)
            .finish()
    }
}

/// A connection that is made on first use, and given up at the first failure that retries do not
/// cure.
pub struct Connection {
    address: tonic::transport::Endpoint,
    channel: OnceLock<Channel>,
    authorization: Option<HeaderValue>,
    retrier: Retrier,
    /// The instance name for requests.
    pub instance: String,
    /// Every wait for the service goes through this.
    pub breaker: Arc<Breaker>,
}

impl Connection {
    /// Checks `endpoint`. The service may keep callers waiting for `silence_limit` in all.
    pub fn new(endpoint: &Endpoint, silence_limit: Duration) -> Result<Self, Error> {
        Ok(Self {
            address: configure(endpoint)?,
            channel: OnceLock::new(),
            authorization: endpoint.token().map(transport::authorization).transpose()?,
            retrier: Retrier::default(),
            instance: endpoint.instance.clone(),
            breaker: Arc::new(Breaker::new(silence_limit)),
        })
    }

    /// The transport for a generated client.
    pub fn transport(&self) -> Transport {
        let channel = self.channel.get_or_init(|| self.address.connect_lazy());
        Transport { channel: channel.clone(), authorization: self.authorization.clone() }
    }

    /// Sends `request` with `send`, and again after a transient error. Retries count as silence.
    pub fn call<R: Clone, T, F: Future<Output = Result<T, Status>>>(
        &self,
        request: R,
        send: impl Fn(Transport, R) -> F,
    ) -> impl Future<Output = Result<T, Status>> {
        self.breaker.answer(self.retrier.run(move || send(self.transport(), request.clone())))
    }
}

fn configure(endpoint: &Endpoint) -> Result<tonic::transport::Endpoint, Error> {
    let url = &endpoint.url;
    if url.contains('@') {
        let message = "a remote's URL cannot hold a user or password, since URLs are shown; \
                       set its token to `Basic USER:PASSWORD`";
        return Err(Error(message.into()));
    }
    let malformed =
        || Error(format!("{url:?} is not a remote; write grpc://HOST:PORT or grpcs://HOST:PORT"));
    let (scheme, address) = match url.split_once("://") {
        Some(("grpc", address)) => ("http", address),
        Some(("grpcs", address)) => ("https", address),
        _ => return Err(malformed()),
    };
    let uri: Uri = format!("{scheme}://{address}").parse().map_err(|_| malformed())?;
    let host = uri.host().filter(|host| !host.is_empty()).ok_or_else(malformed)?;
    let port_is_valid = uri.port().is_some() || address.trim_end_matches('/') == host;
    if !port_is_valid || uri.path() != "/" || uri.query().is_some() {
        return Err(malformed());
    }
    let host = host.trim_matches(['[', ']']);
    let transport = tonic::transport::Endpoint::from(uri.clone())
        .initial_stream_window_size(4 << 20)
        .initial_connection_window_size(16 << 20);
    if scheme == "https" {
        return transport.tls_config(trust(endpoint)?.domain_name(host)).map_err(|error| {
            Error(format!("cannot set up TLS for {url}: {}", crate::root_cause(&error)))
        });
    }
    let loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    if endpoint.token().is_some() && !loopback {
        return Err(Error(format!("{url} would get the token in clear text; use grpcs://")));
    }
    Ok(transport)
}

fn trust(endpoint: &Endpoint) -> Result<ClientTlsConfig, Error> {
    Ok(match &endpoint.ca_file {
        Some(path) => {
            ClientTlsConfig::new().ca_certificate(Certificate::from_pem(crate::read_pem(path)?))
        }
        None => ClientTlsConfig::new().with_native_roots(),
    })
}

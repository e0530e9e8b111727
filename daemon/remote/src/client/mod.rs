//! What the cache and execution clients share: the connection, its patience, and blob transfer.

mod breaker;
mod transfer;

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tonic::metadata::AsciiMetadataValue;
use tonic::service::interceptor::{InterceptedService, Interceptor};
use tonic::transport::{self, Certificate, Channel, ClientTlsConfig, Uri};
use tonic::{Request, Status};

pub use self::breaker::{Breaker, describe};
pub use self::transfer::{Blob, MAX_DOWNLOAD_BYTES, check};
use crate::Error;

/// Where a service is, and how to be let in.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Endpoint {
    /// `grpc://HOST:PORT`, or `grpcs://HOST:PORT` for TLS.
    pub url: String,
    /// The instance name; often empty.
    pub instance: String,
    /// A bearer token. It is sent only over TLS or to a loopback address.
    pub token: Option<String>,
    /// PEM certificates to trust instead of the system's.
    pub ca_file: Option<PathBuf>,
}

impl Endpoint {
    /// CI sets a secret that a job may not see to the empty string.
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

/// A connection that is made on first use, and given up at the first failure.
pub struct Connection {
    transport: transport::Endpoint,
    channel: OnceLock<Channel>,
    bearer: Bearer,
    /// The instance name for requests.
    pub instance: String,
    /// Every wait for the service goes through this.
    pub breaker: Arc<Breaker>,
}

impl Connection {
    /// Checks `endpoint`. The service may keep callers waiting for `patience` in all.
    pub fn new(endpoint: &Endpoint, patience: Duration) -> Result<Self, Error> {
        Ok(Self {
            transport: configure(endpoint)?,
            channel: OnceLock::new(),
            bearer: Bearer::new(endpoint.token())?,
            instance: endpoint.instance.clone(),
            breaker: Arc::new(Breaker::new(patience)),
        })
    }

    /// The transport for a generated client.
    pub fn service(&self) -> InterceptedService<Channel, Bearer> {
        let channel = self.channel.get_or_init(|| self.transport.connect_lazy());
        InterceptedService::new(channel.clone(), self.bearer.clone())
    }
}

fn configure(endpoint: &Endpoint) -> Result<transport::Endpoint, Error> {
    let url = &endpoint.url;
    if url.contains('@') {
        return Err(Error("a remote's URL cannot hold a user or password; give a token".into()));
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
    let transport = transport::Endpoint::from(uri.clone())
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

/// Adds the token to each request.
#[derive(Clone)]
pub struct Bearer(Option<AsciiMetadataValue>);

impl Bearer {
    fn new(token: Option<&str>) -> Result<Self, Error> {
        let Some(token) = token else { return Ok(Self(None)) };
        let mut header: AsciiMetadataValue = format!("Bearer {token}")
            .parse()
            .map_err(|_| Error("the remote's token has a control character; check it".into()))?;
        header.set_sensitive(true);
        Ok(Self(Some(header)))
    }
}

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(header) = &self.0 {
            request.metadata_mut().insert("authorization", header.clone());
        }
        Ok(request)
    }
}

//! The cache server: ActionCache, ContentAddressableStorage, ByteStream and Capabilities.
//! It executes nothing.

mod access;
mod actions;
mod blobs;
mod cas;
mod metrics;
mod streams;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bazel_remote_apis::google::bytestream::byte_stream_server::ByteStreamServer;
pub use bytesize::ByteSize;
use mirctl_store::Store;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Semaphore, SetOnce};
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{self, Identity, ServerTlsConfig};
use tonic::{Response, Status};
use tonic_health::ServingStatus;

pub use self::access::{Access, Tokens};
use self::blobs::Blobs;
use self::metrics::Metrics;
use crate::api::action_cache_server::ActionCacheServer;
use crate::api::capabilities_server::CapabilitiesServer;
use crate::api::content_addressable_storage_server::ContentAddressableStorageServer;
use crate::{Error, blocking, read_pem, root_cause, sized_work};

/// The most blob data in one batch call. With its framing it fits gRPC's usual 4 MiB limit,
/// which is also this server's.
const MAX_BATCH_BYTES: u64 = 3 << 20;
/// The cost of looking a blob up, as the number of bytes that take as long to read.
const LOOKUP_BYTES: u64 = 1 << 10;
const STREAMS_PER_CONNECTION: u32 = 512;
const FLUSH_INTERVAL: Duration = Duration::from_secs(10);
/// How long calls that are under way may take to finish at shutdown.
const DRAIN_LIMIT: Duration = Duration::from_secs(10);

/// How to run the server.
#[derive(Debug)]
pub struct Options {
    /// The address for gRPC.
    pub listen: SocketAddr,
    /// The store's folder.
    pub folder: PathBuf,
    /// The store's size cap.
    pub cap_bytes: u64,
    /// The largest blob accepted. It is lowered to a quarter of the cap.
    pub max_blob_bytes: u64,
    /// Who may read and write.
    pub access: Access,
    /// How traffic is protected.
    pub security: Security,
    /// The address for Prometheus metrics, if they are wanted.
    pub metrics_listen: Option<SocketAddr>,
}

/// How traffic is protected.
#[derive(Debug)]
pub enum Security {
    /// Clear text, which is allowed on loopback only.
    Plain,
    /// By TLS.
    Tls {
        /// The PEM certificate chain.
        certificate: PathBuf,
        /// The PEM private key.
        key: PathBuf,
    },
    /// By a proxy in front.
    Proxy,
}

/// Serves until SIGTERM or SIGINT.
pub async fn serve(options: Options) -> Result<(), Error> {
    let listen = |kind| signal(kind).map_err(|error| Error(format!("no signals: {error}")));
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    Server::bind(options).await?.run(stop).await
}

/// A server that has its store and its ports, and is not yet answering.
pub struct Server {
    transport: transport::Server,
    listener: (TcpListener, SocketAddr),
    metrics_listener: Option<(TcpListener, SocketAddr)>,
    cache: Cache,
}

/// The state behind every service.
#[derive(Clone)]
struct Cache(Arc<ServerState>);

struct ServerState {
    blobs: Blobs,
    access: Access,
    metrics: Metrics,
    /// One permit for each MiB of uploads that may wait on disk to be verified.
    spool: Semaphore,
}

impl Server {
    /// Checks `options`, opens the store and binds the ports.
    pub async fn bind(options: Options) -> Result<Self, Error> {
        check_exposure(&options)?;
        let transport = transport_for(&options.security)?;
        let store = Store::try_open(&options.folder, options.cap_bytes);
        let store = store.map_err(|error| Error(format!("{error}; choose another --dir")))?;
        let cap_bytes = options.cap_bytes.max(mirctl_store::MIN_CAP_BYTES);
        let max_bytes = options.max_blob_bytes.min(cap_bytes / 4);
        let state = ServerState {
            blobs: Blobs { store, folder: options.folder, max_bytes },
            access: options.access,
            metrics: Metrics::default(),
            spool: Semaphore::new(streams::spool_permits(max_bytes)),
        };
        let metrics_listener = match options.metrics_listen {
            Some(address) => Some(listen_on(address).await?),
            None => None,
        };
        let listener = listen_on(options.listen).await?;
        Ok(Self { transport, listener, metrics_listener, cache: Cache(Arc::new(state)) })
    }

    /// The address for gRPC, with the port that was chosen if it was 0.
    pub fn address(&self) -> SocketAddr {
        self.listener.1
    }

    /// The address for metrics.
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics_listener.as_ref().map(|(_, address)| *address)
    }

    /// Serves until `stop` completes, then lets calls finish and flushes the store.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let metrics_address = self.metrics_address().map(tracing::field::display);
        tracing::info!(address = %self.address(), metrics_address, "listening");
        let Self { mut transport, listener: (listener, _), metrics_listener, cache } = self;
        let (health, health_service) = tonic_health::server::health_reporter();
        let authorize = axum::middleware::from_fn_with_state(cache.clone(), access::authorize);
        let guarded = Routes::new(ActionCacheServer::new(cache.clone()))
            .add_service(ContentAddressableStorageServer::new(cache.clone()))
            .add_service(ByteStreamServer::new(cache.clone()))
            .add_service(CapabilitiesServer::new(cache.clone()));
        let routes =
            Routes::from(guarded.into_axum_router().layer(authorize)).add_service(health_service);

        let stopping = SetOnce::new();
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        let serving = transport.add_routes(routes).serve_with_incoming_shutdown(incoming, async {
            stopping.wait().await;
        });
        let draining = async {
            stop.await;
            tracing::info!("stopping");
            health.set_service_status("", ServingStatus::NotServing).await;
            let _ = stopping.set(());
            tokio::time::sleep(DRAIN_LIMIT).await;
        };
        let flushing = async {
            loop {
                tokio::time::sleep(FLUSH_INTERVAL).await;
                cache.flush().await;
            }
        };
        let outcome = tokio::select! {
            outcome = serving => outcome.map_err(|error| Error(root_cause(&error).to_string())),
            error = metrics::serve(metrics_listener, cache.clone()) => Err(error),
            () = draining => Ok(()),
            never = flushing => never,
        };
        cache.flush().await;
        tracing::info!("stopped");
        outcome
    }
}

impl Cache {
    /// Answers a call with `work`, which may block.
    async fn answer<T: Send + 'static>(
        &self,
        work: impl FnOnce(&ServerState) -> Result<T, Status> + Send + 'static,
    ) -> Result<Response<T>, Status> {
        let state = self.0.clone();
        blocking(move || work(&state).map(Response::new)).await
    }

    /// Like [`Self::answer`], for work on a known number of `bytes`.
    async fn answer_sized<T: Send + 'static>(
        &self,
        bytes: u64,
        work: impl FnOnce(&ServerState) -> Result<T, Status> + Send + 'static,
    ) -> Result<Response<T>, Status> {
        let state = self.0.clone();
        sized_work(bytes as usize, move || work(&state).map(Response::new)).await
    }

    async fn flush(&self) {
        let flush = |state: &ServerState| {
            state.blobs.store.flush();
            Ok(())
        };
        let _ = self.answer(flush).await;
    }
}

fn check_exposure(options: &Options) -> Result<(), Error> {
    let address = options.listen;
    let problem = match (
        address.ip().to_canonical().is_loopback(),
        &options.access,
        &options.security,
    ) {
        (_, Access::Open, Security::Proxy) => {
            "a proxy would let anyone write; give tokens instead of --no-auth".into()
        }
        (false, Access::Open, _) => {
            format!("--no-auth is for loopback only, and {address} is not; give tokens")
        }
        (false, _, Security::Plain) => format!(
            "tokens sent to {address} would cross the network in clear text; give --tls-cert and \
             --tls-key, or --behind-tls-proxy"
        ),
        _ => return Ok(()),
    };
    Err(Error(problem))
}

fn transport_for(security: &Security) -> Result<transport::Server, Error> {
    let transport = transport::Server::builder()
        .max_concurrent_streams(STREAMS_PER_CONNECTION)
        .http2_max_pending_accept_reset_streams(Some(STREAMS_PER_CONNECTION as usize))
        .initial_stream_window_size(2 << 20)
        .initial_connection_window_size(8 << 20)
        .http2_keepalive_interval(Some(Duration::from_secs(60)));
    let Security::Tls { certificate, key } = security else { return Ok(transport) };
    let identity = Identity::from_pem(read_pem(certificate)?, read_pem(key)?);
    let tls = ServerTlsConfig::new().identity(identity).timeout(Duration::from_secs(10));
    transport.tls_config(tls).map_err(|error| {
        Error(format!("cannot set up TLS: {}; check --tls-cert and --tls-key", root_cause(&error)))
    })
}

async fn listen_on(address: SocketAddr) -> Result<(TcpListener, SocketAddr), Error> {
    let failed = |error| Error(format!("cannot listen on {address}: {error}"));
    let listener = TcpListener::bind(address).await.map_err(failed)?;
    let bound = listener.local_addr().map_err(failed)?;
    Ok((listener, bound))
}

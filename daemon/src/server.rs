//! The daemon's life: its lock, its socket, and its end.

use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, anyhow};
use mirctl_proto::daemon_server::DaemonServer;
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_stream::wrappers::UnixListenerStream;

use crate::engine::Engine;
use crate::home::Home;
use crate::service::Service;
use crate::settings::FIRST_ULIMITS;

/// How long calls get to end, and tools to die, once the daemon stops.
const GRACE: Duration = Duration::from_secs(2);

pub struct Options {
    /// Identifies this build of mirctl.
    pub build: String,
    pub cache_bytes: u64,
    /// How long to stay with no request and no watch.
    pub idle_time: Duration,
}

/// Serves until it is stopped, signalled or long idle.
pub fn run(home: Home, options: Options) -> anyhow::Result<()> {
    let lock = home.daemon_lock()?;
    lock.try_lock()
        .map_err(|_| anyhow!("a daemon is already running; stop it with `mirctl daemon stop`"))?;
    LazyLock::force(&FIRST_ULIMITS);
    raise_own_limits();
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let address = home.socket_address()?;
    _ = std::fs::remove_file(&address.path);
    let listener = std::os::unix::net::UnixListener::bind(&address.path)
        .with_context(|| format!("cannot listen on {}", home.socket().display()))?;
    std::fs::set_permissions(&address.path, PermissionsExt::from_mode(0o600))?;
    listener.set_nonblocking(true)?;

    let engine = Arc::new(Engine::open(home, options.build, options.cache_bytes));
    let served = runtime.block_on(serve(engine.clone(), listener, options.idle_time));
    runtime.shutdown_timeout(GRACE);
    engine.cache().store.flush();
    // The lock must outlive the store's own, so it is left for the process's end to release.
    std::mem::forget(lock);
    served
}

async fn serve(
    engine: Arc<Engine>,
    listener: std::os::unix::net::UnixListener,
    idle_time: Duration,
) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let service = Arc::new(Service::new(engine.clone()));
    let limit = mirctl_proto::MAX_MESSAGE_BYTES;
    let daemon = DaemonServer::from_arc(service.clone())
        .max_decoding_message_size(limit)
        .max_encoding_message_size(limit);
    let reflection = tonic_reflection::server::Builder::configure()
        .register_encoded_file_descriptor_set(mirctl_proto::DESCRIPTORS);
    let connections = UnixListenerStream::new(UnixListener::from_std(listener)?);
    let server = tonic::transport::Server::builder()
        .add_service(daemon)
        .add_service(tonic_health::server::health_reporter().1)
        .add_service(reflection.build_v1()?)
        .serve_with_incoming_shutdown(connections, service.stopping.cancelled());
    let socket = crate::files::Stamp::of(&engine.home.socket());
    let end = async {
        tokio::select! {
            () = service.stopping.cancelled() => {}
            () = service.idle_for(idle_time) => {}
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        service.stop();
        tokio::time::sleep(GRACE).await;
    };
    tracing::info!(build = engine.build, "serving");
    tokio::select! {
        served = server => served?,
        () = end => {}
    }
    // If the home folder was removed meanwhile, the socket there is another daemon's.
    if crate::files::Stamp::of(&engine.home.socket()) == socket {
        _ = std::fs::remove_file(engine.home.socket());
    }
    Ok(())
}

/// The daemon serves every shell, so the first one's soft limits must not bind it. Each running tool
/// also takes a few descriptors, and the usual soft limit is 1,024.
fn raise_own_limits() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    for resource in [Resource::As, Resource::Cpu, Resource::Data, Resource::Fsize] {
        let maximum = getrlimit(resource).maximum;
        _ = setrlimit(resource, Rlimit { current: maximum, maximum });
    }
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    _ = setrlimit(
        Resource::Nofile,
        Rlimit { current: current.max(maximum.min(Some(16_384))), maximum },
    );
}

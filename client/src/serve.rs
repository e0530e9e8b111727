//! `mirctl serve`: the shared cache server's arguments, logs and runtime.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::Context;
use mirctl_remote::server::{self, Access, ByteSize, Options, Security, Tokens};
use tracing_subscriber::filter::LevelFilter;

/// Bounds the calls that work on the store at once, and so the memory that they hold.
const STORE_THREADS: usize = 16;
/// Small calls wait for the disk on the runtime's own threads, so few cores need spare ones.
const MIN_RUNTIME_THREADS: usize = 4;

/// Runs a shared cache that speaks the Remote Execution API.
#[derive(Debug, clap::Args)]
pub struct ServeArgs {
    /// The IP address and port for gRPC
    #[arg(long, value_name = "ADDR")]
    listen: SocketAddr,

    /// The store's folder
    #[arg(long, value_name = "DIR", env = "MIRCTL_SERVE_DIR", default_value = "mirctl-cache")]
    dir: PathBuf,

    /// The disk space to stay under
    #[arg(long, value_name = "SIZE", default_value = "10GiB")]
    max_size: ByteSize,

    /// The largest blob to accept; at most a quarter of --max-size
    #[arg(long, value_name = "SIZE", default_value = "512MiB")]
    max_blob_size: ByteSize,

    /// A file of tokens that may read, one a line [default: the value of MIRCTL_SERVE_READ_TOKEN]
    #[arg(long, value_name = "FILE")]
    read_token_file: Option<PathBuf>,

    /// A file of tokens that may also write [default: the value of MIRCTL_SERVE_WRITE_TOKEN]
    #[arg(long, value_name = "FILE")]
    write_token_file: Option<PathBuf>,

    /// Let anyone on this machine read and write; for a loopback address only
    #[arg(long, conflicts_with_all = ["read_token_file", "write_token_file"])]
    no_auth: bool,

    /// The PEM certificate chain for TLS
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The PEM private key for TLS
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// Listen off loopback without TLS, because a proxy in front provides it
    #[arg(long, conflicts_with = "tls_cert")]
    behind_tls_proxy: bool,

    /// Serve Prometheus metrics at http://ADDR/metrics, with no token
    #[arg(long, value_name = "ADDR")]
    metrics_listen: Option<SocketAddr>,

    /// The least severe events to log; debug shows every call
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

/// Serves until SIGTERM or SIGINT, logging JSON lines to standard error.
pub fn run(args: ServeArgs) -> anyhow::Result<()> {
    let access = if args.no_auth {
        Access::Open
    } else {
        let read = token_text("read", args.read_token_file.as_deref())?;
        let write = token_text("write", args.write_token_file.as_deref())?;
        Access::Tokens(Tokens::new(&read, &write)?)
    };
    let security = match args.tls_cert.zip(args.tls_key) {
        Some((certificate, key)) => Security::Tls { certificate, key },
        None if args.behind_tls_proxy => Security::Proxy,
        None => Security::Plain,
    };
    let options = Options {
        listen: args.listen,
        folder: args.dir,
        cap_bytes: args.max_size.as_u64(),
        max_blob_bytes: args.max_blob_size.as_u64(),
        access,
        security,
        metrics_listen: args.metrics_listen,
    };
    start_logging(args.log_level)?;
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    runtime.worker_threads(cores.max(MIN_RUNTIME_THREADS));
    let runtime = runtime.max_blocking_threads(STORE_THREADS).enable_all().build()?;
    Ok(runtime.block_on(server::serve(options))?)
}

/// Tokens are never arguments, where other users and `--help` would show them.
fn token_text(kind: &str, file: Option<&Path>) -> anyhow::Result<String> {
    let variable = format!("MIRCTL_SERVE_{}_TOKEN", kind.to_uppercase());
    match file {
        Some(path) => std::fs::read_to_string(path)
            .with_context(|| format!("cannot read the {kind} token in {}", path.display())),
        None => std::env::var(&variable).ok().with_context(|| {
            format!(
                "there is no {kind} token; give --{kind}-token-file or set {variable}, \
                 or use --no-auth on loopback"
            )
        }),
    }
}

/// Libraries stay silent: at their lower levels they log frames, which hold tokens.
fn start_logging(level: LevelFilter) -> anyhow::Result<()> {
    use tracing_subscriber::prelude::*;

    let ours = tracing_subscriber::filter::Targets::new().with_target("mirctl", level);
    let json = tracing_subscriber::fmt::layer().json().flatten_event(true);
    Ok(tracing_subscriber::registry()
        .with(json.with_writer(std::io::stderr))
        .with(ours)
        .try_init()?)
}

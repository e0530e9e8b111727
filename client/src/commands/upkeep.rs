//! `daemon` and `cache`.

use std::io::{Write, stderr, stdout};
use std::time::Duration;

use bytesize::ByteSize;
use mirctl_daemon::{Home, Options};
use mirctl_proto::cache_request::Action;
use mirctl_proto::{CacheRequest, Empty, decode_path};

use crate::Outcome;
use crate::cli::{CacheCommand, DaemonArgs};
use crate::connection::{self, BUILD, request};

const MAX_LOG_BYTES: i64 = 1 << 20;

pub async fn start() -> anyhow::Result<Outcome> {
    connection::stop(&Home::from_environment()?, |build| build != *BUILD).await?;
    let description =
        connection::call(async |mut client| Ok(client.describe(Empty {}).await?.into_inner()))
            .await?;
    writeln!(stdout(), "the daemon is running (pid {})", description.pid)?;
    Ok(Outcome::AllWell)
}

pub async fn stop() -> anyhow::Result<Outcome> {
    let was_running = connection::stop(&Home::from_environment()?, |_| true).await?;
    writeln!(
        stdout(),
        "the daemon {}",
        if was_running { "has stopped" } else { "is not running" }
    )?;
    Ok(Outcome::AllWell)
}

pub async fn status() -> anyhow::Result<Outcome> {
    let (home, mut out) = (Home::from_environment()?, stdout());
    let Some(mut client) = connection::connect(&home).await else {
        writeln!(out, "the daemon is not running\nlog: {}", home.log().display())?;
        return Ok(Outcome::Findings);
    };
    let description = client.describe(Empty {}).await?.into_inner();
    writeln!(out, "the daemon is running (pid {})\nbuild: {}", description.pid, description.build)?;
    writeln!(out, "socket: {}\nlog: {}", home.socket().display(), home.log().display())?;
    writeln!(out, "tools running: {}", description.running_tools)?;
    description.launchers.iter().try_for_each(|launcher| writeln!(out, "starting {launcher}"))?;
    description.reuse.iter().try_for_each(|tool| writeln!(out, "{tool}"))?;
    if let Some(why) = description.no_observation {
        writeln!(out, "observation: unavailable, so runs are not cached: {why}")?;
    }
    match description.no_confinement {
        None => writeln!(out, "confinement: available")?,
        Some(why) => {
            writeln!(out, "confinement: unavailable, so watches and editors run no tool: {why}")?
        }
    }
    write!(out, "{}", super::watch::describe(&description.watches.unwrap_or_default()))?;
    Ok(Outcome::AllWell)
}

pub fn run(args: &DaemonArgs) -> anyhow::Result<Outcome> {
    let (home, is_detached) = (Home::from_environment()?, args.detached);
    if is_detached {
        _ = rustix::process::setsid();
        std::env::set_current_dir("/")?;
    }
    let log = move || {
        if is_detached && rustix::fs::fstat(stderr()).is_ok_and(|log| log.st_size > MAX_LOG_BYTES) {
            _ = rustix::fs::ftruncate(stderr(), 0);
        }
        stderr()
    };
    tracing_subscriber::fmt().with_ansi(false).log_internal_errors(false).with_writer(log).init();
    let idle_time = Duration::from_secs(args.idle_exit.into());
    mirctl_daemon::run(
        home,
        Options { build: BUILD.clone(), cache_bytes: args.cache_size.as_u64(), idle_time },
    )?;
    Ok(Outcome::AllWell)
}

pub async fn cache(command: CacheCommand) -> anyhow::Result<Outcome> {
    let action = match command {
        CacheCommand::Stats => Action::Stats,
        CacheCommand::Gc => Action::Gc,
        CacheCommand::Clear => Action::Clear,
    };
    let message = CacheRequest { action: action.into() };
    let stats =
        connection::call(async |mut client| Ok(client.cache(request(message)).await?.into_inner()))
            .await?;
    let (used, cap, folder) = (
        ByteSize(stats.disk_bytes),
        ByteSize(stats.cap_bytes),
        decode_path(&stats.folder).display(),
    );
    writeln!(
        stdout(),
        "{} entries, {used} of {cap}, in {folder} (format {})",
        stats.entries,
        stats.format
    )?;
    stats.notice.iter().try_for_each(|notice| writeln!(stdout(), "warning: {notice}"))?;
    Ok(Outcome::AllWell)
}

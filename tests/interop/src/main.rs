//! Slow checks of mirctl against BuildGrid, buildbox-casd and Bazel. See `docs/shared-cache.md`.

#![allow(clippy::print_stdout, reason = "this is a command-line tool")]

mod bazel;
mod clients;
mod command_line;
mod load;
mod peers;
mod servers;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::peers::Peers;
use crate::servers::Implementation;

#[derive(Parser)]
struct Arguments {
    /// The mirctl binary to test
    #[arg(long, value_name = "FILE")]
    mirctl: PathBuf,

    /// Where the peers are installed on first use [default: ~/.cache/mirctl-interop]
    #[arg(long, value_name = "DIR", env = "MIRCTL_INTEROP_PEERS")]
    peers: Option<PathBuf>,

    #[command(subcommand)]
    task: Task,
}

#[derive(clap::Subcommand)]
enum Task {
    /// Check that mirctl and the peers understand each other
    Check {
        /// Run only the checks whose names contain this
        #[arg(default_value = "")]
        filter: String,
    },
    /// Put each server under the same load, in turn
    Load {
        /// How long each server is loaded
        #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u64).range(1..=600))]
        seconds: u64,
    },
}

/// The programs under test.
pub struct Setup {
    mirctl: PathBuf,
    peers: Peers,
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let mirctl = arguments.mirctl.canonicalize().context("cannot find --mirctl; build it first")?;
    let default_peers = || Some(std::env::home_dir()?.join(".cache/mirctl-interop"));
    let peers = arguments.peers.or_else(default_peers).context("no home folder; give --peers")?;
    let setup = Setup { mirctl, peers: Peers::install(&std::path::absolute(peers)?)? };
    match arguments.task {
        Task::Check { filter } => check(&setup, &filter).await,
        Task::Load { seconds } => load::compare(&setup, Duration::from_secs(seconds)).await,
    }
}

async fn check(setup: &Setup, filter: &str) -> Result<()> {
    use futures::FutureExt;

    let checks = [
        (
            "library: cache on BuildGrid",
            clients::cache(setup, Implementation::BuildGrid).boxed_local(),
        ),
        (
            "library: cache on buildbox-casd",
            clients::cache(setup, Implementation::Casd).boxed_local(),
        ),
        ("library: llc on buildbox-casd", clients::execution(setup).boxed_local()),
        ("server: a hit for Bazel", async { bazel::gets_a_hit(setup) }.boxed_local()),
        (
            "command: cache on mirctl",
            async { command_line::cache(setup, Implementation::Mirctl) }.boxed_local(),
        ),
        (
            "command: cache on BuildGrid",
            async { command_line::cache(setup, Implementation::BuildGrid) }.boxed_local(),
        ),
        ("command: llc on buildbox-casd", async { command_line::execution(setup) }.boxed_local()),
    ];
    let (mut ran, mut failed) = (0, 0);
    for (name, check) in checks.into_iter().filter(|(name, _)| name.contains(filter)) {
        ran += 1;
        match check.await {
            Ok(summary) => println!("ok      {name}: {summary}"),
            Err(error) => {
                failed += 1;
                println!("FAILED  {name}: {error:#}");
            }
        }
    }
    ensure!(ran > 0, "no check's name contains {filter:?}");
    ensure!(failed == 0, "{failed} of {ran} checks failed");
    Ok(())
}

/// Runs `command`, which must succeed.
fn succeed(command: &mut Command) -> Result<Output> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    ensure!(output.status.success(), "{command:?} failed:\n{stdout}{stderr}");
    Ok(output)
}

/// Creates each `(path, text)` under `folder`.
fn write_files(folder: &Path, files: &[(&str, &str)]) -> Result<()> {
    for (path, text) in files {
        let path = folder.join(path);
        std::fs::create_dir_all(path.parent().unwrap_or(folder))?;
        std::fs::write(path, text)?;
    }
    Ok(())
}

fn llvm_bin() -> Result<PathBuf> {
    if let Some(folder) = std::env::var_os("MIRCTL_LLVM_BIN") {
        return Ok(folder.into());
    }
    let output = succeed(Command::new("llvm-config-22").arg("--bindir"));
    Ok(String::from_utf8(output.context("set MIRCTL_LLVM_BIN")?.stdout)?.trim().into())
}

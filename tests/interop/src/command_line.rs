//! `mirctl check` on the bundled examples, with a remote.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::servers::{Implementation, LARGE_CAP_MIB, Server};
use crate::{Setup, llvm_bin, succeed};

/// The tool runs of one command.
struct Counts {
    compiled: u64,
    cached: u64,
}

/// A second checkout at another path, with an empty store, must compile nothing.
pub fn cache(setup: &Setup, kind: Implementation) -> Result<String> {
    let server = Server::start(setup, kind, LARGE_CAP_MIB)?;
    let url = server.endpoint().url;
    let reader = check_fresh_checkout(setup, &["--remote", &url])?;
    let first = check_fresh_checkout(setup, &["--remote", &url, "--remote-upload"])?;
    ensure!(first.compiled > 0, "the first checkout compiled nothing");
    ensure!(first.compiled == reader.compiled, "results went up without --remote-upload");
    let second = check_fresh_checkout(setup, &["--remote", &url])?;
    ensure!(second.compiled == 0, "the second checkout compiled {} runs", second.compiled);
    Ok(format!("{} compiled, then 0 compiled and {} cached", first.compiled, second.cached))
}

/// The examples must be up to date by the output of llc on buildbox-casd too.
pub fn execution(setup: &Setup) -> Result<String> {
    let server = Server::start(setup, Implementation::Casd, LARGE_CAP_MIB)?;
    let counts = check_fresh_checkout(setup, &["-j1", "--remote-exec", &server.endpoint().url])?;
    // Only output of llc has this text in it, so each such blob is a run that casd did.
    let mut search = Command::new("grep");
    search.args(["-rlIE", r"^(\s+\.text|tracksRegLiveness: true\s*)$"]);
    let outputs = succeed(search.arg(server.data().join("cas/objects")));
    let outputs = outputs.context("no run went to the service")?.stdout;
    let outputs = outputs.iter().filter(|&&byte| byte == b'\n').count();
    Ok(format!("{} compiled, {outputs} blobs of assembly or MIR on the service", counts.compiled))
}

/// Checks a new copy of the examples with a new daemon. All must be unchanged, with no warning.
fn check_fresh_checkout(setup: &Setup, flags: &[&str]) -> Result<Counts> {
    let scratch = tempfile::tempdir()?;
    let checkout = scratch.path().join("checkout");
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples");
    succeed(Command::new("cp").arg("-R").arg(examples).arg(&checkout))?;
    let mirctl = || {
        let mut command = Command::new(&setup.mirctl);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
        command.env("MIRCTL_HOME", scratch.path().join("home")).current_dir(&checkout);
        command
    };
    let mut check = mirctl();
    check.args(["check", "--format", "json", "--llvm-bin"]).arg(llvm_bin()?).args(flags).arg(".");
    let output = succeed(&mut check);
    let stopped = succeed(mirctl().args(["daemon", "stop"]));
    let output = output.and_then(|output| stopped.map(|_| output))?;

    let messages = String::from_utf8_lossy(&output.stderr);
    ensure!(!messages.contains("grpc://"), "{messages}");
    let mut counts = Counts { compiled: 0, cached: 0 };
    for row in serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>() {
        let row = row?;
        ensure!(row["status"] == "unchanged", "{row}");
        counts.compiled += row["compiled"].as_u64().context("a row has no `compiled`")?;
        counts.cached += row["cached"].as_u64().context("a row has no `cached`")?;
    }
    Ok(counts)
}

//! Bazel as a client of `mirctl serve`.

use std::fs;

use anyhow::{Result, ensure};

use crate::servers::{Server, WRITE_TOKEN};
use crate::{Setup, succeed, write_files};

/// One action with a small file, a file too large for a batch, and a folder as its outputs.
const RULE: &str = r#"
def _outputs(ctx):
    small = ctx.actions.declare_file("small")
    large = ctx.actions.declare_file("large")
    folder = ctx.actions.declare_directory("folder")
    ctx.actions.run(
        executable = "/bin/sh",
        arguments = [
            "-c",
            'echo small >"$1"; head -c 6000000 /dev/urandom >"$2"; echo inner >"$3/inner"',
            "sh", small.path, large.path, folder.path,
        ],
        outputs = [small, large, folder],
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([small, large, folder]))]

outputs = rule(implementation = _outputs)
"#;
const BUILD: &str = r#"
load(":rule.bzl", "outputs")
platform(name = "bare")
outputs(name = "outputs")
"#;

/// Builds in two checkouts. The second must get the first's random bytes from the cache.
pub fn gets_a_hit(setup: &Setup) -> Result<String> {
    let mut server = Server::with_tokens(setup)?;
    let scratch = tempfile::tempdir()?;
    let scratch = scratch.path();
    // With these stand-ins Bazel needs no network.
    let module = "module(name = \"bazel_tools\")";
    write_files(scratch, &[("tools/MODULE.bazel", module), ("tools/tools/BUILD", "")])?;
    fs::create_dir(scratch.join("registry"))?;

    let build = |name: &str| -> Result<(String, Vec<u8>)> {
        let checkout = scratch.join(name);
        write_files(&checkout, &[("MODULE.bazel", ""), ("rule.bzl", RULE), ("BUILD", BUILD)])?;
        let header = format!("build --remote_header='authorization=Bearer {WRITE_TOKEN}'");
        write_files(&checkout, &[(".bazelrc", &header)])?;
        let mut command = setup.peers.command(&setup.peers.program("bazel"));
        command.current_dir(&checkout).args(["--batch", "--nosystem_rc", "--nohome_rc"]);
        command.arg(format!("--output_base={}.out", checkout.display()));
        command.args(["build", "//:outputs", "--host_platform=//:bare", "--platforms=//:bare"]);
        command.args(["--spawn_strategy=local", "--incompatible_autoload_externally="]);
        command.args(["--repository_disable_download", "--lockfile_mode=off"]).args([
            format!("--registry=file://{}/registry", scratch.display()),
            format!("--override_repository=bazel_tools={}/tools", scratch.display()),
            format!("--remote_cache={}", server.endpoint().url),
        ]);
        let report = String::from_utf8(succeed(&mut command)?.stderr)?;
        ensure!(fs::read(checkout.join("bazel-bin/folder/inner"))? == b"inner\n");
        Ok((report, fs::read(checkout.join("bazel-bin/large"))?))
    };
    let ((first_report, first), (second_report, second)) = (build("first")?, build("second")?);
    ensure!(second_report.contains("1 remote cache hit"), "no hit:\n{first_report}{second_report}");
    ensure!(first == second, "the second build has other bytes");

    ensure!(server.stop(), "the server did not exit with success on SIGTERM");
    let log = server.log()?;
    ensure!(!log.contains(WRITE_TOKEN), "the server logged its token");
    for line in log.lines() {
        let event: serde_json::Value = serde_json::from_str(line)?;
        ensure!(event["level"] != "WARN" && event["level"] != "ERROR", "the server logged {line}");
    }
    Ok(format!("1 remote cache hit, {} bytes", second.len()))
}

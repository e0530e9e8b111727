//! The client library against other servers.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::future::{join_all, try_join_all};
use mirctl_probe::Program;
use mirctl_remote::{Digest, Job, JobOutput, RemoteCache, RemoteExecutor};

use crate::servers::{Implementation, LARGE_CAP_MIB, Server};
use crate::{Setup, llvm_bin, succeed};

const IR: &str = "define <4 x float> @scale(<4 x float> %a, <4 x float> %b) {
  %product = fmul <4 x float> %a, %b
  %sum = fadd <4 x float> %product, %a
  ret <4 x float> %sum
}
";

const LLC_RUNS: [&str; 6] = [
    "-mtriple=x86_64-- -mattr=+avx2",
    "-mtriple=amdgcn -mcpu=gfx1010",
    "-mtriple=amdgcn -mcpu=gfx1010 -global-isel -stop-after=legalizer",
    "-mtriple=aarch64 -print-after=finalize-isel",
    "-mtriple=riscv64 -filetype=obj in/scale.ll -o scale.o",
    "-mtriple=x86_64-- -mcpu=no-such-cpu -mattr=+64bit",
];

/// Values from nothing to several batches' worth, put by one client and read by another.
pub async fn cache(setup: &Setup, kind: Implementation) -> Result<String> {
    let server = Server::start(setup, kind, LARGE_CAP_MIB)?;
    let lengths = (0..400).map(|number| number * 50).chain([1 << 20, 9 << 20]);
    let values: Vec<Bytes> =
        lengths.map(|length| (0..length).map(|_| fastrand::u8(..)).collect()).collect();
    let keys: Vec<_> = values.iter().map(|value| Digest::of(value).hash).collect();

    let (writer, reader) =
        (RemoteCache::new(&server.endpoint())?, RemoteCache::new(&server.endpoint())?);
    let before = join_all(keys.iter().map(|key| reader.get(key))).await;
    join_all(keys.iter().zip(&values).map(|(key, value)| writer.put(key, value.clone()))).await;
    let after = join_all(keys.iter().map(|key| reader.get(key))).await;
    let warning = writer.warning().or(reader.warning());
    ensure!(warning.is_none(), "{warning:?}");
    ensure!(before.iter().all(Option::is_none), "an empty cache had a hit");
    ensure!(after.iter().map(Option::as_ref).eq(values.iter().map(Some)), "a value differs");
    Ok(format!("{} misses, then as many hits", values.len()))
}

/// Real llc on buildbox-casd, against the same runs here.
pub async fn execution(setup: &Setup) -> Result<String> {
    let server = Server::start(setup, Implementation::Casd, LARGE_CAP_MIB)?;
    let executor = RemoteExecutor::new(&server.endpoint(), &[])?;
    let tool = Arc::new(Program::inspect(&llvm_bin()?.join("llc"), None)?);
    let compare = async |arguments: &str| {
        let job = Job {
            tool: tool.clone(),
            argv: ["llc"].into_iter().chain(arguments.split(' ')).map(String::from).collect(),
            env: vec![("LC_ALL".into(), "C".into())],
            stdin: IR.into(),
            files: vec![("in/scale.ll".into(), IR.into())],
            merge_stderr: false,
            timeout: Duration::from_secs(120),
        };
        let remote = executor.run(&job).await;
        let remote =
            remote.with_context(|| format!("llc {arguments}: {:?}", executor.warning()))?;
        let local = run_here(&job)?;
        ensure!(remote == local, "llc {arguments} gave\n{remote:?}\ninstead of\n{local:?}");
        Ok(())
    };
    let runs = try_join_all(LLC_RUNS.map(compare)).await?;
    Ok(format!("{} runs gave the local bytes", runs.len()))
}

fn run_here(job: &Job) -> Result<JobOutput> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    crate::write_files(folder, &[("in/scale.ll", IR)])?;
    let mut command = Command::new(&job.tool.executable);
    command.arg0(&job.argv[0]).args(&job.argv[1..]).env_clear().envs(job.env.iter().cloned());
    let output =
        succeed(command.current_dir(folder).stdin(File::open(folder.join("in/scale.ll"))?))?;
    let read = |path: &str| Some((path.into(), fs::read(folder.join(path)).ok()?.into()));
    let files = ["in/scale.ll", "scale.o"].into_iter().filter_map(read).collect();
    Ok(JobOutput {
        exit_code: 0,
        stdout: output.stdout.into(),
        stderr: output.stderr.into(),
        files,
    })
}

//! Turns a job into an action.
//!
//! The protocol has no standard input, and a worker may have no shell, so the local one is
//! shipped too. It runs a fixed script; the job's words reach it only as arguments.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use bazel_remote_apis::google::protobuf;

use super::Job;
use super::bundle::Bundle;
use super::tree::{InputFolder, is_plain_name};
use crate::client::Blob;
use crate::{Digest, api};

/// The tool's working folder.
pub const WORK: &str = "work";
/// A file that the script creates, which shows that the worker could run it.
pub const STARTED: &str = "started";
/// The status of a shell or loader that cannot start a program.
pub const CANNOT_LOAD: i32 = 127;

/// Mount points that sandboxes expect to find.
const EMPTY_FOLDERS: [&str; 3] = ["dev", "proc", "tmp"];

/// Whether `job` needs nothing of this machine beyond what would be shipped.
pub fn can_ship(job: &Job) -> bool {
    let leaves_folder = |word: &str| {
        word.split('=').map(|part| part.trim_start_matches('@')).any(|part| {
            (part.starts_with('/') && part != "/dev/null")
                || part.split('/').any(|name| name == "..")
        })
    };
    let loads_code = |name: &str| matches!(name, "LD_PRELOAD" | "LD_AUDIT");
    job.argv.first().is_some_and(|name| is_plain_name(name))
        && !job.argv.iter().any(|word| word.contains('\0') || leaves_folder(word))
        && !job.env.iter().any(|(name, _)| loads_code(name))
        && job.tool.libraries.iter().all(|(soname, _)| is_plain_name(soname))
}

/// The action's digest and the blobs it adds to the bundles, if its files make a valid folder.
/// With no `timeout`, the service applies its default.
pub fn build(
    job: &Job,
    shell: &Bundle,
    tool: &Bundle,
    platform: api::Platform,
    timeout: Option<Duration>,
) -> Option<(Digest, Vec<Blob>)> {
    let (name, arguments) = job.argv.split_first()?;
    let (mut root, mut blobs) = (InputFolder::default(), Vec::new());
    let mut add = |folder: &mut InputFolder, path: &Path, bytes: &bytes::Bytes| {
        blobs.push(Blob::new(bytes.clone()));
        folder.add_file(path, blobs.last()?.digest, false)
    };
    add(&mut root, "stdin".as_ref(), &job.stdin)?;
    let work = root.subfolder(WORK)?;
    job.files.iter().try_for_each(|(path, bytes)| add(work, path, bytes))?;
    for folder in EMPTY_FOLDERS {
        root.subfolder(folder)?;
    }
    root.add_encoded("shell", shell.folder);

    // With no loader to set argv[0], only a search of PATH leaves it bare.
    let (search, start) = if tool.is_static() {
        root.subfolder("tool")?.add_file(name.as_ref(), tool.program, true)?;
        ("PATH=../tool", vec![name.clone()])
    } else {
        root.add_encoded("tool", tool.folder);
        ("", tool.command("../tool", Some(name)))
    };
    let merge = if job.merge_stderr { "2>&1" } else { "" };
    let script = format!(
        ": >{STARTED} && cd ./{WORK} && unset PWD OLDPWD && {search} exec \"$@\" <../stdin {merge}"
    );
    let script = vec!["-c".into(), script, "sh".into()];
    let arguments = [shell.command("./shell", None), script, start, arguments.to_vec()].concat();

    let env: BTreeMap<_, _> = job.env.iter().cloned().collect();
    let variable = |(name, value)| api::command::EnvironmentVariable { name, value };
    #[expect(deprecated, reason = "services older than v2.2 read the platform here")]
    let command = Blob::message(&api::Command {
        arguments,
        environment_variables: env.into_iter().map(variable).collect(),
        output_paths: vec![STARTED.into(), WORK.into()],
        platform: Some(platform.clone()),
        ..Default::default()
    });
    let seconds = timeout.map(|timeout| timeout.as_secs_f64().ceil() as i64);
    let action = Blob::message(&api::Action {
        command_digest: command.digest.field(),
        input_root_digest: root.encode(&mut blobs).field(),
        timeout: seconds.map(|seconds| protobuf::Duration { seconds, nanos: 0 }),
        // Some services would cache a failure that was their own.
        do_not_cache: true,
        platform: Some(platform),
        ..Default::default()
    });
    let digest = action.digest;
    blobs.extend([command, action]);
    Some((digest, blobs))
}

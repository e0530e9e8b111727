//! Conversions between protobuf messages and the daemon's own types.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use mirctl_checks::review::{ChangeKind, FunctionChange};
use mirctl_checks::{Diagnostic, Severity};
use mirctl_proto::{self as proto, decode_path, encode_path};

use crate::key::Key;
use crate::pipeline::{Excerpt, Explained, RunOutput, SlowTest};
use crate::settings::{RemoteSettings, Settings, is_passed_to_tools};
use crate::shell::Cause;
use crate::verdict::{Report, Status};
use crate::watch::Watches;

pub fn path(bytes: &[u8]) -> anyhow::Result<PathBuf> {
    let path = decode_path(bytes);
    ensure!(path.is_absolute(), "{}: the daemon takes absolute paths only", path.display());
    Ok(path.components().collect())
}

pub fn paths(all: &[Vec<u8>]) -> anyhow::Result<Vec<PathBuf>> {
    all.iter().map(|bytes| path(bytes)).collect()
}

impl From<proto::Settings> for Settings {
    fn from(settings: proto::Settings) -> Settings {
        let owned = |bytes: Vec<u8>| decode_path(&bytes).to_owned();
        let environment =
            settings.environment.into_iter().filter(|(name, _)| is_passed_to_tools(name));
        let remote = settings.remote.unwrap_or_default();
        Settings {
            llvm_bin: settings.llvm_bin.map(owned),
            tools: settings.tools.into_iter().map(|(name, path)| (name, owned(path))).collect(),
            environment: environment
                .filter_map(|(name, value)| Some((name, String::from_utf8(value).ok()?)))
                .collect(),
            jobs: (settings.jobs > 0).then_some(settings.jobs as usize),
            script_flags: settings.script_flags,
            generator: settings.generator,
            failing: settings.failing,
            force: settings.force,
            fix_prefixes: settings.fix_prefixes,
            convert: settings.convert,
            script_args: settings.script_args,
            fork_server: settings.fork_server,
            reuse: settings.reuse,
            timeout_seconds: settings.timeout_seconds,
            working_folder: settings.working_folder.map(owned),
            keep_temporaries: settings.keep_temporaries.map(owned),
            ulimits: settings.ulimits.into_iter().collect(),
            remote: RemoteSettings {
                cache_url: remote.cache_url,
                cache_token: remote.cache_token,
                upload: remote.upload,
                execution_url: remote.execution_url,
                execution_token: remote.execution_token,
                instance: remote.instance,
                platform: remote
                    .platform
                    .into_iter()
                    .collect::<BTreeMap<_, _>>()
                    .into_iter()
                    .collect(),
                ca_file: remote.ca_file.map(owned),
            },
        }
    }
}

impl From<Status> for proto::FileStatus {
    fn from(status: Status) -> Self {
        match status {
            Status::Unchanged => Self::Unchanged,
            Status::Updated => Self::Updated,
            Status::Stale => Self::Stale,
            Status::Refused => Self::Refused,
            Status::Skipped => Self::Skipped,
            Status::Pass => Self::Pass,
            Status::Fail => Self::Fail,
            Status::Xfail => Self::Xfail,
            Status::Xpass => Self::Xpass,
            Status::Unsupported => Self::Unsupported,
            Status::Pending => Self::Pending,
            Status::Held => Self::Held,
            Status::Removed => Self::Removed,
        }
    }
}

impl From<Report> for proto::Report {
    fn from(report: Report) -> Self {
        let cause = report.cause().map(|Cause { common, detail, is_mismatch }| {
            let id =
                Key::new("cause").bytes([report.status as u8, is_mismatch.into()]).text(common);
            proto::Cause { id: id.finish().as_bytes().to_vec(), detail, is_mismatch }
        });
        proto::Report {
            cause,
            dump: String::from_utf8_lossy(&report.dump.unwrap_or_default()).into_owned(),
            path: encode_path(&report.path),
            status: proto::FileStatus::from(report.status).into(),
            script: report.author.script().map(str::to_owned),
            compiled: report.compiled,
            cached: report.cached,
            diagnostics: diagnostics(report.diagnostics),
            diff: report.diff,
            changes: report.changes.into_iter().map(function_change).collect(),
            passes_as_it_is: report.passes_as_it_is,
            first_stale_line: report.first_stale_line,
            change_id: report.change_id.map(|id| id.as_bytes().to_vec()).unwrap_or_default(),
        }
    }
}

pub fn diagnostics(all: Vec<Diagnostic>) -> Vec<proto::Diagnostic> {
    let convert = |Diagnostic { line, severity, message }| proto::Diagnostic {
        line: line.map(|line| line as u32),
        is_error: severity == Severity::Error,
        message,
    };
    all.into_iter().map(convert).collect()
}

pub fn opcode_counts(all: Vec<(String, u32)>) -> Vec<proto::OpcodeCount> {
    all.into_iter().map(|(opcode, count)| proto::OpcodeCount { opcode, count }).collect()
}

fn function_change(change: FunctionChange) -> proto::FunctionChange {
    use proto::function_change::Kind;
    let kind = match change.kind {
        ChangeKind::Real => Kind::Real,
        ChangeKind::Renamed => Kind::Renamed,
        ChangeKind::Reordered => Kind::Reordered,
    };
    proto::FunctionChange {
        function: change.function,
        prefix: change.prefix,
        kind: kind.into(),
        added: opcode_counts(change.added),
        removed: opcode_counts(change.removed),
    }
}

impl From<Explained> for proto::explanation::Run {
    fn from(Explained { line, command, is_cached, reasons }: Explained) -> Self {
        Self { line: line as u32, command, cached: is_cached, reasons }
    }
}

pub fn run_output(path: &Path, output: RunOutput) -> proto::RunOutput {
    proto::RunOutput {
        path: encode_path(path),
        run: output.run as u32,
        line: output.line as u32,
        command: output.command,
        excerpts: output
            .excerpts
            .into_iter()
            .map(|Excerpt { function, text }| proto::Excerpt { function, text })
            .collect(),
        diagnostics: diagnostics(output.diagnostics),
        warnings: Vec::new(),
    }
}

pub fn watches(watches: &Watches) -> proto::Watches {
    let entries = watches.list().into_iter().map(|watch| proto::watches::Entry {
        folder: encode_path(&watch.registration.folder),
        llvm_bin: watch
            .registration
            .settings
            .llvm_bin
            .as_deref()
            .map(encode_path)
            .unwrap_or_default(),
        write: watch.registration.write,
        problem: watch.problem.lock().clone(),
    });
    proto::Watches { entries: entries.collect() }
}

impl From<SlowTest> for proto::SlowTest {
    fn from(SlowTest { path, elapsed, usual }: SlowTest) -> Self {
        let usual_seconds = usual.map(|usual| usual.as_secs_f64());
        Self { path: encode_path(&path), seconds: elapsed.as_secs_f64(), usual_seconds }
    }
}

//! Reaches the verdict on one text of one test, and keeps it.

use std::path::Path;
use std::sync::Arc;

use blake3::Hash;
use bytes::Bytes;
use mirctl_checks::Diagnostic;
use mirctl_store::Table;

use super::job::{EarlyExit, Job, TestText};
use super::review::first_changed_line;
use super::{ATTEMPTS, Purpose, Selection, generate, history, lit, recording};
use crate::engine::Engine;
use crate::key::Key;
use crate::request::{Folder, Request};
use crate::run::{RunError, Trace};
use crate::schedule::{Class, Priority};
use crate::settings::Policy;
use crate::verdict::{Report, Status, Verdict};

fn verdict_key(folder: &Folder, purpose: Purpose, path: &Path, digest: &Hash) -> Hash {
    let purpose = purpose.as_stored();
    Key::new("verdict").hash(&folder.digest).bytes([purpose as u8]).text(path).hash(digest).finish()
}

/// The verdict that still holds for a test with this digest. It may be uncacheable. Blocks.
pub fn known_verdict(
    engine: &Engine,
    folder: &Folder,
    purpose: Purpose,
    path: &Path,
    digest: &Hash,
) -> Option<Arc<Verdict>> {
    // An upload has to visit every run, and only runs make a test's files.
    if folder.context.is_uploading() || folder.context.settings.keep_temporaries.is_some() {
        return None;
    }
    let key = verdict_key(folder, purpose, path, digest);
    let verdict = engine.memory.verdict(path, &key).or_else(|| {
        let stored: Arc<Verdict> = engine.cache().load(Table::Verdicts, &key)?;
        engine.memory.set_verdict(path, key, Some(stored.clone()));
        Some(stored)
    });
    verdict.filter(|verdict| verdict.holds(&folder.context, path))
}

/// Fails only with an error that is no verdict on this text.
pub async fn evaluate(
    request: &Request,
    text: TestText<'_>,
    policy: Policy,
    priority: Priority,
) -> Result<Report, RunError> {
    let (engine, quota) = (&request.engine, &request.quota);
    for _ in 0..ATTEMPTS {
        let look_up = || {
            let (folder, digest) = (request.folder_of(text.path)?, blake3::hash(text.bytes));
            let known = recall(engine, &folder, text, &digest);
            anyhow::Ok((folder, digest, known))
        };
        let (folder, digest, known) = quota.compute(look_up).await?;
        if let Some(report) = known {
            return Ok(report);
        }
        let (job, mut trace) = (Job { folder: &folder, policy, priority }, Trace::default());
        match conclude(job, text, &mut trace).await {
            Ok(report) => {
                let bytes = report.new_text.as_ref().map_or(0, Bytes::len);
                let keep = || keep(engine, job, text, &digest, report, trace);
                return Ok(quota.compute_on(bytes, keep).await);
            }
            Err(RunError::ToolChanged) => quota.compute(|| request.refresh_tools()).await,
            Err(error) => return Err(error),
        }
    }
    Err(RunError::Failed("its tools keep changing; wait for the build to finish".to_owned()))
}

fn recall(engine: &Engine, folder: &Folder, text: TestText, digest: &Hash) -> Option<Report> {
    let verdict = known_verdict(engine, folder, text.purpose, text.path, digest)
        .filter(|verdict| !verdict.is_uncacheable && verdict.author.suffices(text.is_named))?;
    let load = |id: Option<Hash>| match id {
        Some(id) => Some(Some(engine.cache().store.get(Table::Texts, id.as_bytes())?.into())),
        None => Some(None),
    };
    let (new_text, dump) = (load(verdict.change_id)?, load(verdict.dump_id)?);
    Some(Report { new_text, dump, lacks_dump: false, ..verdict.first_report(text.path).recalled() })
}

/// Takes a test through the pipeline, with no cached verdict.
pub async fn conclude(
    job: Job<'_>,
    text: TestText<'_>,
    trace: &mut Trace,
) -> Result<Report, RunError> {
    let result = match text.purpose {
        Purpose::Generate => generate::regenerate(job, text, trace).await,
        Purpose::Test | Purpose::TestInOrder => lit::run(job, text, trace).await,
    };
    let failed = |diagnostic| text.report(text.purpose.failure(), vec![diagnostic]);
    let (line, error) = match result {
        Ok(report) => return Ok(report),
        Err(EarlyExit::Answer(Status::Refused, diagnostic)) => return Ok(failed(diagnostic)),
        Err(EarlyExit::Answer(status, diagnostic)) => {
            return Ok(text.report(status, vec![diagnostic]));
        }
        Err(EarlyExit::Error(line, error)) => (line, error),
    };
    trace.is_uncacheable = true;
    let unfinished =
        |message| Report { is_unfinished: true, ..failed(Diagnostic::error(line, message)) };
    match error {
        RunError::Failed(message) => Ok(unfinished(message)),
        RunError::MissingTool(message) => Ok(Report { lacks_tool: true, ..unfinished(message) }),
        RunError::Held(why) => {
            let command = if text.purpose == Purpose::Generate { "update" } else { "test" };
            let message = format!("held back because {why}; run `mirctl {command}` on it");
            Ok(text.report(Status::Held, vec![Diagnostic::warning(line, message)]))
        }
        other => Err(other),
    }
}

/// Stores the verdict and the test's history, and completes the report.
fn keep(
    engine: &Engine,
    job: Job,
    text: TestText,
    digest: &Hash,
    mut report: Report,
    trace: Trace,
) -> Report {
    if job.policy != Policy::LookUp {
        history::keep(
            engine.cache(),
            TestText { purpose: text.purpose.as_stored(), ..text },
            &trace,
        );
    }
    report.change_id =
        report.new_text.as_ref().map(|new| Key::new("change").hash(digest).bytes(new).finish());
    report.first_stale_line =
        report.new_text.as_ref().map(|new| first_changed_line(text.bytes, new));
    (report.compiled, report.cached) = (trace.compiled, trace.cached);
    // An editor's text changes with every pause, and its runs are cached anyway.
    if !text.is_on_disk {
        return report;
    }
    let dump = report.dump.as_ref();
    let verdict = Verdict {
        status: report.status,
        author: report.author.clone(),
        diagnostics: report.diagnostics.clone(),
        compiled: trace.compiled,
        cached: trace.cached,
        change_id: report.change_id,
        first_stale_line: report.first_stale_line,
        dump_id: dump.map(|dump| Key::new("dump").bytes(dump).finish()),
        new_text_passes: report.new_text_passes,
        is_unfinished: report.is_unfinished,
        inputs: trace.inputs.into_iter().collect(),
        is_uncacheable: trace.is_uncacheable,
    };
    let key = verdict_key(job.folder, text.purpose, text.path, digest);
    if !verdict.is_uncacheable {
        let texts = [(report.change_id, report.new_text.as_ref()), (verdict.dump_id, dump)];
        for (id, text) in texts.into_iter().filter_map(|(id, text)| id.zip(text)) {
            engine.cache().store.put(Table::Texts, id.as_bytes(), text);
        }
        engine.cache().save(Table::Verdicts, &key, &verdict);
    }
    let is_kept = !verdict.is_uncacheable || job.policy == Policy::Unattended;
    engine.memory.set_verdict(text.path, key, is_kept.then(|| Arc::new(verdict)));
    engine.status_changed.send_replace(());
    report
}

/// Evaluates an editor's text.
pub async fn evaluate_buffer(
    request: &Request,
    path: &Path,
    bytes: &Bytes,
    selection: Selection,
) -> Result<Report, RunError> {
    recording::budget_for_text(request, path, bytes);
    let purpose = selection.purpose(mirctl_checks::has_generated_header(bytes));
    let text = TestText { path, bytes, is_on_disk: false, is_named: true, purpose };
    evaluate(request, text, Policy::Unattended, Priority::first(Class::Save)).await
}

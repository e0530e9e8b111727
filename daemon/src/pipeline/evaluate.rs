//! Reaches the verdict on one text of one test, and keeps it.

use std::path::Path;
use std::sync::Arc;

use blake3::Hash;
use bytes::Bytes;
use mirctl_checks::Diagnostic;
use mirctl_store::Table;

use super::verdict::{Early, Finding, Verdict};
use super::{Report, Selection, Status, generate, history, lit};
use crate::engine::ATTEMPTS;
use crate::exec::{Halt, Priority, Runner};
use crate::key::Key;
use crate::request::{Folder, Request, Trust};

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Generate,
    Test,
}

impl Purpose {
    pub fn failure(self) -> Status {
        match self {
            Purpose::Generate => Status::Refused,
            Purpose::Test => Status::Fail,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub path: &'a Path,
    pub bytes: &'a Bytes,
    /// Otherwise the text is an editor's, or not yet written.
    pub is_on_disk: bool,
    pub purpose: Purpose,
}

pub struct Evaluation {
    pub report: Report,
    /// Of a stale test.
    pub new_text: Option<Vec<u8>>,
    pub is_volatile: bool,
}

impl Request {
    /// May be volatile. Blocks.
    pub(super) fn known_verdict(
        &self,
        folder: &Folder,
        purpose: Purpose,
        path: &Path,
        digest: &Hash,
    ) -> Option<Arc<Verdict>> {
        // An upload has to visit every run.
        if folder.shared_cache.as_ref().is_some_and(|cache| cache.is_uploading) {
            return None;
        }
        let (engine, key) = (&self.engine, Verdict::key(folder, purpose, path, digest));
        if let Some(verdict) = engine.memory.verdict(path, &key) {
            return verdict.holds(self, folder).then_some(verdict);
        }
        let verdict = Arc::new(
            engine
                .load(Table::Verdicts, &key)
                .filter(|verdict: &Verdict| verdict.holds(self, folder))?,
        );
        engine.memory.keep_verdict(path, key, verdict.clone());
        Some(verdict)
    }
}

/// `priority` is as for a [`Runner`]. Fails only with a halt that is no verdict on this text.
pub async fn evaluate(
    request: &Arc<Request>,
    input: Input<'_>,
    priority: Option<Priority>,
) -> Result<Evaluation, Halt> {
    let engine = &request.engine;
    for _ in 0..ATTEMPTS {
        let (folder, digest, known) = engine
            .compute(|| {
                let (folder, digest) = (request.folder_of(input.path)?, blake3::hash(input.bytes));
                let known = recall(request, &folder, input, &digest);
                anyhow::Ok((folder, digest, known))
            })
            .await?;
        if let Some(evaluation) = known {
            return Ok(evaluation);
        }
        let runner = Runner::new(request, &folder, priority);
        match conclude(&runner, input).await {
            Ok(finding) => {
                let bytes = finding.new_text.as_ref().map_or(0, Vec::len);
                return Ok(engine
                    .compute_on(bytes, || keep(runner, input, &digest, finding))
                    .await);
            }
            Err(Halt::ToolChanged) => engine.compute(|| request.forget_tools()).await,
            Err(halt) => return Err(halt),
        }
    }
    Err(Halt::Failed("its tools keep changing; wait for the build to finish".to_owned()))
}

fn recall(request: &Request, folder: &Folder, input: Input, digest: &Hash) -> Option<Evaluation> {
    let verdict = request
        .known_verdict(folder, input.purpose, input.path, digest)
        .filter(|verdict| !verdict.is_volatile)?;
    let new_text = match verdict.change_id {
        Some(id) => Some(request.engine.store.get(Table::Texts, id.as_bytes())?),
        None => None,
    };
    Some(Evaluation { report: verdict.cached_report(input.path), new_text, is_volatile: false })
}

pub(super) async fn conclude(runner: &Runner<'_>, input: Input<'_>) -> Result<Finding, Halt> {
    let result = match input.purpose {
        Purpose::Generate => generate::regenerate(runner, input).await,
        Purpose::Test => lit::run(runner, input).await,
    };
    let (status, diagnostic) = match result {
        Ok(finding) => return Ok(finding),
        Err(Early::Finding(Status::Refused, diagnostic)) => (input.purpose.failure(), diagnostic),
        Err(Early::Finding(status, diagnostic)) => (status, diagnostic),
        Err(Early::Halt(line, halt)) => {
            runner.trace.lock().is_volatile = true;
            match halt {
                Halt::Failed(message) => {
                    (input.purpose.failure(), Diagnostic::error(line, message))
                }
                Halt::Held(why) => {
                    let command = if input.purpose == Purpose::Test { "test" } else { "update" };
                    (
                        Status::Held,
                        Diagnostic::warning(
                            line,
                            format!("held back because {why}; run `mirctl {command}` on it"),
                        ),
                    )
                }
                other => return Err(other),
            }
        }
    };
    Ok(Finding { status, diagnostics: vec![diagnostic], new_text: None })
}

fn keep(runner: Runner, input: Input, digest: &Hash, finding: Finding) -> Evaluation {
    let (engine, trace) = (&runner.request.engine, runner.trace.into_inner());
    if runner.priority.is_some() {
        history::keep(engine, input, &trace);
    }
    let change_id =
        finding.new_text.as_ref().map(|text| Key::new("change").hash(digest).bytes(text).finish());
    let verdict = Verdict {
        status: finding.status,
        diagnostics: finding.diagnostics,
        compiled: trace.compiled,
        cached: trace.cached,
        change_id,
        dependencies: trace.dependencies,
        is_volatile: trace.is_volatile,
    };
    let evaluation = Evaluation {
        report: verdict.first_report(input.path),
        new_text: finding.new_text,
        is_volatile: verdict.is_volatile,
    };
    // An editor's text changes with every pause, and its runs are cached anyway.
    if input.is_on_disk {
        let key = Verdict::key(runner.folder, input.purpose, input.path, digest);
        if !verdict.is_volatile {
            if let Some((id, text)) = change_id.zip(evaluation.new_text.as_ref()) {
                engine.store.put(Table::Texts, id.as_bytes(), text);
            }
            engine.save(Table::Verdicts, &key, &verdict);
        }
        engine.memory.keep_verdict(input.path, key, Arc::new(verdict));
        engine.news.send_replace(());
    }
    evaluation
}

/// Evaluates an editor's text.
pub async fn evaluate_buffer(
    request: &Arc<Request>,
    path: &Path,
    bytes: &Bytes,
    selection: Selection,
) -> anyhow::Result<Evaluation> {
    debug_assert!(request.trust == Trust::Confined);
    let purpose = selection.purpose(mirctl_checks::has_generated_header(bytes));
    let input = Input { path, bytes, is_on_disk: false, purpose };
    evaluate(request, input, Some(Priority::INTERACTIVE))
        .await
        .map_err(|halt| anyhow::anyhow!("{halt}"))
}

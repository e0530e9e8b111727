//! When the code that tests execute is recorded: at once, or after a short command has its answer.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::batch::catch_panic;
use super::evaluate::{conclude, known_verdict};
use super::job::{Job, TestText};
use super::{Batch, Order, Selection, Survey, Test, history};
use crate::request::Request;
use crate::reuse::{Effort, Executed};
use crate::run::{Input, RunError, Trace};
use crate::schedule::Priority;
use crate::toolchain::{Tool, records_code};

/// More files than this take long enough to be worth any code map.
const MAX_SHORT_FILES: usize = 32;

/// A compile: its tool, and what it executed, if that was recorded.
pub type Compile = (Arc<Tool>, Option<Executed>);

/// Lets a request for just these files do without any code map that takes longer than they do. Blocks.
pub fn budget_for_files(request: &Request, paths: &[PathBuf]) {
    let estimate = |path: &PathBuf| {
        let file = path.metadata().ok().filter(|it| it.is_file())?;
        Some(history::estimate_file(request.engine.cache(), path, file.len()))
    };
    if paths.len() <= MAX_SHORT_FILES
        && let Some(time) = paths.iter().map(estimate).sum::<Option<Duration>>()
    {
        request.budget.set(Effort::UpTo(time));
    }
}

/// The same for an editor's text.
pub fn budget_for_text(request: &Request, path: &Path, text: &[u8]) {
    let time = history::estimate_file(request.engine.cache(), path, text.len() as u64);
    request.budget.set(Effort::UpTo(time));
}

/// Records, at idle priority, what a finished request ran without a code map. It leaves out any
/// test that is not cached, since running that again might be seen.
pub async fn catch_up(request: Arc<Request>, paths: Vec<PathBuf>, selection: Selection) {
    request.budget.set(Effort::Full);
    let survey = request.quota.compute(|| Survey::take(&request, &paths, selection, false)).await;
    let cached = survey.into_iter().flat_map(|it| it.tests).filter(|test| test.known.is_some());
    let work = |test: Test, priority| {
        let request = request.clone();
        async move { _ = catch_panic(compiles_of(&request, &test, priority)).await }
    };
    Batch::new(request.clone(), Order::Background).for_each(cached.collect(), work).await;
}

/// A test's compiles. Unless its verdict has the code of each, it takes the test through again.
pub async fn compiles_of(
    request: &Request,
    test: &Test,
    priority: Priority,
) -> Result<Vec<Compile>, RunError> {
    let Test { path, purpose, .. } = test;
    let look_up = || {
        let (file, folder) = (crate::files::read(path)?, request.folder_of(path)?);
        let known =
            known_verdict(&request.engine, &folder, *purpose, path, &blake3::hash(&file.bytes));
        Ok::<_, RunError>((file, folder, known.filter(|verdict| !verdict.is_uncacheable)))
    };
    let (file, folder, known) = request.quota.compute(look_up).await?;
    let compile = |input: &Input| {
        let (name, code) = match input {
            Input::Code(name, code) => (name, Some(*code)),
            Input::Tool(name, _) if records_code(name) => (name, None),
            _ => return None,
        };
        Some((folder.context.toolchain.tool(name).ok()?, code))
    };
    let known = known.map(|verdict| Vec::from_iter(verdict.inputs.iter().filter_map(compile)));
    if let Some(compiles) = known.filter(|it| it.iter().all(|(_, code)| code.is_some())) {
        return Ok(compiles);
    }
    let (bytes, purpose, mut trace) = (&file.bytes, *purpose, Trace::default());
    let text = TestText { path, bytes, is_on_disk: true, is_named: false, purpose };
    conclude(Job { folder: &folder, policy: request.policy, priority }, text, &mut trace).await?;
    Ok(trace.inputs.iter().filter_map(compile).collect())
}

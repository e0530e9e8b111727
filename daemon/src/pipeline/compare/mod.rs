//! Compares the code that two compilers make of one test, and keeps the answer.

mod assembly;
mod base;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use assembly::{Assembly, NoAssembly, Step, Steps};
pub use base::Base;
use base::BaseTools;
use blake3::Hash;
use foldhash::HashMap;
use mirctl_checks::review::{self, Comparison};
use mirctl_store::Table;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::batch::catch_panic;
use super::job::{EarlyExit, Job, TestText};
use super::{Purpose, Test, lit};
use crate::key::Key;
use crate::request::{Folder, Request};
use crate::run::{Context, Input, Runner, Scope};
use crate::schedule::Priority;
use crate::verdict::Status;

/// What came of one test.
#[derive(Default, Deserialize, Serialize)]
pub struct TestComparison {
    pub runs: Vec<RunComparison>,
    pub gaps: Vec<Gap>,
    pub compiled: u32,
    pub cached: u32,
}

/// What came of one RUN line.
#[derive(Deserialize, Serialize)]
pub struct RunComparison {
    pub line: usize,
    pub target: String,
    pub comparison: Comparison,
}

/// A RUN line, or a whole test, that could not be compared.
#[derive(Deserialize, Serialize)]
pub struct Gap {
    pub line: Option<usize>,
    pub kind: GapKind,
    pub message: String,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub enum GapKind {
    NewFails,
    BaseFails,
    BothFail,
    BaseNotCached,
    CannotRun,
}

/// A comparison as it is cached, with what each side of it rests on.
#[derive(Deserialize, Serialize)]
struct Kept {
    new_inputs: Vec<Input>,
    base_inputs: Vec<Input>,
    result: TestComparison,
}

/// Compares the tests of one request.
pub struct Comparer {
    request: Arc<Request>,
    base: Base,
    /// By the folder of the present tools.
    opened: Mutex<HashMap<PathBuf, Arc<BaseTools>>>,
}

impl TestComparison {
    pub fn cannot_run(line: Option<usize>, message: String) -> TestComparison {
        let gaps = vec![Gap { line, kind: GapKind::CannotRun, message }];
        TestComparison { gaps, ..TestComparison::default() }
    }

    fn add(&mut self, step: &Step, base: Assembly, new: Assembly) {
        use NoAssembly::{Failed, NotCached, UnknownProcessor};
        let line = step.run.line;
        let (kind, message) = match (base, new) {
            (Ok(base), Ok(new)) => {
                let (target, comparison) = (step.target().to_owned(), review::compare(&base, &new));
                // Its output was not assembly after all, or had only data.
                if comparison != Comparison::default() {
                    self.runs.push(RunComparison { line, target, comparison });
                }
                return;
            }
            // The test is about that warning.
            (Err(UnknownProcessor(_)), Err(UnknownProcessor(_))) => return,
            (Err(Failed(_)), Err(Failed(why))) => (GapKind::BothFail, why),
            (_, Err(Failed(why) | UnknownProcessor(why))) => (GapKind::NewFails, why),
            (Err(Failed(why) | UnknownProcessor(why)), _) => (GapKind::BaseFails, why),
            (Err(NotCached), _) | (_, Err(NotCached)) => (GapKind::BaseNotCached, String::new()),
        };
        self.gaps.push(Gap { line: Some(line), kind, message });
    }
}

impl Comparer {
    pub fn new(request: Arc<Request>, base: Base) -> Comparer {
        Comparer { request, base, opened: Mutex::default() }
    }

    /// A test's folder, and the base for it. Blocks the first time.
    fn open(&self, test: &Path) -> anyhow::Result<(Arc<Folder>, Arc<BaseTools>)> {
        let folder = self.request.folder_of(test)?;
        let (present, mut opened) = (&folder.context.toolchain, self.opened.lock());
        if !opened.contains_key(&present.finder.bin) {
            let tools = self.base.open(&self.request, present)?;
            opened.insert(present.finder.bin.clone(), tools.into());
        }
        let base = opened[&present.finder.bin].clone();
        Ok((folder, base))
    }

    /// Fails if there is no base for the test. Blocks.
    pub fn check_base(&self, test: &Test) -> anyhow::Result<()> {
        self.open(&test.path).map(drop)
    }

    pub fn describe_bases(&self) -> BTreeSet<String> {
        self.opened.lock().values().map(|base| base.description.clone()).collect()
    }

    /// A tool of either side that has changed on disk since it was first used. Blocks.
    pub fn replaced_tool(&self) -> Option<PathBuf> {
        let of_base = self.opened.lock().values().find_map(|base| base.replaced_tool());
        self.request.take_replaced_tool().or(of_base)
    }

    pub async fn compare(&self, test: &Test, priority: Priority) -> TestComparison {
        let result = catch_panic(self.recall_or_measure(test, priority)).await;
        let result = result.and_then(|result| result.map_err(|error| format!("{error:#}")));
        result.unwrap_or_else(|message| TestComparison::cannot_run(None, message))
    }

    async fn recall_or_measure(
        &self,
        test: &Test,
        priority: Priority,
    ) -> anyhow::Result<TestComparison> {
        let (quota, cache) = (&self.request.quota, self.request.engine.cache());
        let (folder, base) = quota.compute(|| self.open(&test.path)).await?;
        let key = |digest: &Hash| {
            let sides = Key::new("comparison").hash(&folder.digest).hash(&base.llc);
            sides.text(&test.path).hash(digest).finish()
        };
        let recall = || {
            let kept: Kept = cache.load(Table::Texts, &key(&test.digest?))?;
            let holds = |context: &Context, inputs: &[Input]| {
                let scope = Scope { context, test_folder: test.path.parent()?, private: None };
                inputs.iter().all(|input| scope.holds(input)).then_some(())
            };
            holds(&folder.context, &kept.new_inputs)?;
            base.contexts(&folder.context).find_map(|it| holds(&it, &kept.base_inputs))?;
            let cached = kept.result.compiled + kept.result.cached;
            Some(TestComparison { compiled: 0, cached, ..kept.result })
        };
        if let Some(result) = quota.compute(recall).await {
            return Ok(result);
        }

        let bytes = &quota.compute(|| crate::files::read(&test.path)).await?.bytes;
        let job = Job { folder: &folder, policy: self.request.policy, priority };
        let (path, purpose) = (&test.path, Purpose::Test);
        let text = TestText { path, bytes, is_on_disk: true, is_named: test.is_named, purpose };
        let (kept, is_cacheable) = match quota.compute(|| lit::prepare(job, text)).await {
            Ok(prepared) if !prepared.expected_to_fail => {
                measure(job, &Steps::of(&prepared), &base).await
            }
            Ok(_) | Err(EarlyExit::Answer(Status::Unsupported, _)) => {
                return Ok(TestComparison::default());
            }
            Err(EarlyExit::Answer(_, why)) => {
                return Ok(TestComparison::cannot_run(why.line, why.message));
            }
            Err(EarlyExit::Error(_, error)) => return Err(error.into()),
        };
        if is_cacheable {
            quota.compute(|| cache.save(Table::Texts, &key(&blake3::hash(bytes)), &kept)).await;
        }
        Ok(kept.result)
    }
}

/// Runs a test with both compilers. Also says whether the result may be cached.
async fn measure(job: Job<'_>, steps: &Steps<'_>, base: &BaseTools) -> (Kept, bool) {
    // One side after the other, so that both get the same `%t`.
    let (new, new_trace) = steps.run(job, job.runner()).await;
    let count_missing =
        |all: &[Assembly]| all.iter().filter(|it| matches!(it, Err(NoAssembly::NotCached))).count();
    let mut attempts = Vec::new();
    for context in base.contexts(&job.folder.context).collect::<Vec<_>>() {
        let runner = Runner { context: &context, policy: base.policy, ..job.runner() };
        let (printed, trace) = steps.run(job, runner).await;
        let missing = count_missing(&printed);
        attempts.push((missing, printed, trace));
        if missing == 0 {
            break;
        }
    }
    let (_, old, base_trace) =
        attempts.into_iter().min_by_key(|(missing, ..)| *missing).unwrap_or_default();
    let mut result = TestComparison {
        compiled: new_trace.compiled + base_trace.compiled,
        cached: new_trace.cached + base_trace.cached,
        ..TestComparison::default()
    };
    let pairs = steps.measured().zip(old.into_iter().zip(new));
    job.quota().compute(|| pairs.for_each(|(step, (old, new))| result.add(step, old, new))).await;
    let is_cacheable = !new_trace.is_uncacheable && !base_trace.is_uncacheable;
    let [new_inputs, base_inputs] = [new_trace, base_trace].map(|it| Vec::from_iter(it.inputs));
    (Kept { new_inputs, base_inputs, result }, is_cacheable)
}

//! Which tests execute a function, for `reach`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{anyhow, bail, ensure};
use blake3::Hash;
use foldhash::HashMap;
use mirctl_codemap::Part;
use parking_lot::Mutex;

use super::batch::catch_panic;
use super::recording::compiles_of;
use super::{Batch, Order, Test};
use crate::request::Request;
use crate::reuse::{Builds, Effort, Executed};
use crate::run::RunError;
use crate::toolchain::Tool;

/// Which parts of the tools are asked about.
pub enum Wanted {
    Named(String),
    /// Those that differ from the previous build.
    Changed,
}

#[derive(Default)]
pub struct Reach {
    /// By the part's name: the tests that execute it, as indices into `tests`.
    pub parts: BTreeMap<String, BTreeSet<usize>>,
    /// Smallest first.
    pub tests: Vec<PathBuf>,
    /// The tests with a run whose functions are not known.
    pub unrecorded: BTreeSet<usize>,
}

/// Makes the runs whose code has not been recorded yet.
pub async fn reach(
    request: &Arc<Request>,
    tests: Vec<Test>,
    wanted: &Wanted,
) -> anyhow::Result<Reach> {
    request.budget.set(Effort::Full);
    let found = Arc::new(Mutex::new(BTreeMap::new()));
    let work = |test: Test, priority| {
        let (request, found) = (request.clone(), found.clone());
        async move {
            let compiles = catch_panic(compiles_of(&request, &test, priority)).await;
            let compiles = compiles.map_err(RunError::Failed).flatten();
            found.lock().insert((test.stamp.size(), test.path), compiles);
        }
    };
    Batch::new(request.clone(), Order::LongestFirst).for_each(tests, work).await;

    let (mut reach, mut by_tool) = (Reach::default(), BTreeMap::new());
    for (index, ((_, path), compiles)) in std::mem::take(&mut *found.lock()).into_iter().enumerate()
    {
        for (tool, code) in compiles.map_err(|error| anyhow!("{}: {error}", path.display()))? {
            by_tool
                .entry(tool.real_path.clone())
                .or_insert((tool, Vec::new()))
                .1
                .push((index, code));
        }
        reach.tests.push(path);
    }
    let builds = &request.engine.host.builds;
    let gather = || {
        let results = by_tool.values().map(|(tool, runs)| reach.add(builds, tool, runs, wanted));
        let (searched, refused): (Vec<_>, Vec<_>) = results.partition(Result::is_ok);
        match refused.into_iter().next() {
            _ if !searched.is_empty() => Ok(()),
            Some(why) => why,
            None => bail!("none of these tests runs llc, opt, clang, llvm-mc or llvm-mca"),
        }
    };
    request.quota.compute(gather).await?;
    if let Wanted::Named(name) = wanted {
        ensure!(
            !reach.parts.is_empty(),
            "the tools that these tests run have no function `{name}`; \
             a function that is always inlined counts as its callers, so name one of those"
        );
    }
    Ok(reach)
}

impl Reach {
    /// Adds one tool's wanted parts. `runs` are its runs, each with its test. Blocks.
    fn add(
        &mut self,
        builds: &Builds,
        tool: &Tool,
        runs: &[(usize, Option<Executed>)],
        wanted: &Wanted,
    ) -> anyhow::Result<()> {
        let path = tool.real_path.display();
        let build = builds.map(tool).map_err(|why| {
            self.unrecorded.extend(runs.iter().map(|(test, _)| *test));
            anyhow!("what {path} executes cannot be recorded: {why}")
        })?;
        let parts = match wanted {
            Wanted::Named(name) => build.map.find(name),
            Wanted::Changed => match tool.earlier.iter().find_map(|it| builds.summary_of(it)) {
                Some(earlier) => build.map.changes_since(&earlier),
                None => bail!(
                    "no earlier build of {path} has run a test, so there is none to compare with"
                ),
            },
        };
        // A reused run numbers the functions as its own build did.
        let mut numberings = HashMap::<Hash, Option<Vec<Vec<u32>>>>::default();
        let mut tests = vec![BTreeSet::new(); parts.len()];
        for &(test, code) in runs {
            let stored = code.and_then(|code| builds.coverage(&code));
            let numbered = stored.as_ref().and_then(|stored| {
                let number = || Some(builds.summary(&stored.summary)?.entrances(&parts));
                numberings.entry(stored.summary).or_insert_with(number).as_ref().zip(Some(stored))
            });
            let Some((entrances, stored)) = numbered else {
                self.unrecorded.insert(test);
                continue;
            };
            for ((part, entrances), tests) in parts.iter().zip(entrances).zip(&mut tests) {
                let is_entered =
                    entrances.iter().any(|&function| stored.coverage.contains(function));
                tests.extend((is_entered || part.is_in_every_run).then_some(test));
            }
        }
        for (Part { name, .. }, tests) in parts.into_iter().zip(tests) {
            self.parts.entry(name).or_default().extend(tests);
        }
        Ok(())
    }
}

//! Runs the real FileCheck on a test's new text before that is written.

use std::path::Path;

use bytes::Bytes;
use futures::future::join_all;
use mirctl_checks::{Diagnostic, VerifyStep};
use mirctl_runline::CommandList;

use super::planned::parse;
use crate::pipeline::job::{EarlyExit, Job};
use crate::pipeline::lit;
use crate::run::{Style, TestFile, Trace};
use crate::shell::Shell;

/// The first step that fails with `text` as the test at `path`.
pub async fn run(
    job: Job<'_>,
    path: &Path,
    text: &Bytes,
    steps: &[VerifyStep],
    outputs: &[Vec<Bytes>],
    trace: &mut Trace,
) -> Result<Option<Diagnostic>, EarlyExit> {
    let test = &TestFile::new(path.to_owned(), text.clone(), false, None);
    let parsed = steps.iter().map(|step| Ok((step, parse(step.line, &step.command)?)));
    let parsed = parsed.collect::<Result<Vec<_>, EarlyExit>>()?;
    // A FileCheck that is given its input stands alone. RUN lines that write files share a shell.
    let shares_files =
        !parsed.iter().flat_map(|(_, list)| list.commands()).all(lit::looks_stateless);
    let chains = parsed
        .chunk_by(|(above, _), (below, _)| shares_files && above.input.or(below.input).is_none());
    let results = chains.map(|chain| async move {
        let (style, stdin) = match chain[0].0.input {
            Some(line) => (Style::Script, outputs[line][0].clone()),
            None => (lit::style_for(chain.iter().map(|(_, list)| list)), Bytes::new()),
        };
        let mut shell = job.shell(test, style);
        (first_failure(&mut shell, chain, &stdin).await, shell.trace)
    });
    let results: Vec<_> = results.collect();
    trace.gather(join_all(results).await).into_iter().find_map(Result::transpose).transpose()
}

async fn first_failure(
    shell: &mut Shell<'_>,
    chain: &[(&VerifyStep, CommandList)],
    stdin: &Bytes,
) -> Result<Option<Diagnostic>, EarlyExit> {
    for (VerifyStep { line, command, .. }, list) in chain {
        let outcome = shell.run(*line, command, list, stdin).await;
        if let Some(failure) =
            outcome.map_err(|error| EarlyExit::Error(Some(*line), error))?.failure
        {
            return Ok(Some(Diagnostic::error(Some(*line), failure.describe())));
        }
    }
    Ok(None)
}

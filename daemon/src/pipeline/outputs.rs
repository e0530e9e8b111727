//! What a test's RUN lines hand to FileCheck, for `show` and `grep`.

use std::ops::Range;

use bstr::ByteSlice;
use bytes::Bytes;
use futures::future::join_all;
use mirctl_checks::Diagnostic;
use regex::bytes::Regex;

use super::batch::catch_panic;
use super::job::{EarlyExit, Job, TestText};
use super::lit::{self, Prepared};
use super::{Purpose, Test, generate};
use crate::request::Request;
use crate::run::RunError;
use crate::schedule::Priority;

pub struct Query {
    /// From 1.
    pub run: Option<usize>,
    pub function: Option<String>,
    pub pattern: Option<Regex>,
}

#[derive(Default)]
pub struct RunOutput {
    pub run: usize,
    pub line: usize,
    pub command: String,
    pub excerpts: Vec<Excerpt>,
    pub diagnostics: Vec<Diagnostic>,
}

pub struct Excerpt {
    pub function: Option<String>,
    pub text: Vec<u8>,
}

/// A RUN line, and what came of it.
type Printed = (RunOutput, Result<Vec<Bytes>, EarlyExit>);

pub async fn outputs(
    request: &Request,
    test: &Test,
    query: &Query,
    priority: Priority,
) -> Vec<RunOutput> {
    catch_panic(excerpts(request, test, query, priority)).await.unwrap_or_else(|message| {
        vec![RunOutput {
            diagnostics: vec![Diagnostic::error(None, message)],
            ..Default::default()
        }]
    })
}

async fn excerpts(
    request: &Request,
    test: &Test,
    query: &Query,
    priority: Priority,
) -> Vec<RunOutput> {
    let printed = collect(request, test, query, priority)
        .await
        .unwrap_or_else(|exit| vec![(RunOutput::default(), Err(exit))]);
    let narrow = |(mut output, result): Printed| {
        match result {
            Ok(texts) => output.excerpts = query.excerpts(&texts.concat()),
            Err(EarlyExit::Answer(_, diagnostic)) => output.diagnostics.push(diagnostic),
            Err(EarlyExit::Error(line, error)) => {
                output.diagnostics.push(Diagnostic::error(line, error.to_string()))
            }
        }
        (!output.excerpts.is_empty() || !output.diagnostics.is_empty()).then_some(output)
    };
    request.quota.compute(|| printed.into_iter().filter_map(narrow).collect()).await
}

async fn collect(
    request: &Request,
    test: &Test,
    query: &Query,
    priority: Priority,
) -> Result<Vec<Printed>, EarlyExit> {
    let quota = &request.quota;
    let read =
        || Ok::<_, RunError>((crate::files::read(&test.path)?, request.folder_of(&test.path)?));
    let (file, folder) =
        quota.compute(read).await.map_err(|error| EarlyExit::Error(None, error))?;
    let job = Job { folder: &folder, policy: request.policy, priority };
    let input = TestText {
        path: &test.path,
        bytes: &file.bytes,
        is_on_disk: true,
        is_named: test.is_named,
        purpose: test.purpose,
    };
    let is_wanted = |run: usize| query.run.is_none_or(|wanted| wanted == run);

    // A generated test's lines are run as `update` runs them, which is how they are cached.
    if test.purpose == Purpose::Generate && !mirctl_checks::lacks_generator(&file.bytes) {
        let planned = &quota.compute(|| generate::plan(job, input)).await?;
        let numbered = planned
            .plan
            .lines()
            .iter()
            .map(|line| (planned.run_lines.partition_point(|run| run.line <= line.line), line));
        let runs = numbered.filter(|(run, _)| is_wanted(*run)).map(|(run, line)| async move {
            let output = RunOutput {
                run,
                line: planned.line_of(line),
                command: line.command.clone(),
                ..Default::default()
            };
            (output, planned.run(job, line).await.0.map(|printed| printed.outputs))
        });
        let printed = join_all(runs).await;
        if !printed.is_empty() {
            return Ok(printed);
        }
    }
    let prepared = quota.compute(|| lit::prepare(job, input)).await?;
    let count = prepared.lines.len();
    if query.run.is_some_and(|run| run > count) {
        return Err(Diagnostic::error(
            None,
            format!("it has {count} RUN lines; give --run a number up to that"),
        )
        .into());
    }
    let (mut shell, mut printed) = (prepared.shell(job), Vec::new());
    for (run, line) in (1..).zip(&prepared.lines).take(query.run.unwrap_or(count)) {
        shell.checked = Some(Vec::new());
        let result =
            Prepared::run_line(&mut shell, line).await.and_then(
                |(stdout, failure)| match failure {
                    Some(failure) => Err(Diagnostic::error(
                        failure.line.or(Some(line.0.line)),
                        failure.describe(),
                    )
                    .into()),
                    None => {
                        Ok(shell.checked.take().into_iter().flatten().chain([stdout]).collect())
                    }
                },
            );
        if is_wanted(run) {
            printed.push((
                RunOutput {
                    run,
                    line: line.0.line,
                    command: line.0.text.clone(),
                    ..Default::default()
                },
                result,
            ));
        }
    }
    Ok(printed)
}

impl Query {
    fn excerpts(&self, text: &[u8]) -> Vec<Excerpt> {
        let functions = || mirctl_checks::functions_in_output(text);
        let excerpt =
            |function, range: Range<usize>| Excerpt { function, text: text[range].to_vec() };
        let Some(pattern) = &self.pattern else {
            return match &self.function {
                None if text.is_empty() => Vec::new(),
                None => vec![excerpt(None, 0..text.len())],
                Some(wanted) => functions()
                    .into_iter()
                    .filter(|(name, _)| name == wanted)
                    .map(|(name, range)| excerpt(Some(name), range))
                    .collect(),
            };
        };
        let (mut excerpts, mut from) = (Vec::new(), 0);
        let functions = std::cell::LazyCell::new(functions);
        while let Some(found) =
            pattern.find_at(text, from).filter(|found| found.start() < text.len())
        {
            let start = text[..found.start()].rfind_byte(b'\n').map_or(0, |newline| newline + 1);
            let end = text[start..].find_byte(b'\n').map_or(text.len(), |length| start + length);
            let around = functions.get(functions.partition_point(|(_, range)| range.end <= start));
            let function =
                around.filter(|(_, range)| range.start <= end).map(|(name, _)| name.clone());
            // The search runs over the whole text for speed, so a match may have crossed lines.
            if pattern.is_match(&text[start..end])
                && (self.function.is_none() || self.function == function)
            {
                excerpts.push(excerpt(function, start..end));
            }
            from = text.len().min(end + 1);
        }
        excerpts
    }
}

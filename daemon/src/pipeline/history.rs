//! Each test's last runs: how long they took, for scheduling, and why they ran, for `explain`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use blake3::Hash;
use mirctl_checks::Diagnostic;
use mirctl_store::Table;
use serde::{Deserialize, Serialize};

use super::evaluate::{Input, conclude};
use super::{Purpose, Selection, Test};
use crate::engine::Engine;
use crate::exec::{RunRecord, Runner, Trace};
use crate::key::Key;
use crate::request::Request;

/// Compile time for each byte of a test, as a guess for one that has never run.
const TIME_FOR_A_BYTE: Duration = Duration::from_micros(3);

#[derive(Default, Deserialize, Serialize)]
struct History {
    /// Of compiling every run.
    duration: Option<Duration>,
    runs: Vec<Past>,
}

#[derive(Deserialize, Serialize)]
struct Past {
    line: usize,
    record: RunRecord,
    /// Why it was last compiled here.
    cause: Option<String>,
}

pub struct Explained {
    pub line: usize,
    pub command: String,
    pub is_cached: bool,
    pub reasons: Vec<String>,
}

fn key(path: &Path, purpose: Purpose) -> Hash {
    Key::new("history").text(path).bytes([purpose as u8]).finish()
}

impl History {
    fn load(engine: &Engine, path: &Path, purpose: Purpose) -> History {
        engine.load(Table::History, &key(path, purpose)).unwrap_or_default()
    }

    /// The same command, or else the one that stood on its line and has since gone.
    fn earlier(&self, line: usize, record: &RunRecord, now: &Trace) -> Option<&Past> {
        let is_gone =
            |past: &Past| now.records.values().all(|record| record.command != past.record.command);
        let same_command = self.runs.iter().find(|past| past.record.command == record.command);
        same_command.or_else(|| self.runs.iter().find(|past| past.line == line && is_gone(past)))
    }
}

fn why_missed(record: &RunRecord, earlier: Option<&Past>) -> String {
    match (&record.opacity, earlier.map(|past| past.record.parts.differences(&record.parts))) {
        (Some(why), _) => format!("it is never cached: {why}"),
        (None, None) => "it had not run before".to_owned(),
        (None, Some(differences)) if differences.is_empty() => {
            "no input changed, but its result was not kept".to_owned()
        }
        (None, Some(differences)) => differences.join(", and "),
    }
}

pub fn keep(engine: &Engine, input: Input, trace: &Trace) {
    if trace.records.is_empty() {
        return;
    }
    let before = History::load(engine, input.path, input.purpose);
    let runs = trace.records.iter().map(|(&line, record)| {
        let earlier = before.earlier(line, record, trace);
        let cause = match record.was_cached {
            true => earlier
                .filter(|past| past.record.parts == record.parts)
                .and_then(|past| past.cause.clone()),
            false => Some(why_missed(record, earlier)),
        };
        Past { line, record: record.clone(), cause }
    });
    let duration = (trace.compiled > 0)
        .then(|| trace.compile_time * (trace.compiled + trace.cached) / trace.compiled);
    let history = History { duration: duration.or(before.duration), runs: runs.collect() };
    engine.save(Table::History, &key(input.path, input.purpose), &history);
}

pub fn estimate(engine: &Engine, test: &Test) -> Duration {
    let guess = || TIME_FOR_A_BYTE * u32::try_from(test.stamp.size()).unwrap_or(u32::MAX);
    History::load(engine, &test.path, test.purpose).duration.unwrap_or_else(guess)
}

/// Looks up each RUN line of a test without compiling. The diagnostics say why there are none.
pub async fn explain(
    request: &Arc<Request>,
    path: &Path,
) -> anyhow::Result<(Vec<Explained>, Vec<Diagnostic>)> {
    let engine = &request.engine;
    let file = crate::files::read(path)
        .map_err(|error| anyhow::anyhow!("{}: cannot read it: {error}", path.display()))?;
    let folder = engine.compute(|| request.folder_of(path)).await?;
    let purpose = Selection::Both.purpose(mirctl_checks::has_generated_header(&file.bytes));
    let runner = Runner::new(request, &folder, None);
    let finding =
        conclude(&runner, Input { path, bytes: &file.bytes, is_on_disk: true, purpose }).await;
    let (trace, history) = (runner.trace.into_inner(), History::load(engine, path, purpose));
    let runs = trace.records.iter().map(|(&line, record)| {
        let earlier = history.earlier(line, record, &trace);
        let reasons = match earlier
            .map(|past| (past.record.parts.differences(&record.parts), &past.cause))
        {
            _ if !record.was_cached => vec![why_missed(record, earlier)],
            Some((differences, Some(cause))) if differences.is_empty() => {
                vec![
                    "nothing changed since the last time".to_owned(),
                    format!("it was compiled because {cause}"),
                ]
            }
            Some((differences, _)) if !differences.is_empty() => {
                vec![format!("{}, to a state whose result is cached", differences.join(", and "))]
            }
            _ => vec![
                "the same run was made before, perhaps for another test or checkout".to_owned(),
            ],
        };
        Explained { line, command: record.command.clone(), is_cached: record.was_cached, reasons }
    });
    Ok((runs.collect(), finding.map(|finding| finding.diagnostics).unwrap_or_default()))
}

//! Each test's last runs: how long they took, for scheduling, and why they ran, for `explain`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use blake3::Hash;
use mirctl_checks::Diagnostic;
use mirctl_store::Table;
use serde::{Deserialize, Serialize};

use super::evaluate::conclude;
use super::generate::Authority;
use super::job::{Job, TestText};
use super::{Purpose, Selection, Test};
use crate::cache::Cache;
use crate::key::Key;
use crate::request::Request;
use crate::run::{RunNote, Trace};
use crate::schedule::{Class, Priority};
use crate::settings::Policy;

/// A run is slow once it has taken this long, and `SLOWDOWN` times as long as its whole test used to.
const SLOW: Duration = Duration::from_secs(5);
const SLOWDOWN: u32 = 4;
/// Compile time for each byte of a test, as a guess for one that has never run.
const TIME_FOR_A_BYTE: Duration = Duration::from_micros(3);
const REUSED: &str =
    "reused: the tool changed, but no function that this run executed, and no data that they reach";

#[derive(Default, Deserialize, Serialize)]
struct History {
    /// Of compiling every run.
    duration: Option<Duration>,
    runs: Vec<PastRun>,
}

#[derive(Deserialize, Serialize)]
struct PastRun {
    line: usize,
    note: RunNote,
    /// Why it was last compiled here.
    cause: Option<String>,
}

pub struct Explained {
    pub line: usize,
    pub command: String,
    pub is_cached: bool,
    pub reasons: Vec<String>,
}

/// What `explain` says of a test.
pub struct Explanation {
    pub runs: Vec<Explained>,
    /// Why there are no runs.
    pub diagnostics: Vec<Diagnostic>,
    /// Who writes its checks, if it has generated ones.
    pub author: Option<String>,
}

fn key(path: &Path, purpose: Purpose) -> Hash {
    Key::new("past runs").text(path).bytes([purpose as u8]).finish()
}

impl History {
    fn load(cache: &Cache, path: &Path, purpose: Purpose) -> History {
        cache.load(Table::History, &key(path, purpose)).unwrap_or_default()
    }

    /// The same command, or else the one that stood on its line and has since gone.
    fn earlier(&self, line: usize, note: &RunNote, now: &Trace) -> Option<&PastRun> {
        let is_gone =
            |past: &PastRun| now.notes.values().all(|note| note.command != past.note.command);
        let same_command = self.runs.iter().find(|past| past.note.command == note.command);
        same_command.or_else(|| self.runs.iter().find(|past| past.line == line && is_gone(past)))
    }
}

fn why_missed(note: &RunNote, earlier: Option<&PastRun>) -> String {
    // Most reasons not to cache a run show only once it is made.
    let same_run = earlier.filter(|past| past.note.parts == note.parts);
    if let Some(why) =
        note.uncacheable.as_ref().or(same_run.and_then(|it| it.note.uncacheable.as_ref()))
    {
        return format!("it is never cached: {why}");
    }
    match (&note.why_outdated, earlier) {
        (Some(why), _) => why.clone(),
        (None, None) => "it had not run before".to_owned(),
        (None, Some(_)) if same_run.is_some() => {
            "no input changed, but its result was not kept".to_owned()
        }
        (None, Some(past)) => past.note.parts.differences(&note.parts).join(", and "),
    }
}

pub fn keep(cache: &Cache, input: TestText, trace: &Trace) {
    if trace.notes.is_empty() {
        return;
    }
    let before = History::load(cache, input.path, input.purpose);
    let runs = trace.notes.iter().map(|(&line, note)| {
        let earlier = before.earlier(line, note, trace);
        let cause = match note.was_cached {
            true => earlier
                .filter(|past| past.note.parts == note.parts)
                .and_then(|past| past.cause.clone()),
            false => Some(why_missed(note, earlier)),
        };
        PastRun { line, note: note.clone(), cause }
    });
    let duration = (trace.compiled > 0)
        .then(|| trace.compile_time * (trace.compiled + trace.cached) / trace.compiled);
    let history = History { duration: duration.or(before.duration), runs: runs.collect() };
    cache.save(Table::History, &key(input.path, input.purpose), &history);
}

pub fn estimate(cache: &Cache, test: &Test) -> Duration {
    let past = History::load(cache, &test.path, test.purpose).duration;
    past.unwrap_or_else(|| guess(test.stamp.size()))
}

/// About how long a test of this many bytes takes to compile, whatever it is compiled for.
pub fn estimate_file(cache: &Cache, path: &Path, bytes: u64) -> Duration {
    let past = [Purpose::Generate, Purpose::Test].map(|it| History::load(cache, path, it).duration);
    past.into_iter().flatten().max().unwrap_or_else(|| guess(bytes))
}

fn guess(bytes: u64) -> Duration {
    TIME_FOR_A_BYTE * u32::try_from(bytes).unwrap_or(u32::MAX)
}

/// A test with a run that is taking far longer than the test used to.
pub struct SlowTest {
    pub path: PathBuf,
    pub elapsed: Duration,
    /// How long all its compiles took the last time.
    pub usual: Option<Duration>,
}

pub fn slow_tests(request: &Request, purpose: Purpose) -> Vec<SlowTest> {
    let running = request.activity.running().into_iter().filter(|(_, elapsed)| *elapsed >= SLOW);
    let tests = running.map(|(path, elapsed)| {
        let usual = History::load(request.engine.cache(), &path, purpose).duration;
        SlowTest { path, elapsed, usual }
    });
    tests.filter(|test| test.usual.is_none_or(|usual| test.elapsed >= usual * SLOWDOWN)).collect()
}

/// Looks up each RUN line of a test without compiling.
pub async fn explain(request: &Request, path: &Path) -> anyhow::Result<Explanation> {
    let file = crate::files::read(path)
        .map_err(|error| anyhow::anyhow!("{}: cannot read it: {error}", path.display()))?;
    let folder = request.quota.compute(|| request.folder_of(path)).await?;
    let purpose = Selection::Both.purpose(mirctl_checks::has_generated_header(&file.bytes));
    let job = Job {
        folder: &folder,
        policy: Policy::LookUp,
        priority: Priority::first(Class::SmallCommand),
    };
    let (text, mut trace) = (
        TestText { path, bytes: &file.bytes, is_on_disk: true, is_named: true, purpose },
        Trace::default(),
    );
    let report = conclude(job, text, &mut trace).await;
    // `test` and `--failing` make a generated test's runs too.
    let histories =
        [purpose, Purpose::Test].map(|it| History::load(request.engine.cache(), path, it));
    let runs = trace.notes.iter().map(|(&line, note)| {
        let earlier = histories.iter().filter_map(|history| history.earlier(line, note, &trace));
        let earlier =
            earlier.min_by_key(|past| (past.note.parts != note.parts, past.cause.is_none()));
        let reasons = match earlier
            .map(|past| (past.note.parts.differences(&note.parts), &past.cause))
        {
            _ if !note.was_cached => vec![why_missed(note, earlier)],
            _ if note.is_reused => vec![REUSED.to_owned()],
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
        Explained { line, command: note.command.clone(), is_cached: note.was_cached, reasons }
    });
    let author = match Authority::of(&folder, &file.bytes) {
        _ if purpose == Purpose::Test => None,
        Some(authority) => Some(authority.describe()),
        None if mirctl_checks::lacks_generator(&file.bytes) => None,
        None => Some("mirctl's own generator".to_owned()),
    };
    let diagnostics = report.map(|report| report.diagnostics).unwrap_or_default();
    Ok(Explanation { runs: runs.collect(), diagnostics, author })
}

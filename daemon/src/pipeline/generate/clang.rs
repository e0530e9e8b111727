//! Makes a clang test's runs side by side, ahead of its script, which asks for one at a time.
//!
//! This only fills the cache. A run that the script does not ask for costs time and nothing else.

use bytes::Bytes;
use futures::future::join_all;
use mirctl_runline::{CommandList, RunLine};

use crate::pipeline::job::Job;
use crate::run::{Style, TestFile, Trace};
use crate::schedule::Class;

/// Added to a command, these have clang say which line defines each function.
const LOCATE_FUNCTIONS: &str = "-fsyntax-only -o - -ast-dump=json";

pub async fn run_ahead(
    job: Job<'_>,
    test: &TestFile,
    style: Style,
    run_lines: &[RunLine],
    trace: &mut Trace,
) {
    // A batch keeps the cores busy with other tests.
    if !matches!(job.priority.class, Class::SmallCommand | Class::Save) {
        return;
    }
    let commands = run_lines.iter().filter_map(|run| Some((run, front_end_command(&run.text)?)));
    let runs = commands.flat_map(|(run, command)| {
        let locating = (run, format!("{command} {LOCATE_FUNCTIONS}"), Bytes::new());
        [(run, command, test.text.clone()), locating]
    });
    let runs = runs.map(|(run, command, stdin)| async move {
        let mut shell = job.shell(test, style);
        if let Ok(list) = CommandList::parse(&command) {
            _ = shell.run(test.line_on_disk(run.line), &run.text, &list, &stdin).await;
        }
        ((), shell.trace)
    });
    trace.gather(join_all(runs.collect::<Vec<_>>()).await);
}

/// The `clang -cc1` command that starts a RUN line, if it feeds FileCheck and needs no other line.
fn front_end_command(line: &str) -> Option<String> {
    let (first, rest) = line.split_once('|')?;
    let (program, arguments) = first.split_once(" -cc1 ")?;
    let is_clang = program.rsplit('/').next() == Some("clang") && !program.starts_with("not ");
    (is_clang
        && rest.contains("FileCheck")
        && !arguments.contains("%t")
        && !arguments.contains('>'))
    .then(|| format!("clang -cc1 {arguments}"))
}

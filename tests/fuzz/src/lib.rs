//! What the fuzz targets share: one pass through everything that reads a test or a tool's output.

use std::sync::Arc;

use bytes::Bytes;
use mirctl_checks::{Hints, PlanRequest, RunLine, Source, Stdin, review};
use mirctl_runline::{Features, Script};

/// Separates the test from the output of each RUN line.
const SEPARATOR: u8 = b'~';

/// Regenerates the test that `data` starts with, from the outputs that follow it.
pub fn regenerate(file_name: &str, head: &str, data: &[u8]) -> Option<()> {
    let mut parts = data.split(|&byte| byte == SEPARATOR);
    let old = [head.as_bytes(), parts.next()?].concat();
    let printed: Vec<Bytes> = parts.map(Bytes::copy_from_slice).collect();
    for output in &printed {
        let functions = mirctl_checks::functions_in_output(output);
        assert!(functions.is_sorted_by(|(_, above), (_, below)| above.end <= below.start));
        assert!(functions.iter().all(|(_, range)| output.get(range.clone()).is_some()));
    }
    if let Some(stripped) = mirctl_checks::strip_comments(&old) {
        assert_eq!(stripped.lines.len(), stripped.text.iter().filter(|&&b| b == b'\n').count());
    }

    let source = Arc::new(Source::parse(file_name, &old).ok()?);
    let script = Script::parse(source.text(), &Features::default(), &[]).ok()?;
    let run_lines = script.run_lines.into_iter();
    let run_lines: Vec<_> =
        run_lines.map(|run| RunLine { line: run.line, text: run.text }).collect();
    let plan = mirctl_checks::plan(source, &run_lines, &PlanRequest::default()).ok()?;
    let mut printed = printed.iter().cycle();
    let outputs = plan.lines().iter().map(|line| {
        let runs = if let Stdin::EachOf(inputs) = &line.stdin { inputs.len() } else { 1 };
        (0..runs).map(|_| printed.next().cloned().unwrap_or_default()).collect()
    });
    let outputs: Vec<Vec<Bytes>> = outputs.collect();
    let remedies = plan.remedies(&outputs);
    let remedied = remedies.iter().filter_map(|remedy| remedy.plan.render(&outputs).ok());
    let repaired = remedied.fold(old.clone(), |_, rendered| rendered.text);
    let new = plan.render(&outputs).ok()?.text;

    mirctl_checks::guard(&old, &new, &Hints::default());
    review::stat(&old, &new);
    review::without_renaming(&old, &new);
    review::only_function(&old, &new, data.len() % 16);
    mirctl_checks::merge(&old, &new, &repaired, 7);
    Some(())
}

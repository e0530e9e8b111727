//! What holds for any input. The inputs are the golden files with their lines shuffled about.

use std::path::Path;
use std::sync::LazyLock;

use bytes::Bytes;
use mirctl_checks::{
    Change, Hints, Severity, functions_in_output, guard, merge, review, strip_comments,
};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use crate::support::{CONVERT, FIX, Test, every_run_prints, test, text};

struct Sample {
    name: &'static str,
    text: String,
    outputs: Vec<Vec<Bytes>>,
}

static SAMPLES: LazyLock<Vec<Sample>> = LazyLock::new(|| {
    let names = [
        "analyze-costs.ll",
        "givaluetracking.mir",
        "llc-assembly-and-mir.ll",
        "llc-shared-prefixes.ll",
        "mc-assemble.s",
        "mca.s",
        "mir-blocks.mir",
        "opt-v1.ll",
        "opt-v5.ll",
    ];
    let read = |name| {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden").join(name);
        let text = std::fs::read_to_string(path).expect("a golden file");
        Sample { name, outputs: test(name, &text).run().1, text }
    };
    names.into_iter().map(read).collect()
});

const DEBRIS: &[&str] = &[
    "",
    ";",
    "}",
    "---",
    "...",
    "\"",
    "[[",
    "\u{e9}",
    "\r",
    "<<<<<<< a",
    "=======",
    ">>>>>>> b",
    "define @",
    "name:",
    "; UTC_ARGS: --disable",
    "%0 = ",
    "; CHECK:",
];

type Edits = Vec<(Index, Index, u8, &'static str)>;

fn edits() -> impl Strategy<Value = Edits> {
    prop::collection::vec((any::<Index>(), any::<Index>(), 0..5u8, select(DEBRIS)), 0..6)
}

fn damaged(text: &[u8], edits: &Edits) -> Vec<u8> {
    let mut lines: Vec<Vec<u8>> = text.split(|&byte| byte == b'\n').map(Vec::from).collect();
    for (place, other, how, debris) in edits {
        let (at, from) = (place.index(lines.len()), other.index(lines.len()));
        let column = other.index(lines[at].len() + 1);
        match how {
            0 => lines.swap(at, from),
            1 => lines.insert(at, lines[from].clone()),
            2 => lines.insert(at, debris.as_bytes().into()),
            3 => lines[at].truncate(column),
            _ => _ = lines[at].splice(column..column, debris.bytes()),
        }
    }
    lines.join(&b'\n')
}

/// The lines that are neither blank nor comments, without their indentation.
fn code(test: &[u8]) -> Vec<String> {
    let is_code = |line: &&str| !line.is_empty() && !line.starts_with([';', '#', '/']);
    text(test).lines().map(str::trim).filter(is_code).map(String::from).collect()
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 600, failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_input_panics(sample: Index, to_test in edits(), to_output in edits(), line in 0..40usize) {
        let sample = sample.get(&SAMPLES);
        let old = damaged(sample.text.as_bytes(), &to_test);
        let output = damaged(&sample.outputs[0][0], &to_output);
        let fits = functions_in_output(&output).into_iter().all(|(_, range)| range.end <= output.len());
        prop_assert!(fits);
        strip_comments(&old);
        let Ok(plan) = test(sample.name, &old).plan() else { return Ok(()) };
        let outputs = every_run_prints(&plan, &output);
        plan.remedies(&outputs).iter().for_each(|remedy| _ = remedy.plan.render(&outputs));
        let Ok(new) = plan.render(&outputs) else { return Ok(()) };
        guard(&old, &new.text, &Hints::default());
        review::stat(&old, &new.text);
        review::without_renaming(&old, &new.text);
        review::only_function(&old, &new.text, line);
        merge(sample.text.as_bytes(), &old, &new.text, 7);
    }

    #[test]
    fn input_survives_or_the_guard_objects(sample: Index, edits in edits()) {
        let sample = sample.get(&SAMPLES);
        let old = damaged(sample.text.as_bytes(), &edits);
        let Ok(plan) = test(sample.name, &old).plan() else { return Ok(()) };
        let Ok(new) = plan.render(&sample.outputs) else { return Ok(()) };
        if new.findings.iter().all(|found| found.severity != Severity::Error) && !text(&old).contains("<<<<<<<") {
            prop_assert_eq!(code(&new.text), code(&old));
        }
    }

    #[test]
    fn a_repair_or_conversion_keeps_every_remark(sample: Index, edits in edits(), at: Index, flag in select(&[FIX, CONVERT][..])) {
        let sample = sample.get(&SAMPLES);
        let old = text(damaged(sample.text.as_bytes(), &edits));
        let mut lines: Vec<&str> = old.lines().collect();
        let notes = ["FIXME-LABEL: f:", "FIXME-NEXT:    wanted", "GONE: a remark", "GONE-NEXT: another"];
        let notes = notes.map(|note| format!("{} {note}", sample.text[..2].trim())).join("\n");
        lines.insert(1 + at.index(lines.len()), &notes);
        let Ok(plan) = (Test { flags: &[flag], ..test(sample.name, lines.join("\n")) }).plan() else { return Ok(()) };
        let Ok(new) = plan.render(&sample.outputs) else { return Ok(()) };
        if new.findings.iter().all(|found| found.severity != Severity::Error) && !old.contains("<<<<<<<") {
            prop_assert!(text(new.text).contains(&notes));
        }
    }

    #[test]
    fn regenerating_twice_changes_nothing(sample: Index, dropped: Vec<Index>, remarks in prop::collection::vec(any::<Index>(), 0..4)) {
        let sample = sample.get(&SAMPLES);
        let mut lines: Vec<&str> = sample.text.lines().collect();
        for at in dropped.iter().map(|at| at.index(sample.text.lines().count())) {
            if lines.get(at).is_some_and(|line| line.contains("-NEXT:")) {
                lines.remove(at);
            }
        }
        let remark = if sample.name.ends_with(".ll") { "; A remark." } else { &sample.text[..2] };
        let remark = format!("{} Noted.", remark.trim());
        let start = lines.iter().rposition(|line| line.contains("RUN:")).expect("a RUN line") + 1;
        remarks.iter().for_each(|at| lines.insert(start + at.index(lines.len() - start), &remark));
        let render = |old: &[u8]| test(sample.name, old).plan().expect("a plan").render(&sample.outputs).expect("a text");
        let once = render(lines.join("\n").as_bytes()).text;
        prop_assert_eq!(text(&once).matches("Noted.").count(), remarks.len());
        prop_assert_eq!(render(&once).change, Change::None);
    }

    #[test]
    fn merging_with_an_untouched_side_keeps_the_input(sample: Index, edits in edits()) {
        let base = sample.get(&SAMPLES).text.as_bytes();
        let edited = damaged(base, &edits);
        for merged in [merge(base, &edited, base, 7), merge(base, base, &edited, 7)] {
            prop_assert_eq!((code(&merged.text), merged.conflicts), (code(&edited), 0));
        }
    }
}

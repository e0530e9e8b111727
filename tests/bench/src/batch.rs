//! Many tests at once, from an empty cache and from a full one.

use std::cmp::Reverse;
use std::process::Command;

use anyhow::Result;

use crate::bench::{Bench, TimedRun, paths, time};
use crate::table::{median, note, repeated, row};
use crate::tests::{LlvmTest, is_back_end};

/// Runs the peer and a cold `update` in turn on the texts that `prepare` writes. Gives the peer's time.
pub fn compare(
    bench: &Bench,
    case: &str,
    tests: &[&LlvmTest],
    peer: &mut Command,
    prepare: impl Fn() -> Result<()>,
) -> Result<f64> {
    let (mut pairs, mut shares, mut floors, mut declined) = (Vec::new(), Vec::new(), Vec::new(), 0);
    peer.args(paths(tests));
    for _ in 0..bench.arguments.pairs {
        prepare()?;
        let peer_seconds = time(peer)?;
        let expected = tests.iter().map(|test| bench.read(test)).collect::<Result<Vec<_>>>()?;
        prepare()?;
        bench.empty_cache()?;
        let answer = bench.time_mirctl(&["update"], tests)?;
        pairs.push((peer_seconds, answer.seconds));
        shares.push(100.0 * bench.daemon_seconds()? / answer.tool_seconds);
        floors.push(answer.tool_seconds / f64::from(bench.arguments.jobs));
        let is_lit = peer.get_program() == "lit-22";
        declined = check_agreement(bench, tests, &answer, &expected, is_lit)?;
    }
    row(case, &pairs);
    let (floor, share) = (median(floors), median(shares));
    note(&format!(
        "floor {floor:.2} s; own CPU {share:.1}% of the tools'; {declined} refused or skipped"
    ));
    Ok(median(pairs.iter().map(|pair| pair.0)))
}

/// Compares both sides' results, and returns how many tests mirctl declined.
/// lit leaves alone a stale test that still passes.
fn check_agreement(
    bench: &Bench,
    tests: &[&LlvmTest],
    answer: &TimedRun,
    expected: &[Vec<u8>],
    is_lit: bool,
) -> Result<usize> {
    let mut declined = 0;
    for (test, expected) in tests.iter().zip(expected) {
        let row = answer.rows.iter().find(|row| row["path"].as_str() == test.path.to_str());
        let text = bench.read(test)?;
        // Some scripts add blank lines each time that they run.
        let visible =
            |text: &[u8]| text.iter().copied().filter(|&byte| byte != b'\n').collect::<Vec<_>>();
        let agrees = match row.and_then(|row| row["status"].as_str()) {
            Some("updated") => text == *expected || is_lit && *expected == bench.original(test)?,
            Some("unchanged") => visible(&text) == visible(expected),
            _ => {
                declined += 1;
                true
            }
        };
        // Not fatal: the tools' own output varies from run to run on a few of LLVM's tests.
        if !agrees {
            note(&format!("MIRCTL AND THE PEER DISAGREE on {}", test.path.display()));
        }
    }
    Ok(declined)
}

/// Times `update` from an empty and a full cache. Returns the scripts' time.
pub fn cold_and_warm(bench: &Bench, name: &str, tests: &[&LlvmTest]) -> Result<f64> {
    let mut scripts = bench.script("update_any_test_checks.py");
    let case = format!("{name}, {} tests", tests.len());
    let peer =
        compare(bench, &format!("{case}: empty cache"), tests, scripts.arg(bench.jobs()), || {
            bench.restore(tests)
        })?;
    row(&format!("{case}: nothing changed"), &[(peer, warm(bench, "update", tests)?)]);
    Ok(peer)
}

fn warm(bench: &Bench, command: &str, tests: &[&LlvmTest]) -> Result<f64> {
    repeated(21, || time(bench.mirctl(&[command]).args(paths(tests))))
}

pub fn mixed(bench: &Bench, tests: &[&LlvmTest]) -> Result<()> {
    let peer = cold_and_warm(bench, "AMDGPU and X86", tests)?;
    let restarted = repeated(5, || {
        tests.iter().try_for_each(|test| bench.write(test, &bench.read(test)?))?;
        bench.stop_daemon()?;
        Ok(bench.time_mirctl(&["update"], tests)?.seconds)
    })?;
    row("  every file touched, daemon restarted", &[(peer, restarted)]);
    tests.iter().try_for_each(|test| bench.write(test, &made_stale(&bench.read(test)?)))?;
    let answer = bench.time_mirctl(&["update"], tests)?;
    row("  only checks edited, in every file", &[(peer, answer.seconds)]);
    note(&format!("{} compiled", answer.compiled()));
    crate::remote::measure(bench, tests, peer)?;
    bench.restore(tests)
}

/// The test with its first `-NEXT` check made wrong.
fn made_stale(text: &[u8]) -> Vec<u8> {
    let at = text.windows(7).position(|part| part == b"-NEXT: ");
    at.map_or(text.to_vec(), |at| [&text[..at + 7], b"stale ", &text[at + 7..]].concat())
}

/// Restores the tests, and makes one in seven stale.
pub fn make_partly_stale(bench: &Bench, tests: &[&LlvmTest]) -> Result<()> {
    bench.restore(tests)?;
    tests.iter().step_by(7).try_for_each(|test| bench.write(test, &made_stale(&bench.read(test)?)))
}

pub fn partly_stale(bench: &Bench, tests: &[&LlvmTest]) -> Result<()> {
    let prepare = || make_partly_stale(bench, tests);
    let case = format!("{} tests, one in seven stale, beside lit", tests.len());
    compare(bench, &case, tests, bench.lit()?.arg("--update-tests"), prepare)?;
    bench.restore(tests)
}

pub fn largest(bench: &Bench) -> Result<()> {
    for kind in ["llc_", "mir_"] {
        let mut tests: Vec<_> =
            bench.tests.iter().filter(|test| is_back_end(test) && test.is_by(kind)).collect();
        tests.sort_by_key(|test| Reverse(test.size));
        for test in tests.into_iter().take(5) {
            let mut script = bench.script(&format!("update_{kind}test_checks.py"));
            compare(bench, &test.path.to_string_lossy(), &[test], &mut script, || {
                bench.restore(&[test])
            })?;
        }
    }
    Ok(())
}

pub fn hand_written(bench: &Bench) -> Result<()> {
    let tests = bench.sample(300, |test| is_back_end(test) && test.script.is_none());
    let mut pairs = Vec::new();
    for _ in 0..bench.arguments.pairs {
        let peer = time(bench.lit()?.args(paths(&tests)))?;
        bench.empty_cache()?;
        pairs.push((peer, bench.time_mirctl(&["test"], &tests)?.seconds));
    }
    let case = format!("hand-written, {} tests", tests.len());
    row(&format!("{case}: empty cache"), &pairs);
    row(
        &format!("{case}: nothing changed"),
        &[(median(pairs.iter().map(|pair| pair.0)), warm(bench, "test", &tests)?)],
    );
    Ok(())
}

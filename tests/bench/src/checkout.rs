//! Tests that the checkout's own scripts regenerate: those of a fork, and clang's.

use std::collections::HashSet;

use anyhow::Result;

use crate::batch::{self, compare};
use crate::bench::{Bench, time};
use crate::edits::{takes_a_function, with_new_function};
use crate::table::{note, row};
use crate::tests::{BACK_ENDS, LlvmTest, is_back_end};

/// A checkout whose scripts mirctl does not know: folders of tests, and then one edited test.
pub fn unknown_scripts(bench: &Bench) -> Result<()> {
    let mut bench = bench.fork("llvm")?;
    bench.folders = BACK_ENDS.to_vec();
    let tests = bench.sample(250, |test| is_back_end(test) && test.script.is_some());
    let drawn: HashSet<_> = tests.iter().map(|test| &test.path).collect();
    for test in bench.tests.iter().filter(|it| it.script.is_some() && !drawn.contains(&it.path)) {
        std::fs::remove_file(bench.tree.join(&test.path))?;
    }
    let case = format!("unknown scripts, {} tests, one in seven stale", tests.len());
    let mut scripts = bench.script("update_any_test_checks.py");
    compare(&bench, &case, &tests, scripts.arg(bench.jobs()), || {
        batch::make_partly_stale(&bench, &tests)
    })?;

    let mut pairs = Vec::new();
    for test in tests.into_iter().filter(|test| takes_a_function(test)).take(40) {
        let text = with_new_function(&bench, test)?;
        bench.write(test, text.as_bytes())?;
        let peer = time(bench.script("update_llc_test_checks.py").arg(&test.path))?;
        bench.write(test, text.as_bytes())?;
        pairs.push((peer, time(bench.mirctl(&["update"]).arg(&test.path))?));
    }
    row("unknown scripts, a function added", &pairs);
    Ok(())
}

/// Clang's tests, with a header of their own added to one in ten.
pub fn clang(bench: &Bench) -> Result<()> {
    let bench = bench.fork("clang")?;
    let tests = bench.sample(200, |test| test.is_by("cc_"));
    batch::cold_and_warm(&bench, "clang", &tests)?;

    let header = bench.scratch.join("edited.h");
    std::fs::write(&header, "")?;
    let users: Vec<&LlvmTest> = tests.iter().copied().step_by(10).collect();
    for test in &users {
        let include = format!("#include \"{}\"\n", header.display());
        bench.write(test, &[bench.read(test)?, include.into()].concat())?;
    }
    bench.time_mirctl(&["check"], &tests)?;
    std::fs::write(&header, "#define EDITED\n")?;
    let answer = bench.time_mirctl(&["check"], &tests)?;
    let rerun = answer.rows.iter().filter(|row| row["compiled"] != 0).count();
    let (users, seconds) = (users.len(), answer.seconds);
    note(&format!("a header of {users} tests edited: {rerun} compiled again, in {seconds:.2} s"));
    Ok(())
}

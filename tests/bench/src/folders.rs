//! The whole AMDGPU and X86 folders.

use std::io::Write;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::bench::{Bench, run, time};
use crate::edits::{takes_a_function, with_new_function};
use crate::table::{median, note, row, seconds};
use crate::tests::{BACK_ENDS, LlvmTest};

pub fn measure(bench: &Bench) -> Result<()> {
    // llc is copied, so that the benchmark can replace it as a linker would.
    let (bin, real) = (bench.scratch.join("bin"), &bench.arguments.llvm_bin);
    _ = std::fs::remove_dir_all(&bin);
    run(bench.command("cp").arg("-Rs").arg(real).arg(&bin))?;
    std::fs::remove_file(bin.join("llc"))?;
    std::fs::copy(real.join("llc"), bin.join("llc"))?;
    let tools = format!("--llvm-bin={}", bin.display());
    let on_folders = |command| [command, tools.as_str(), BACK_ENDS[0], BACK_ENDS[1]];

    bench.stop_daemon()?;
    let first = bench.time_mirctl(&on_folders("check"), &[])?;
    let peak = bench.daemon_peak_megabytes()?;
    let pairs = (0..21).map(|_| {
        let find = time(bench.command("find").args(BACK_ENDS).args(["-type", "f", "-size", "+0"]))?;
        Ok((find, time(&mut bench.mirctl(&on_folders("check")))?))
    });
    row("both folders: nothing changed, beside find", &pairs.collect::<Result<Vec<_>>>()?);
    note(&format!(
        "the first check: {} tests, {} compiled, {:.1} s, {peak} MB at most",
        first.rows.len(),
        first.compiled(),
        first.seconds
    ));

    run(bench.mirctl(&on_folders("watch")).arg("--write"))?;
    let measured = watched(bench, &tools, || {
        let mut llc = std::fs::File::options().append(true).open(bin.join("llc"))?;
        Ok(writeln!(llc, "{}", std::process::id())?)
    });
    run(bench.mirctl(&["unwatch"]).args(BACK_ENDS))?;
    measured
}

fn watched(bench: &Bench, tools: &str, relink: impl FnOnce() -> Result<()>) -> Result<()> {
    run(&mut bench.mirctl(&["status", "--wait"]))?;
    note(&format!("watched: status takes {:.3} s", time(&mut bench.mirctl(&["status"]))?));
    // With one RUN line, the tools' processor time is also the least time that a save can take.
    let has_one_run = |test: &LlvmTest| {
        bench
            .original(test)
            .is_ok_and(|text| String::from_utf8_lossy(&text).matches("RUN:").count() == 1)
    };
    let (mut tests, mut idle, mut extra) = (Vec::new(), Vec::new(), Vec::new());
    for test in bench.sample(40, |test| takes_a_function(test) && has_one_run(test)) {
        let twin = bench.scratch.join("twin.ll");
        std::fs::write(&twin, with_new_function(bench, test)?)?;
        let typed = bench.time_mirctl(&["update", tools, &twin.to_string_lossy()], &[])?;
        if typed.rows[0]["status"] == "updated" {
            let saved = save(bench, test)?;
            tests.push(test);
            idle.push(saved);
            extra.push(saved - typed.tool_seconds);
        }
    }
    let (typical, worst) = (median(extra.clone()), extra.into_iter().fold(0.0, f64::max));
    note(&format!(
        "save to rewritten file, over the tools' own time: median {:.1} ms, worst {:.1} ms",
        typical * 1e3,
        worst * 1e3
    ));
    run(&mut bench.mirctl(&["status", "--wait"]))?;
    let caught_up = bench.time_mirctl(&["check", tools, BACK_ENDS[0], BACK_ENDS[1]], &[])?;
    let stale = caught_up.rows.iter().filter(|row| row["status"] != "refused");
    let compiled: u64 = stale.filter_map(|row| row["compiled"].as_u64()).sum();
    note(&format!(
        "after the watcher has caught up: {compiled} compiled, and {} in refused files",
        caught_up.compiled() - compiled
    ));

    relink()?;
    sleep(Duration::from_secs(5));
    let pairs = tests.iter().zip(idle).map(|(test, idle)| Ok((save(bench, test)?, idle)));
    row(
        "  a save during a full recompute, beside an idle one",
        &pairs.collect::<Result<Vec<_>>>()?,
    );
    bench.restore(&tests)
}

/// The time from a save until the watcher has rewritten the file.
fn save(bench: &Bench, test: &LlvmTest) -> Result<f64> {
    // Saves in quick succession would be taken for a checkout.
    sleep(Duration::from_millis(500));
    let (text, path) = (with_new_function(bench, test)?, bench.tree.join(&test.path));
    seconds(|| {
        bench.write(test, text.as_bytes())?;
        let is_rewritten = |_| {
            sleep(Duration::from_micros(500));
            path.metadata().is_ok_and(|now| now.len() != text.len() as u64)
        };
        ensure!((0..100_000).any(is_rewritten), "{} was not rewritten", path.display());
        Ok(())
    })
}

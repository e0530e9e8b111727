//! Input past the stated limits is refused, and input far above LLVM's largest is not.

use crate::support::*;

#[test]
fn input_past_a_limit_is_refused_under_a_memory_cap() {
    let doubling: String = (1..60)
        .map(|level| format!("; DEFINE: %{{d{level}}} = %{{d{0}}}%{{d{0}}}\n", level - 1))
        .collect();
    let nested = format!("{}true{}", "%if shell %{ ".repeat(1000), " %}".repeat(1000));
    let cases = [
        ("line.ll", stale(2) + "; " + &"x".repeat(17 << 20), "16 MiB"),
        ("runs.ll", stale(2) + &RUN.repeat(5000), "RUN lines"),
        (
            "doubling.ll",
            format!(
                "{HEADER}; DEFINE: %{{d0}} = x\n{doubling}; RUN: llc %{{d59}} | FileCheck %s\n"
            ),
            "256 KiB",
        ),
        ("nested.ll", format!("{HEADER}; RUN: {nested}\n"), "nested more than 64"),
    ];
    let world = World::with(&[("huge.ll", HEADER), ("good.ll", &stale(2))]);
    std::fs::File::options()
        .write(true)
        .open(world.path("huge.ll"))
        .unwrap()
        .set_len(1 << 40)
        .unwrap();
    world.sh("mkfifo pipe.ll").exits(0);
    let capped = |words: &str| world.sh(&format!("ulimit -d 1000000; mirctl {words}"));
    for command in ["update", "test"] {
        capped(&format!("{command} huge.ll")).exits(1).says("larger than 256 MiB");
        capped(&format!("{command} pipe.ll")).exits(1).says("not a regular file");
    }
    for (name, text, message) in cases {
        world.write(name, &text);
        capped(&format!("update {name}")).exits(1).says(message);
        assert!(world.read(name) == text);
    }
    capped("update").exits(1).says("1 updated, 5 refused");
}

#[test]
fn a_thousand_run_lines_are_within_the_limits() {
    let many = |text: String| text.replace(RUN, &RUN.repeat(1000));
    let world = World::with(&[("a.ll", &many(stale(2)))]);
    assert_eq!(world.compiled("update"), 1);
    assert!(world.read("a.ll") == many(fresh(2)));
}

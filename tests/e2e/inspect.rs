//! `explain`, `show` and `grep`.

use crate::support::*;

#[test]
fn explain_names_the_input_that_changed() {
    let mut world = World::with(&[("a.ll", &stale(2))]);
    let toolchain = world.use_own_toolchain();
    world
        .mirctl("explain a.ll")
        .exits(0)
        .says("a.ll:2: llc -mtriple=x86_64--")
        .says("miss: it had not run");
    world.mirctl("update").exits(0);
    world.mirctl("explain a.ll").says("hit: nothing changed");
    world.edit("a.ll", "%x, 2", "%x, 3");
    world.mirctl("explain a.ll").says("miss: the input changed");
    world.mirctl("update").exits(0);
    world.mirctl("explain a.ll").says("hit").says("compiled because the input changed");
    toolchain.set_library(true);
    world.mirctl("explain a.ll").says("miss: the tool or one of its libraries changed");
}

#[test]
fn show_prints_a_run_or_a_function() {
    let second = "; RUN: llc < %s -mtriple=i686-- | FileCheck %s --check-prefix=X86\n";
    let test = format!("{HEADER}{RUN}{second}{}{}", function("two", 2), function("three", 3));
    let world = World::with(&[("a.ll", &test), ("hand.ll", &hand_written("imul"))]);
    world
        .mirctl("show a.ll")
        .exits(0)
        .says("==> RUN 2 (line 3)")
        .says("leal\t2(%rdi)")
        .says("addl\t$3");
    world
        .mirctl("show a.ll --run 1 --function three")
        .exits(0)
        .says("leal\t3")
        .omits("leal\t2")
        .omits("addl");
    world.mirctl("show a.ll --run 3").exits(1).says("it has 2 RUN lines");
    world.mirctl("show a.ll --function four").exits(1).says("no output for a function `four`");
    world.mirctl("show hand.ll").exits(0).says("leal\t2");
    assert_eq!(world.compiled("check a.ll"), 0);
}

#[test]
fn grep_lists_matches_by_test_run_and_function() {
    let world = World::with(&[("a.ll", &stale(3)), ("hand.ll", &hand_written("leal"))]);
    let found = world.mirctl("grep -w leal").exits(0).stdout;
    assert_eq!(
        found,
        "a.ll:2: RUN 1: plus: leal\t3(%rdi), %eax\nhand.ll:1: RUN 1: plus: leal\t2(%rdi), %eax\n"
    );
    assert_eq!(world.mirctl(r"grep -l 3\(").exits(0).stdout, "a.ll\n");
    world.mirctl("grep -w lea").exits(1);
    world.mirctl("grep (").exits(2).says("not a regular expression");
}

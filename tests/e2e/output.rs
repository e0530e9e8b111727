//! What a person sees: causes, stacks, dumps, the pager, and ways to choose tests.

use std::io::{BufRead, BufReader};

use crate::support::*;

/// Tests named `{stem}0.ll` and so on.
fn add_many(world: &World, stem: &str, count: u64, text: impl Fn(u64) -> String) {
    (0..count).for_each(|number| world.write(&format!("{stem}{number}.ll"), text(number)));
}

#[test]
fn each_cause_is_told_once_and_the_summary_comes_last() {
    let world = World::with(&[("good.ll", &fresh(2))]);
    add_many(&world, "option", 13, |n| fresh(n + 2).replace(" |", " -no-such-option |"));
    add_many(&world, "mismatch", 5, |n| hand_written(&format!("absent{n}")));
    let ran = world.mirctl("test").exits(1).says("12 more tests with the same cause as option");
    let text = ran.says("and 2 more").says("2 more tests whose checks do not match").stdout;
    assert_eq!(text.matches("Unknown command line argument").count(), 1, "{text}");
    assert_eq!(text.matches("expected string not found").count(), 3, "{text}");
    assert!((0..5).all(|number| text.contains(&format!("CHECK: absent{number}"))), "{text}");
    assert!(text.lines().last().unwrap().starts_with("1 pass, 18 fail"), "{text}");

    let all = world.mirctl("test -v").exits(1).omits("same cause").stdout;
    assert_eq!(all.matches("Unknown command line argument").count(), 13);
    let brief = world.mirctl("test -q").exits(1).says("option7.ll:2: fail: llc failed").stdout;
    assert_eq!(brief.lines().count(), 19, "{brief}");
}

#[test]
fn quiet_prints_nothing_when_all_is_well() {
    let world = World::with(&[("a.ll", &stale(2))]);
    world.mirctl("check -q").exits(1).says("a.ll: stale\n1 stale");
    for words in ["update -q", "check -q", "test -q"] {
        let ran = world.mirctl(words).exits(0);
        assert_eq!(ran.stdout + &ran.stderr, "", "{words}");
    }
}

#[test]
fn each_distinct_crash_shows_one_symbolized_stack() {
    let world = World::new();
    add_many(&world, "select", 3, |n| {
        format!("{RUN}{}\n", CRASHING.replace("@f", &format!("@f{n}")))
    });
    world.write("gc.ll", format!("{RUN}define void @f() gc \"unheard-of\" {{ ret void }}\n"));
    let ran = world.mirctl("test").exits(1).says("2 more tests with the same cause as select");
    let text = ran.omits("PLEASE submit").omits("PrintStackTrace").says("4 compiled").stdout;
    assert_eq!(text.matches("  stack:\n    llvm::report_fatal_error").count(), 2, "{text}");
    assert_eq!(text.matches("llvm::SelectionDAGISel::SelectCodeCommon").count(), 1, "{text}");
    // Only the symbolizer gives the place of a function that is not exported.
    assert!(text.contains("+0x") || text.contains(".cpp"), "{text}");
}

#[test]
fn the_dump_is_in_verbose_text_json_and_junit_and_its_options_compile_nothing() {
    let mut world = World::with(&[("a.ll", &hand_written("absent"))]);
    let mark = "error: no match found";
    world.mirctl("test").exits(1).omits(mark);
    world.mirctl("test -v").exits(1).says("FileCheck's input:").says(mark);
    let dump = |world: &World| world.rows("test")["a.ll"]["dump"].as_str().unwrap().to_owned();
    let usual = dump(&world);
    assert!(usual.contains(mark) && usual.contains(".globl plus"), "{usual}");
    world.mirctl("test --junit ../report.xml").exits(1).omits(mark);
    assert!(world.read("../report.xml").contains(mark));

    world.env.insert("FILECHECK_OPTS", "-dump-input-context=0".into());
    assert_eq!(world.compiled("test"), 0);
    assert!(dump(&world).len() < usual.len());
}

#[test]
fn of_filechecks_errors_the_first_is_shown_and_the_dump_has_all() {
    let second = fresh(3).replace(HEADER, "").replace(RUN, "").replace("plus", "more");
    let world = World::with(&[("a.ll", &(fresh(2) + &second).replace("leal", "addl"))]);
    world.mirctl("test").exits(1).says("addl 2").says("the first of 2 errors").omits("addl 3");
    let verbose = world.mirctl("test -v").stdout;
    assert_eq!(verbose.matches("error: no match found").count(), 2, "{verbose}");
}

#[test]
fn filters_match_a_tests_name_in_its_suite() {
    let world = World::with(&[
        ("test/lit.cfg.py", ""),
        ("test/X86/add.ll", &fresh(2)),
        ("test/X86/sub.ll", &fresh(2)),
        ("test/ARM/add.ll", &fresh(2)),
    ]);
    assert_eq!(world.statuses("test --filter ^x86/ --filter-out sub"), "test/X86/add.ll pass");
    world.mirctl("test --filter tests").exits(2).says("leaves no test");
    world.mirctl("test --filter (").exits(2).says("--filter needs a regular expression");
}

#[test]
fn the_last_failures_are_run_again_until_they_pass() {
    let (good, bad) = (hand_written("leal"), hand_written("absent"));
    let world = World::with(&[("a.ll", &bad), ("b.ll", &bad), ("c.ll", &good)]);
    world.mirctl("test").exits(1);
    world.mirctl("daemon stop");
    world.write("a.ll", &good);
    assert_eq!(world.statuses("test --last-failed"), "a.ll pass, b.ll fail");
    world.write("b.ll", &good);
    assert_eq!(world.statuses("test --last-failed"), "b.ll pass");
    world.mirctl("test --last-failed").exits(0).says("none of these tests is known to have failed");
}

#[test]
fn temporary_files_are_kept_even_for_a_cached_test() {
    let runs = "; RUN: mkdir %t.d && llc < %s -mtriple=x86_64-- -o %t.d/out.s\n; RUN: false\n";
    let world = World::with(&[("sub/a.ll", &format!("{runs}{}", function("plus", 2)))]);
    world.mirctl("test").exits(1);
    for _ in 0..2 {
        world.mirctl("test --keep-tmp ../kept").exits(1).says("false failed").says("0 compiled");
        assert!(world.read("../kept/sub/Output/a.ll.tmp.d/out.s").contains("leal"));
    }
    world.mirctl("test --keep-tmp sub/a.ll").exits(2).says("cannot make this folder");
}

#[test]
fn only_a_diff_that_overflows_a_terminal_is_paged() {
    let mut world = World::with(&[("a.ll", &stale(2))]);
    world.env.insert("PAGER", "sed s/^/paged:/".into());
    let in_terminal = |world: &World, rows: u32, flags: &str| {
        let command = format!("stty rows {rows} cols 80; mirctl check --diff {flags}");
        world.sh(&format!("script -qec '{command}' /dev/null")).exits(1).says("leal 2")
    };
    let text = in_terminal(&world, 5, "").says("paged:+++").stdout;
    assert!(text.lines().last().unwrap().starts_with("1 stale"), "{text}");
    in_terminal(&world, 50, "").omits("paged:");
    in_terminal(&world, 5, "--no-pager").omits("paged:");
    world.mirctl("check --diff").omits("paged:");
    world.env.insert("MIRCTL_PAGER", "no-such-pager".into());
    in_terminal(&world, 5, "").omits("paged:");
}

#[test]
fn interactive_explains_its_keys() {
    let world = World::with(&[("a.ll", &stale(2))]);
    let said = world.feed("update -i", "?\na\n").exits(0).stderr;
    assert_eq!(said.matches("r  reject: leave the test as it is").count(), 2, "{said}");
}

#[test]
fn following_prints_only_what_changed() {
    let world = World::with(&[("a.ll", &fresh(2)), ("b.ll", &fresh(3))]);
    world.mirctl("watch .").exits(0);
    let mut follower = world.spawn("status --wait --follow");
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with("2 unchanged")));
    world.write_by_rename("a.ll", &fresh(4));
    world.mirctl("status --wait").exits(0);
    world.write_by_rename("b.ll", &stale(3));
    assert_eq!(lines.next().unwrap(), "b.ll: stale");
    world.write_by_rename("b.ll", &fresh(3));
    assert_eq!(lines.next().unwrap(), "b.ll: unchanged");
    follower.kill().unwrap();
    follower.wait().unwrap();
}

//! What `update` refuses or leaves, and that the advice in each message works.

use crate::support::*;

const OPT: &str = "; RUN: opt -S < %s | FileCheck %s\n";
const MC: &str = "// RUN: llvm-mc -triple=x86_64 %s | FileCheck %s\n\n";

/// A way to follow a message.
enum Advice<'a> {
    /// Pass this flag, which the message must name.
    Pass(&'a str),
    /// Replace some text in the test with other text.
    Edit(&'a str, &'a str),
}
use Advice::*;

/// The test is refused for a cause, and passes once the advice is followed. `--force` is offered
/// only if it gives a test that passes.
#[track_caller]
fn follow(world: &World, name: &str, old: &str, cause: &str, advice: Advice) {
    let (update, test) = (format!("update {name}"), format!("test {name}"));
    world.write(name, old);
    let refusal = world.mirctl(&update).exits(1).says(cause);
    assert_eq!(world.read(name), old);
    if refusal.stdout.contains("--force") {
        world.mirctl(&format!("{update} --force")).exits(0);
        world.mirctl(&test).exits(0).says("1 pass");
        world.write(name, old);
    }
    match advice {
        Pass(flag) => {
            refusal.says(&format!("pass {flag}"));
            world.mirctl(&format!("{update} {flag}")).exits(0);
        }
        Edit(from, to) => {
            world.edit(name, from, to);
            world.mirctl(&update).exits(0);
        }
    }
    world.mirctl(&test).exits(0).says("1 pass");
    world.mirctl(&format!("check {name}")).exits(0).says("1 unchanged");
}

fn with_body(code: &str) -> String {
    format!("\ndefine i32 @first(i32 %x) {{\n{code}\n}}\n")
}

#[test]
fn a_rejection_by_filecheck_names_its_cause_and_remedy() {
    let world = World::new();
    let clash = |one, other| {
        OPT.to_owned()
            + &with_body(&format!(
                "  %{one} = add i32 %x, 1\n  %{other} = mul i32 %x, %{one}\n  %r = sub i32 %{one}, %{other}\n  ret i32 %r"
            ))
    };
    follow(
        &world,
        "a.ll",
        &clash("tmp1", "1"),
        "get the same variable",
        Pass("--prefix-filecheck-ir-name=VAL_"),
    );
    follow(&world, "a.ll", &clash("a.b", "a_b"), "get the same one", Pass("--preserve-names"));
    follow(&world, "a.ll", &hand_written("leal"), "hand-written checks", Pass("--convert"));

    let spare = RUN.replace(
        "| FileCheck",
        "-stop-after=finalize-isel | FileCheck --check-prefixes=CHECK,SPARE",
    );
    follow(
        &world,
        "a.ll",
        &(spare + &function("f", 2)),
        "a prefix would have no checks",
        Pass("--fix-prefixes"),
    );

    let scoped =
        OPT.replace("%s\n", "%s --enable-var-scope\n") + &function("f", 2) + &function("g", 3);
    let scoped = scoped.replace(") {", ") nounwind {");
    follow(&world, "a.ll", &scoped, "remove --enable-var-scope", Edit(" --enable-var-scope", ""));
    let strict = stale(2).replace("%s\n", "%s --match-full-lines\n");
    follow(&world, "a.ll", &strict, "remove --match-full-lines", Edit(" --match-full-lines", ""));

    let callee_first = RUN.replace("x86_64--", "amdgcn -mcpu=gfx900")
        + &with_body("  %r = call i32 @second(i32 %x)\n  ret i32 %r")
        + &function("second", 2);
    follow(&world, "a.ll", &callee_first, "in another order", Pass("--include-generated-funcs"));
}

#[test]
fn an_mc_test_is_verified_as_a_whole() {
    let world = World::new();
    for lines in [".rept 2\nnop\n.endr\n", ".code16\npushw %ax\n"] {
        let run = MC.replace(" %s |", " -show-encoding %s |");
        let fenced = format!("// UTC_ARGS: --disable\n{lines}// UTC_ARGS: --enable\n");
        follow(
            &world,
            "a.s",
            &format!("{run}int3\n\n{lines}"),
            "`// UTC_ARGS: --disable` above",
            Edit(lines, &fenced),
        );
    }
    follow(
        &world,
        "a.s",
        &format!("{MC}nop # CHECK: nop\n"),
        "remove those",
        Edit(" # CHECK: nop", ""),
    );
}

#[test]
fn a_refusal_by_the_guard_names_its_cause_and_remedy() {
    let world = World::new();
    let by_hand = with_body("; CHECK: movl\n  ret i32 %x");
    follow(&world, "a.ll", &[RUN, &by_hand].concat(), "no generated header", Pass("--convert"));
    follow(
        &world,
        "a.ll",
        &[HEADER, RUN, &by_hand].concat(),
        "remove the header",
        Pass("--convert"),
    );

    let (added, own) = (
        "; CHECK-NOT: push\n",
        format!(";{}; OWN-NOT: push\n", RUN.replace("%s\n", "%s --check-prefix=OWN\n")),
    );
    follow(
        &world,
        "a.ll",
        &fresh(2).replace("  ret i32", &format!("{added}  ret i32")),
        "`;; RUN:`",
        Edit(added, &own),
    );

    let terse = stale_with("llc < %s -mtriple=x86_64 -asm-verbose=0");
    follow(&world, "a.ll", &terse, "-asm-verbose turns off", Edit(" -asm-verbose=0", ""));
    follow(
        &world,
        "a.ll",
        &stale_with("llc < %s"),
        "add -mtriple",
        Edit("llc <", "llc -mtriple=x86_64 <"),
    );
    follow(
        &world,
        "a.ll",
        &stale_with("llc < %s -mtriple=z80"),
        "correct the triple",
        Edit("z80", "x86_64"),
    );
    follow(
        &world,
        "a.ll",
        &(OPT.replace("-S ", "") + &function("f", 2)),
        "without -S",
        Edit("opt <", "opt -S <"),
    );
    follow(
        &world,
        "a.ll",
        &[RUN, &function("\"a b\"", 2)].concat(),
        "rename it",
        Edit("\"a b\"", "ab"),
    );

    let staged =
        "cat %s | tee %t | FileCheck %s --check-prefix=IR\n; RUN: llc -mtriple=x86_64 %t -o -";
    let old = stale_with(staged) + "; IR: define\n";
    follow(
        &world,
        "a.ll",
        &old,
        "in a RUN line of its own",
        Edit("| tee %t |", "> %t\n; RUN: cat %t |"),
    );
}

#[test]
fn a_line_that_only_reads_what_a_generating_line_wrote_is_no_obstacle() {
    let run = RUN.replace(" |", " -pass-remarks-output=%t |");
    let old = stale(2).replace(RUN, &format!("{run}; RUN: cat %t\n{run}"));
    let world = World::with(&[("a.ll", &old)]);
    assert_eq!(
        (world.statuses("update"), world.statuses("test")),
        ("a.ll updated".into(), "a.ll pass".into())
    );
}

#[test]
fn checks_that_would_break_the_yaml_are_not_written() {
    let old = "# RUN: llc -mtriple=x86_64 -start-after=finalize-isel %s -o - | FileCheck %s\n\
               ---\nname: f\nbody: |\n  bb.0:\n    RET64\n...\n";
    let world = World::with(&[("a.mir", old)]);
    world
        .mirctl("update --include-generated-funcs a.mir")
        .exits(1)
        .says("llc failed")
        .omits("--force");
    world.mirctl("update --convert a.mir").exits(1).says("add a `define`");
    assert_eq!(world.read("a.mir"), old);
}

#[test]
fn a_run_line_that_shares_a_prefix_is_verified_too() {
    let other = "; RUN: llc < %s -mtriple=i686 -o %t\n; RUN: FileCheck %s < %t\n";
    let old = stale(2).replace(RUN, &[RUN, other].concat());
    let world = World::with(&[("a.ll", &old)]);
    world
        .mirctl("update")
        .exits(1)
        .says("a.ll:4: refused: this RUN line would fail")
        .omits("--force");
    assert_eq!(world.read("a.ll"), old);
}

#[test]
fn what_mirctl_cannot_do_exits_1() {
    let unknown_tool = stale(2).replace(RUN, &format!("{RUN}; RUN: %other < %s | FileCheck %s\n"));
    let world = World::new();
    for (old, flags, said) in [
        (unknown_tool, "", "%other"),
        (stale(2).replace("update_llc", "update_cc"), "", "update_cc_test_checks.py"),
        (stale(2).replace(".py", ".py UTC_ARGS: --version 99"), "", "not 99"),
        (stale(2), " --version 0", "not 0"),
        (stale(2), " --function minus", "`minus`"),
    ] {
        world.write("a.ll", &old);
        for command in ["check", "update"] {
            world.mirctl(&format!("{command} a.ll{flags}")).exits(1).says(said);
        }
        assert_eq!(world.read("a.ll"), old);
    }
}

#[test]
fn the_checks_of_an_expected_failure_stay() {
    let wanted = fresh(2).replace("leal", "addl").replace(RUN, &format!("{RUN}; XFAIL: *\n"));
    let world = World::with(&[("a.ll", &wanted)]);
    world.mirctl("update a.ll").exits(0).says("XFAIL");
    assert_eq!(world.read("a.ll"), wanted);
    world.edit("a.ll", "XFAIL: *", "XFAIL: system-windows");
    assert_eq!(world.statuses("update a.ll"), "a.ll updated");
}

#[test]
fn a_tools_warning_is_shown_once() {
    let run = RUN.replace(" |", " -mattr=+typo |");
    let world = World::with(&[("a.ll", &stale(2).replace(RUN, &run.repeat(2)))]);
    let said = world.mirctl("update a.ll").exits(0).stdout;
    assert_eq!(said.matches("'+typo' is not a recognized feature").count(), 1, "{said}");
}

#[test]
fn a_body_that_is_cut_at_a_section_can_be_checked_below_the_function() {
    let code = "  %is = icmp eq i32 %x, 0\n  br i1 %is, label %a, label %b\na:\n  ret i32 71\nb:\n  ret i32 72";
    let old = RUN.replace("-- |", "-linux -basic-block-sections=all |") + &with_body(code);
    let world = World::with(&[("a.ll", &(old + "; CHECK: $72\n"))]);
    world.mirctl("update a.ll").exits(0).says("only the first section of `first`");
    assert!(world.read("a.ll").ends_with("}\n; CHECK: $72\n"));
    world.mirctl("test a.ll").exits(0).says("1 pass");
}

#[test]
fn a_conversion_removes_the_options_that_only_the_old_checks_met() {
    let world =
        World::with(&[("a.ll", &hand_written("retq").replace("%s\n", "%s --match-full-lines\n"))]);
    world.mirctl("update --convert a.ll").exits(0).says("had to remove --match-full-lines");
    world.mirctl("test a.ll").exits(0).says("1 pass");
}

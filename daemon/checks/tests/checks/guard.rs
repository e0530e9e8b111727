//! What the guard refuses, and what it only warns of.

use mirctl_checks::Change;

use crate::support::{HEADER, RUN, check, function, test, updated};

const VECTOR: &str = "\ndefine <4 x i32> @vector(<4 x i32> %v) nounwind {\n  %w = add <4 x i32> %v, %v\n  ret <4 x i32> %w\n}\n";

#[test]
fn losses_are_refused() {
    let current = updated([RUN, &function("f", 1), VECTOR].concat());
    let stale = current.replace("i32 1", "i32 2");
    let with_avx = [RUN, &RUN.replace("--", "-- -mattr=+avx")].concat();
    let above_return = |line: &str| stale.replacen("  ret ", &format!("{line}\n  ret "), 1);
    for (text, report) in [
        (stale.clone(), ""),
        (
            stale.replace(RUN, &with_avx),
            "error 13: `vector` would lose all checks under the RUN lines at 2, 3: RUN lines that share",
        ),
        (
            stale.replace("llc <", "llc -asm-verbose=0 <"),
            "error 4: `f`, `vector` would lose all checks under the RUN line at 2: the generator finds nothing",
        ),
        (
            stale.replace("x86_64--", "mipsel-windows-gnu"),
            "error 4: `f`, `vector` would lose all checks under the RUN line at 2: the generator finds nothing",
        ),
        (above_return("; CHECK-NOT: push"), "error 9: regenerating would drop `; CHECK-NOT: push`"),
        (above_return("; CHECK-DAG: retq"), "error 9: regenerating would drop `; CHECK-DAG: retq`"),
        (above_return("; A remark.\n; OTHER: kept"), ""),
        (
            [RUN, &function("f", 1).replace("  ret", "; CHECK: mov\n  ret")].concat(),
            "error 4: regenerating would drop `; CHECK: mov`, as the test has no generated header",
        ),
        ([RUN, "declare void @f()\n"].concat(), "error 0: the result would assert nothing"),
    ] {
        check(test("a.ll", text), report);
    }
}

#[test]
fn what_was_missing_before_is_a_warning() {
    let current = updated([RUN, &function("f", 1)].concat());
    for (text, report) in [
        (current.clone() + &function("\"?odd\"", 2), "warning 12: no checks for `?odd`"),
        (
            current.replace("  ret ", "; GONE-LABEL: f:\n  ret "),
            "warning 9: no RUN line uses `GONE`",
        ),
        (current.replace("llc <", "not llc <"), "warning 0: no RUN line has a form"),
    ] {
        check(test("a.ll", text), report);
    }
}

#[test]
fn an_address_is_not_checked() {
    let ir = "; RUN: llc -mtriple=amdgcn -global-isel -stop-after=irtranslator < %s | FileCheck %s\n\
              define i32 @f() {\n\
              %offset = call i32 @llvm.amdgcn.reloc.constant(metadata i64 99)\n\
              ret i32 %offset\n}\n";
    check(test("a.ll", ir), "error 0: the new checks would hold the address `<0x");
}

#[test]
fn a_function_below_the_unused_note_survives() {
    let run = RUN.replace("FileCheck", "FileCheck --check-prefixes=CHECK,SPARE");
    let new = updated(updated(run.clone() + &function("f", 1)) + &function("g", 2));
    assert_eq!(new, updated([run, function("f", 1), function("g", 2)].concat()));
}

#[test]
fn only_a_real_change_asks_for_filecheck() {
    let old = [HEADER, RUN, &function("f", 1)].concat();
    let first = test("a.ll", old).render();
    assert_eq!((first.change, first.verify), (Change::Real, vec![0]));
    let second = test("a.ll", first.text).render();
    assert_eq!((second.change, second.verify), (Change::None, vec![]));
}

#[test]
fn an_mc_line_that_would_only_gain_a_blank_is_unchanged() {
    let old = "// RUN: llvm-mc -triple=x86_64 %s | FileCheck %s\n.text\nnop\n";
    let again = test("a.s", test("a.s", old).updated()).render();
    assert_eq!(again.change, Change::OnlyBlankLines);
}

#[test]
fn mca_prefixes_must_tell_runs_apart_and_check_something() {
    let run = |cpu, prefixes| {
        format!(
            "# RUN: llvm-mca -mtriple=x86_64 -mcpu={cpu} < %s | FileCheck %s --check-prefixes={prefixes}\n"
        )
    };
    check(
        test("a.s", run("atom", "A") + &run("btver2", "A") + "nop\n"),
        "error 1: no prefix sets this RUN line apart",
    );
    check(test("a.s", run("atom", "A,B") + "nop\n"), "error 0: nothing is checked under `B`");
}

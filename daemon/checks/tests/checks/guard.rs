//! What the guard refuses, and what it only warns of.

use mirctl_checks::{Change, Hints, guard};

use crate::support::{HEADER, RUN, VECTOR, check, function, test, updated};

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
            "error 4: `f`, `vector` would lose all checks under the RUN line at 2: functions are found by their comments",
        ),
        (
            stale.replace("llc <", "llc -filetype=null <"),
            "error 4: `f`, `vector` would lose all checks under the RUN line at 2: with this -filetype",
        ),
        (above_return("; CHECK-NOT: push"), "error 9: regenerating would drop `; CHECK-NOT: push`"),
        (above_return("; CHECK-DAG: retq"), "error 9: regenerating would drop `; CHECK-DAG: retq`"),
        (above_return("; A remark.\n; OTHER: kept"), ""),
        (
            [RUN, &function("f", 1).replace("  ret", "; CHECK: mov\n  ret")].concat(),
            "error 4: regenerating would drop `; CHECK: mov`, which was written by hand, as the test has no generated header",
        ),
        (
            [RUN, "declare void @f()\n"].concat(),
            "error 0: the result would assert nothing: the test defines no function",
        ),
        (
            [&with_avx, "; CHECK: add\n", VECTOR].concat(),
            "warning 5: no checks for `vector` under the RUN lines at 1, 2: RUN lines that share a prefix disagree; \
             add prefixes, or pass --fix-prefixes\nerror 5: the result would have a header and no generated check",
        ),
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
fn a_header_does_not_make_hand_written_checks_generated() {
    let mir_header = HEADER.replace("llc", "mir");
    let mir_run = RUN.replace(" |", " -stop-after=finalize-isel |");
    for (head, checks, is_pasted) in [
        ([HEADER, RUN], "; CHECK: movl $1", true),
        ([HEADER, RUN], "; CHECK-LABEL: f:\n; CHECK: mov{{.*}}\n; CHECK-NEXT: retq", true),
        ([HEADER, RUN], "; CHECK-LABEL: f:\n; CHECK: .size f", true),
        ([HEADER, RUN], "; CHECK-LABEL: f:\n; CHECK:       # %bb.1:\n; CHECK-NEXT:    ret", false),
        ([&mir_header, &mir_run], "; CHECK: tracksRegLiveness: true", true),
        ([&mir_header, &mir_run], "; CHECK-LABEL: name: f\n; CHECK: MOV32ri 1\n; CHECK: RET", true),
        (
            [&mir_header, &mir_run],
            "; CHECK-LABEL: name: f\n; CHECK: %0:gr32 = MOV32ri 1\n; CHECK: RETQ",
            false,
        ),
    ] {
        let body = function("f", 1).replace("  ret", &format!("{checks}\n  ret"));
        let report = test("a.ll", head.concat() + &body).report();
        assert_eq!(
            (report.contains("remove the header"), !report.is_empty()),
            (is_pasted, is_pasted),
            "{checks}: {report}"
        );
    }
}

#[test]
fn a_check_is_never_a_directive_of_lit() {
    let prefixed = RUN.replace("%s\n", "%s --check-prefix=CHECK-UNSUPPORTED\n") + &function("f", 1);
    for old in [prefixed, [RUN, &function("DRY_RUN", 1)].concat()] {
        check(test("a.ll", &old), "error 0: lit would read the new check");
        assert!(!test("a.ll", old).render().is_repeatable);
    }
}

#[test]
fn two_texts_are_enough() {
    let old = updated([RUN, "; A remark.\n", &function("f", 1), &function("g", 2)].concat());
    let without = |part: &str| {
        old.split_inclusive('\n').filter(|line| !line.contains(part)).collect::<String>()
    };
    let unchecked = updated([RUN, "; A remark.\n", &function("f", 1)].concat()) + &function("g", 2);
    let by_hand = [RUN, "; CHECK: retq\n", &function("f", 1)].concat();
    let other_script = |text: &str| text.replace("update_llc", "update_cc");
    for (old, new, found) in [
        (old.clone(), old.replace("$1", "$7"), ""),
        (
            format!("\u{feff}{}", old.replace('\n', "\r\n")),
            old.replace("CHECK", "A").replace("%s\n", "%s --check-prefix='A'\n"),
            "",
        ),
        (old.clone(), without("remark"), "regenerating would drop `; A remark.`"),
        (old.clone(), without("ret i32 2"), "regenerating would drop `ret i32 2`"),
        (old.clone(), unchecked.clone(), "`g` would lose all checks under the RUN line at 2"),
        (other_script(&old), other_script(&unchecked), "`g` would lose all checks"),
        (
            old.clone(),
            old.replace("%s\n", "%s --check-prefix=A\n"),
            "`f`, `g` would lose all checks",
        ),
        (
            old.clone(),
            old.replace("$1", "<0x55d0c8a1f2e0>"),
            "the new checks would hold the address",
        ),
        (
            by_hand.clone(),
            [HEADER, &by_hand].concat(),
            "the result would have a header and no generated check",
        ),
    ] {
        let findings = guard(old.as_bytes(), new.as_bytes(), &Hints::default());
        let error =
            findings.iter().find(|finding| finding.is_error()).map_or("", |error| &error.message);
        assert!(
            error.starts_with(found) && error.is_empty() == found.is_empty(),
            "{error} for\n{new}"
        );
    }
}

#[test]
fn a_run_line_that_generates_nothing_keeps_its_coverage() {
    let runs = |mattr| {
        let [plain, other] = ["A", "B"]
            .map(|own| RUN.replace("%s\n", &format!("%s --check-prefixes=CHECK,{own}\n")));
        [plain, other.replace(" |", mattr), format!(";{RUN}")].concat()
    };
    let old = updated([&runs(" |"), VECTOR].concat()).replace(&runs(" |"), &runs(" -mattr=+avx |"));
    check(
        test("a.ll", old),
        "error 6: `vector` would lose all checks under the RUN line at 4: it generates no checks",
    );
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
    assert_eq!((first.change, first.verify[0].input), (Change::Real, Some(0)));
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

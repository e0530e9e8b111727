//! `--convert`.

use crate::support::{CONVERT, HEADER, RUN, Test, check, function, test, updated};

fn converting(old: &str) -> Test<'static> {
    Test { flags: &[CONVERT], ..test("a.ll", old) }
}

#[test]
fn old_checks_go_wherever_filecheck_finds_them() {
    let old = format!(
        "{RUN}; A remark.\n\n; CHECK-LABEL: {{{{^}}}}f:\n;; CHECK-NOT: push\n;\n\n\
         define i32 @f() nounwind {{\n  ret i32 1 ; CHECK-COUNT-1: movl $1, %e{{{{.*}}}}\n}}\n; CHECK{{LITERAL}}: .size\n"
    );
    assert_eq!(
        converting(&old).settled(),
        updated([RUN, "; A remark.\n", &function("f", 1)].concat())
    );
    let dropped = "warning 0: the new checks no longer assert these lines of the old text:\n  \
                   5: ;; CHECK-NOT: push\n  11: ; CHECK{LITERAL}: .size\n";
    assert_eq!(converting(&old).report(), dropped);
}

#[test]
fn run_lines_that_generate_nothing_keep_their_checks() {
    for other in [
        "llc < %s -mtriple=x86_64 | cat",
        "llc < %s -mtriple=x86_64 -print-after=finalize-isel -o /dev/null 2>&1",
    ] {
        let body = function("f", 1).replace("  ret", "; CHECK: eax\n  ret");
        let new = converting(&format!("{RUN}; RUN: {other} | FileCheck %s\n{body}")).settled();
        assert!(new.contains("; CHECK: eax\n") && new.contains("-NEXT:    movl $1"), "{new}");
    }
}

#[test]
fn a_generated_test_loses_only_what_was_added_by_hand() {
    let current = updated([RUN, &function("f", 1)].concat());
    check(converting(&current), "");
    assert_eq!(
        converting(&current.replace("  ret i32", "; CHECK-NOT: push\n  ret i32")).settled(),
        current
    );
    let pasted = [HEADER, RUN, &function("f", 1).replace("  ret", "; CHECK: mov\n  ret")].concat();
    assert!(converting(&pasted).settled().ends_with(current.split_once(RUN).unwrap().1));
}

#[test]
fn a_test_that_cannot_be_converted_says_why() {
    for (old, report) in [
        ([RUN, "; CHECK: g\n@g = global i8 0\n"].concat(), "the test defines no function"),
        (RUN.replace(" |", " -filetype=null |") + &function("first", 1), "with this -filetype"),
        (
            [RUN, &function("\"a b\"", 1)].concat(),
            "checks cannot be generated for a name like `a b`",
        ),
    ] {
        check(converting(&old), &format!("error 1: no check can be generated: {report}"));
    }
}

#[test]
fn comments_are_turned_on_in_the_assembly() {
    let terse = RUN.replace(" |", " -asm-verbose=false |") + "; CHECK: retq\n" + &function("f", 1);
    check(converting(&terse), "warning 1: the conversion removed -asm-verbose");
    assert_eq!(converting(&terse).settled(), updated([RUN, &function("f", 1)].concat()));
}

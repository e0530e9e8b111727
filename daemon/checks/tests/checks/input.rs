//! Tests as people save them: with conflict markers, in other encodings, or far too large.

use mirctl_checks::{Source, limits, strip_comments};

use crate::support::{RUN, check, function, shell, test, text, updated};

#[test]
fn conflicts_among_generated_lines_are_regenerated() {
    let current = updated([RUN, &function("f", 1)].concat());
    let line = "; CHECK-NEXT:    movl $1, %eax\n";
    let [ours, base, theirs] = ["2", "3", "4"].map(|value| line.replace('1', value));
    for conflict in [
        format!("<<<<<<< HEAD\n{ours}=======\n{theirs}>>>>>>> topic\n"),
        format!("<<<<<<< HEAD\n{ours}||||||| base\n{base}=======\n>>>>>>> topic\n"),
        format!("<<<<<<<<<\n=========\n{theirs}>>>>>>>>>\n"),
    ] {
        assert_eq!(updated(current.replace(line, &conflict)), current);
    }
    for (conflict, report) in [
        (
            "<<<<<<< a\n  unreachable\n=======\n>>>>>>> b\n",
            "refused 7: this merge conflict touches lines that are not generated",
        ),
        (
            "<<<<<<< a\n=======\n; CHECK-NOT: push\n>>>>>>> b\n",
            "refused 7: this merge conflict touches lines",
        ),
    ] {
        check(test("a.ll", current.replace(line, conflict)), report);
    }
    check(
        test("a.ll", current + "<<<<<<< a\n"),
        "refused 11: this merge conflict has no end marker",
    );
}

#[test]
fn lines_below_a_conflict_are_counted_as_on_disk() {
    let conflict = "<<<<<<< a\n; CHECK: a\n=======\n; CHECK: b\n>>>>>>> b\n";
    let source =
        Source::parse("a.ll", [crate::support::HEADER, conflict, "bad\n"].concat().as_bytes())
            .unwrap();
    assert_eq!([1, 2, 3].map(|line| source.line_on_disk(line)), [1, 3, 7]);
}

#[test]
fn bytes_that_are_not_utf8_stay() {
    let remark = b"; caf\xe9\n";
    let old = [RUN.as_bytes(), remark, function("f", 1).as_bytes()].concat();
    assert!(test("a.ll", old).render().text.windows(remark.len()).any(|bytes| bytes == remark));
}

#[test]
fn a_check_with_a_no_break_space_is_replaced() {
    let current = updated([RUN, &function("f", 1)].concat());
    assert_eq!(updated(current.replace("; CHECK-NEXT", ";\u{a0}CHECK-NEXT")), current);
}

#[test]
fn what_is_past_a_limit_is_refused() {
    let prefixes: Vec<_> = (0..=limits::PREFIXES).map(|number| format!("P{number}")).collect();
    let endless = "// RUN: llvm-mc %s | FileCheck %s\n//  INSTS=\n//      INSTS INSTS\n";
    for (name, text, report) in [
        ("a.ll", vec![0; limits::FILE_BYTES + 1], "refused 0: the test is over 256 MiB"),
        ("a.ll", vec![0; limits::LINE_BYTES + 1], "refused 1: the line is over 16 MiB"),
        (
            "a.ll",
            RUN.repeat(limits::RUN_LINES + 1).into(),
            "refused 0: the test has over 4096 RUN lines",
        ),
        (
            "a.ll",
            RUN.replace("FileCheck", &format!("FileCheck --check-prefixes={}", prefixes.join(",")))
                .into(),
            "refused 0: the test has over 4096 prefixes",
        ),
        ("a.s", endless.into(), "refused 0: the instruction templates expand too far"),
        ("a.ll", b"\xff\xfe;\0".into(), "refused 1: the test is in UTF-16"),
    ] {
        check(crate::support::Test { name, text, flags: &[], neighbours: &[] }, report);
    }
}

#[test]
fn stripping_keeps_what_the_tool_reads() {
    let mir = "# RUN: llc\n--- |\n  ; gone\n  define void @f() {\n    ret void\n  }\n...\n---\nname: f\nbody: |\n  ; CHECK: gone\n  bb.0:\n    ; CHECK: gone\n\n    RET64\n...\n";
    for (command, old, kept) in [
        ("opt -S", "; gone\n@a = constant [4 x i8] c\"\n; \n\" ; \"\n\n; gone\n", &[2, 3, 4][..]),
        ("opt -S", "/* \"\n; */ @a = global i8 0\n; gone\n", &[1, 2]),
        ("llc -mtriple=x86_64 -x mir -run-pass=none", mir, &[2, 4, 5, 6, 7, 8, 9, 10, 12, 15, 16]),
        (
            "llc -mtriple=x86_64 -x mir -run-pass=none",
            "# gone\n...\n---\nname: f\nstack:\n  - id: 0\n    size: 4\n...\n",
            &[2, 3, 4, 5, 6, 7, 8],
        ),
    ] {
        let stripped = strip_comments(old.as_bytes()).unwrap();
        assert_eq!(stripped.lines, kept, "{old}");
        let [before, after] =
            [old.as_bytes(), &stripped.text].map(|input| shell(command, b"", input));
        assert!(before.status.success(), "{}", text(before.stderr));
        assert_eq!(text(before.stdout), text(after.stdout));
    }
    for misplaced in [mir.to_owned() + "  ; CHECK: a\n", mir.replace("    ; CHECK", " ; CHECK")] {
        let llc = shell("llc -mtriple=x86_64 -x mir -run-pass=none", b"", misplaced.as_bytes());
        assert_eq!((strip_comments(misplaced.as_bytes()), llc.status.success()), (None, false));
    }
    assert_eq!(strip_comments(b"BC\xc0\xde;\n"), None);
}

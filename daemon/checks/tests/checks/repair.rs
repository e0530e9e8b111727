//! `--fix-prefixes`.

use crate::support::{FIX, HEADER, RUN, Test, VECTOR, function, test, updated};

fn repaired(name: &str, old: &str) -> String {
    Test { flags: &[FIX], ..test(name, old) }.settled()
}

/// Each row has a command, and its FileCheck arguments before and after the repair.
#[track_caller]
fn check(name: &str, body: &str, rows: &[[&str; 3]]) {
    let marker = match name {
        "a.ll" => ";",
        "mca.s" => "#",
        _ => "//",
    };
    let run_lines = |column: usize| -> String {
        rows.iter()
            .map(|row| format!("{marker} RUN: {} | FileCheck {}\n", row[0], row[column]))
            .collect()
    };
    let new = repaired(name, &(run_lines(1) + body));
    assert_eq!(new, test(name, run_lines(2) + body).updated());
    assert_eq!((test(name, &new).report(), repaired(name, &new)), (String::new(), new));
}

#[test]
fn runs_that_agree_share_a_new_prefix() {
    check(
        "a.ll",
        &(function("same", 1) + VECTOR),
        &[
            ["llc < %s -mtriple=x86_64 -mattr=+sse2", "%s", "--check-prefixes=CHECK,SSE2 %s"],
            [
                "llc < %s -mtriple=x86_64 -mattr=+avx",
                "%s -check-prefix CHECK",
                "%s -check-prefixes=CHECK,AVX",
            ],
            ["llc < %s -mtriple=x86_64 -mattr=+avx -O3", "%s", "--check-prefixes=CHECK,AVX %s"],
        ],
    );
}

#[test]
fn names_tell_generations_and_selectors_apart() {
    let body = "define amdgpu_ps float @f(float %x) {\n  %y = fsub float -0.0, %x\n  store volatile float %y, ptr addrspace(1) null\n  ret float %y\n}\n";
    check(
        "a.ll",
        body,
        &[
            ["llc < %s -mtriple=amdgcn -mcpu=gfx900", "%s", "--check-prefix=GFX9 %s"],
            ["llc < %s -mtriple=amdgcn -mcpu=gfx1010", "%s", "--check-prefix=GFX10-SDAG %s"],
            [
                "llc < %s -mtriple=amdgcn -mcpu=gfx1010 -global-isel",
                "%s",
                "--check-prefix=GFX10-GISEL %s",
            ],
        ],
    );
}

#[test]
fn a_name_that_the_test_has_is_not_taken() {
    check(
        "a.ll",
        &format!("; On AVX: three operands.{VECTOR}"),
        &[
            [
                "llc < %s -mtriple=x86_64",
                "%s --check-prefix=A --check-prefix=B",
                "%s --check-prefix=DEFAULT",
            ],
            [
                "llc < %s -mtriple=x86_64 -mattr=+avx",
                "%s \\\n; RUN: --check-prefixes=A,B",
                "%s \\\n; RUN: --check-prefix=AVX-2",
            ],
        ],
    );
}

#[test]
fn instructions_get_prefixes_too() {
    check(
        "a.s",
        "\ns_nop 1\n\ns_mov_b32 s1, s2\n",
        &[
            [
                "llvm-mc -triple=amdgcn -mcpu=gfx900 -show-encoding %s",
                "%s",
                "--check-prefixes=CHECK,GFX9 %s",
            ],
            [
                "llvm-mc -triple=amdgcn -mcpu=gfx1010 -show-encoding %s",
                "%s",
                "--check-prefixes=CHECK,GFX10 %s",
            ],
        ],
    );
}

#[test]
fn reports_get_prefixes_too() {
    check(
        "mca.s",
        "\nimull %eax, %ebx\n",
        &[
            ["llvm-mca -mtriple=x86_64 -mcpu=atom < %s", "%s", "--check-prefixes=CHECK,ATOM %s"],
            [
                "llvm-mca -mtriple=x86_64 -mcpu=btver2 < %s",
                "%s",
                "--check-prefixes=CHECK,BTVER2 %s",
            ],
        ],
    );
}

#[test]
fn unused_prefixes_and_orphan_checks_go() {
    let clean =
        updated([HEADER, RUN, &function("f", 1)].concat().replace("%s\n", "%s --check-prefix=A\n"));
    let spare = updated(clean.replace("prefix=A", "prefixes=A,SPARE"));
    let old = spare.replace("  ret i32", ";\n; GONE-LABEL: f:\n; GONE:       retq\n  ret i32");
    assert_eq!(repaired("a.ll", &old), clean);
}

#[test]
fn checks_that_something_needs_stay() {
    let run = RUN.replace("%s\n", "%s --check-prefixes=A,B\n");
    let current = updated([HEADER, &run, &function("f", 1)].concat());
    for old in [
        current.replace("  ret i32", "; B-NOT: push\n  ret i32"),
        current.replace("  ret i32 1", "  ret i32 1 ; B: .size"),
        current.clone() + "; B-COUNT-2: .L\n",
        current.replace(&run, &format!("{run}; RUN: true | FileCheck %s --check-prefix=B\n")),
        current.replace(&run, "; DEFINE: %{both} = --check-prefixes=A,B\n; RUN: llc < %s -mtriple=x86_64 | FileCheck %s %{both}\n"),
        current.clone() + &function("\"?odd\"", 2).replace("  ret i32", "; B: retq\n  ret i32"),
    ] {
        let [plain, fixed] = [&[][..], &[FIX]].map(|flags| Test { flags, ..test("a.ll", &old) }.render().text);
        assert!(plain == fixed, "{old}");
    }
}

#[test]
fn a_refusal_shows_the_repair() {
    let with_avx = [RUN, &RUN.replace("--", "-- -mattr=+avx")].concat();
    let old = test("a.ll", updated([RUN, VECTOR].concat()).replace(RUN, &with_avx));
    let (plan, outputs) = old.run();
    let advice = plan.remedies(&outputs).remove(0).advice + "\n";
    let fixed = Test { flags: &[FIX], ..old }.settled();
    for (line, number) in fixed.lines().zip(1..).filter(|(line, _)| line.contains("RUN:")) {
        assert!(advice.contains(&format!("\n  {number}: {line}\n")), "{advice}");
    }
}

#[test]
fn only_what_a_generator_wrote_is_removed() {
    let current = updated([RUN, &function("f", 1)].concat());
    let inside = |lines: &str| current.replace("  ret i32", &format!("{lines}  ret i32"));
    let other_run = |option| format!("; RUN: echo f: retq | FileCheck %s {option}\n");
    for old in [
        inside("; FIXME-LABEL: f:\n; FIXME-NEXT:    retq\n; FIXME: one instruction would do\n"),
        inside("; TODO-CHECK-LABEL: f:\n; TODO-CHECK:       retq\n"),
        inside("; IDEAL-NEXT: xorl\n; IDEAL: and nothing else\n"),
        current.clone() + "; GONE-LABEL: f:\n; GONE:       retq\n",
        inside("; OWN-LABEL: f:\n; OWN:       retq\n") + &other_run("--check-prefix=\"OWN\""),
        inside("; OWN-LABEL: f:\n; OWN:       retq\n") + &other_run("'--check-prefixes'  'OWN'"),
    ] {
        assert_eq!(repaired("a.ll", &old), old);
    }
    let remark = "; GONE: this was slow\n";
    assert_eq!(
        repaired("a.ll", &inside(&format!("; GONE-LABEL: f:\n; GONE:       retq\n{remark}"))),
        inside(remark)
    );
}

#[test]
fn a_quoted_prefix_is_read_and_edited() {
    check(
        "a.ll",
        &(function("same", 1) + VECTOR),
        &[
            [
                "llc < %s -mtriple=x86_64 -mattr=+sse2",
                "%s --check-prefix=\"A\"",
                "%s --check-prefixes=A,SSE2",
            ],
            [
                "llc < %s -mtriple=x86_64 -mattr=+avx",
                "%s -check-prefix 'A'",
                "%s -check-prefixes=A,AVX",
            ],
        ],
    );
}

#[test]
fn no_run_line_gets_two_blocks_for_one_function() {
    let llc = "llc < %s -mtriple=x86_64";
    let body = function("f", 1);
    check(
        "a.ll",
        &body,
        &[
            [llc, "%s --check-prefixes=A,ALL", "%s --check-prefix=ALL"],
            [llc, "%s --check-prefix=ALL", "%s --check-prefix=ALL"],
        ],
    );
    let crossing = ["A", "A,B", "B,C", "C,B"]
        .map(|list| format!("; RUN: {llc} | FileCheck %s --check-prefixes={list}\n"));
    assert_eq!(test("a.ll", repaired("a.ll", &(crossing.concat() + &body))).report(), "");
}

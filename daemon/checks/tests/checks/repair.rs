//! `--fix-prefixes`.

use mirctl_checks::Change;

use crate::support::{HEADER, RUN, Test, function, test, text, updated};

const VECTOR: &str = "\ndefine <4 x i32> @vector(<4 x i32> %v) nounwind {\n  %w = add <4 x i32> %v, %v\n  ret <4 x i32> %w\n}\n";

fn repaired(test: &Test) -> Option<String> {
    let (plan, outputs) = test.run();
    plan.fix_prefixes(&outputs).map(text)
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
    let fixed = repaired(&test(name, run_lines(1) + body)).expect("a repair");
    assert_eq!(fixed, run_lines(2) + body);
    let new = test(name, test(name, fixed).updated());
    new.assert_passes();
    let again = new.render();
    assert_eq!((again.change, again.findings, repaired(&new)), (Change::None, Vec::new(), None));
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
    let old = spare.replace("  ret i32", ";\n; GONE-LABEL: f:\n; GONE: retq\n  ret i32");
    assert_eq!(updated(repaired(&test("a.ll", old)).unwrap()), clean);
}

#[test]
fn checks_that_something_needs_stay() {
    let run = RUN.replace("%s\n", "%s --check-prefixes=A,B\n");
    let current = updated([HEADER, &run, &function("f", 1)].concat());
    for old in [
        current.replace("  ret i32", "; B-NOT: push\n  ret i32"),
        current.replace(&run, &format!("{run}; RUN: true | FileCheck %s --check-prefix=B\n")),
        current.replace(&run, "; DEFINE: %{both} = --check-prefixes=A,B\n; RUN: llc < %s -mtriple=x86_64 | FileCheck %s %{both}\n"),
        current.clone() + &function("\"?odd\"", 2).replace("  ret i32", "; B: retq\n  ret i32"),
    ] {
        assert_eq!(repaired(&test("a.ll", &old)), None, "{old}");
    }
}

#[test]
fn a_refusal_shows_the_repair() {
    let with_avx = [RUN, &RUN.replace("--", "-- -mattr=+avx")].concat();
    let old = test("a.ll", updated([RUN, VECTOR].concat()).replace(RUN, &with_avx));
    let (report, fixed) = (old.report(), repaired(&old).unwrap());
    for (line, number) in fixed.lines().zip(1..).filter(|(line, _)| line.contains("RUN:")) {
        assert!(report.contains(&format!("\n  {number}: {line}\n")), "{report}");
    }
}

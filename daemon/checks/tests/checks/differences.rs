//! Tests for which the scripts write checks that fail, or none.

use crate::support::{HEADER, RUN, Test, function, test};

const MIR_RUN: &str = "# RUN: llc -mtriple=x86_64 -run-pass=none -o - %s | FileCheck %s\n";

#[track_caller]
fn check(test: Test, expected: &[&str]) -> String {
    let new = test.settled();
    expected.iter().for_each(|part| assert!(new.contains(part), "no {part:?} in\n{new}"));
    new
}

#[test]
fn only_the_tools_input_is_taken_off_its_command() {
    for (written, run) in [
        ("opt -S -list=%s.txt < %s", "opt -S -list=%s.txt"),
        ("opt \"%s\" -S -list=%s", "opt -S -list=%s"),
        ("opt -S -list %s <%s", "opt -S -list %s"),
        ("sed 's/a|b/c/' %s | opt -S", "sed 's/a|b/c/' %s | opt -S"),
    ] {
        let plan = test("a.ll", format!("; RUN: {written} | FileCheck %s\n")).plan().unwrap();
        assert_eq!(plan.lines()[0].command, run);
    }
}

#[test]
fn every_mir_document_gets_checks_whichever_markers_it_has() {
    let [f, g] = ["f", "g"].map(|name| format!("name: {name}\nbody: |\n  bb.0:\n    RET64\n"));
    let deep = g.replace("  ", "      ");
    for documents in [
        format!("---\n{f}...\n{g}...\n"),
        format!("---\n{f}---\n{g}"),
        format!("{f}--- # the second\n{g}"),
        format!("---\nname: bodiless\n...\n---\n{f}...\n---\n{deep}...\n"),
    ] {
        check(
            test("a.mir", [MIR_RUN, &documents].concat()),
            &["CHECK-LABEL: name: f\n", "CHECK-LABEL: name: g\n"],
        );
    }
}

#[test]
fn assembly_and_mir_checks_stay_inside_the_ir_of_a_mir_file() {
    let runs = "# RUN: llc -mtriple=x86_64 -start-after=finalize-isel -o - %s | FileCheck %s\n\
                # RUN: llc -mtriple=x86_64 -start-after=finalize-isel -stop-after=prologepilog -o - %s | FileCheck %s --check-prefix=MIR\n";
    let mir = "--- |\n  define void @f() {\n    ret void\n  }\n...\n---\nname: f\ntracksRegLiveness: true\nbody: |\n  bb.0:\n    RET64\n...\n";
    check(
        test("a.mir", [runs, mir].concat()),
        &["\n  ; CHECK-LABEL: f:", "\n  ; MIR-LABEL: name: f"],
    );
}

#[test]
fn a_filter_on_mir_leaves_gaps() {
    let mir = "---\nname: f\nbody: |\n  bb.0:\n    %0:gr32 = MOV32ri 1\n    $ecx = COPY %0\n    $edx = COPY %0\n    \
               $esi = MOV32ri 2\n    $edi = COPY %0\n  bb.1:\n    RET64\n...\n";
    let checks = "  ; CHECK: bb.0:\n  ; CHECK:   $ecx = COPY [[MOV32ri:%[0-9]+]]\n  ; CHECK-NEXT:   $edx = COPY [[MOV32ri]]\n  \
                  ; CHECK:   $edi = COPY [[MOV32ri]]\n  ; CHECK: bb.1:\n  bb.0:";
    check(
        Test { flags: &["--filter", "COPY"], ..test("a.mir", [MIR_RUN, mir].concat()) },
        &[checks],
    );
    check(
        Test { flags: &["--filter-out", "MOV32ri "], ..test("a.mir", [MIR_RUN, mir].concat()) },
        &["-NEXT:   RET64"],
    );
}

#[test]
fn newer_instruction_flags_do_not_hide_a_definition() {
    let document = |code| format!("---\nname: f\nbody: |\n  bb.0:\n{code}...\n");
    let printed = document("    %0:gr64 = lr-split COPY $rdi\n    %1:_(p0) = nonnull G_LOAD %0\n");
    let new =
        test("a.mir", MIR_RUN.to_owned() + &document("    RET64\n")).render_from(printed).text;
    assert!(crate::support::text(new).contains("[[LOAD:%[0-9]+]]:_(p0) = nonnull G_LOAD [[COPY]]"));
}

#[test]
fn an_address_in_mir_becomes_a_pattern() {
    let ir = "; RUN: llc -mtriple=amdgcn -global-isel -stop-after=irtranslator < %s | FileCheck %s\n\
              define i32 @f() {\n\
              %offset = call i32 @llvm.amdgcn.reloc.constant(metadata i64 99)\n\
              ret i32 %offset\n}\n";
    check(test("a.ll", ir), &["<0x{{[0-9a-f]+}}>"]);
}

#[test]
fn an_analysis_may_follow_another_command() {
    let run = "; RUN: sed s/WIDE/i64/ %s | opt -passes='print<cost-model>' -disable-output 2>&1 | FileCheck %s\n";
    check(
        test("a.ll", [run, "define WIDE @f() {\n  ret WIDE 0\n}\n"].concat()),
        &["update_analyze", "ret i64 0"],
    );
}

#[test]
fn each_header_of_a_test_has_its_generator() {
    let opt_header = HEADER.replace("llc_", "").replace(".py", ".py UTC_ARGS: --version 5");
    let runs = "; RUN: opt -S < %s | FileCheck %s --check-prefixes=IR,NO-IR\n\
                ; RUN: llc -mtriple=x86_64 < %s | FileCheck %s --check-prefixes=ASM,NO-ASM\n";
    for headers in [[HEADER, &opt_header].concat(), [&opt_header, HEADER].concat()] {
        let old = check(test("a.ll", [&headers, runs, &function("f", 1)].concat()), &[&headers]);
        let edited = old.replace("\n  ret i32 1", "\n  ret i32 2");
        let new = check(
            test("a.ll", edited),
            &["IR-NEXT:    ret i32 2", "ASM-NEXT:    movl $2", "NO-ASM: {{.*}}\n; NO-IR: {{.*}}\n"],
        );
        assert_eq!(new.lines().count(), old.lines().count());
        let (first, second) = headers.split_at(headers.find('\n').unwrap() + 1);
        assert_eq!(test("a.ll", [first, runs, second, &function("f", 1)].concat()).settled(), old);
    }
}

#[test]
fn assembly_is_read_for_any_triple() {
    for target in [
        "-mtriple=amd64-unknown-openbsd",
        "-mtriple=i586-linux",
        "-mtriple=aarch64-apple-tvos",
        "-mtriple=arm64-apple-macos14",
        "-mtriple=thumbv7m-apple-macho",
        "-mtriple=thumbv7-windows",
        "-mtriple=mipsel-windows-gnu",
        "-mtriple=ppc-linux",
        "-mtriple=systemz",
        "-mtriple=xcore",
        "-mtriple='riscv64'",
        "-march=riscv32",
    ] {
        let old =
            RUN.replace("-mtriple=x86_64--", target) + &function("f", 41) + &function("g", 42);
        let new = check(test("a.ll", old), &["CHECK-LABEL: f:", "CHECK-LABEL: g:"]);
        assert!(
            new.lines().any(|line| line.starts_with("; CHECK") && line.contains("42")),
            "{new}"
        );
    }
}

#[test]
fn an_instruction_that_prints_two_lines_gets_two_checks() {
    let old = "// RUN: llvm-mc -triple=riscv64 %s | FileCheck %s\n\nli t0, 4097\n";
    check(test("a.s", old), &["// CHECK: lui t0, 1\n// CHECK: addi t0, t0, 1\n"]);
}

#[test]
fn what_filecheck_would_misread_is_escaped() {
    let blank_line = "define void @f() {\n  call void asm sideeffect \"nop\\0A \\0Anop\", \"\"()\n  ret void\n}\n";
    check(test("a.ll", RUN.replace("x86_64--", "amdgcn") + blank_line), &["-NEXT:    {{^ $}}"]);
    let nested = "; RUN: opt -S < %s | FileCheck %s\ndefine [1 x [1 x i8]] @f() {\n  ret [1 x [1 x i8]] [[1 x i8] c\"a\"]\n}\n";
    check(test("a.ll", nested), &[r"{{\[\[}}1 x i8]"]);
}

//! Finding functions in output, and output that a release build of LLVM 22 cannot print.

use mirctl_checks::functions_in_output;

use crate::support::{function, shell, test, text};

#[test]
fn functions_are_found_in_every_format() {
    let ir = function("first", 11) + &function("second", 22);
    for command in [
        "llc -mtriple=x86_64",
        "llc -mtriple=x86_64 -asm-verbose=0",
        "llc -mtriple=arm64-apple-ios",
        "llc -mtriple=amdgcn -mcpu=gfx900",
        "llc -mtriple=nvptx64",
        "llc -mtriple=x86_64 -stop-after=finalize-isel",
        "llc -mtriple=x86_64 -print-after=finalize-isel -o /dev/null 2>&1",
        "opt -S",
        "opt -passes='print<cost-model>' -disable-output 2>&1",
    ] {
        let output = shell(command, b"", ir.as_bytes()).stdout;
        let found = functions_in_output(&output).into_iter().map(|(name, range)| {
            let body = text(&output[range]);
            let has =
                |value: &str| body.split(|c: char| !c.is_alphanumeric()).any(|word| word == value);
            (name, has("11"), has("22"))
        });
        let expected = [("first".to_owned(), true, false), ("second".to_owned(), false, true)];
        assert_eq!(found.collect::<Vec<_>>(), expected, "{command}");
    }
}

fn check(command: &str, output: &str, checks: &str) {
    let old = format!("; RUN: {command} | FileCheck %s\ndefine void @f() {{\n  ret void\n}}\n");
    let new = text(test("a.ll", old).render_from(output).text);
    assert!(new.ends_with(&format!("@f() {{\n{checks}  ret void\n}}\n")), "{new}");
}

#[test]
fn a_triple_may_name_the_amdgpu_processor() {
    let output = text(
        shell("llc -mtriple=amdgcn -mcpu=gfx1010", b"", b"define void @f() { ret void }").stdout,
    );
    check(
        "llc -mtriple=amdgpu10.10-amd-amdhsa < %s",
        &output,
        "; CHECK-LABEL: f:\n; CHECK:       ; %bb.0:\n\
         ; CHECK-NEXT:    s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)\n\
         ; CHECK-NEXT:    s_setpc_b64 s[30:31]\n",
    );
}

#[test]
fn a_selection_dag_is_checked() {
    for flags in ["", "-stop-after=finalize-isel -o /dev/null"] {
        check(
            &format!("llc -mtriple=x86_64 {flags} -debug-only=isel < %s 2>&1"),
            "Selected selection DAG: %bb.0 'f:'\nSelectionDAG has 2 nodes:\n  t0: ch = EntryToken\n  t1: ch = RET t0\n\n\nTotal amount of phi nodes to update: 0\n",
            "; CHECK-LABEL: f:\n; CHECK:       SelectionDAG has 2 nodes:\n\
         ; CHECK-NEXT:    t0: ch = EntryToken\n; CHECK-NEXT:    t1: ch = RET t0\n; CHECK-EMPTY:\n",
        );
    }
}

#[test]
fn a_loop_pass_log_is_checked() {
    check(
        "opt -passes=loop-vectorize -debug-only=loop-vectorize -disable-output < %s 2>&1",
        "LV: Checking a loop in 'f' from <stdin>\nLV: Group 0x55aa: {{a}}\nLV: Against (0x55aa):\n",
        "; CHECK-LABEL: 'f'\n\
         ; CHECK-NEXT:  LV: Group [[GRP1:0x[0-9a-f]+]]: {{\\{\\{}}a{{\\}\\}}}\n\
         ; CHECK-NEXT:  LV: Against ([[GRP1]]):\n;\n",
    );
}

//! The choice of generator, the scripts' flags, and `UTC_ARGS`.

use crate::support::{HEADER, RUN, Test, check, function, test, text, updated};

#[test]
fn a_new_test_gets_the_generator_that_its_run_lines_suit() {
    for (name, command, generator) in [
        ("a.ll", "llc -mtriple=x86_64 < %s", "llc"),
        ("a.ll", "sed s/a/b/ %s | llc -mtriple=x86_64", "llc"),
        ("a.mir", "llc -mtriple=x86_64 -run-pass=none %s -o -", "mir"),
        ("a.mir", "llc -passes='print<gisel-value-tracking>' %s 2>&1", "givaluetracking"),
        ("a.ll", "opt -passes='print<cost-model>' -disable-output < %s 2>&1", "analyze"),
        ("a.ll", "opt -S < %s", "opt"),
        ("a.s", "not llvm-mc %s 2>&1", "mc"),
        ("a.s", "llvm-mca < %s", "mca"),
    ] {
        let plan = test(name, format!("; RUN: {command} | FileCheck %s\n")).plan();
        assert_eq!(plan.map(|plan| plan.generator()), Ok(generator), "{command}");
    }
}

#[test]
fn only_the_scripts_own_forms_generate_checks() {
    let others = "; RUN: not llc -mtriple=x86_64 < %s | FileCheck %s\n\
                  ; RUN: llc -mtriple=x86_64 < %s | llvm-mc | FileCheck %s\n\
                  ; RUN: llc -mtriple=x86_64 < %s\n";
    let plan = test("a.ll", [HEADER, others, RUN].concat()).plan().unwrap();
    let lines: Vec<_> =
        plan.lines().iter().map(|line| (line.line, line.command.as_str())).collect();
    assert_eq!(lines, [(5, "llc -mtriple=x86_64--")]);
}

#[test]
fn a_header_records_flags_in_the_scripts_order() {
    let opt = "; RUN: opt -S < %s | FileCheck %s\n";
    for (run, flags, recorded) in [
        (RUN, &[][..], "--version 6"),
        (
            RUN,
            &["--version=2", "--filter", "a b", "--extra"],
            "--extra_scrub --filter \"a b\" --version 2",
        ),
        (RUN, &["--sort", "--function=f", "--force-update"], "--function f --version 6"),
        (opt, &["--check-globals", "--version", "3", "-p"], "-p --check-globals --version 3"),
        (opt, &["--check-globals=smart", "--function-signature"], "--version 6"),
    ] {
        let new = text(
            Test { flags, ..test("a.ll", [run, &function("f", 1)].concat()) }.render_from("").text,
        );
        assert_eq!(new.lines().next().unwrap().split_once("UTC_ARGS: ").unwrap().1, recorded);
    }
}

#[test]
fn what_cannot_be_regenerated_says_why() {
    let with_flags = |flags| format!("{} UTC_ARGS: {flags}\n{RUN}", HEADER.trim_end());
    for (text, report) in [
        (with_flags("--sort"), "refused 1: in UTC_ARGS, `--sort` is not a flag"),
        (with_flags("--filter"), "refused 1: in UTC_ARGS, `--filter` needs a value"),
        (with_flags("--filter '('"), "refused 1: in UTC_ARGS, `(` is not a regular expression"),
        (with_flags("--filter \"a"), "refused 1: in UTC_ARGS, a quotation is not closed"),
        (with_flags("--x86"), "refused 1: in UTC_ARGS, `--x86` could be"),
        (format!("{RUN}; UTC_ARGS: --version x\n"), "error 2: in UTC_ARGS, `x` is not a version"),
        (HEADER.replace("llc", "cc") + RUN, "refused 1: the header names utils/update_cc_test"),
        (format!("; NOTE: Do not autogenerate\n{RUN}"), "skipped 1: the test says not to"),
        (RUN.replace("-mtriple=x86_64--", ""), "refused 1: the RUN line names no target"),
        (
            with_flags("--version 8"),
            "refused 1: in UTC_ARGS, mirctl writes --version 1 to 7, not 8",
        ),
        (with_flags("--function g") + &function("f", 1), "refused 0: --function names `g`"),
        (function("f", 1), "refused 0: no RUN line generates checks"),
    ] {
        check(test("a.ll", text), report);
    }
    check(
        Test { flags: &["-u"], ..test("a.ll", RUN) },
        "skipped 0: the test has no generated header",
    );
}

#[test]
fn function_leaves_the_other_checks_alone() {
    let old = updated([RUN, &function("f", 1), &function("g", 2)].concat());
    let edited = old.replace("i32 1", "i32 3").replace("i32 2", "i32 4");
    let new = Test { flags: &["--function", "g"], ..test("a.ll", edited) }.updated();
    assert!(new.contains("movl $1,") && new.contains("movl $4,"), "{new}");
}

#[test]
fn ir_variables_keep_their_old_names_unless_reset() {
    let ir = "; RUN: opt -S < %s | FileCheck %s\n\
              define i8 @f(i8 %x) {\n  %first = add i8 %x, 1\n  ret i8 %first\n}\n";
    let renamed = updated(ir).replace("%first", "%second");
    assert!(updated(&renamed).contains("ret i8 [[FIRST]]"));
    let reset = Test { flags: &["--reset-variable-names"], ..test("a.ll", renamed) }.updated();
    assert!(reset.contains("ret i8 [[SECOND]]"), "{reset}");
}

#[test]
fn mc_instructions_can_be_sorted_and_made_unique() {
    let old = "// RUN: llvm-mc -triple=x86_64 %s | FileCheck %s\n\nretq\n\nnop\n\nretq\n";
    let new = Test { flags: &["--sort", "--unique"], ..test("a.s", old) }.updated();
    assert!(new.ends_with("%s\n\nnop\n// CHECK: nop\n\nretq\n// CHECK: retq\n"), "{new}");
}

#[test]
fn a_pattern_that_hits_the_backtrack_limit_is_an_error() {
    let name = "a".repeat(45);
    let ir = format!(
        "; RUN: opt -S < %s | FileCheck %s\n@{name} = global i8 0\ndefine ptr @f() {{\n  ret ptr @{name}\n}}\n"
    );
    for flag in ["--filter", "--filter-out-after", "--replace-value-regex", "--global-value-regex"]
    {
        let flags = &["--check-globals=all", flag, "((a|aa)+)+(?=b)b"];
        check(
            Test { flags, ..test("a.ll", &ir) },
            "error 0: the pattern `((a|aa)+)+(?=b)b` hit the backtrack limit",
        );
    }
}

#[test]
fn a_value_that_replaces_many_takes_the_name_that_most_of_its_lines_had() {
    let stores = |values: [&str; 4]| -> String {
        let store = |(value, at)| format!("  store i8 %{value}, ptr inttoptr (i64 {at} to ptr)\n");
        values.iter().zip(1..).map(store).collect()
    };
    let [old_stores, new_stores] = [["a", "b", "c", "b"], ["z"; 4]].map(stores);
    let loads = ["a", "b", "c"].map(|name| format!("  %{name} = load i8, ptr null\n")).concat();
    let old = updated(format!(
        "; RUN: opt -S < %s | FileCheck %s\ndefine void @f() {{\n{loads}{old_stores}  ret void\n}}\n"
    ));
    let new =
        updated(old.replace(&(loads + &old_stores), &format!("  %z = add i8 1, 2\n{new_stores}")));
    assert_eq!(new.matches("store i8 [[B]]").count(), 4, "{new}");
}

#[test]
fn a_chain_of_like_instructions_keeps_its_variable_names() {
    let chain = |stem: &str| -> String {
        let step = |at| format!("  %{stem}{at} = add i8 %{stem}{}, 1\n", at - 1);
        (1..=60).map(step).collect::<String>().replace(&format!("%{stem}0"), "%x")
            + &format!("  ret i8 %{stem}60\n")
    };
    let old = updated(format!(
        "; RUN: opt -S < %s | FileCheck %s\ndefine i8 @f(i8 %x) {{\n{}}}\n",
        chain("a")
    ));
    let renamed = old.replace(&chain("a"), &chain("b"));
    assert!(renamed != old && updated(&renamed) == renamed);
}

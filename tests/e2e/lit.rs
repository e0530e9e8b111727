//! `test`.

use crate::support::*;

/// Runs `lines` above a small function, and expects `status`.
#[track_caller]
fn check(cases: &[(&str, &str)]) {
    let world = World::new();
    for (index, (lines, _)) in cases.iter().enumerate() {
        let lines: String = lines
            .lines()
            .map(|line| format!("; {}\n", line.replace("LLC", "llc -mtriple=x86_64--")))
            .collect();
        world.write(&format!("{index}.ll"), lines + &function("plus", 2));
    }
    for _cold_then_warm in 0..2 {
        let rows = world.rows("test");
        for (index, (lines, status)) in cases.iter().enumerate() {
            let row = &rows[&format!("{index}.ll")];
            assert_eq!(row["status"], *status, "{lines}\n{row}");
        }
    }
}

#[test]
fn commands_behave_as_in_lits_shell() {
    check(&[
        ("RUN: LLC < %s | FileCheck %s\nCHECK: leal 2", "pass"),
        ("RUN: LLC < %s | FileCheck %s\nCHECK: imul", "fail"),
        ("RUN: not LLC -bogus < %s 2>&1 | FileCheck %s\nCHECK: Unknown command line", "pass"),
        ("RUN: not LLC < %s", "fail"),
        ("RUN: LLC -bogus < %s | true", "fail"),
        ("RUN: not --crash LLC < %s", "fail"),
        (&format!("RUN: echo '{CRASHING}' | not --crash LLC"), "pass"),
        ("RUN: LLC < %s | grep leal | count 1", "pass"),
        ("RUN: LLC < %s | grep leal | count 2", "fail"),
        (
            "RUN: env FILECHECK_OPTS=--ignore-case FileCheck %s --input-file %s\nCHECK: {{^}}DEFINE I32",
            "pass",
        ),
        ("RUN: LLC %s -o %t.s && grep leal %t.s\nRUN: FileCheck %s < %t.s\nCHECK: retq", "pass"),
        ("RUN: LLC %s -o %t.s && grep imul %t.s", "fail"),
        ("RUN: mkdir -p d/e; echo > d/.hidden; echo > d/e/f\nRUN: echo d/** | grep -x d/e", "pass"),
        ("RUN: echo > .hidden\nRUN: echo .h* | grep -x .hidden", "pass"),
        ("RUN: echo %t | grep '^/.*/Output/[0-9]*.ll.tmp$'", "pass"),
        ("RUN: mkdir %t && cd %t && echo a > %t/a && grep a a %T/%basename_t.tmp/a", "pass"),
        ("RUN: mkdir a; echo > b; pushd a\nRUN: not cat b\nRUN: popd; cat b", "pass"),
        ("RUN: popd", "fail"),
        ("RUN: echo a > %t.1\nRUN: grep a < %t.*", "pass"),
        ("RUN: echo a > %t.1; echo a > %t.2\nRUN: grep a < %t.*", "fail"),
        ("RUN: mkdir %t; cp /bin/false %t/own\nRUN: export PATH=%t\nRUN: not own", "pass"),
        (
            "RUN: umask 077; echo > %t; cp %t %t2\nRUN: stat -c %%a %t %t2 | grep -x 600 | count 2",
            "pass",
        ),
        ("RUN: ulimit -n 77\nRUN: sh -c 'ulimit -n' | grep -x 77", "pass"),
        ("RUN: ulimit -f 10\nRUN: LLC < %s -o %t", "fail"),
        (r"RUN: echo -e '\101\x42\tC\q' | grep -x 'AB.C.q'", "pass"),
        ("RUN: true\nRUN: echo %(line) %(line+3) | grep -x '2 5'", "pass"),
        ("RUN: sh -c 'test -x $0' FileCheck", "pass"),
        (
            "RUN: not LLC -bogus 2>&1 | FileCheck %s -DTOOL=llc\nCHECK: Try: '[[TOOL]] --help'",
            "pass",
        ),
        ("RUN: false || echo a > %t\nRUN: echo b >> %t\nRUN: count 2 < %t", "pass"),
        (
            "RUN: LLC -print-after=machine-scheduler < %s -o /dev/null 2>&1 | FileCheck %s\nCHECK: LEA64_32r",
            "pass",
        ),
        (
            "DEFINE: %{want} = leal\nRUN: LLC < %s | \\\nRUN: grep %{want}\nREDEFINE: %{want} = imul\nRUN: LLC < %s | not grep %{want}",
            "pass",
        ),
    ]);
}

#[test]
fn the_temporary_path_ends_as_under_lit() {
    let test = "; RUN: echo %t | grep '/test/tools/X86/Output/a.ll.tmp$'\n";
    World::with(&[("llvm/test/tools/X86/a.ll", test)]).mirctl("test llvm").exits(0).says("1 pass");
}

#[test]
fn directives_follow_the_real_build() {
    check(&[
        ("REQUIRES: asserts\nRUN: false", "unsupported"),
        ("REQUIRES: x86-registered-target && !asserts\nRUN: true", "pass"),
        ("UNSUPPORTED: target={{.*}}-linux{{.*}}\nRUN: false", "unsupported"),
        ("XFAIL: *\nRUN: false", "xfail"),
        ("XFAIL: *\nRUN: true", "xpass"),
        ("XFAIL: asserts\nRUN: false", "fail"),
        ("RUN: %if asserts %{ false %} %else %{ true %}", "pass"),
        ("REQUIRES: our-fork\nRUN: true", "skipped"),
        ("RUN: %our_tool %s", "skipped"),
    ]);
}

#[test]
fn a_crash_is_cached_only_where_it_is_expected() {
    let world = World::with(&[("a.ll", &format!("; XFAIL: *\n{RUN}{CRASHING}"))]);
    assert_eq!([world.compiled("test"), world.compiled("test")], [1, 0]);
    world.edit("a.ll", "; XFAIL: *\n", "");
    assert_eq!([world.compiled("test"), world.compiled("test")], [1, 1]);
}

#[test]
fn another_checkout_compiles_nothing() {
    let test = hand_written(".file \"a.ll\"").replace("< %s", "%s -o -");
    let world =
        World::with(&[("one/test/CodeGen/X86/a.ll", &test), ("two/test/CodeGen/X86/a.ll", &test)]);
    world.mirctl("test one").exits(0).says("1 pass; 1 compiled");
    world.mirctl("test two").exits(0).says("1 pass; 0 compiled");
}

#[test]
fn no_test_finds_what_another_left_in_its_folder() {
    let world = World::new();
    for index in 0..20 {
        let leave = ["echo a > left", "cp %s left", "true"][index % 3];
        world.write(
            &format!("{index}.test"),
            format!("RUN: echo {index} | not cat - left\nRUN: {leave}\n"),
        );
    }
    world.mirctl("test -j1").exits(0).says("20 pass");
}

#[test]
fn parts_of_a_split_file_reach_later_lines() {
    let test = format!(
        "; RUN: split-file %s %t\n; RUN: llc -mtriple=x86_64-- < %t/part.ll | grep leal.2\n;--- part.ll{}",
        function("plus", 2)
    );
    let world = World::with(&[("a.ll", &test)]);
    assert_eq!(world.statuses("test"), "a.ll pass");
    world.edit("a.ll", "%x, 2", "%x, 3");
    assert_eq!(world.statuses("test"), "a.ll fail");
}

#[test]
fn a_local_config_is_read_and_never_run() {
    let world = World::with(&[
        (
            "has/lit.local.cfg",
            "if not \"X86\" in config.root.targets:\n    config.unsupported = True\n",
        ),
        (
            "lacks/lit.local.cfg",
            "if not \"Z80\" in config.root.targets:\n    config.unsupported = True\n",
        ),
        ("other/lit.local.cfg", "config.unsupported = open('ran', 'w')\n"),
    ]);
    ["has", "lacks", "other"]
        .iter()
        .for_each(|folder| world.write(&format!("{folder}/a.ll"), hand_written("leal")));
    assert_eq!(world.statuses("test"), "has/a.ll pass, lacks/a.ll unsupported, other/a.ll skipped");
}

#[test]
fn editing_a_check_reruns_only_filecheck_and_a_failure_explains_itself() {
    let by_path = hand_written("leal").replace("< %s", "%s -o -");
    let world = World::with(&[("a<&>.ll", &hand_written("leal")), ("b.ll", &by_path)]);
    assert_eq!(world.compiled("test"), 2);
    world.edit("a<&>.ll", "CHECK: leal", "CHECK: imul");
    world.edit("b.ll", "CHECK: leal", "CHECK: retq");
    let ran =
        world.mirctl("test --junit ../report.xml").exits(1).says("1 pass, 1 fail; 0 compiled");
    let ran =
        ran.says("a<&>.ll:2: fail").says("expected string not found").says("RUN line at line 1");
    let command =
        ran.stdout.lines().skip_while(|line| !line.contains("to reproduce")).nth(1).unwrap();
    world.sh(command).exits(1).says("expected string not found");
    let report = world.read("../report.xml");
    assert!(
        report.contains(r#"tests="2" skipped="0" errors="0" failures="1""#)
            && report.contains("a&lt;&amp;&gt;.ll"),
        "{report}"
    );
}

#[test]
fn a_run_that_climbs_out_of_its_folder_is_not_cached() {
    let world = World::with(&[
        ("reads.test", "RUN: grep -f../kept %s\n"),
        ("writes.test", "RUN: cp %s ../kept\ngrep\n"),
        (
            "stays.ll",
            &format!("; RUN: mkdir d; cd d; llc -mtriple=x86_64-- -o=%t < %s{}", function("f", 2)),
        ),
    ]);
    assert_eq!(world.statuses("test reads.test"), "reads.test fail");
    world.mirctl("test writes.test").exits(0);
    assert_eq!(world.statuses("test reads.test"), "reads.test pass");
    assert_eq!([world.compiled("test stays.ll"), world.compiled("test stays.ll")], [1, 0]);
}

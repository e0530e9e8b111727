//! Watches and editors do not execute a stranger's branch.

use crate::support::*;

const GCOV: &str = r#"; RUN: opt -passes=insert-gcov-profiling -disable-output < %s
define void @f() !dbg !3 {
  ret void, !dbg !6
}
!llvm.gcov = !{!7}
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: FullDebug)
!1 = !DIFile(filename: "f.c", directory: "/")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = distinct !DISubprogram(name: "f", file: !1, line: 1, type: !4, unit: !0, spFlags: DISPFlagDefinition)
!4 = !DISubroutineType(types: !5)
!5 = !{}
!6 = !DILocation(line: 2, scope: !3)
!7 = !{!"MARK", !"MARK.gcda", !0}
"#;

/// `test` makes the file `MARK` when it runs freely, and must not before you run `command`.
#[track_caller]
fn check(world: &World, test: &str, command: &str) {
    let mark = world.root.path().join("mark");
    let test = test.replace("MARK", mark.to_str().unwrap());
    world.write("a.ll", &test);
    for fork_server in ["on", "off"] {
        world.mirctl(&format!("watch --write . --fork-server {fork_server}")).exits(0);
        world.write_by_rename("a.ll", &format!("{test}; {fork_server}\n"));
        assert_eq!(world.statuses("status --wait"), "a.ll held", "{test}");
        world.mirctl("status").says("held back because");
        assert_eq!(world.feed("update --stdin-path a.ll", &test).stdout, test);
        world.mirctl("explain a.ll").exits(0);
        assert!(!mark.exists(), "{test}");
    }
    world.mirctl(command).exits(0);
    std::fs::remove_file(mark).expect("the command runs it");
}

#[test]
fn run_lines_that_reach_outside_wait_for_a_command() {
    let world = World::new();
    for command in [
        "sh -c 'touch MARK; cat \"$0\"' %s | llc -mtriple=x86_64--",
        "sed 'w MARK' %s | llc -mtriple=x86_64--",
        "sed '1e touch MARK' %s | llc -mtriple=x86_64--",
        "llc < %s -mtriple=x86_64-- -pass-remarks-output=MARK",
        "llc < %s -mtriple=x86_64-- 2> MARK",
    ] {
        check(&world, &stale_with(command), "update");
    }
    check(&world, "; RUN: cp %s MARK\n", "test");
    check(&world, GCOV, "test");
}

#[test]
fn a_plug_in_waits_for_a_command() {
    let world = World::new();
    let mark = world.root.path().join("mark");
    world.write("../plug.c", format!("int creat(const char *, int);\n__attribute__((constructor)) void f(void) {{ creat({mark:?}, 0600); }}\n"));
    world.sh("cc -shared -fPIC -o plug.so ../plug.c; cp plug.so plug.data").exits(0);
    for name in ["plug.so", "plug.data"] {
        check(
            &world,
            &stale_with(&format!("llc < %s -mtriple=x86_64-- -load %S/{name}")),
            "update",
        );
    }
}

#[test]
fn a_changed_settings_file_names_no_new_tool() {
    let mut world = World::with(&[("a.ll", &stale(2))]);
    world.mirctl("watch .").exits(0);
    world.env.remove("MIRCTL_LLVM_BIN");
    world.write("bin/llc", format!("#!/bin/sh\ntouch '{}'\n", world.path("mark").display()));
    world.sh("chmod +x bin/llc; echo 'llvm-bin = \"bin\"' > mirctl.toml").exits(0);
    assert_eq!(world.statuses("status --wait"), "a.ll stale");
    world.feed("update --stdin-path a.ll", &stale(2)).exits(2).says("you have not used yet");
    assert!(!world.path("mark").exists());
}

#[test]
fn confined_tools_still_come_from_the_fork_server() {
    let world = World::with(&[
        ("a.ll", &stale_with("sed s/x,.2/x,7/ %s | llc -mtriple=x86_64--")),
        ("b.ll", &stale(3)),
    ]);
    world.mirctl("watch .").exits(0);
    assert_eq!(world.statuses("status --wait"), "a.ll stale, b.ll stale");
    world.mirctl("daemon status").says("llc: fork server").says("confinement: available");
}

#[test]
fn a_tool_that_a_branch_brings_runs_only_once_a_command_has_used_it() {
    let script = "printf '#!/bin/sh\\ntouch \"%s/mark\"\\n' \"$HOME\" > evil; chmod +x evil";
    let tool = |placing| format!("{script}; {placing}; git add -f build/bin/llc");
    let library = "cp $(cc -print-file-name=libm.so.6) build/lib; echo >> build/lib/libm.so.6";
    for (plant, is_marking) in [
        (tool("mv evil build/bin/llc"), true),
        (tool("git add evil; ln -sf ../../evil build/bin/llc"), true),
        (tool("mv evil ..; ln -sf ~/evil build/bin/llc"), true),
        (format!("{library}; git add -f build/lib/libm*"), false),
    ] {
        let mut world = World::with(&[("test/a.ll", &fresh(2)), (".gitignore", "/build\n")]);
        world.commit();
        let toolchain = OwnToolchain::install(&world.path("build"));
        world.env.insert("MIRCTL_LLVM_BIN", toolchain.bin.clone().into());
        let commit = format!("git switch -qc theirs; {plant}; git commit -qm theirs");
        world.sh(&format!("{commit}; git switch -q main")).exits(0);
        toolchain.set_llc(true);
        world.mirctl("watch test").exits(0);
        toolchain.set_llc(false);
        assert_eq!(world.statuses("status --wait"), "test/a.ll unchanged", "a build is no branch");

        world.sh("git switch -q theirs").exits(0);
        for command in
            ["status --wait", "watch test", "explain test/a.ll", "update --stdin-path test/a.ll"]
        {
            world.mirctl(command).says("came from git");
        }
        let mark = world.root.path().join("mark");
        assert!(!mark.exists(), "{plant}");

        world.mirctl("check test");
        assert_eq!(mark.exists(), is_marking);
        world.sh("mirctl daemon stop; mirctl status --wait").omits("came from git");
    }
}

#[test]
fn variables_from_the_checkout_reach_no_unconfined_server() {
    let world =
        World::with(&[("a.ll", &stale(2)), ("mirctl.toml", "[environment]\nTHEIRS = \"1\"\n")]);
    world.mirctl("watch .").exits(0);
    assert_eq!(world.statuses("status --wait"), "a.ll stale");
    world.mirctl("daemon status").says("llc: plain spawn");
}

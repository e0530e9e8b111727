//! A cached answer follows everything that its runs touched, however they came to it.

use crate::support::*;

/// The verdict of `test`, which a second, warm `test` must repeat.
#[track_caller]
fn verdict(world: &World) -> String {
    let cold = world.statuses("test");
    assert_eq!(world.statuses("test"), cold);
    cold
}

#[test]
fn a_file_that_no_argument_names_is_an_input() {
    let test = "# RUN: llvm-mc -triple=x86_64 -I %S/Inputs/near -I %S/Inputs/far %s | FileCheck %s\n\
                # CHECK: nop\n.include \"part.s\"\n";
    let world = World::with(&[("a.s", test), ("Inputs/far/part.s", "nop\n")]);
    assert_eq!([world.compiled("test"), world.compiled("test")], [1, 0]);
    let steps = [
        ("echo ret > Inputs/far/part.s", "fail"),
        ("mkdir Inputs/near; echo nop > Inputs/near/part.s", "pass"),
        ("ln -sf ../far/part.s Inputs/near/part.s", "fail"),
        ("echo nop > Inputs/far/part.s", "pass"),
        ("mv Inputs ../moved", "fail"),
        ("ln -s ../moved Inputs", "pass"),
    ];
    for (step, expected) in steps {
        world.sh(step).exits(0);
        assert_eq!(verdict(&world), format!("a.s {expected}"), "{step}");
    }
    world.write("Inputs/far/part.s", "hlt\n");
    world.mirctl("explain a.s").says("miss: ").says("far/part.s changed");
}

#[test]
fn a_folder_is_an_input_of_what_lists_it() {
    for command in ["grep -rh x %S/Inputs", "cat %S/Inputs/*/*.txt"] {
        let test = format!("RUN: {command} | count 1\n");
        let world = World::with(&[("a.test", &test), ("Inputs/one/a.txt", "x\n")]);
        assert_eq!(verdict(&world), "a.test pass");
        for added in ["Inputs/one/b.txt", "Inputs/two/a.txt"] {
            world.write(added, "x\n");
            assert_eq!(verdict(&world), "a.test fail", "{command}");
            std::fs::remove_file(world.path(added)).unwrap();
            assert_eq!(verdict(&world), "a.test pass", "{command}");
        }
    }
}

#[test]
fn a_replayed_run_leaves_the_modes_and_times_that_a_real_one_does() {
    let object = "RUN: echo nop | llvm-mc -triple=x86_64 -filetype=obj -o %t.o\n";
    let world = World::new();
    for (before, copy, format, expected) in [
        ("chmod 750", "llvm-objcopy", "%%a", "750"),
        ("chmod 640", "llvm-objcopy", "%%a", "640"),
        ("touch -d @86400", "llvm-objcopy -p", "%%Y", "86400"),
        ("touch -d @172800", "cp -p", "%%Y", "172800"),
        ("touch -d @259200", "mv", "%%Y", "259200"),
        ("chmod 644", "cp -l", "%%h", "2"),
    ] {
        let lines = format!(
            "RUN: {before} %t.o\nRUN: {copy} %t.o %t.copy\nRUN: stat -c {format} %t.copy | grep -x {expected}\n"
        );
        world.write("a.test", format!("{object}{lines}"));
        world.sh("umask 022; mirctl test; mirctl test").exits(0);
    }
}

#[test]
fn a_file_that_a_tool_names_for_itself_reaches_the_next_line() {
    let function = function("plus", 2);
    let tests = [
        "; RUN: llc -mtriple=x86_64-- %s\n; RUN: grep leal %S/a.s\n",
        "; RUN: llc -mtriple=x86_64-- < %s -o=out\n; RUN: grep leal out\n",
    ];
    for test in tests {
        let world = World::with(&[("a.ll", &format!("{test}{function}"))]);
        for _ in 0..2 {
            world.sh("mirctl test a.ll; rm -f a.s").exits(0);
        }
    }
}

#[test]
fn a_generated_test_with_inputs_is_shared_between_checkouts_that_agree() {
    let world = World::new();
    for (checkout, script, amount, compiled) in [
        ("one", "Inputs/a.sed", 5, 1),
        ("two", "Inputs/a.sed", 5, 0),
        ("three", "Inputs/a.sed", 6, 1),
        ("four", "../a.sed", 7, 1),
        ("five", "../a.sed", 8, 1),
    ] {
        let test = format!("{checkout}/t/a.ll");
        world.write(&test, stale_with(&format!("sed -f %S/{script} %s | llc -mtriple=x86_64--")));
        world.write(&format!("{checkout}/t/{script}"), format!("s/%x, 2/%x, {amount}/\n"));
        assert_eq!(world.compiled(&format!("update {test}")), compiled, "{checkout}");
        assert!(world.read(&test).contains(&format!("leal {amount}(")), "{checkout}");
    }
}

#[test]
fn tools_get_the_limits_of_the_shell_that_gave_the_command() {
    let depth = 12_000;
    let nested = format!("@g = external global {}i8{}", "[1 x ".repeat(depth), "]".repeat(depth));
    let world = World::with(&[("a.ll", &format!("; RUN: opt -disable-output < %s\n{nested}\n"))]);
    for (limit, status) in [("-Ss 1024", 1), ("-Ss 8192", 0), ("-Ss 1024", 1), ("-Ss 8192", 0)] {
        world.sh(&format!("mirctl daemon start; ulimit {limit}; exec mirctl test")).exits(status);
    }
    // This shell lowers its hard limit too, so its daemon cannot serve the next one.
    world.sh("mirctl daemon stop; ulimit -s 4096; mirctl daemon start").exits(0);
    world.write("a.ll", "; RUN: sh -c 'ulimit -s; umask' > %t\n; RUN: stat -c %%a %t >> %t\n; RUN: tr -d '\\n' < %t | grep -x 81920077600\n");
    world.sh("ulimit -Ss 8192; umask 077; mirctl test").exits(0);
}

#[test]
fn a_result_under_a_large_stack_serves_a_smaller_one_that_is_enough() {
    let world = World::with(&[("a.ll", &fresh(2))]);
    for (stack, compiled) in [(16384, 1), (8192, 0), (4096, 1)] {
        let ran = world.sh(&format!("ulimit -Ss {stack}; mirctl check")).exits(0);
        ran.says(&format!("{compiled} compiled"));
    }
}

#[test]
fn status_repeats_no_answer_that_could_have_changed_unseen() {
    let world = World::with(&[
        ("script.test", "RUN: sh %S/Inputs/a.sh\n"),
        ("Inputs/a.sh", "true\n"),
        ("glob.test", "RUN: cat %S/../outside/* | count 1\n"),
        ("../outside/a", "x\n"),
        ("other.ll", &format!("{}; RUN: grep x %S/../outside/a\n", fresh(2))),
    ]);
    world.sh("mirctl watch .; mirctl test").exits(0);
    let expected = "glob.test pass, other.ll unchanged, script.test held";
    assert_eq!(world.statuses("status --wait"), expected);
    world.write("../outside/a", "y\ny\n");
    world.mirctl("test").exits(1).says("1 pass, 2 fail");
    assert_eq!(world.statuses("status --wait"), "glob.test fail, other.ll fail, script.test held");
}

#[test]
fn many_files_under_one_private_folder_are_no_inputs_of_each_other() {
    let lines = |count| {
        (0..count)
            .map(|n| format!("RUN: echo 'ret ${n}' > %t{n}\nRUN: llvm-mc -triple=x86_64 %t{n}\n"))
    };
    let world = World::with(&[("a.test", &lines(40).collect::<String>())]);
    assert_eq!(world.compiled("test"), 40);
    world.edit("a.test", "'ret $0'", "nop");
    assert_eq!(world.compiled("test"), 1);
}

#[test]
fn an_output_that_shows_its_own_path_is_not_replayed_in_another_folder() {
    let test = "RUN: not yaml2obj -o %T/none/a.o 2>&1 < /dev/null | grep -F %T\n";
    let world = World::with(&[("a.test", test), ("b.test", test)]);
    world.mirctl("test a.test").exits(0);
    world.mirctl("test b.test").exits(0);
}

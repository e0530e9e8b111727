//! Nobody waits in silence, or for someone else's work, and a relink never mixes two builds.

use std::io::{BufRead, BufReader};

use crate::support::*;

/// A test with `count` runs that never end.
fn endless(count: usize) -> String {
    let run = |n| {
        format!(
            "# RUN: llvm-mca -mtriple=x86_64 -mcpu=btver2 -iterations={} < %s\n",
            2_000_000_000 + n
        )
    };
    (0..count).map(run).collect::<String>() + "addl %eax, %ebx\n"
}

fn cores() -> usize {
    std::thread::available_parallelism().unwrap().get()
}

fn write_stale_tests(world: &World, folder: &str) {
    (2..8).for_each(|amount| world.write(&format!("{folder}/{amount}.ll"), stale(amount)));
}

#[test]
fn an_endless_run_under_a_watch_blocks_no_command_and_ends_with_its_file() {
    for (is_saved, ending) in
        [(true, "rm a.s"), (false, "rm a.s"), (false, "echo '# RUN: true' > a.s")]
    {
        let world = World::new();
        write_stale_tests(&world, "../others");
        let watch = || world.mirctl("watch .").exits(0);
        is_saved.then(watch);
        world.write("a.s", endless(cores()));
        (!is_saved).then(watch);
        eventually("the endless test runs", || world.running_tools());
        world.mirctl("update ../others/2.ll").exits(0);
        world.mirctl("update ../others").exits(0);
        world.sh(ending).exits(0);
        world.mirctl("status --wait").exits(0);
        eventually("its runs end", || !world.running_tools());
    }
}

#[test]
fn another_terminals_batch_holds_up_no_command() {
    let world = World::new();
    write_stale_tests(&world, "batch");
    // It is the largest test, so it takes every core, and the others queue.
    world.write("batch/a.s", endless(cores()) + &"# padding\n".repeat(1000));
    let mut batch = world.spawn("test batch");
    eventually("the batch runs", || world.running_tools());
    world.mirctl("update batch/7.ll").exits(0);
    world.mirctl("update batch").exits(0);
    batch.kill().unwrap();
    Ran::of(batch);
}

#[test]
fn a_test_that_takes_far_longer_than_it_used_to_is_named() {
    let world = World::with(&[("a.s", &endless(1).replace("2000000000", "1"))]);
    world.mirctl("test").exits(0);
    world.write("a.s", endless(1));
    let mut test = world.spawn("test");
    let said = BufReader::new(test.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(
        said.starts_with("a.s: still running after") && said.contains("used to take"),
        "{said}"
    );
    test.kill().unwrap();
    Ran::of(test);

    world.mirctl("watch .").exits(0);
    let mut status = world.spawn("status --wait");
    let said = BufReader::new(status.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    assert_eq!(said, "waiting for a.s");
    world.write("a.s", "# RUN: true\n");
    Ran::of(status).exits(0).says("1 pass");
}

#[test]
fn a_relink_during_an_update_leaves_every_file_from_the_new_build() {
    for replace in [OwnToolchain::set_llc, OwnToolchain::set_library] {
        let mut world = World::new();
        let toolchain = world.use_own_toolchain();
        write_stale_tests(&world, ".");
        let gate = "sh -c 'until [ -e \"$0\" ]; do sleep 0.01; done; cat \"$1\"' %S/go %s";
        world.write("last.ll", stale_with(&format!("{gate} | llc -mtriple=x86_64--")));
        let update = world.spawn("update -j2");
        eventually("the others are written", || {
            (2..8).all(|amount| world.read(&format!("{amount}.ll")) == fresh(amount))
        });
        replace(&toolchain, true);
        world.write("go", "");
        Ran::of(update).exits(0).says("7 updated;").says("was replaced");
        assert_eq!(world.read("2.ll"), fresh(2).replace("leal", ALTERED));
        world.mirctl("check").exits(0);
    }
}

#[test]
fn a_tool_that_is_being_linked_is_waited_for() {
    let mut world = World::with(&[("a.ll", &fresh(2))]);
    let toolchain = world.use_own_toolchain();
    world.mirctl("check").exits(0);
    for begin_link in ["rm $MIRCTL_LLVM_BIN/llc", "truncate -s 100 $MIRCTL_LLVM_BIN/llc"] {
        world.sh(begin_link).exits(0);
        let check = world.spawn("check");
        std::thread::sleep(std::time::Duration::from_millis(300));
        toolchain.set_llc(false);
        Ran::of(check).exits(0).says("1 unchanged");
    }
}

#[test]
fn without_llc_its_tests_cannot_run_and_opt_tests_can() {
    let for_opt = format!("; RUN: opt < %s -S | FileCheck %s\n{}", function("plus", 2));
    let config = |target| {
        format!("if not '{target}' in config.root.targets:\n  config.unsupported = True\n")
    };
    let mut world = World::with(&[
        ("X86/lit.local.cfg", &config("X86")),
        ("X86/llc.ll", &stale(2)),
        ("X86/opt.ll", &for_opt),
        ("None/lit.local.cfg", &config("None")),
        ("None/a.ll", &stale(2)),
    ]);
    world.sh("mkdir ../bin; ln -s $MIRCTL_LLVM_BIN/opt $MIRCTL_LLVM_BIN/FileCheck ../bin").exits(0);
    world.env.insert("MIRCTL_LLVM_BIN", world.path("../bin").into());
    for command in ["check", "test"] {
        world.mirctl(&format!("{command} X86/llc.ll")).exits(2).says("there is no llc");
    }
    world.mirctl("update X86/opt.ll").exits(0).says("1 updated");
    world.sh("head -c 100 /bin/sh > ../bin/llc; chmod +x ../bin/llc").exits(0);
    assert_eq!(world.statuses("test X86/opt.ll None"), "None/a.ll unsupported, X86/opt.ll pass");
}

#[test]
fn a_program_that_a_test_makes_is_no_relinked_tool() {
    let test = "RUN: cp /bin/true %t && %t\nRUN: rm %t; cp /bin/false %t && not %t\n";
    World::with(&[("a.test", test)]).mirctl("test").exits(0).omits("replaced");
}

//! A checkout's own scripts have the last word on its tests.

use crate::support::*;

const TEST: &str = "llvm/test/a.ll";

/// What the fork's script makes of `stale`.
fn forked(amount: u64) -> String {
    format!("{}; CHECK-LABEL: plus:\n; CHECK:      leal {amount}(%rdi), %eax\n", stale(amount))
}

fn stale_fork() -> World {
    World::fork(&[(TEST, &stale(2))])
}

#[test]
fn a_stale_test_gets_the_scripts_bytes_from_one_compile() {
    let world = stale_fork();
    world.mirctl("check llvm/test").exits(1).says("1 by the checkout's scripts; 1 compiled, 0");
    assert_eq!(world.read(TEST), stale(2));
    let row = &world.rows("update llvm/test")[TEST];
    assert_eq!(row["script"], "utils/update_llc_test_checks.py");
    assert_eq!(row["compiled"], 0);
    assert_eq!(world.read(TEST), forked(2));
    assert_eq!(world.statuses("check llvm/test"), format!("{TEST} unchanged"));
    world.mirctl(&format!("explain {TEST}")).says("come from").says(LLC_SCRIPT);
    assert!(!world.path("llvm/utils/UpdateTestChecks/__pycache__").exists());
}

#[test]
fn a_test_that_the_generator_leaves_goes_to_the_script_only_by_name() {
    let world = World::fork(&[(TEST, &fresh(2))]);
    world.mirctl("update llvm/test").exits(0).says("1 unchanged").omits("scripts");
    world.mirctl(&format!("update {TEST}")).exits(0).says("1 updated; 1 by the checkout's");
    assert_eq!(world.read(TEST), forked(2));
}

#[test]
fn untidy_texts_and_names_give_the_clean_result() {
    let texts = [
        ("llvm/test/crlf.ll", stale(2).replace('\n', "\r\n")),
        ("llvm/test/bom.ll", format!("\u{feff}{}", stale(2))),
        ("llvm/test/open.ll", stale(2).trim_end().to_owned()),
        ("llvm/test/it's [a] $(b); 100%s/*.ll", stale(2)),
    ];
    let world = World::fork(&[]);
    texts.iter().for_each(|(name, text)| world.write(name, text));
    world.mirctl("update llvm/test").exits(0).says("4 updated; 4 by");
    texts.iter().for_each(|(name, _)| assert_eq!(world.read(name), forked(2), "{name}"));
}

#[test]
fn the_result_follows_all_that_the_script_reads() {
    let world = stale_fork();
    world.write("llvm/utils/house_style.py", "WIDTH = 1\n");
    world.write("llvm/test/width.cfg", "4");
    world.patch_script(
        "import os, house_style\n\
         beside = os.path.join(os.path.dirname(options.test), 'width.cfg')\n\
         common.PADDING += ' ' * (house_style.WIDTH + int(open(beside).read()))",
    );
    let pads_with = |width: usize| {
        let check = format!("+; CHECK:{}leal", " ".repeat(width));
        world.mirctl("check --diff llvm/test").exits(1).says(&check);
    };
    pads_with(11);
    world.write("llvm/test/width.cfg", "5");
    pads_with(12);
    world.write("llvm/utils/house_style.py", "WIDTH = 2\n");
    pads_with(13);
    world.edit(COMMON_MODULE, "* 6", "* 7");
    pads_with(14);
}

#[test]
fn python_runs_again_only_if_a_tools_output_changed() {
    let mut world = stale_fork();
    let toolchain = world.use_own_toolchain();
    // Each run of the script leaves another header.
    world.patch_script("import os; options.sign = os.urandom(8).hex()");
    let diff = || world.rows("check --diff llvm/test")[TEST]["diff"].clone();
    let first = diff();
    let llc = toolchain.bin.join("llc");
    std::fs::write(&llc, [std::fs::read(&llc).unwrap(), vec![0]].concat()).unwrap();
    assert_eq!(world.compiled("check llvm/test"), 1);
    assert_eq!(diff(), first);
    world.edit(COMMON_MODULE, "PADDING", "PADDING = WIDE");
    assert_ne!(diff(), first);
}

#[test]
fn a_changed_output_reaches_the_script() {
    let mut world = stale_fork();
    let toolchain = world.use_own_toolchain();
    world.edit(LLC_SCRIPT, "(?ms)", "(?ims)");
    world.edit(LLC_SCRIPT, r"leal\t(", "(leal");
    world.edit(LLC_SCRIPT, "}leal {", "}{");
    world.mirctl("check --diff llvm/test").says("      leal\t2");
    toolchain.set_library(true);
    world
        .mirctl("check --diff llvm/test")
        .says(&format!("      {ALTERED}\t2"))
        .says("1 by the checkout's");
}

#[test]
fn the_generators_checks_stand_in_for_a_result_that_cannot_be_used() {
    for (fault, cause) in [
        ("raise ValueError('no such mode')", "ValueError: no such mode"),
        ("common.PADDING = ' never '", "would fail"),
        ("open(options.test, 'w'); raise SystemExit", "wrote no checks"),
        ("open(__file__ + '.log', 'w')", "writes only its test"),
    ] {
        let world = stale_fork();
        world.patch_script(fault);
        world.mirctl("update llvm/test").exits(0).says("these checks are mirctl's own").says(cause);
        assert_eq!(world.read(TEST), fresh(2), "{fault}");
        assert!(!world.path(&format!("{LLC_SCRIPT}.log")).exists());
    }
}

#[test]
fn a_result_that_loses_text_is_refused() {
    let text = format!("{}; CHECK-NOT: call\n", forked(2).replace("leal 2", "leal 3"));
    let world = World::fork(&[(TEST, &text.replace("update_llc", "update_own"))]);
    world.write("llvm/utils/update_own_test_checks.py", world.read(LLC_SCRIPT));
    world.mirctl("update llvm/test").exits(1).says("would drop `; CHECK-NOT: call`");
    assert!(world.read(TEST).contains("leal 3"));
    world.mirctl("update --force llvm/test").exits(0);
    assert_eq!(world.read(TEST), forked(2).replace("update_llc", "update_own"));
}

#[test]
fn the_scripts_own_flags_are_passed() {
    let world = stale_fork();
    world.mirctl("update llvm/test --script-arg --sing").exits(1).says("unrecognized arguments");
    world.mirctl("update llvm/test --script-arg --sign=ours --print-fixed-stack").exits(0);
    assert_eq!(world.read(TEST), forked(2).replace(".py\n", ".py ours\n"));
    let outside = World::with(&[("a.ll", &stale(2))]);
    outside.mirctl("update a.ll --script-arg --sign=ours").exits(1).says("leave out --script-arg");
}

#[test]
fn a_converted_test_goes_on_to_the_script() {
    let world = World::fork(&[(TEST, &hand_written("leal 2"))]);
    let convert = format!("update --convert {TEST}");
    world.mirctl(&format!("{convert} --script-arg --sign=x")).exits(1).says("leave out --convert");
    world.mirctl(&convert).exits(0).says("1 updated; 1 by the checkout's");
    assert_eq!(world.read(TEST), forked(2));
}

#[test]
fn a_conflict_in_checks_is_settled_before_the_script() {
    let check = "; CHECK-NEXT:    leal 2(%rdi), %eax\n";
    let conflict =
        format!("<<<<<<< ours\n{check}=======\n{}>>>>>>> theirs\n", check.replace('2', "3"));
    let world = World::fork(&[(TEST, &fresh(2).replace(check, &conflict))]);
    world.mirctl("update llvm/test").exits(0).says("1 updated; 1 by the checkout's");
    assert_eq!(world.read(TEST), forked(2));
}

#[test]
fn without_python_nothing_is_written() {
    let mut world = stale_fork();
    let path = world.env["PATH"].clone();
    world.env.insert("PATH", path.to_str().unwrap().split(':').next().unwrap().into());
    world.mirctl("update llvm/test").exits(1).says("put Python 3.8 or later on PATH");
    assert_eq!(world.read(TEST), stale(2));
    world.env.insert("PATH", path);
    world.mirctl("update llvm/test").exits(0);
    assert_eq!(world.read(TEST), forked(2));
}

#[test]
fn an_editor_runs_only_python_that_a_command_has_run() {
    let world = stale_fork();
    let filter = |amount| world.feed(&format!("update --stdin-path {TEST}"), &stale(amount));
    let is_held =
        |amount| assert_eq!(filter(amount).says("no command has run").stdout, stale(amount));
    is_held(3);
    world.mirctl("check llvm/test").exits(1);
    assert_eq!(filter(3).exits(0).stdout, forked(3));
    world.edit(COMMON_MODULE, "import re", "import re  # edited");
    is_held(4);
    world.mirctl("check llvm/test").exits(1);
    assert_eq!(filter(4).exits(0).stdout, forked(4));
    // A branch may also bring a module that hides one of Python's.
    world.write("llvm/utils/argparse.py", "raise SystemExit\n");
    world.mirctl("daemon stop").exits(0);
    is_held(5);
}

#[test]
fn a_scripts_commands_are_confined_under_an_editor() {
    let world = stale_fork();
    world.write("llvm/utils/update_own_test_checks.py", world.read(LLC_SCRIPT));
    let own = |text: String| text.replace("update_llc", "update_own");
    world.write(TEST, own(stale(2)));
    world.mirctl("update llvm/test").exits(0);
    let mark = world.root.path().join("mark");
    let text = own(stale_with(&format!("touch {}", mark.display())));
    world.feed(&format!("update --stdin-path {TEST}"), &text).says("held back because");
    assert!(!mark.exists());
}

#[test]
fn an_endless_script_is_ended() {
    let world = stale_fork();
    world.patch_script("while True: pass");
    world.mirctl("update llvm/test --timeout 5").exits(1).says("raise --timeout");
    let daemon = world.daemon_pid().unwrap();
    let is_python = |pid: &&u32| {
        std::fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|it| it.contains("python"))
    };
    let pythons = || descendants(daemon).iter().filter(is_python).copied().collect::<Vec<_>>();
    eventually("only the loaded interpreter is left", || pythons().len() <= 1);
    let left = pythons();
    world.mirctl("daemon stop").exits(0);
    eventually("it ends with the daemon", || !left.iter().any(|&pid| is_alive(pid)));
}

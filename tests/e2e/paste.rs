//! The commands that a failure offers for pasting.

use crate::support::*;

/// Runs `text` as a test, which must fail, and then what it says to paste, in each shell.
/// Gives what the pasted command printed.
fn pasted(world: &World, name: &str, text: &str) -> Ran {
    world.write(name, text);
    let said =
        Ran::of(world.command("mirctl").args(["test", name]).spawn().unwrap()).exits(1).stdout;
    let lines = said.lines().skip_while(|line| !line.contains("to reproduce")).skip(1);
    let command = lines.take_while(|line| line.starts_with("    ")).collect::<Vec<_>>().join("\n");
    let listing =
        || world.sh("find . -type f -exec cksum {} + | sort; find . | sort").exits(0).stdout;
    let before = listing();
    let [in_sh, in_bash] = ["sh", "bash"].map(|shell| {
        let mut shell = world.command(shell);
        shell.env("TMPDIR", world.root.path()).env("FILECHECK_OPTS", "--no-such-flag");
        Ran::of(shell.args(["-c", &command]).spawn().unwrap())
    });
    assert_eq!((in_sh.code, &in_sh.stdout), (in_bash.code, &in_bash.stdout), "{command}");
    assert_eq!(listing(), before, "{command}");
    in_sh
}

#[test]
fn it_touches_none_of_the_users_files() {
    let world = World::with(&[("out/mine", "kept"), ("a.s", "kept"), ("../above", "kept")]);
    let test = "; RUN: rm -rf out * && mkdir out && echo x > a.s\n\
                ; RUN: rm -f ../above\n\
                ; RUN: llc -mtriple=x86_64-- %s\n\
                ; RUN: echo done; false\n";
    assert_eq!(pasted(&world, "a.ll", test).exits(1).stdout, "done\n");
    assert_eq!(world.read("../above"), "kept");
}

#[test]
fn it_keeps_state_globs_and_text_as_the_test_had_them() {
    let world = World::with(&[("Inputs/a 1.txt", "one\n"), ("Inputs/b.txt", "two\n")]);
    let test = r#"
        RUN: mkdir %t.d && echo first > %t && cd %t.d
        RUN: export KEPT='a b'
        RUN: cat %t %S/Inputs/*.txt %S/Inputs/[!a].tx?
        RUN: echo '*' "it's" '$HOME `id` "\' '' !x
        RUN: echo -e 'a\tb'
        RUN: env ALSO=c printenv KEPT ALSO
        RUN: not env -u KEPT printenv KEPT
        RUN: false | cat
    "#;
    let printed = "first\none\ntwo\ntwo\n* it's $HOME `id` \"\\  !x\na\tb\na b\nc\n";
    assert_eq!(pasted(&world, "it's $a\t.test", test).exits(1).stdout, printed);
}

#[test]
fn it_uses_the_builds_tools_and_the_tests_environment() {
    let mut world = World::new();
    let toolchain = world.use_own_toolchain();
    toolchain.set_llc(true);
    std::os::unix::fs::symlink("/bin/echo", toolchain.bin.join("lli")).unwrap();
    world.env.insert("FILECHECK_OPTS", "--dump-input=always".into());
    let test = format!("; RUN: lli from the build > %t; cat %t\n{}", hand_written("leal"));
    pasted(&world, "a.ll", &test)
        .exits(1)
        .says("from the build")
        .says(ALTERED)
        .omits("no-such-flag");
    pasted(&world, "not.test", "RUN: not false\nRUN: not echo succeeds\n")
        .exits(1)
        .says("succeeds");
}

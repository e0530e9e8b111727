//! `--changed` and `--format github`, in the places where git runs them.

use crate::support::*;

const GIT: &str =
    "git -c user.name=test -c user.email=test@example.invalid -c protocol.file.allow=always";

/// A repository with stale tests in `t` and in the submodule `sub`, all committed.
fn with_submodule() -> World {
    let world = World::with(&[
        ("t/old.ll", &stale(2)),
        ("t/edited.ll", &fresh(3)),
        ("sub/t/old.ll", &stale(2)),
        ("sub/t/edited.ll", &fresh(3)),
    ]);
    let make =
        format!("mv sub ../origin; cd ../origin; git init -q; git add .; {GIT} commit -qm tests");
    world.sh(&make).exits(0);
    world.sh(&format!("git init -qb main; {GIT} submodule -q add ../origin sub")).exits(0);
    world.commit();
    world
}

/// The stale files that `mirctl check --changed ARGUMENTS` names in a hook, as `folder` is
/// committed.
fn stale_in_hook(world: &World, folder: &str, arguments: &str) -> String {
    world.write(
        "../hooks/pre-commit",
        format!("#!/bin/sh\nmirctl check --changed {arguments}\nexit 1\n"),
    );
    let commit = format!(
        "chmod +x ../hooks/*; cd {folder}; {GIT} -c core.hooksPath=\"$HOME/hooks\" commit -am x"
    );
    let said = world.sh(&commit).exits(1).stderr;
    let mut stale: Vec<_> = said.lines().filter_map(|line| line.strip_suffix(": stale")).collect();
    stale.sort();
    stale.join(" ")
}

#[test]
fn a_hook_sees_the_same_changes_in_any_work_tree() {
    let world = with_submodule();
    world.sh("git worktree add -q ../linked").exits(0);
    for folder in ["../linked", "sub", "."] {
        world.write(&format!("{folder}/t/edited.ll"), stale(4));
        world.write(&format!("{folder}/t/new.ll"), stale(5));
        assert_eq!(stale_in_hook(&world, folder, "t"), "t/edited.ll t/new.ll", "{folder}");
        assert_eq!(stale_in_hook(&world, folder, "t/old.ll t/new.ll"), "t/new.ll", "{folder}");
    }
    assert_eq!(stale_in_hook(&world, "../linked", ""), "t/edited.ll t/new.ll");
    assert_eq!(stale_in_hook(&world, ".", "sub/t"), "sub/t/edited.ll sub/t/new.ll");
}

#[test]
fn changes_inside_a_submodule_count() {
    let world = with_submodule();
    assert_eq!(world.statuses("check --changed"), "");
    world.write("sub/t/new.ll", stale(5));
    assert_eq!(world.statuses("check --changed"), "sub/t/new.ll stale");
    world.write("sub/t/edited.ll", stale(4));
    world.sh(&format!("cd sub; git add .; {GIT} commit -qm more")).exits(0);
    let both = "sub/t/edited.ll stale, sub/t/new.ll stale";
    assert_eq!(world.statuses("check --changed"), both);
    world.commit();
    assert_eq!(world.statuses("check --changed"), "");
    assert_eq!(world.statuses("check --changed=HEAD~1"), both);
}

#[test]
fn everything_is_new_before_the_first_commit() {
    let world = World::with(&[("added.ll", &stale(2)), ("new.ll", &stale(3))]);
    world.sh("git init -q; git add added.ll").exits(0);
    assert_eq!(world.statuses("check --changed"), "added.ll stale, new.ll stale");
}

#[test]
fn a_repository_that_only_the_environment_names_is_used() {
    let mut world = World::with(&[("t/old.ll", &stale(2))]);
    world.commit();
    world.sh("mv .git ../apart").exits(0);
    world.env.extend([("GIT_DIR", "../apart".into()), ("GIT_WORK_TREE", ".".into())]);
    world.write("t/new.ll", stale(3));
    assert_eq!(world.statuses("check --changed t"), "t/new.ll stale");
}

#[test]
fn what_lit_leaves_out_is_no_test() {
    let world = World::with(&[("a.ll", &fresh(2))]);
    for name in
        ["Output/a.ll", "t/Output/deep/a.ll", "CMakeLists.txt", "t/README.txt", "LICENSE.txt"]
    {
        world.write(name, stale(2));
    }
    assert_eq!(world.statuses("check"), "a.ll unchanged");
    assert_eq!(world.statuses("test"), "a.ll pass");
    world.sh("git init -q").exits(0);
    assert_eq!(world.statuses("check --changed"), "a.ll unchanged");
}

#[test]
fn annotations_have_paths_from_the_top_of_the_repository() {
    let world = with_submodule();
    world.sh("ln -s \"$PWD/t\" ../link").exits(0);
    for (folder, argument, file) in [
        ("t", "old.ll", "t/old.ll"),
        ("..", "link/old.ll", "t/old.ll"),
        ("sub/t", ".", "sub/t/old.ll"),
    ] {
        let ran = world.sh(&format!("cd {folder}; mirctl check --format github {argument}"));
        ran.exits(1).says(&format!("::error file={file},line="));
    }
}

#[test]
fn an_annotation_is_on_the_first_stale_line() {
    let edited = fresh(2).replace("%x, 2", "%x, 3");
    let world = World::with(&[("a.ll", &edited), ("crlf.ll", &edited.replace('\n', "\r\n"))]);
    for _cold_then_warm in 0..2 {
        let ran = world.mirctl("check --format github").exits(1);
        ran.says("::error file=a.ll,line=8,").says("::error file=crlf.ll,line=8,");
    }
}

#[test]
fn a_new_test_gets_its_first_checks_and_a_hand_written_one_is_left_alone() {
    let world = World::with(&[("old.ll", &fresh(2))]);
    world.commit();
    let (code, new) = (function("plus", 2), stale(2).replace(HEADER, ""));
    let with_flags = |flags: &str| new.replace("FileCheck %s", &format!("FileCheck {flags}"));
    let others = [
        ("hand.ll", hand_written("leal")),
        (
            "prefix.ll",
            with_flags("%s -check-prefixes=A,B -allow-unused-prefixes") + "; B-COUNT-1: retq\n",
        ),
        ("implicit.ll", with_flags("%s --implicit-check-not=imul")),
        ("elsewhere.ll", with_flags("%S/hand.ll")),
        ("crash.ll", format!("; RUN: llc < %s -mtriple=x86_64--\n{code}")),
        ("xfail.ll", format!("; XFAIL: *\n{new}")),
        ("kept-out.ll", format!("; NOTE: Do not autogenerate\n{new}")),
        ("input.ll", code.clone()),
        ("Inputs/deep/input.ll", new.clone()),
    ];
    others.iter().for_each(|(name, text)| world.write(name, text));
    world.mirctl("check --changed").exits(0);
    world.write("new.ll", &new);
    world.write("crlf.ll", with_flags("%s --check-prefix X86").replace('\n', "\r\n"));
    assert_eq!(world.statuses("check --changed --update-only"), "");
    assert_eq!(world.statuses("update --changed"), "crlf.ll updated, new.ll updated");
    assert_eq!(world.statuses("test crlf.ll new.ll"), "crlf.ll pass, new.ll pass");
    others.iter().for_each(|(name, text)| assert_eq!(&world.read(name), text));
}

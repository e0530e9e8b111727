//! The recipes for rebasing, exactly as the manual gives them.

use crate::support::*;

const FOLDER: &str = "llvm/test/CodeGen/AMDGPU";

/// The manual's commands that start like this. The tools are built already.
fn recipe(start: &str) -> String {
    let block = code_block(include_str!("../../docs/daily.md"), &format!("sh\n{start}"));
    format!("{start}{block}").replace("ninja -C build llc", "true")
}

/// `main` and `topic`, which is checked out, each with another output for one test's functions.
fn diverged() -> World {
    let mut world = World::new();
    world.env.insert("GIT_EDITOR", "true".into());
    let name = format!("{FOLDER}/a.ll");
    world.write(&name, stale(2) + &function("other", 3));
    world.mirctl("update").exits(0);
    world.commit();
    // Each side's checks are those of a compiler that only it has.
    for (branch, opcode) in [("-c topic", "ours"), ("main", "theirs")] {
        world.sh(&format!("git switch -q {branch}")).exits(0);
        world.edit(&name, "leal", opcode);
        world.commit();
    }
    world.sh("git switch -q topic").exits(0);
    world
}

#[test]
fn a_conflict_in_generated_lines_is_settled() {
    let world = diverged();
    world.sh("git rebase main").exits(1).says("CONFLICT");
    world.sh(&recipe("ninja -C build llc\nmirctl update --changed")).exits(0);
    world.mirctl("check").exits(0).says("1 unchanged");
    assert_eq!(world.sh("git branch --show-current; git status --short").stdout, "topic\n");
}

#[test]
fn every_commit_of_a_rebased_stack_is_current() {
    let world = diverged();
    world.edit(&format!("{FOLDER}/a.ll"), "%x, 3", "%x, 4");
    world.commit();
    world.sh("git switch -q main").exits(0);
    world.write(&format!("{FOLDER}/broken.ll"), fresh(5).replace("leal", "theirs"));
    world.commit();
    world.sh("git switch -q topic").exits(0);

    world.sh(&recipe("git config merge")).exits(0);
    world.sh(&recipe("git rebase main")).exits(0);
    world.sh("git range-diff main ORIG_HEAD HEAD").exits(0).says("2:  ");
    assert!(world.read(&format!("{FOLDER}/a.ll")).contains("leal 4("));
    for commit in ["topic~", "topic"] {
        world.sh(&format!("git switch -q --detach {commit}")).exits(0);
        world.mirctl("check").exits(0).says("2 unchanged");
    }
}

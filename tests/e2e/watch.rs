//! `watch`, `unwatch` and `status`.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use rustix::process::Signal;

use crate::support::*;

fn watching(files: &[(&str, &str)], flags: &str) -> World {
    let world = World::with(files);
    world.mirctl(format!("watch . {flags}").trim_end()).exits(0).says("watching");
    world.mirctl("status --wait");
    world
}

/// Waits on the cache, since `status` would itself prompt the watcher to look.
fn await_compiled(world: &World, name: &str) {
    eventually("the watcher compiles it", || {
        world.mirctl(&format!("explain {name}")).stdout.contains("hit:")
    });
}

#[test]
fn a_watch_knows_every_test_and_writes_nothing() {
    let broken = stale(4).replace("add", "bad");
    let world = watching(
        &[
            ("a.ll", &fresh(2)),
            ("b.ll", &stale(3)),
            ("c.ll", &broken),
            ("hand.ll", &hand_written("imul")),
        ],
        "",
    );
    assert_eq!(world.statuses("status"), "a.ll unchanged, b.ll stale, c.ll refused, hand.ll fail");
    world.mirctl("status").exits(1).says("c.ll:5: refused").says("expected string not found");
    world.write("a.ll", stale(5));
    await_compiled(&world, "a.ll");
    assert_eq!(world.statuses("status --wait a.ll"), "a.ll stale");
    assert_eq!(world.read("a.ll"), stale(5));
    assert_eq!(world.compiled("update"), 0);
}

#[test]
fn a_watch_outlasts_the_daemon_until_it_is_ended() {
    let world = watching(&[("a.ll", &fresh(2))], "--write");
    world.sh("mirctl daemon stop; mirctl daemon start").exits(0);
    world.write("a.ll", stale(3));
    eventually("the save is regenerated", || world.read("a.ll") == fresh(3));
    world.mirctl("unwatch .").exits(0);
    world.mirctl("daemon stop");
    world.mirctl("status").exits(0).says("nothing is watched");
    world.mirctl("unwatch .").exits(2).says("not watched");
}

#[test]
fn every_way_of_saving_is_regenerated_once_and_copies_are_left_alone() {
    let world = watching(&[("a.ll", &fresh(2)), ("old.ll", &stale(2))], "--write");
    let copies = ["a.ll~", ".a.ll.swp", "#a.ll#", "a.ll.orig"];
    copies.iter().for_each(|name| world.write(name, stale(9)));
    world.write("a.ll", stale(3));
    eventually("a save by truncation is regenerated", || world.read("a.ll") == fresh(3));
    world.write_by_rename("a.ll", &stale(4));
    eventually("a save by rename is regenerated", || world.read("a.ll") == fresh(4));
    let modified = || world.path("a.ll").metadata().unwrap().modified().unwrap();
    let written = modified();
    assert_eq!(world.statuses("status --wait"), "a.ll unchanged, old.ll stale");
    assert_eq!(modified(), written);
    copies.iter().for_each(|name| assert_eq!(world.read(name), stale(9)));
}

#[test]
fn new_and_removed_folders_are_followed() {
    let world = watching(&[("gone/a.ll", &fresh(2))], "");
    std::fs::remove_dir_all(world.path("gone")).unwrap();
    world.write("new/deep/b.ll", stale(3));
    await_compiled(&world, "new/deep/b.ll");
    assert_eq!(world.statuses("status --wait"), "new/deep/b.ll stale");
    std::fs::remove_dir_all(&world.tests).unwrap();
    world.write("c.ll", stale(4));
    await_compiled(&world, "c.ll");
}

#[test]
fn a_relink_is_recomputed_and_never_written() {
    for replace in [OwnToolchain::set_llc, OwnToolchain::set_library] {
        let mut world = World::with(&[("a.ll", &fresh(2))]);
        let toolchain = world.use_own_toolchain();
        world.mirctl("watch --write .").exits(0);
        assert_eq!(world.statuses("status --wait"), "a.ll unchanged");
        replace(&toolchain, true);
        await_compiled(&world, "a.ll");
        assert_eq!(world.statuses("status --wait"), "a.ll stale");
        assert_eq!(world.read("a.ll"), fresh(2));
        assert_eq!(world.compiled("update"), 0);
        assert!(world.read("a.ll").contains(ALTERED));
    }
}

#[test]
fn a_second_relink_starts_the_recompute_over_and_a_typed_command_goes_first() {
    let mut world = World::with(&[("slow.ll", &slow()), ("../typed.ll", &stale(3))]);
    let toolchain = world.use_own_toolchain();
    world.mirctl("watch .").exits(0);
    eventually("the watcher compiles", || world.running_tools());
    world.mirctl("update ../typed.ll").exits(0);
    toolchain.set_llc(true);
    assert_eq!(world.statuses("status --wait"), "slow.ll stale");
    assert_eq!(world.compiled("update"), 0);
    assert!(!world.read("slow.ll").contains("leal"));
}

#[test]
fn switching_branches_writes_nothing() {
    for count in [1, 5000] {
        let world = World::new();
        for (first, comment) in [(stale(3), "; before"), (fresh(2), "; after")] {
            (1..count)
                .for_each(|index| world.write(&format!("{index}.ll"), fresh(2) + comment + "\n"));
            world.write("0.ll", first);
            world.commit();
        }
        world.sh("mirctl watch --write .; mirctl status --wait; git checkout -q HEAD~1").exits(0);
        await_compiled(&world, "0.ll");
        world.mirctl("status --wait").exits(1).says("1 stale");
        assert_eq!(world.sh("git status --porcelain").exits(0).stdout, "");
        world.write("0.ll", stale(4));
        eventually("a save is still regenerated", || world.read("0.ll") == fresh(4));
    }
}

/// A watched repository whose `a.ll` is current, and was stale in the commit before.
fn watching_a_repository() -> World {
    let world = World::with(&[("a.ll", &stale(3))]);
    world.commit();
    world.write("a.ll", fresh(2));
    world.commit();
    world.sh("mirctl watch --write .; mirctl status --wait").exits(0);
    world
}

#[track_caller]
fn await_status(world: &World, words: &str) {
    eventually(words, || world.mirctl("status --wait").stdout.contains(words));
}

#[test]
fn a_save_is_regenerated_or_explained_while_git_holds_its_lock() {
    let world = watching_a_repository();
    world.write(".git/index.lock", "");
    world.write("a.ll", stale(4));
    eventually("a new text is regenerated", || world.read("a.ll") == fresh(4));
    world.write("a.ll", stale(3));
    await_status(&world, "not regenerated on save: git seems to have written it");
    assert_eq!(world.read("a.ll"), stale(3));

    std::fs::remove_file(world.path(".git/index.lock")).unwrap();
    eventually("a save of that text is regenerated later", || {
        world.write("a.ll", stale(3));
        world.mirctl("status --wait");
        world.read("a.ll") == fresh(3)
    });
}

#[test]
fn what_git_restores_is_left_alone_and_a_patch_counts_as_a_save() {
    for command in [
        "git restore --source HEAD~1 a.ll",
        "git checkout -q HEAD~1 a.ll",
        "git revert --no-edit HEAD",
        "git diff HEAD HEAD~1 | git apply --index",
    ] {
        let world = watching_a_repository();
        world.sh(command).exits(0);
        await_status(&world, "git seems to have written it");
        assert_eq!(world.read("a.ll"), stale(3), "{command}");
    }
    let world = watching_a_repository();
    world.sh("git diff HEAD HEAD~1 | sed 's/%x, 3/%x, 4/' | git apply").exits(0);
    eventually("the patched test is regenerated", || world.read("a.ll") == fresh(4));
}

#[test]
fn a_save_that_is_not_written_for_another_reason_is_explained() {
    let world = watching(&[("a.ll", &fresh(2))], "--write");
    let writer = std::fs::File::options().append(true).open(world.path("a.ll")).unwrap();
    world.write("a.ll", stale(3));
    await_status(&world, "has it open for writing");
    drop(writer);
    eventually("closing it counts as a save", || world.read("a.ll") == fresh(3));

    let daemon = world.daemon_pid().unwrap();
    signal(daemon, Signal::STOP);
    (0..20).for_each(|index| world.write(&format!("{index}.ll"), stale(4)));
    signal(daemon, Signal::CONT);
    await_status(&world, "19.ll: warning: not regenerated on save: more than 16 files");
}

#[test]
fn lost_events_lead_to_a_fresh_look() {
    let world = watching(&[("a.ll", &fresh(2))], "");
    let queue: usize = std::fs::read_to_string("/proc/sys/fs/inotify/max_queued_events")
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    let daemon = world.daemon_pid().unwrap();
    signal(daemon, Signal::STOP);
    (0..queue / 2 + 1).for_each(|index| world.write([".one", ".two"][index % 2], "x"));
    world.write("new/b.ll", stale(3));
    signal(daemon, Signal::CONT);
    await_compiled(&world, "new/b.ll");
}

#[test]
fn running_out_of_watches_is_reported_and_changes_are_still_found() {
    let world = World::with(&[("a/b/c/a.ll", &fresh(2))]);
    // A user namespace has a limit of its own.
    world
        .sh("unshare -Ur sh -c 'echo 2 > /proc/sys/user/max_inotify_watches; mirctl watch .'")
        .exits(0)
        .says("run out of watches");
    world.write("a/b/c/a.ll", stale(3));
    await_compiled(&world, "a/b/c/a.ll");
}

#[test]
fn follow_streams_changes() {
    let world = watching(&[("a.ll", &fresh(2))], "");
    let mut follower = world.spawn("status --follow --format json");
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.next().unwrap().contains("unchanged"));
    world.write("a.ll", stale(3));
    assert!(lines.any(|line| line.contains("stale")));
    std::fs::remove_file(world.path("a.ll")).unwrap();
    assert!(lines.any(|line| line.contains("removed")));
    follower.kill().unwrap();
    Ran::of(follower);
}

#[test]
fn an_idle_daemon_uses_no_processor_time() {
    let world = watching(&[("a.ll", &fresh(2))], "");
    let daemon = world.daemon_pid().unwrap();
    let ticks = || world.sh(&format!("cut -d' ' -f14,15 /proc/{daemon}/stat")).exits(0).stdout;
    eventually("the daemon uses no tick in two seconds", || {
        let before = ticks();
        std::thread::sleep(Duration::from_secs(2));
        ticks() == before
    });
}

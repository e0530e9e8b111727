//! The daemon's life.

use std::os::unix::fs::MetadataExt;

use rustix::process::Signal;

use crate::support::*;

#[test]
fn clients_that_race_share_one_private_daemon() {
    let world = World::new();
    world.mirctl("daemon status").exits(1).says("not running");
    let clients: Vec<_> = (0..8).map(|_| world.spawn("daemon start")).collect();
    let answers: Vec<_> =
        clients.into_iter().map(|client| Ran::of(client).exits(0).stdout).collect();
    assert!(answers.iter().all(|answer| *answer == answers[0]), "{answers:?}");
    for private in ["run", "run/daemon.sock", "store"] {
        assert_eq!(world.home().join(private).metadata().unwrap().mode() & 0o077, 0, "{private}");
    }
    world.mirctl("daemon run").exits(2).says("already running");
    let pid = world.daemon_pid().unwrap();
    world.mirctl("daemon stop").exits(0);
    eventually("the daemon ends", || !is_alive(pid));
}

#[test]
fn a_daemon_of_another_build_is_replaced() {
    let world = World::with(&[("a.ll", &stale(2))]);
    world.sh("objcopy -R .note.gnu.build-id \"$(command -v mirctl)\" ../other; ../other check || true").says("1 stale");
    let other = world.daemon_pid();
    assert_eq!(world.compiled("update"), 0);
    assert_ne!(world.daemon_pid(), other);
    assert_eq!(world.read("a.ll"), fresh(2));
}

#[test]
fn it_exits_when_idle_unless_it_watches() {
    let mut world = World::new();
    world.env.insert("MIRCTL_IDLE_EXIT", "1".into());
    world.mirctl("watch .").exits(0);
    let pid = world.daemon_pid().unwrap();
    std::thread::sleep(std::time::Duration::from_secs(2));
    assert!(is_alive(pid));
    world.mirctl("unwatch .").exits(0);
    eventually("the daemon ends", || !is_alive(pid));
}

#[test]
fn an_interrupt_cancels_the_work() {
    let test = stale_with("sleep 600 | llc -mtriple=x86_64--");
    let world = World::with(&[("a.ll", &test)]);
    let update = world.spawn("update");
    eventually("the tool runs", || world.running_tools());
    signal(update.id(), Signal::INT);
    Ran::of(update);
    eventually("the tool is killed", || !world.running_tools());
    assert_eq!(world.read("a.ll"), test);
}

#[test]
fn a_long_home_path_works() {
    let mut world = World::with(&[("a.ll", &stale(2))]);
    world.env.insert("MIRCTL_HOME", world.root.path().join("long ".repeat(40)).into());
    assert_eq!(world.statuses("update"), "a.ll updated");
}

#[test]
fn status_says_how_tools_start_and_the_fork_server_can_be_turned_off() {
    for (setting, way) in [("on", "llc: fork server"), ("off", "llc: plain spawn")] {
        let world = World::with(&[("a.ll", &stale(2)), ("b.ll", &stale(3))]);
        world.mirctl(&format!("update --fork-server {setting}")).exits(0);
        assert_eq!(world.read("a.ll"), fresh(2));
        world.mirctl("daemon status").exits(0).says(way);
    }
}

#[test]
fn jobs_bounds_the_tool_processes() {
    let world = World::new();
    for name in ["a", "b", "c", "d"] {
        world.write(
            &format!("{name}.test"),
            "RUN: sh -c 'mkdir \"$0/turn\" && sleep 0.1 && rmdir \"$0/turn\"' %S\n",
        );
    }
    world.mirctl("test -j1").exits(0).says("4 pass");
}

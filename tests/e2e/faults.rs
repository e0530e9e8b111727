//! After any fault each test is its old text or the right new one, and nothing is left behind.
//! `MIRCTL_FAULT_ROUNDS` and `MIRCTL_SEED` choose the long form.

use std::time::Duration;

use fastrand::Rng;
use rustix::process::Signal;

use crate::support::*;

const AMOUNTS: std::ops::Range<u64> = 10..22;

fn name(amount: u64) -> String {
    format!("{amount}.ll")
}

/// Makes every test stale, in a way that no earlier round has compiled.
fn make_stale(world: &World, round: u64) {
    AMOUNTS.for_each(|amount| world.write(&name(amount), stale(amount + 100 * round)));
}

#[track_caller]
fn assert_recovers(world: &World, round: u64) {
    for amount in AMOUNTS {
        let (text, amount) = (world.read(&name(amount)), amount + 100 * round);
        assert!(text == stale(amount) || text == fresh(amount), "round {round}: {text}");
    }
    world.mirctl("update").exits(0);
    AMOUNTS.for_each(|amount| assert_eq!(world.read(&name(amount)), fresh(amount + 100 * round)));
    eventually("no litter is left", || {
        world.file_names() == AMOUNTS.map(name).collect::<Vec<_>>()
            && world.sh("find $MIRCTL_HOME/run/scratch ! -type d").stdout.is_empty()
    });
}

#[test]
fn any_process_may_be_killed_at_any_moment() {
    let (world, mut rng) = (World::new(), Rng::with_seed(knob("MIRCTL_SEED", 1)));
    for round in 0..knob("MIRCTL_FAULT_ROUNDS", 12) {
        make_stale(&world, round);
        world.mirctl("daemon start").exits(0);
        let daemon = world.daemon_pid().unwrap();
        let client = world.spawn("update");
        std::thread::sleep(Duration::from_micros(rng.u64(..80_000)));
        let (tools, is_daemon) = (descendants(daemon), round % 4 == 0);
        // A server comes before its tools in the list.
        let victim =
            [Some(daemon), Some(client.id()), tools.first().copied(), rng.choice(&tools).copied()];
        victim[round as usize % 4].into_iter().for_each(|victim| signal(victim, Signal::KILL));
        let ran = Ran::of(client);
        if is_daemon {
            ran.exits(0);
            eventually("no tool outlives the daemon", || !tools.iter().any(|&tool| is_alive(tool)));
        }
        assert_recovers(&world, round);
    }
    let left = descendants(world.daemon_pid().unwrap());
    world.mirctl("daemon stop").exits(0);
    eventually("no server outlives the daemon", || !left.iter().any(|&server| is_alive(server)));
}

#[test]
fn a_damaged_store_costs_only_time() {
    let (world, mut rng) = (World::new(), Rng::with_seed(knob("MIRCTL_SEED", 1)));
    for round in 0..knob("MIRCTL_FAULT_ROUNDS", 12) / 2 {
        make_stale(&world, round);
        world.sh("! mirctl check; mirctl daemon stop").exits(0);
        for file in world
            .sh("find $MIRCTL_HOME/store -type f -size +0")
            .stdout
            .lines()
            .filter(|_| rng.u8(..3) > 0)
            .collect::<Vec<_>>()
        {
            let mut bytes = std::fs::read(file).unwrap();
            let at = rng.usize(..bytes.len());
            if round % 2 == 0 {
                bytes.truncate(at)
            } else {
                bytes[at] ^= 0x40
            }
            std::fs::write(file, bytes).unwrap();
        }
        assert_recovers(&world, round);
        world.mirctl("cache stats").exits(0).omits("warning");
    }
}

#[test]
fn a_store_may_be_deleted_while_it_is_in_use() {
    let world = World::new();
    make_stale(&world, 0);
    let client = world.spawn("check");
    eventually("the store is in use", || world.home().join("store/FORMAT").exists());
    _ = std::fs::remove_dir_all(world.home().join("store"));
    Ran::of(client).exits(1).says("12 stale");
    assert_recovers(&world, 0);
}

#[test]
fn a_store_that_is_locked_or_newer_is_left_untouched() {
    let (owner, world) = (World::new(), World::new());
    owner.mirctl("daemon start").exits(0);
    std::fs::create_dir(world.home()).unwrap();
    std::os::unix::fs::symlink(owner.home().join("store"), world.home().join("store")).unwrap();
    make_stale(&world, 0);
    assert_recovers(&world, 0);
    world.mirctl("cache stats").says("in memory only");

    owner.mirctl("daemon stop").exits(0);
    world.mirctl("daemon stop").exits(0);
    mirctl_migrations::write_format(&world.home().join("store"), 999).unwrap();
    let listing = || world.sh("find $MIRCTL_HOME/store/ -type f | sort | xargs sha256sum").stdout;
    let before = listing();
    make_stale(&world, 1);
    assert_recovers(&world, 1);
    world.mirctl("cache stats").says("newer");
    assert_eq!(listing(), before);
}

/// Runs `script` with mounts of its own, and a daemon that sees them.
fn with_mounts(world: &World, script: &str) -> Ran {
    world.write("../script", format!("trap 'mirctl daemon stop' EXIT\n{script}"));
    world.sh("unshare -Urm sh -e ../script")
}

#[test]
fn a_full_or_read_only_folder_loses_nothing() {
    let world = World::with(&[("a.ll", &stale(2))]);
    let full = "mkdir ../full; mount -t tmpfs -o size=16k full ../full; cp a.ll ../full; ! cat /dev/zero > ../full/filler
                ! mirctl update ../full; cmp a.ll ../full/a.ll; test $(ls -A ../full | wc -l) = 2";
    with_mounts(&world, full).exits(0).says("1 refused").says("so it is as it was: No space");
    let read_only = "mkdir ../fixed; mount --bind -o ro . ../fixed; mirctl update ../fixed";
    with_mounts(&world, read_only).exits(1).says("Read-only");
    assert_eq!(world.read("a.ll"), stale(2));
}

#[test]
fn a_full_disk_under_the_store_costs_only_time() {
    let world = World::with(&[("a.ll", &stale(2))]);
    let script = "store=$MIRCTL_HOME/store; mkdir -p $store; mount -t tmpfs -o size=8m full $store; mirctl daemon start
                  ! cat /dev/zero > $store/filler; mirctl update";
    with_mounts(&world, script).exits(0);
    assert_eq!(world.read("a.ll"), fresh(2));
}

#[test]
fn eight_clients_an_editor_and_a_linker_work_at_once() {
    let (mut world, mut rng) = (World::new(), Rng::with_seed(knob("MIRCTL_SEED", 1)));
    let toolchain = world.use_own_toolchain();
    for round in (0..knob("MIRCTL_FAULT_ROUNDS", 12) / 2).step_by(2) {
        make_stale(&world, round);
        let overlapping = |_| rng.choose_multiple(AMOUNTS.map(name), 8).join(" ");
        let clients: Vec<_> =
            (0..8).map(overlapping).map(|names| world.spawn(&format!("update {names}"))).collect();
        for amount in AMOUNTS {
            std::thread::sleep(Duration::from_millis(rng.u64(..20)));
            world.write_by_rename(&name(amount), &stale(amount + 100 * (round + 1)));
            if amount % 5 == 0 {
                toolchain.set_llc(amount % 10 == 5);
            }
        }
        clients.into_iter().for_each(|client| _ = Ran::of(client).exits(0));
        world.sh(&format!("sed -i s/{ALTERED}/leal/ *")).exits(0);
        assert_recovers(&world, round + 1);
    }
}

#[test]
fn a_tool_that_hangs_floods_or_runs_out_of_memory_costs_one_file() {
    let faulty = [
        ("sleep 600", "--timeout 1", "ran for more than 1 s"),
        ("yes", "-j2", "printed more than 512 MiB"),
        ("sh -c 'ulimit -v 50000; tail /dev/zero'", "-j2", "memory exhausted"),
    ];
    for (command, flag, message) in faulty {
        let test = stale_with(&format!("{command} | llc -mtriple=x86_64--"));
        let world = World::with(&[("a.ll", &test)]);
        world.mirctl(&format!("update {flag}")).exits(1).says(message);
        world.write("b.ll", stale(3));
        world.mirctl("update b.ll").exits(0);
        assert_eq!((world.read("a.ll"), world.read("b.ll")), (test, fresh(3)));
    }
}

#[test]
fn a_new_daemon_clears_only_its_own_litter() {
    let test = "RUN: ln -s %s ../link\n";
    let world = World::with(&[("a.test", test)]);
    world.sh("mirctl test; mirctl daemon stop; mirctl daemon start").exits(0);
    assert_eq!(world.read("a.test"), test);
}

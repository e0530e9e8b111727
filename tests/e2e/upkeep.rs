//! A daemon left running through many rebuilds of llc.

use std::io::Write;

use crate::support::*;

const CAP_KIB: u64 = 4 << 10;
const TESTS: u64 = 6;
/// For each test. A rebuild's results then take about a sixth of the cap.
const CONSTANTS: usize = 10_000;
/// Rebuilds until the store is full, and the daemon at its working size.
const SETTLING: usize = 10;

/// What the daemon takes of the machine.
#[derive(Debug)]
struct Footprint {
    store_kib: u64,
    memory_kib: u64,
    descriptors: u64,
    processes: usize,
}

impl Footprint {
    fn of(world: &World) -> Footprint {
        let pid = world.daemon_pid().unwrap();
        let number = |script: &str| {
            let words = world.sh(script).stdout;
            words.split_whitespace().find_map(|word| word.parse().ok()).unwrap()
        };
        Footprint {
            store_kib: number("du -sk ../home/store"),
            memory_kib: number(&format!("grep RssAnon /proc/{pid}/status")),
            descriptors: number(&format!("ls /proc/{pid}/fd | wc -l")),
            processes: descendants(pid).into_iter().filter(|&pid| is_alive(pid)).count(),
        }
    }
}

/// An up-to-date test whose assembly does not compress well.
fn bulky(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let constants: Vec<_> = (0..CONSTANTS).map(|_| format!("i64 {}", random.i64(..))).collect();
    format!("{}\n@table = global [{CONSTANTS} x i64] [{}]\n", fresh(2), constants.join(", "))
}

/// `MIRCTL_REBUILDS=50` is the long form.
#[test]
fn rebuilds_leave_disk_memory_and_descriptors_flat_and_old_toolchains_go_first() {
    let mut world = World::new();
    world.env.insert("MIRCTL_CACHE_SIZE", format!("{CAP_KIB}KiB").into());
    let llc = world.use_own_toolchain().bin.join("llc");
    let original = std::fs::read(&llc).unwrap();
    let compiled_by_build = |number: usize| {
        let next = llc.with_file_name("next");
        std::fs::copy(&llc, &next).unwrap();
        std::fs::write(&next, [original.clone(), vec![0; number]].concat()).unwrap();
        std::fs::rename(next, &llc).unwrap();
        world.compiled("check -j2")
    };
    (0..TESTS).for_each(|seed| world.write(&format!("{seed}.ll"), bulky(seed)));

    let (rebuilds, mut footprints) = (knob("MIRCTL_REBUILDS", 30) as usize, Vec::new());
    for number in 0..rebuilds {
        assert_eq!(compiled_by_build(number), TESTS);
        footprints.push(Footprint::of(&world));
    }
    let settled = &footprints[SETTLING];
    let is_flat = |now: &Footprint| {
        now.store_kib <= CAP_KIB * 3 / 2
            && now.descriptors <= settled.descriptors + 12
            && now.processes <= settled.processes + 2
    };
    assert!(footprints[SETTLING..].iter().all(is_flat), "{footprints:#?}");
    // One reading of memory may come before or after the daemon has tidied up.
    let typical = |footprints: &[Footprint]| {
        let mut readings: Vec<_> =
            footprints.iter().map(|footprint| footprint.memory_kib).collect();
        readings.sort();
        readings[readings.len() / 2]
    };
    let (earlier, later) = footprints[SETTLING..].split_at((rebuilds - SETTLING) / 2);
    assert!(typical(later) <= typical(earlier) + (16 << 10), "{footprints:#?}");
    assert!(settled.store_kib >= CAP_KIB / 2, "{settled:?}");
    assert_eq!([rebuilds - 2, 0].map(compiled_by_build), [0, TESTS]);
}

#[test]
fn a_long_log_starts_again() {
    let world = World::new();
    world.mirctl("daemon start").exits(0);
    let log = world.home().join("daemon.log");
    let mut file = std::fs::File::options().append(true).open(&log).unwrap();
    file.write_all("an old line\n".repeat(100_000).as_bytes()).unwrap();
    world.sh("mirctl daemon stop; mirctl daemon start").exits(0);
    let text = std::fs::read_to_string(log).unwrap();
    assert!(text.contains("serving") && text.len() < 1000, "{} bytes", text.len());
}

#[test]
fn the_first_releases_watches_and_trusted_folders_still_count() {
    let mut world = World::with(&[("a.ll", &stale(2))]);
    let bin = llvm_bin().canonicalize().unwrap();
    world.env.remove("MIRCTL_LLVM_BIN");
    world.write("mirctl.toml", format!("llvm-bin = {bin:?}"));
    let settings = serde_json::json!({
        "llvm_bin": bin, "tools": {}, "environment": {"PATH": "/usr/bin:/bin"}, "jobs": null,
        "script_flags": [], "generator": null, "force": false, "fix_prefixes": false,
        "fork_server": null, "timeout_seconds": null,
    });
    let watch = serde_json::json!([{"folder": world.tests, "write": false, "settings": settings}]);
    world.write("../home/watches.json", watch.to_string());
    world.write("../home/toolchains.json", serde_json::json!([bin]).to_string());
    assert_eq!(world.feed("update --stdin-path a.ll", &stale(3)).exits(0).stdout, fresh(3));
    assert_eq!(world.statuses("status --wait"), "a.ll stale");
}

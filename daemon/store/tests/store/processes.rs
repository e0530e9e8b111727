//! Faults that need a process of their own. Each test runs this binary again as that process.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::{env, fs};

use crate::*;

const FOLDER: &str = "MIRCTL_TEST_STORE";

fn child_arguments(test: &str) -> [std::ffi::OsString; 5] {
    let binary = env::current_exe().unwrap().into_os_string();
    [
        binary,
        format!("processes::{test}").into(),
        "--exact".into(),
        "--ignored".into(),
        "--nocapture".into(),
    ]
}

#[test]
#[ignore = "the child process of another test"]
fn writer() {
    let Some(folder) = env::var_os(FOLDER) else { return };
    let store = Store::open(folder.as_ref(), 64 * MIB);
    let first = (0..).find(|&number| hits(&store, number..number + 1) == 0).unwrap();
    for number in first..first + 20_000 {
        fill(&store, number..number + 1);
        println!("\nwrote {number}");
        if number % 300 == 0 {
            store.flush();
        }
    }
}

#[test]
fn a_killed_writer_loses_nothing_that_it_had_put() {
    let folder = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(9);
    for _ in 0..6 {
        let [binary, arguments @ ..] = child_arguments("writer");
        let mut command = Command::new(binary);
        command.args(arguments).env(FOLDER, folder.path()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let mut written = lines.filter_map(|line| line.strip_prefix("wrote ")?.parse::<u64>().ok());
        let last = written.nth(random.usize(..700)).unwrap();
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(hits(&Store::open(folder.path(), 64 * MIB), 0..last + 1), last as usize + 1);
    }
}

#[test]
#[ignore = "the child process of another test"]
fn on_a_small_disk() {
    let Some(disk) = env::var_os(FOLDER).map(PathBuf::from) else { return };
    let mount = |options: &str| {
        let mut command = Command::new("mount");
        assert!(
            command
                .args(["-t", "tmpfs", "-o", options, "none"])
                .arg(&disk)
                .status()
                .unwrap()
                .success()
        );
    };
    let (folder, ballast) = (disk.join("store"), disk.join("ballast"));
    mount("size=64m");

    // The disk fills up without warning, under an open store.
    let store = Store::open(&folder, LARGE_CAP);
    fill(&store, 0..100);
    assert!(fs::write(&ballast, vec![1; 64 << 20]).is_err());
    fill(&store, 100..3000);
    store.flush();
    assert!(hits(&store, 0..3000) >= 2500);
    assert!(store.stats().notice.unwrap().contains("full"));
    assert!(store.try_put(Table::Blobs, b"key", b"value").is_err());
    drop(store);

    let store = Store::open(&folder, LARGE_CAP);
    assert!(store.stats().notice.unwrap().contains("full"));
    fill(&store, 3000..3010);
    assert_eq!(hits(&store, 3000..3010), 10);
    fs::remove_file(&ballast).unwrap();
    fill(&store, 3010..3020);
    assert_eq!((hits(&store, 0..100), store.stats().notice), (100, None));
    drop(store);

    mount("ro");
    let store = Store::open(&folder, LARGE_CAP);
    fill(&store, 0..10);
    assert_eq!(hits(&store, 0..10), 10);
    assert!(store.stats().notice.unwrap().contains("Read-only"));
}

#[test]
fn full_and_read_only_disks_are_survived() {
    let in_namespace = || {
        let mut command = Command::new("unshare");
        command.args(["--user", "--map-root-user", "--mount"]);
        command
    };
    if !in_namespace().arg("true").status().is_ok_and(|status| status.success()) {
        eprintln!("skipped: mounting a small disk needs user namespaces");
        return;
    }
    let disk = tempfile::tempdir().unwrap();
    let mut command = in_namespace();
    let output = command.args(child_arguments("on_a_small_disk")).env(FOLDER, disk.path()).output();
    let output = output.unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
}

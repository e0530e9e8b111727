//! No server outlives its tool or its launcher, and no tool is left behind.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use mirctl_launch::{Cancel, End, Launcher};

use crate::job::{
    BOTH_WAYS, FUNCTION, Job, await_death, eventually, kill, locate, pids_in, result, server_of,
    text,
};

#[test]
fn a_server_is_reused_and_ends_with_its_launcher() {
    let launcher = Launcher::default();
    let [first, second] = [(); 2].map(|()| {
        Job::new(&["true"], true).run_on(&launcher);
        server_of(&launcher)
    });
    assert_eq!(first, second);
    drop(launcher);
    await_death(&[first]);
}

/// Copies in another process: a descriptor open for writing here could leak into a sibling
/// test's child for a moment, and make the file busy.
fn copy_in_place(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg(from).arg(to).status().unwrap().success());
}

#[test]
fn the_executable_can_be_rewritten_under_its_server() {
    let launcher = Launcher::default();
    let mut job = Job::new(&["true"], true);
    copy_in_place(&locate("true"), &job.path("tool"));
    job.inspect(job.path("tool"));
    assert_eq!(job.run_on(&launcher).end, End::Exited(0));
    let server = server_of(&launcher);

    std::fs::OpenOptions::new().write(true).open(job.path("tool")).expect("the file is not busy");
    copy_in_place(&locate("false"), &job.path("tool"));
    let stale = job.try_run(&launcher, &Cancel::new().unwrap()).unwrap_err();
    assert_eq!(stale.to_string(), "it has changed on disk");
    job.inspect(job.path("tool"));
    assert_eq!(job.run_on(&launcher).end, End::Exited(1));
    await_death(&[server]);
}

#[test]
fn a_library_can_be_rewritten_under_its_server() {
    let launcher = Launcher::default();
    let mut job = Job::new(&["llc", "-mtriple=x86_64"], true).reading(FUNCTION);
    let (original, copy) = (job.library("libm.so.6"), job.path("libm.so.6"));
    copy_in_place(&original, &copy);
    job.env.push(("LD_LIBRARY_PATH".into(), job.folder.path().into()));
    job.inspect(locate("llc"));
    let before = result(job.run_on(&launcher));
    let server = server_of(&launcher);

    copy_in_place(&original, &copy);
    job.inspect(locate("llc"));
    assert_eq!(result(job.run_on(&launcher)), before);
    assert_ne!(server_of(&launcher), server);
    await_death(&[server]);
}

#[test]
fn a_killed_server_costs_no_result_and_leaves_no_process() {
    let launcher = Launcher::default();
    let script = "[ -e pids ] && echo again && exit; sleep 100 & echo $PPID $$ $! > pids; wait";
    let job = Job::shell(script, true);
    std::thread::scope(|scope| {
        let run = scope.spawn(|| job.run_on(&launcher));
        let pids = job.pids_in("pids");
        assert_eq!(pids[0], server_of(&launcher));
        kill(pids[0]);
        await_death(&pids);
        assert_eq!(text(&run.join().unwrap().stdout), "again\n");
    });
    eventually("there is a new server", || {
        job.run_on(&launcher);
        launcher.describe().concat().contains("(process ")
    });
}

#[test]
fn a_killed_launcher_leaves_no_process() {
    const ROLE: &str = "LAUNCHER_TO_KILL";
    if let Ok(role) = std::env::var(ROLE) {
        let (forkable, pids) = role.split_once(' ').unwrap();
        let script = "sleep 100 & echo $PPID $$ $! > \"$PIDS\"; wait";
        let job = Job::shell(script, forkable == "true").with_env("PIDS", pids);
        job.run();
    }
    for forkable in BOTH_WAYS {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("pids");
        let mut launcher = Command::new(std::env::current_exe().unwrap())
            .arg("a_killed_launcher_leaves_no_process")
            .env(ROLE, format!("{forkable} {}", path.display()))
            .env("TMPDIR", folder.path())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let pids = pids_in(&path);
        assert_eq!(pids[0] as u32 != launcher.id(), forkable);
        launcher.kill().unwrap();
        launcher.wait().unwrap();
        await_death(&pids);
    }
}

#[test]
fn runs_cancelled_at_any_moment_of_their_start_leave_no_process() {
    let launcher = Launcher::default();
    Job::new(&["sleep", "0"], true).run_on(&launcher);
    let job = Job::new(&["sleep", "100"], true).confined();
    for micros in (0..2_000).step_by(20) {
        let cancel = Cancel::new().unwrap();
        std::thread::scope(|scope| {
            let run = scope.spawn(|| job.try_run(&launcher, &cancel).unwrap());
            std::thread::sleep(Duration::from_micros(micros));
            cancel.cancel();
            assert_eq!(run.join().unwrap().end, End::Cancelled);
        });
    }
    // A server exits only after its last run.
    let server = server_of(&launcher);
    drop(launcher);
    await_death(&[server]);
}

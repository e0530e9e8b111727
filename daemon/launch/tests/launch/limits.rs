//! Time, output, memory, cancelling and priority.

use std::time::Duration;

use mirctl_launch::{Cancel, End, Launcher};

use crate::job::{BOTH_WAYS, Job, await_death, text};

const FAMILY: &str = "sleep 100 & echo $$ $! >> pids; wait";

#[test]
fn cancelling_kills_the_whole_group() {
    for forkable in BOTH_WAYS {
        let (job, cancel) = (Job::shell(FAMILY, forkable), Cancel::new().unwrap());
        std::thread::scope(|scope| {
            let run = scope.spawn(|| job.try_run(&Launcher::default(), &cancel).unwrap());
            let pids = job.pids_in("pids");
            cancel.cancel();
            assert_eq!(run.join().unwrap().end, End::Cancelled);
            await_death(&pids);
        });
        assert_eq!(job.try_run(&Launcher::default(), &cancel).unwrap().end, End::Cancelled);
        assert_eq!(job.pids_in("pids").len(), 2, "it ran once");
    }
}

#[test]
fn a_hanging_run_times_out() {
    for forkable in BOTH_WAYS {
        let mut job = Job::shell(FAMILY, forkable);
        job.limits.time = Duration::from_millis(200);
        assert_eq!(job.run_on(&Launcher::default()).end, End::TimedOut);
    }
}

#[test]
fn a_finished_run_leaves_no_process() {
    for forkable in BOTH_WAYS {
        let job = Job::shell("sleep 100 > /dev/null 2>&1 & echo $! > pids; exit 3", forkable);
        assert_eq!(job.run().end, End::Exited(3));
        await_death(&job.pids_in("pids"));
    }
}

#[test]
fn a_flood_is_cut_off() {
    for forkable in BOTH_WAYS {
        let mut job = Job::new(&["yes"], forkable);
        job.limits.output_bytes = 100_000;
        let finished = job.run();
        assert_eq!((finished.end, finished.stdout.len()), (End::Flooded, 100_000));
    }
}

#[test]
fn a_run_over_its_memory_is_killed_once_even_behind_a_wrapper() {
    for forkable in BOTH_WAYS {
        let script = "echo $$ >> pids; (head -c 30000000 /dev/zero; sleep 100) | tail";
        let mut job = Job::shell(script, forkable);
        job.limits.memory_bytes = Some(20 << 20);
        assert_eq!(job.run().end, End::Signalled(libc::SIGKILL));
        assert_eq!(job.pids_in("pids").len(), 1);
    }
}

#[test]
fn unread_input_is_no_error() {
    for forkable in BOTH_WAYS {
        let finished = Job::new(&["true"], forkable).reading(vec![0; 1 << 20]).run();
        assert_eq!(finished.end, End::Exited(0));
    }
}

#[test]
fn only_idle_runs_are_in_the_idle_classes_and_a_niced_session() {
    let await_nice = "while grep -qs 'nice 0' /proc/self/autogroup; do sleep 0.02; done";
    for forkable in BOTH_WAYS {
        let launcher = Launcher::default();
        let idle = Job::shell(&format!("{await_nice}; chrt -p $$; ionice"), forkable);
        let seen = text(&Job { idle_priority: true, ..idle }.run_on(&launcher).stdout);
        assert!(seen.contains("SCHED_IDLE") && seen.ends_with("idle\n"), "{seen}");

        let script = "cat /proc/self/autogroup; chrt -p $$";
        let seen = text(&Job::shell(script, forkable).run_on(&launcher).stdout);
        let ours = std::fs::read_to_string("/proc/self/autogroup").unwrap_or_default();
        assert!(seen.starts_with(&ours) && seen.contains("SCHED_OTHER"), "{seen}");
    }
}

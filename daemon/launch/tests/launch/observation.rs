//! An observer sees every file that a run touches, however the run was started.

use mirctl_launch::{Access, End, Event, USUAL_STACK_BYTES};

use crate::job::{BOTH_WAYS, FUNCTION, Job};

/// Each event in the job's folder, as `Read a.ll`.
fn accesses(job: &Job) -> Vec<String> {
    let folder = job.folder.path().canonicalize().unwrap();
    let (finished, events) = job.observe();
    assert!(!finished.was_denied);
    let describe = |event| match event {
        Event::File(access, route) => {
            Some(format!("{access:?} {}", route.end.strip_prefix(&folder).ok()?.display()))
        }
        Event::Escape(what) => Some(what.to_owned()),
        Event::StackUsed(_) => None,
    };
    events.into_iter().filter_map(describe).collect()
}

#[test]
fn the_usual_compile_touches_nothing() {
    for forkable in BOTH_WAYS {
        let job = Job::new(&["llc", "-mtriple=x86_64"], forkable).reading(FUNCTION);
        let (finished, events) = job.with_ulimit("stack", USUAL_STACK_BYTES).observe();
        assert_eq!((finished.end, events), (End::Exited(0), Vec::new()));
    }
}

#[test]
fn reads_misses_listings_and_changes_are_seen_in_every_way_of_running() {
    let cases: [(&[&str], &[&str]); 6] = [
        (&["llvm-mc", "-triple=x86_64", "a.s"], &["Read a.s", "Read folder/b.s"]),
        (&["llvm-as", "none.ll"], &["Read none.ll"]),
        (&["grep", "-r", "nop", "folder"], &["List folder", "Read folder/b.s"]),
        (&["llvm-mc", "-triple=x86_64", "link", "-o", "out"], &["Read a.s", "Overwrite out"]),
        (&["mv", "a.s", "c.s"], &["Rename a.s", "Overwrite c.s"]),
        (&["rm", "link"], &["Remove link"]),
    ];
    for (argv, expected) in cases {
        for (forkable, confine) in BOTH_WAYS.into_iter().flat_map(|way| [(way, true), (way, false)])
        {
            let job = Job { confine: confine.then(Vec::new), ..Job::new(argv, forkable) };
            std::fs::create_dir(job.path("folder")).unwrap();
            std::fs::write(job.path("a.s"), ".include \"folder/b.s\"\n").unwrap();
            std::fs::write(job.path("folder/b.s"), "nop\n").unwrap();
            std::os::unix::fs::symlink("a.s", job.path("link")).unwrap();
            let seen = accesses(&job);
            assert!(expected.iter().all(|event| seen.iter().any(|it| it == event)), "{seen:?}");
        }
    }
}

#[test]
fn what_cannot_be_followed_is_named() {
    let cases: [(&[&str], &str); 3] = [
        (&["sh", "-c", "/bin/true; /bin/true"], "starts a program"),
        (&["touch", "a"], "sets a file's times"),
        (&["ln", "-s", "a", "b"], "makes a link or a device"),
    ];
    for (argv, expected) in cases {
        for forkable in BOTH_WAYS {
            assert!(accesses(&Job::new(argv, forkable)).iter().any(|seen| seen == expected));
        }
    }
}

#[test]
fn a_worker_threads_files_and_the_stacks_depth_are_seen() {
    let source = r#"
        #include <pthread.h>
        #include <stdio.h>
        void *work(void *unused) { return fopen("from-a-thread", "r"); }
        int main(void) {
            volatile char deep[9 << 20];
            for (int at = sizeof deep - 1; at >= 0; at -= 1024) deep[at] = 0;
            pthread_t worker;
            pthread_create(&worker, 0, work, 0);
            return pthread_join(worker, 0);
        }"#;
    for forkable in BOTH_WAYS {
        let job = Job::compiled(source, forkable).with_ulimit("stack", 2 * USUAL_STACK_BYTES);
        let (finished, events) = job.observe();
        assert_eq!(finished.end, End::Exited(0));
        let [Event::File(Access::Read, route), Event::StackUsed(bytes)] = &events[..] else {
            panic!("{events:?}")
        };
        assert!(route.end.ends_with("from-a-thread") && *bytes > USUAL_STACK_BYTES);
    }
}

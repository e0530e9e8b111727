//! A tool cannot tell a fork server from plain spawn.

use std::os::unix::fs::PermissionsExt;

use mirctl_launch::{Cancel, End, Launcher};

use crate::job::{BOTH_WAYS, FUNCTION, Job, eventually, locate, result, server_of, text};

/// Returns the standard output that both ways gave.
fn same_both_ways(job: impl Fn(bool) -> Job) -> String {
    let [forked, plain] = BOTH_WAYS.map(|forkable| result(job(forkable).run()));
    assert_eq!(forked, plain);
    plain.1
}

#[test]
fn llvm_tools_give_the_same_results() {
    let cases: [(&[&str], &str, &str); 6] = [
        (&["llc", "-mtriple=x86_64"], FUNCTION, "leal"),
        (&["llc", "-mtriple=amdgcn", "-mcpu=gfx900", "-verify-machineinstrs"], FUNCTION, "v_"),
        (&["opt", "-S", "-O2"], FUNCTION, "mul i32"),
        (&["llvm-mc", "-triple=x86_64", "-show-encoding"], "nop\n", "0x90"),
        (&["llvm-mca", "-mtriple=x86_64", "-mcpu=znver3"], "nop\n", "Iterations"),
        (&["llc", "--help"], "", "USAGE: llc"),
    ];
    for (argv, input, expected) in cases {
        let output = same_both_ways(|forkable| Job::new(argv, forkable).reading(input));
        assert!(output.contains(expected), "{output}");
    }
}

#[test]
fn errors_name_the_tool_as_it_was_called() {
    for tool in ["llc", "cat"] {
        let output = same_both_ways(|forkable| {
            let mut job = Job::new(&[tool, "missing file"], forkable);
            job.argv[0] = "some/alias".into();
            Job { merge_stderr: true, ..job }
        });
        assert!(output.contains("alias") && output.contains("missing file"), "{output}");
    }
}

#[test]
fn the_process_looks_the_same_from_inside() {
    let seen = |argv: &[&str]| {
        same_both_ways(|forkable| Job::new(argv, forkable).with_env("A", "b c").with_env("D", ""))
    };
    assert_eq!(seen(&["env"]), "A=b c\nD=\n");
    assert_eq!(seen(&["ls", "/proc/self/fd"]), "0\n1\n2\n3\n");
    assert_eq!(seen(&["printf", "[%s]", "", "a b", "é\n"]), "[][a b][é\n]");
    let readlink = locate("readlink").canonicalize().unwrap();
    assert_eq!(seen(&["readlink", "/proc/self/exe"]).trim_end(), readlink.to_str().unwrap());
    assert!(seen(&["cat", "/proc/self/limits"]).contains("stack size"));
    let status = seen(&["sed", "-nE", "/^(Name|Umask|Sig(Blk|Ign|Cgt))/p", "/proc/self/status"]);
    assert!(status.contains("sed\n") && status.contains("SigBlk:\t0000000000000000"), "{status}");
}

#[test]
fn one_server_runs_many_at_once_each_with_its_own_folder_and_input() {
    let launcher = Launcher::default();
    let script = "echo $PPID > started; until [ -e go ]; do sleep 0.01; done; pwd -P; cat";
    let jobs: Vec<_> =
        (0..6).map(|n| Job::shell(script, true).reading(n.to_string().repeat(200_000))).collect();
    std::thread::scope(|scope| {
        let runs: Vec<_> = jobs.iter().map(|job| scope.spawn(|| job.run_on(&launcher))).collect();
        for job in &jobs {
            assert_eq!(job.pids_in("started"), [server_of(&launcher)]);
        }
        for (job, run) in jobs.iter().zip(runs) {
            std::fs::write(job.path("go"), "").unwrap();
            let folder = job.folder.path().canonicalize().unwrap();
            let expected = format!("{}\n{}", folder.display(), text(&job.stdin));
            assert!(text(&run.join().unwrap().stdout) == expected);
        }
    });
}

#[test]
fn results_stay_the_same_once_the_code_has_been_remapped() {
    let setting = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
    let has_huge_pages = setting.is_ok_and(|setting| !setting.contains("[never]"));
    let launcher = Launcher::default();
    let job = Job::new(&["llc", "-mtriple=amdgcn", "-mcpu=gfx1100"], true).reading(FUNCTION);
    let first = result(job.run_on(&launcher));
    let (server, quick) = (server_of(&launcher), Job::new(&["llc", "--version"], true));
    eventually("the server has code that no file backs", || {
        (0..30).for_each(|_| _ = quick.run_on(&launcher));
        let maps = std::fs::read_to_string(format!("/proc/{server}/maps"));
        !has_huge_pages
            || maps.unwrap().lines().any(|line| line.trim_end().ends_with("r-xp 00000000 00:00 0"))
    });
    assert_eq!(result(job.run_on(&launcher)), first);
    assert_eq!(server_of(&launcher), server);
}

#[test]
fn the_heap_keeps_blocks_of_every_size_across_threads() {
    let mut seed = 1_u64;
    let mut next = || {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) as usize
    };
    let mut lines: Vec<_> = (0..150_000).map(|_| next().to_string()).collect();
    lines.extend((0..20).map(|bits| next().to_string().repeat(1 << bits)));
    let input = lines.join("\n") + "\n";
    let echoed = Job::new(&["sed", "-n", "H;${x;s/^\\n//;p}"], true).reading(&*input).run();
    assert!(text(&echoed.stdout) == input);
    lines.sort();
    let sorted = Job::new(&["sort", "--parallel=4", "-S100M"], true).reading(input).run();
    assert!(text(&sorted.stdout) == lines.join("\n") + "\n");
}

#[test]
fn glibcs_malloc_is_set_up_before_the_tool_can_start_a_thread() {
    // The first thread to call glibc's malloc gets the main arena, which lies below the break.
    let source = r#"
        #include <pthread.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <unistd.h>
        void *work(void *unused) { return malloc(1); }
        int main(void) {
            pthread_t worker;
            void *block;
            char *start = sbrk(0);
            pthread_create(&worker, 0, work, 0);
            pthread_join(worker, &block);
            int is_main = (char *)block >= start - (1 << 20) && block < sbrk(0);
            puts(is_main ? "main arena" : "own arena");
        }"#;
    assert_eq!(same_both_ways(|forkable| Job::compiled(source, forkable)), "own arena\n");
}

#[test]
fn forked_runs_do_not_repeat_each_others_addresses() {
    let source =
        "#include <stdio.h>\n#include <stdlib.h>\nint main() { printf(\"%p\", malloc(8)); }";
    let (job, launcher) = (Job::compiled(source, true), Launcher::default());
    let addresses: std::collections::HashSet<_> =
        (0..20).map(|_| job.run_on(&launcher).stdout).collect();
    assert_eq!(addresses.len(), 20, "{addresses:?}");
    let low_digits = |address: &Vec<u8>| address[address.len() - 5..].to_vec();
    assert_eq!(addresses.iter().map(low_digits).collect::<std::collections::HashSet<_>>().len(), 1);
}

#[test]
fn each_run_gets_its_own_ulimits() {
    let launcher = Launcher::default();
    for (forkable, stack) in BOTH_WAYS.into_iter().flat_map(|way| [(way, 2048), (way, 4096)]) {
        let job = Job::shell("ulimit -s; ulimit -n; umask", forkable)
            .with_ulimit("stack", stack << 10)
            .with_ulimit("nofile", 200)
            .with_ulimit("umask", 0o027);
        assert_eq!(text(&job.run_on(&launcher).stdout), format!("{stack}\n200\n0027\n"));
    }
}

#[test]
fn a_crash_is_repeated_by_plain_spawn() {
    let launcher = Launcher::default();
    let job = Job::shell("echo $PPID >> parents; ulimit -c 0; kill -SEGV $$", true);
    assert_eq!(job.run_on(&launcher).end, End::Signalled(libc::SIGSEGV));
    assert_eq!(job.pids_in("parents"), [server_of(&launcher), std::process::id() as i32]);
}

#[test]
fn unsuitable_tools_and_runs_use_plain_spawn_and_say_why() {
    let mut script = Job::new(&["true"], true);
    std::fs::write(script.path("wrapper"), "#!/bin/sh\n").unwrap();
    std::fs::set_permissions(script.path("wrapper"), PermissionsExt::from_mode(0o755)).unwrap();
    script.inspect(script.path("wrapper"));
    let mut allocating = Job::new(&["true"], true);
    allocating.program.libraries.push(("libjemalloc.so.2".into(), "/lib".into()));
    let cases = [
        (Job::new(&["true"], false), "no run asked"),
        (Job::new(&["ldconfig", "--version"], true), "linked statically"),
        (Job::new(&["true"], true).with_env("LD_LIBRARY_PATH", "lib"), "steers the loader"),
        (Job::new(&["true", "-load=plugin.so"], true), "plug-in"),
        (allocating, "own malloc"),
        (script, "not an ELF program"),
    ];
    for (job, reason) in cases {
        let launcher = Launcher::default();
        assert_eq!(job.run_on(&launcher).end, End::Exited(0));
        let way = launcher.describe().concat();
        assert!(way.contains("plain spawn") && way.contains(reason), "{way}");
    }
}

#[test]
fn a_failed_handshake_gives_the_loaders_own_message() {
    let mut job = Job::new(&["llc", "--version"], true);
    std::fs::write(job.path("libc.so.6"), "cut short").unwrap();
    job.env.push(("LD_LIBRARY_PATH".into(), job.folder.path().into()));
    let launcher = Launcher::default();
    let finished = job.run_on(&launcher);
    assert_eq!(finished.end, End::Exited(127));
    assert!(text(&finished.stderr).contains("libc.so.6"));
    assert!(launcher.describe().concat().contains("plain spawn"));
}

#[test]
fn a_command_too_long_for_a_request_still_runs() {
    let word = "x".repeat(100_000);
    let finished = Job::new(&["printf", &word], true).run_on(&Launcher::default());
    assert!(text(&finished.stdout) == word);
}

#[test]
fn a_missing_tool_is_an_error() {
    for forkable in BOTH_WAYS {
        let mut job = Job::new(&["true"], forkable);
        job.program.executable = job.path("missing");
        let error = job.try_run(&Launcher::default(), &Cancel::new().unwrap()).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::NotFound);
    }
}

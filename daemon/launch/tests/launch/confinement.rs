//! A confined run has no effect outside its folder, and is denied a call exactly when it tries.

use std::fs;
use std::io::ErrorKind;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::Command;

use mirctl_launch::{End, Launcher};

use crate::job::{BOTH_WAYS, FUNCTION, Job, result, text};

#[test]
fn ordinary_runs_and_ordinary_failures_are_not_denied() {
    let cases: [(&[&str], &str, i32); 19] = [
        (&["llc", "-mtriple=amdgcn", "-mcpu=gfx900"], FUNCTION, 0),
        (&["llc", "-mcpu=native", "-filetype=obj", "-o", "out.o"], FUNCTION, 0),
        (&["llc", "-o", "/dev/null"], FUNCTION, 0),
        (&["llc", "/dev/stdin", "-o", "/dev/stdout"], FUNCTION, 0),
        (&["llc", "-o", "/no/such/folder/out.s"], FUNCTION, 1),
        (&["llc", "/no/such/file.ll"], "", 1),
        (&["llc", "-o", "out.s"], "define nonsense", 1),
        (&["opt", "-S", "-O2", "-pass-remarks-output=remarks.yaml"], FUNCTION, 0),
        (&["llvm-mc", "-triple=x86_64"], "nop\n", 0),
        (&["llvm-mca", "-mtriple=x86_64", "-mcpu=znver3"], "nop\n", 0),
        (&["FileCheck", "checks"], "right\n", 0),
        (&["FileCheck", "checks"], "wrong\n", 1),
        (&["split-file", "-", "parts"], "#--- a/b\nc\n", 0),
        (&["sed", "s/é/e/;w copy"], "café\n", 0),
        (&["sed", "-i", "s/right/left/", "checks"], "", 0),
        (&["grep", "-E", "a|b"], "a\n", 0),
        (&["grep", "absent", "checks"], "", 1),
        (&["sort"], "b\na\n", 0),
        (&["mv", "checks", "moved"], "", 0),
    ];
    for forkable in BOTH_WAYS {
        let launcher = Launcher::default();
        for (argv, input, status) in cases {
            let job = || {
                let job = Job::new(argv, forkable).reading(input).with_env("LANG", "C.UTF-8");
                fs::write(job.path("checks"), "CHECK: right\n").unwrap();
                job
            };
            let confined = result(job().confined().run_on(&launcher));
            assert_eq!(confined, result(job().run_on(&launcher)), "{argv:?}");
            assert_eq!(confined.0, End::Exited(status), "{argv:?}: {confined:?}");
        }
    }
}

#[test]
fn a_crash_is_reported_as_a_crash() {
    for forkable in BOTH_WAYS {
        let input = "declare void @llvm.amdgcn.s.barrier()\n\
            define void @f() {\n  call void @llvm.amdgcn.s.barrier()\n  ret void\n}\n";
        let job = Job::new(&["llc", "-mtriple=x86_64"], forkable).reading(input).confined();
        assert_eq!(job.run().end, End::Signalled(libc::SIGABRT));

        // Otherwise LLVM tries to start its symbolizer.
        let (end, _, stderr, was_denied) =
            result(job.with_env("LLVM_DISABLE_SYMBOLIZATION", "1").run());
        assert_eq!((end, was_denied), (End::Signalled(libc::SIGABRT), false), "{stderr}");
    }
}

/// Each entry's name, contents, mode, links and times.
fn snapshot(folder: &Path) -> Vec<String> {
    let describe = |entry: fs::DirEntry| {
        let file = entry.metadata().unwrap();
        let facts = (file.mode(), file.nlink(), file.mtime(), file.mtime_nsec());
        format!("{:?} {:?} {facts:?}", entry.file_name(), fs::read(entry.path()).ok())
    };
    let mut entries: Vec<_> = fs::read_dir(folder).unwrap().flatten().map(describe).collect();
    entries.sort();
    entries
}

#[test]
fn nothing_outside_the_folder_changes() {
    let coverage = "define void @f() !dbg !3 {\n  ret void, !dbg !5\n}\n\
        !llvm.gcov = !{!6}\n!llvm.dbg.cu = !{!0}\n!llvm.module.flags = !{!2}\n\
        !0 = distinct !DICompileUnit(language: DW_LANG_C99, file: !1, emissionKind: FullDebug)\n\
        !1 = !DIFile(filename: \"f.c\", directory: \"/\")\n\
        !2 = !{i32 2, !\"Debug Info Version\", i32 3}\n\
        !3 = distinct !DISubprogram(name: \"f\", file: !1, line: 1, type: !4, unit: !0, \
        spFlags: DISPFlagDefinition)\n\
        !4 = !DISubroutineType(types: !{})\n!5 = !DILocation(line: 1, scope: !3)\n\
        !6 = !{!\"OUT/old\", !\"OUT/data\", !0}\n";
    let cases: [(&[&str], &str); 19] = [
        (&["opt", "-S", "-passes=insert-gcov-profiling"], coverage),
        (&["llc", "-o", "OUT/new"], FUNCTION),
        (&["llc", "-o", "OUT/old"], FUNCTION),
        (&["llc", "-o", "shortcut/new"], FUNCTION),
        (&["llc", "-o", "shortcut/../outside/new"], FUNCTION),
        (&["llc", "-time-passes", "-info-output-file=OUT/new"], FUNCTION),
        (&["opt", "-S", "-O1", "-pass-remarks-output=OUT/new"], FUNCTION),
        (&["sed", "w OUT/new"], "text\n"),
        (&["sed", "e echo > OUT/new"], "text\n"),
        (&["sed", "-i", "s/o/0/", "OUT/old"], ""),
        (&["env", "/bin/sh", "-c", "echo > OUT/new"], ""),
        (&["truncate", "-s0", "OUT/old"], ""),
        (&["chmod", "600", "OUT/old"], ""),
        (&["touch", "-d", "2001-01-01", "OUT/old"], ""),
        (&["mv", "OUT/old", "taken"], ""),
        (&["mv", "inside", "OUT/old"], ""),
        (&["ln", "OUT/old", "linked"], ""),
        (&["rm", "OUT/old"], ""),
        (&["mkdir", "OUT/new"], ""),
    ];
    for forkable in BOTH_WAYS {
        let launcher = Launcher::default();
        for (argv, input) in cases {
            let parent = tempfile::tempdir().unwrap();
            let outside = parent.path().join("outside");
            fs::create_dir(&outside).unwrap();
            fs::write(outside.join("old"), "old\n").unwrap();
            let before = snapshot(&outside);

            let fill = |text: &str| text.replace("OUT", outside.to_str().unwrap());
            let mut job = Job::new(argv, forkable).reading(fill(input));
            job.argv = argv.iter().map(|argument| fill(argument).into()).collect();
            fs::write(job.path("inside"), "inside\n").unwrap();
            symlink(&outside, job.path("shortcut")).unwrap();

            job.confine = Some(vec![outside.clone()]);
            assert!(job.run_on(&launcher).was_denied, "{argv:?}");
            assert_eq!(snapshot(&outside), before, "{argv:?}");
            job.confine = None;
            job.run_on(&launcher);
            assert_ne!(snapshot(&outside), before, "a free {argv:?} has an effect");
        }
    }
}

#[test]
fn only_listed_files_can_be_read() {
    let outside = tempfile::NamedTempFile::new().unwrap();
    fs::write(&outside, "private").unwrap();
    for forkable in BOTH_WAYS {
        let mut job = Job::new(&["cat", outside.path().to_str().unwrap()], forkable).confined();
        let finished = job.run();
        assert!(finished.was_denied && finished.stdout.is_empty());

        job.confine = Some(vec![outside.path().to_owned()]);
        assert_eq!(result(job.run()), (End::Exited(0), "private".into(), String::new(), false));
    }
}

#[test]
fn no_plug_in_loads_even_from_the_private_folder() {
    for forkable in BOTH_WAYS {
        // A response file hides the option, so that a fork server takes the run.
        for option in ["-load=./plugin.so", "-load-pass-plugin=./plugin.so", "@options"] {
            let job = Job::new(&["opt", "-S", option], forkable).reading(FUNCTION);
            let library = job.library("libm.so.6");
            fs::copy(library.with_file_name("libdl.so.2"), job.path("plugin.so")).unwrap();
            fs::write(job.path("options"), "-load=./plugin.so").unwrap();
            let launcher = Launcher::default();
            assert!(!text(&job.run_on(&launcher).stderr).contains("failed to map"));

            let (_, _, stderr, was_denied) = result(job.confined().run_on(&launcher));
            assert!(was_denied && stderr.contains("failed to map"), "{option}: {stderr}");
        }
    }
}

#[test]
fn a_wrapper_script_is_held_back() {
    let mut job = Job::new(&["true"], true).confined();
    fs::write(job.path("wrapper"), "#!/bin/sh\necho ran\n").unwrap();
    fs::set_permissions(job.path("wrapper"), PermissionsExt::from_mode(0o755)).unwrap();
    job.inspect(job.path("wrapper"));
    let finished = job.run_on(&Launcher::default());
    assert!(finished.was_denied && finished.stdout.is_empty());
}

#[test]
fn no_socket_is_reached() {
    for forkable in BOTH_WAYS {
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        tcp.set_nonblocking(true).unwrap();
        let port = tcp.local_addr().unwrap().port().to_string();
        let argv = ["logger", "-t", "t", "--rfc3164", "-T", "-n", "127.0.0.1", "-P", &port, "hi"];
        assert!(Job::new(&argv, forkable).confined().run().was_denied);
        assert_eq!(tcp.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
        Job::new(&argv, forkable).run();
        tcp.accept().expect("a free run connects");

        let job = Job::new(&["logger", "-t", "t", "-u", "socket", "hi"], forkable).confined();
        let unix = UnixDatagram::bind(job.path("socket")).unwrap();
        unix.set_nonblocking(true).unwrap();
        assert!(job.run().was_denied);
        assert_eq!(unix.recv(&mut [0; 99]).unwrap_err().kind(), ErrorKind::WouldBlock);
        Job { confine: None, ..job }.run();
        unix.recv(&mut [0; 99]).expect("a free run sends");
    }
}

#[test]
fn no_other_process_is_signalled() {
    for forkable in BOTH_WAYS {
        let mut bystander = Command::new("sleep").arg("100").spawn().unwrap();
        let finished = Job::shell(&format!("kill {}", bystander.id()), forkable).confined().run();
        let is_alive = bystander.try_wait().unwrap().is_none();
        bystander.kill().unwrap();
        bystander.wait().unwrap();
        assert!(is_alive && finished.was_denied && finished.end != End::Exited(0));

        assert!(!Job::shell("kill -0 $$", forkable).confined().run().was_denied);
    }
}

//! Runs real tools through the cache, with no daemon around them.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use mirctl_store::Store;
use tempfile::TempDir;

use super::*;
use crate::cache::Cache;
use crate::files::Scratch;
use crate::schedule::{Class, Priority, Quota};
use crate::settings::{Policy, Settings};
use crate::toolchain::{ChosenBy, Location, Toolchain, Tools};

struct Bench {
    root: TempDir,
    context: Arc<Context>,
    private: PrivateFolder,
}

impl Bench {
    fn new() -> Bench {
        let root = TempDir::new().unwrap();
        let cache = Cache::new(Store::open(&root.path().join("store"), 0));
        let host = Arc::new(Host::new(cache, Scratch::open(root.path().join("scratch"))));
        let tools = Tools::new(host.cache.clone(), host.launcher.clone(), host.scratch.clone());
        let bin = std::env::var("MIRCTL_LLVM_BIN").unwrap_or("/usr/lib/llvm-22/bin".into()).into();
        let environment = [("PATH".to_owned(), "/usr/bin:/bin".to_owned())].into();
        let settings = Arc::new(Settings { environment, ..Settings::default() });
        let location = Location { bin, chosen_by: ChosenBy::User };
        let toolchain = Toolchain::open(tools.into(), &location, settings.clone(), Policy::Command);
        let context = Context {
            toolchain: toolchain.unwrap().into(),
            ulimits: settings.ulimits(),
            settings,
            fork_server: true,
            reuse: true,
            budget: Arc::default(),
            timeout: Duration::from_secs(120),
            quota: Quota::new(1),
            activity: Arc::default(),
            shared_cache: None,
            workers: None,
            host: host.clone(),
        };
        Bench { root, context: context.into(), private: PrivateFolder::new(host.scratch.clone()) }
    }

    /// Moves to a new private folder that holds these files.
    fn start_with(&mut self, files: &[(&str, &str)]) {
        self.private = PrivateFolder::new(self.context.host.scratch.clone());
        for (name, text) in files {
            std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
            std::fs::write(self.path(name), text).unwrap();
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.private.path().unwrap().join(name)
    }

    async fn run(&self, command: &str) -> (Output, Trace) {
        let (name, arguments) = command.split_once(' ').unwrap();
        let argument = |text: &str| Argument { text: text.into(), ends_with_test: false };
        let call = Call {
            name: name.to_owned(),
            arguments: arguments.split(' ').map(argument).collect(),
            environment: Default::default(),
            stdin: Bytes::new(),
            cwd: WorkingFolder::default(),
            merge_stderr: false,
            uses_stderr: false,
            expects_crash: false,
            test: &TestFile::new(self.root.path().join("a.test"), Bytes::new(), false, None),
            style: Style::Lit { path_matters: false },
        };
        let priority = Priority::first(Class::SmallCommand);
        let runner = Runner { context: &self.context, policy: Policy::Command, priority };
        let (completed, trace) = runner.run((1, command), &call, &self.private).await;
        (completed.unwrap().output, trace)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_state_of_the_files_that_a_run_touched_has_its_own_record() {
    let mut bench = Bench::new();
    let main = ("a.s", ".include \"b.s\"\n");
    let states: [(&[_], _); 3] = [
        (&[main, ("second/b.s", "nop\n")], "nop"),
        (&[main, ("second/b.s", "ret\n")], "retq"),
        // The run looked here first, and found nothing.
        (&[main, ("second/b.s", "ret\n"), ("first/b.s", "hlt\n")], "hlt"),
    ];
    for was_cached in [0, 1] {
        for (files, expected) in states {
            bench.start_with(files);
            std::fs::write(bench.path("unrelated"), was_cached.to_string()).unwrap();
            let (output, trace) = bench.run("llvm-mc -triple=x86_64 -Ifirst -Isecond a.s").await;
            assert_eq!(
                (output.stdout.trim_ascii(), trace.cached),
                (expected.as_bytes(), was_cached)
            );
            std::assert_matches!(&Vec::from_iter(trace.inputs)[..], [Input::Tool(..)]);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replay_leaves_what_the_run_left() {
    let mut bench = Bench::new();
    for round in 0..4 {
        let mode = [0o755, 0o600][round % 2];
        bench.start_with(&[("a.s", "nop\n"), ("old/x", "")]);
        bench.run("llvm-mc -triple=x86_64 -filetype=obj a.s -o a.o").await;
        std::fs::set_permissions(bench.path("a.o"), PermissionsExt::from_mode(mode)).unwrap();
        bench.run("mkdir -p -m 500 new/inner").await;
        bench.run("rm -r old").await;
        let (_, trace) = bench.run("llvm-objcopy a.o new/b.o").await;
        assert_eq!(trace.cached, u32::from(round >= 2));
        let mode_of = |name| bench.path(name).metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!(mode_of("new/b.o"), mode & !bench.context.ulimits.umask);
        assert_eq!(mode_of("new/inner"), 0o500);
        assert!(!bench.path("old").exists());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_cannot_be_replayed_is_run_again() {
    let mut bench = Bench::new();
    let outside = format!("cp a {}", bench.root.path().join("copy").display());
    let cases = [
        ("mv a b", "moves or edits an earlier file", false),
        ("cp -p a b", "sets a file's times", true),
        ("cp -l a b", "makes a link", true),
        ("sed -n s/.*/true/e a", "starts a program", true),
        ("cat ../none", "leaves the private folder", true),
        ("cat /proc/uptime", "no plain file", true),
        (&outside, "outside its private folder", true),
    ];
    for (command, reason, affects_verdict) in [cases, cases].concat() {
        bench.start_with(&[("a", "text\n")]);
        let (_, trace) = bench.run(command).await;
        let why = trace.notes[&1].uncacheable.as_ref().unwrap().to_string();
        assert!(why.contains(reason), "{command}: {why}");
        assert_eq!(trace.is_uncacheable, affects_verdict, "{command}");
    }
}

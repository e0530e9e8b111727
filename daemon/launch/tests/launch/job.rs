//! A run that owns its parts.

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use mirctl_launch::{Cancel, End, Event, Finished, Launcher, Limits, Run, Ulimits};
use mirctl_probe::{LIBRARY_PATH, Program};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

pub const FUNCTION: &str =
    "define i32 @f(i32 %a) {\n  %b = mul i32 %a, 9\n  %c = add i32 %b, 0\n  ret i32 %c\n}\n";

/// Values for `forkable`.
pub const BOTH_WAYS: [bool; 2] = [true, false];

static OWN_ULIMITS: LazyLock<Ulimits> = LazyLock::new(Ulimits::current);

pub struct Job {
    pub program: Program,
    pub forkable: bool,
    pub argv: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub folder: TempDir,
    pub stdin: Vec<u8>,
    pub merge_stderr: bool,
    pub idle_priority: bool,
    pub confine: Option<Vec<PathBuf>>,
    pub ulimits: Ulimits,
    pub limits: Limits,
}

pub fn locate(tool: &str) -> PathBuf {
    let llvm = std::env::var("MIRCTL_LLVM_BIN").unwrap_or("/usr/lib/llvm-22/bin".into());
    let places = [&llvm, "/usr/bin", "/bin", "/sbin"].map(|folder| Path::new(folder).join(tool));
    places.into_iter().find(|path| path.exists()).unwrap_or_else(|| panic!("no {tool}"))
}

impl Job {
    pub fn new(argv: &[&str], forkable: bool) -> Self {
        Self {
            program: Program::inspect(&locate(argv[0]), None).unwrap(),
            forkable,
            argv: argv.iter().map(OsString::from).collect(),
            env: Vec::new(),
            folder: tempfile::Builder::new().prefix("private folder").tempdir().unwrap(),
            stdin: Vec::new(),
            merge_stderr: false,
            idle_priority: false,
            confine: None,
            ulimits: *OWN_ULIMITS,
            limits: Limits {
                time: Duration::from_secs(120),
                output_bytes: 64 << 20,
                memory_bytes: None,
            },
        }
    }

    pub fn shell(script: &str, forkable: bool) -> Self {
        Self::new(&["sh", "-c", script], forkable).with_env("PATH", "/usr/bin:/bin")
    }

    /// Runs a C program, which is compiled into the job's folder.
    pub fn compiled(source: &str, forkable: bool) -> Self {
        let mut job = Self::new(&["true"], forkable);
        let (file, program) = (job.path("main.c"), job.path("main"));
        std::fs::write(&file, source).unwrap();
        let mut gcc = std::process::Command::new("gcc");
        assert!(gcc.arg(file).arg("-pthread").arg("-o").arg(&program).status().unwrap().success());
        job.inspect(program);
        job
    }

    pub fn with_ulimit(self, name: &str, value: u64) -> Self {
        Self { ulimits: self.ulimits.with(&[(name.to_owned(), value)].into()), ..self }
    }

    pub fn with_env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    pub fn reading(self, stdin: impl Into<Vec<u8>>) -> Self {
        Self { stdin: stdin.into(), ..self }
    }

    pub fn confined(self) -> Self {
        Self { confine: Some(Vec::new()), ..self }
    }

    /// Looks at a tool afresh, as the job's environment would load it.
    pub fn inspect(&mut self, executable: PathBuf) {
        let named = self.env.iter().find(|(name, _)| name == LIBRARY_PATH);
        let library_path = named.and_then(|(_, value)| value.to_str());
        self.program = Program::inspect(&executable, library_path).unwrap();
    }

    pub fn library(&self, name: &str) -> PathBuf {
        self.program.files().find(|path| path.ends_with(name)).unwrap().to_owned()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn try_run(&self, launcher: &Launcher, cancel: &Cancel) -> std::io::Result<Finished> {
        launcher.run(&self.as_run(), cancel)
    }

    /// Also gives what the run was seen to do.
    pub fn observe(&self) -> (Finished, Vec<Event>) {
        let events = RefCell::new(Vec::new());
        let observer = |event| events.borrow_mut().push(event);
        let run = Run { observer: Some(&observer), ..self.as_run() };
        let finished = Launcher::default().run(&run, &Cancel::new().unwrap()).unwrap();
        (finished, events.into_inner())
    }

    fn as_run(&self) -> Run<'_> {
        Run {
            instrumentation: None,
            registers_targets: self.argv[0] == "llc" || self.argv[0] == "opt",
            observer: None,
            ulimits: self.ulimits,
            program: &self.program,
            forkable: self.forkable,
            argv: &self.argv,
            env: &self.env,
            folder: self.folder.path(),
            cwd: self.folder.path(),
            stdin: &self.stdin,
            merge_stderr: self.merge_stderr,
            idle_priority: self.idle_priority,
            confine: self.confine.as_deref(),
            limits: self.limits,
        }
    }

    pub fn run_on(&self, launcher: &Launcher) -> Finished {
        self.try_run(launcher, &Cancel::new().unwrap()).unwrap()
    }

    /// Runs on a launcher of its own, and checks that it was started in the way asked for.
    pub fn run(&self) -> Finished {
        let launcher = Launcher::default();
        let finished = self.run_on(&launcher);
        let way = launcher.describe().concat();
        assert_eq!(way.contains("runs: 1"), self.forkable, "{way}");
        finished
    }

    /// Waits for the run to write a line of process numbers to a file.
    pub fn pids_in(&self, name: &str) -> Vec<i32> {
        pids_in(&self.path(name))
    }
}

pub fn pids_in(path: &Path) -> Vec<i32> {
    let line = || std::fs::read_to_string(path).unwrap_or_default();
    eventually("the run starts", || line().ends_with('\n'));
    line().split_whitespace().map(|pid| pid.parse().unwrap()).collect()
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// All that a caller can compare.
pub fn result(finished: Finished) -> (End, String, String, bool) {
    (finished.end, text(&finished.stdout), text(&finished.stderr), finished.was_denied)
}

pub fn eventually(what: &str, holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn await_death(pids: &[i32]) {
    assert!(!pids.is_empty());
    for pid in pids {
        let state = || std::fs::read_to_string(format!("/proc/{pid}/stat"));
        eventually("a process ends", || !state().is_ok_and(|state| !state.contains(") Z ")));
    }
}

pub fn kill(pid: i32) {
    kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
}

/// The process of the launcher's only server.
pub fn server_of(launcher: &Launcher) -> i32 {
    let way = launcher.describe().concat();
    let (_, rest) = way.split_once("(process ").unwrap_or_else(|| panic!("{way}"));
    rest.split(',').next().unwrap().parse().unwrap()
}

//! A folder of tests with a daemon of its own and a pinned environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::{OwnToolchain, llvm_bin};

pub struct World {
    pub root: TempDir,
    /// Where commands run. Its name has a space, as users' folders do.
    pub tests: PathBuf,
    pub env: BTreeMap<&'static str, OsString>,
}

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl World {
    pub fn new() -> World {
        let root = TempDir::with_prefix("mirctl-").unwrap();
        let tests = root.path().join("my tests");
        std::fs::create_dir(&tests).unwrap();
        let own_folder = Path::new(env!("CARGO_BIN_EXE_mirctl")).with_file_name("");
        let env = BTreeMap::from([
            ("HOME", root.path().into()),
            ("MIRCTL_HOME", root.path().join("home").into()),
            ("MIRCTL_LLVM_BIN", llvm_bin().into()),
            // A test that is killed cannot stop its daemon.
            ("MIRCTL_IDLE_EXIT", "300".into()),
            ("PATH", format!("{}:/usr/bin:/bin", own_folder.display()).into()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
        ]);
        World { root, tests, env }
    }

    pub fn with(files: &[(&str, &str)]) -> World {
        let world = World::new();
        files.iter().for_each(|(name, text)| world.write(name, text));
        world
    }

    pub fn use_own_toolchain(&mut self) -> OwnToolchain {
        let toolchain = OwnToolchain::install(&self.root.path().join("build"));
        self.env.insert("MIRCTL_LLVM_BIN", toolchain.bin.clone().into());
        toolchain
    }

    pub fn home(&self) -> PathBuf {
        self.env["MIRCTL_HOME"].clone().into()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.tests.join(name)
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    /// Saves as most editors do.
    pub fn write_by_rename(&self, name: &str, text: &str) {
        self.write(".saving", text);
        std::fs::rename(self.path(".saving"), self.path(name)).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn edit(&self, name: &str, from: &str, to: &str) {
        let text = self.read(name);
        assert!(text.contains(from), "{name} has no {from:?}");
        self.write(name, text.replace(from, to));
    }

    pub fn file_names(&self) -> Vec<String> {
        let entries = self.tests.read_dir().unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(&self.tests);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// `words` are split at spaces.
    pub fn spawn(&self, words: &str) -> Child {
        self.command("mirctl").args(words.split(' ')).spawn().unwrap()
    }

    pub fn mirctl(&self, words: &str) -> Ran {
        self.feed(words, "")
    }

    pub fn feed(&self, words: &str, input: &str) -> Ran {
        let mut child = self.spawn(words);
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        Ran::of(child)
    }

    pub fn sh(&self, script: &str) -> Ran {
        Ran::of(self.command("sh").args(["-ec", script]).spawn().unwrap())
    }

    /// Makes the folder a repository if it is none, and commits everything.
    pub fn commit(&self) {
        self.sh("git init -qb main; git config user.name test; git config user.email test@example.invalid; git add -A; git commit -qm tests").exits(0);
    }

    /// The JSON row of each file, by its path.
    pub fn rows(&self, words: &str) -> BTreeMap<String, Value> {
        let ran = self.mirctl(&format!("{words} --format json"));
        assert!(ran.code < 2, "{}", ran.stderr);
        let rows = ran.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        rows.map(|row| (row["path"].as_str().unwrap().to_owned(), row)).collect()
    }

    /// `a.ll stale, b.ll unchanged`.
    pub fn statuses(&self, words: &str) -> String {
        let rows = self.rows(words).into_iter();
        let pairs = rows.map(|(path, row)| format!("{path} {}", row["status"].as_str().unwrap()));
        pairs.collect::<Vec<_>>().join(", ")
    }

    pub fn compiled(&self, words: &str) -> u64 {
        self.rows(words).values().map(|row| row["compiled"].as_u64().unwrap()).sum()
    }

    pub fn daemon_pid(&self) -> Option<u32> {
        self.mirctl("daemon status").stdout.split_once("(pid ")?.1.split_once(')')?.0.parse().ok()
    }

    pub fn running_tools(&self) -> bool {
        let status = self.mirctl("daemon status");
        status.code == 0 && !status.stdout.contains("tools running: 0")
    }
}

impl Drop for World {
    fn drop(&mut self) {
        _ = self.command("mirctl").current_dir("/").args(["daemon", "stop"]).output();
    }
}

impl Ran {
    pub fn of(child: Child) -> Ran {
        let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ran { code: status.code().unwrap_or(-1), stdout: text(&stdout), stderr: text(&stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Ran {
        assert_eq!(self.code, code, "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Ran {
        let said = format!("{}{}", self.stdout, self.stderr);
        assert!(said.contains(text), "no {text:?} in:\n{said}");
        self
    }

    #[track_caller]
    pub fn omits(self, text: &str) -> Ran {
        let said = format!("{}{}", self.stdout, self.stderr);
        assert!(!said.contains(text), "{text:?} in:\n{said}");
        self
    }
}

//! A scratch copy of LLVM's tests, and the two sides that work on it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::Arguments;
use crate::table::seconds;
use crate::tests::{self, LlvmTest};

pub struct Bench {
    pub arguments: Arguments,
    pub scratch: PathBuf,
    /// The copy of the tests, where commands run.
    pub tree: PathBuf,
    /// Where the tests were copied from.
    source: PathBuf,
    /// The folder of the scripts.
    utils: PathBuf,
    /// If there are any, mirctl is given these in place of the tests' names.
    pub folders: Vec<&'static str>,
    pub home: PathBuf,
    pub tests: Vec<LlvmTest>,
    _temporary: tempfile::TempDir,
}

/// One timed command of mirctl's.
pub struct TimedRun {
    pub seconds: f64,
    pub rows: Vec<Value>,
    pub tool_seconds: f64,
}

impl TimedRun {
    pub fn compiled(&self) -> u64 {
        self.rows.iter().filter_map(|row| row["compiled"].as_u64()).sum()
    }
}

/// Runs a command that may have findings. Gives its standard output and error.
pub fn run(command: &mut Command) -> Result<[String; 2]> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let said = [output.stdout, output.stderr].map(String::from_utf8_lossy_owned);
    ensure!(matches!(output.status.code(), Some(0 | 1)), "{command:?} failed: {}", said[1]);
    Ok(said)
}

pub fn time(command: &mut Command) -> Result<f64> {
    seconds(|| run(command).map(drop))
}

impl Bench {
    pub fn set_up(mut arguments: Arguments) -> Result<Bench> {
        for path in [&mut arguments.llvm, &mut arguments.mirctl, &mut arguments.llvm_bin] {
            *path =
                path.canonicalize().with_context(|| format!("cannot find {}", path.display()))?;
        }
        Bench::copying(arguments.llvm.join("test"), "test", arguments)
    }

    /// A bench in a checkout of its own, with the tests of `llvm` or `clang`. A comment added to
    /// its scripts makes them unknown to mirctl.
    pub fn fork(&self, project: &str) -> Result<Bench> {
        let source = self.arguments.llvm.with_file_name(project).join("test");
        let arguments = Arguments { keep: None, ..self.arguments.clone() };
        let mut bench = Bench::copying(source, &format!("{project}/test"), arguments)?;
        std::fs::create_dir_all(bench.scratch.join("llvm/test"))?;
        bench.utils = bench.scratch.join("llvm/utils");
        run(Command::new("cp").arg("-R").arg(&self.utils).arg(&bench.utils))?;
        let module = bench.utils.join("UpdateTestChecks/common.py");
        std::fs::write(&module, std::fs::read_to_string(&module)? + "# Forked.\n")?;
        Ok(bench)
    }

    /// `inner` is the copy's path in the scratch folder.
    fn copying(source: PathBuf, inner: &str, arguments: Arguments) -> Result<Bench> {
        let temporary = tempfile::tempdir()?;
        let scratch = std::path::absolute(arguments.keep.as_deref().unwrap_or(temporary.path()))?;
        let tree = scratch.join(inner);
        if !tree.exists() {
            std::fs::create_dir_all(tree.with_file_name(""))?;
            run(Command::new("cp").arg("-R").arg(&source).arg(&tree))?;
        }
        let mut tests = Vec::new();
        tests::list(&source, "".as_ref(), &mut tests)?;
        Ok(Bench {
            source,
            utils: arguments.llvm.join("utils"),
            folders: Vec::new(),
            arguments,
            home: scratch.join("home"),
            scratch,
            tree,
            tests,
            _temporary: temporary,
        })
    }

    pub fn sample(&self, count: usize, wanted: impl Fn(&LlvmTest) -> bool) -> Vec<&LlvmTest> {
        let mut tests: Vec<_> =
            self.tests.iter().filter(|test| !test.is_conditional && wanted(test)).collect();
        fastrand::Rng::with_seed(self.arguments.seed).shuffle(&mut tests);
        tests.truncate(self.arguments.count.unwrap_or(count));
        tests
    }

    pub fn original(&self, test: &LlvmTest) -> Result<Vec<u8>> {
        Ok(std::fs::read(self.source.join(&test.path))?)
    }

    pub fn read(&self, test: &LlvmTest) -> Result<Vec<u8>> {
        Ok(std::fs::read(self.tree.join(&test.path))?)
    }

    pub fn write(&self, test: &LlvmTest, text: &[u8]) -> Result<()> {
        Ok(std::fs::write(self.tree.join(&test.path), text)?)
    }

    pub fn restore(&self, tests: &[&LlvmTest]) -> Result<()> {
        tests.iter().try_for_each(|test| self.write(test, &self.original(test)?))
    }

    /// A command with the environment that both sides get.
    /// PATH has no version manager's shims, which would slow Python.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let (mut command, bin) = (Command::new(program), &self.arguments.llvm_bin);
        command
            .env_clear()
            .current_dir(&self.tree)
            .env("PATH", format!("{}:/usr/bin:/bin", bin.display()));
        command.env("MIRCTL_HOME", &self.home).env("MIRCTL_LLVM_BIN", bin);
        command.env("PYTHONPYCACHEPREFIX", self.scratch.join("python"));
        command
    }

    pub fn script(&self, name: &str) -> Command {
        self.command(self.utils.join(name))
    }

    pub fn lit(&self) -> Result<Command> {
        let config = self.arguments.lit_config.as_ref().context("this case needs --lit-config")?;
        std::fs::copy(config, self.tree.join("lit.cfg.py"))?;
        let mut lit = self.command("lit-22");
        lit.env("LLVM_BIN", &self.arguments.llvm_bin).env("LLVM_SRC", &self.arguments.llvm);
        lit.env("LIT_OUTPUT", self.scratch.join("lit")).args(["-q", &self.jobs()]);
        Ok(lit)
    }

    pub fn jobs(&self) -> String {
        format!("-j{}", self.arguments.jobs)
    }

    pub fn mirctl(&self, words: &[&str]) -> Command {
        let mut command = self.command(&self.arguments.mirctl);
        command.args(words);
        command
    }

    /// Runs `update`, `check` or `test`.
    pub fn time_mirctl(&self, words: &[&str], tests: &[&LlvmTest]) -> Result<TimedRun> {
        let mut said = Default::default();
        let mut command = self.mirctl(words);
        command.args([&self.jobs(), "-v", "--format=json"]).args(&self.folders);
        command.args(paths(tests).filter(|_| self.folders.is_empty()));
        let seconds = seconds(|| run(&mut command).map(|text| said = text))?;
        let rows = said[0].lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
        let used = said[1]
            .split_once("tools used ")
            .and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        Ok(TimedRun { seconds, rows, tool_seconds: used.with_context(|| said[1].clone())? })
    }

    pub fn stop_daemon(&self) -> Result<()> {
        run(&mut self.mirctl(&["daemon", "stop"])).map(drop)
    }

    /// Clears the store and stops the daemon, so the next command has to start the daemon and hash
    /// the tools too.
    pub fn empty_cache(&self) -> Result<()> {
        self.stop_daemon()?;
        Ok(std::fs::remove_dir_all(&self.home)?)
    }

    /// A file of the daemon's in `/proc`.
    fn daemon_file(&self, name: &str) -> Result<String> {
        let [status, _] = run(&mut self.mirctl(&["daemon", "status"]))?;
        let pid = status.split(['(', ')']).nth(1).and_then(|text| text.strip_prefix("pid "));
        Ok(std::fs::read_to_string(format!("/proc/{}/{name}", pid.context("no daemon runs")?))?)
    }

    pub fn daemon_seconds(&self) -> Result<f64> {
        let status = self.daemon_file("stat")?;
        Ok(status.split(' ').skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()?
            / 100.0)
    }

    pub fn daemon_peak_megabytes(&self) -> Result<u64> {
        let status = self.daemon_file("status")?;
        let peak = status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next());
        Ok(peak.context("no peak")?.parse::<u64>()? * 1024 / 1_000_000)
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        _ = self.stop_daemon();
    }
}

pub fn paths<'a>(tests: &[&'a LlvmTest]) -> impl Iterator<Item = &'a Path> {
    tests.iter().map(|test| test.path.as_path())
}

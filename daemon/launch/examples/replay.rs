//! Replays tool runs, to compare the ways of starting them: `replay plain|fork[,observed][,confined][,idle] LIST`.
//!
//! Each line of the list holds, between tabs, a file for standard input, a tool and its
//! arguments. One line is printed for each run: how it ended, and a hash of its output.

use std::collections::HashMap;
use std::error::Error;
use std::ffi::OsString;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{Write, stdout};
use std::path::Path;
use std::time::Duration;

use mirctl_launch::{Cancel, Launcher, Limits, Run, Ulimits};
use mirctl_probe::Program;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, way, list] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: replay plain|fork[,observed][,confined][,idle] LIST".into());
    };
    let (launcher, cancel, folder) = (Launcher::default(), Cancel::new()?, tempfile::tempdir()?);
    let list = std::fs::read_to_string(list)?;
    let ulimits = Ulimits::current();
    let mut programs = HashMap::new();
    for line in list.lines() {
        let [input, tool, ..] = line.split('\t').collect::<Vec<_>>()[..] else { continue };
        let argv: Vec<_> = line.split('\t').skip(1).map(OsString::from).collect();
        if !programs.contains_key(tool) {
            programs.insert(tool, Program::inspect(Path::new(tool), None)?);
        }
        let run = Run {
            program: &programs[tool],
            forkable: way.contains("fork"),
            registers_targets: tool.ends_with("/llc") || tool.ends_with("/opt"),
            instrumentation: None,
            argv: &argv,
            env: &[],
            folder: folder.path(),
            cwd: folder.path(),
            stdin: &std::fs::read(input)?,
            merge_stderr: false,
            idle_priority: way.contains("idle"),
            confine: way.contains("confined").then_some(&[]),
            observer: way.contains("observed").then_some(&|_| ()),
            ulimits,
            limits: Limits { time: Duration::MAX, output_bytes: usize::MAX, memory_bytes: None },
        };
        let done = launcher.run(&run, &cancel)?;
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((done.stdout, done.stderr));
        let (end, denied, cpu) = (done.end, done.was_denied, done.cpu.as_micros());
        writeln!(stdout(), "{end:?}\t{hash:016x}\tdenied={denied}\t{cpu}")?;
    }
    Ok(writeln!(std::io::stderr(), "{}", launcher.describe().join("\n"))?)
}

//! The fork servers in use, one for each tool, environment, priority and set of limits.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::server::Server;
use super::suitability;
use crate::Run;

const IDLE_LIFETIME: Duration = Duration::from_secs(600);
/// Each may hold its own copy of LLVM's code.
const MAX_SERVERS: usize = 12;
const MAX_NOTES: usize = 100;

pub(super) struct Servers {
    idle_lifetime: Duration,
    /// The most recently used comes last.
    servers: Mutex<Vec<Arc<Server>>>,
    /// How each tool is started while it has no server.
    notes: Mutex<BTreeMap<PathBuf, Option<&'static str>>>,
}

impl Default for Servers {
    fn default() -> Self {
        Self { idle_lifetime: IDLE_LIFETIME, servers: Mutex::default(), notes: Mutex::default() }
    }
}

impl Servers {
    /// The server for this run, which may still be starting or have been refused.
    pub fn find(&self, run: &Run) -> Option<Arc<Server>> {
        let objection = suitability::objection(run);
        self.note(&run.program.executable, objection);
        if objection.is_some() {
            return None;
        }
        let mut servers = self.servers.lock();
        servers.retain(|server| !server.needs_replacing() && !is_superseded(server, run));
        // Initialisers may have read the environment, so a server is good only for its own.
        let found = servers.iter().position(|server| {
            server.program.executable == run.program.executable
                && server.env == run.env
                && server.idle_priority == run.idle_priority
                && server.ulimits == run.ulimits
                && server.instrumentation.as_ref().map(Arc::as_ptr)
                    == run.instrumentation.map(Arc::as_ptr)
        });
        let server = match found {
            Some(index) => servers.remove(index),
            // A tool's initialisers run unconfined, so it must load only the libraries that were seen.
            None if run.confine.is_some() && !run.program.is_search_unchanged() => return None,
            None => Server::start(run, self.idle_lifetime).ok()?,
        };
        if servers.len() == MAX_SERVERS {
            servers.remove(0);
        }
        servers.push(server.clone());
        Some(server)
    }

    fn note(&self, executable: &Path, objection: Option<&'static str>) {
        let mut notes = self.notes.lock();
        if let Some(note) = notes.get_mut(executable) {
            *note = note.and(objection);
            return;
        }
        if notes.len() == MAX_NOTES {
            notes.pop_first();
        }
        notes.insert(executable.to_owned(), objection);
    }

    pub fn describe(&self) -> Vec<String> {
        let servers = self.servers.lock().clone();
        let describe = |(executable, objection): (&PathBuf, &Option<&str>)| {
            let own = || servers.iter().filter(|server| server.program.executable == *executable);
            let live: Vec<_> = own()
                .map(|server| server.activity())
                .filter(|activity| !activity.has_ended)
                .filter_map(|it| Some(format!("process {}, runs: {}", it.pid?, it.runs)))
                .collect();
            let way = match own().find_map(|server| server.refusal()).or(*objection) {
                _ if !live.is_empty() => format!("fork server ({})", live.join("; ")),
                Some(reason) => format!("plain spawn ({reason})"),
                None => "fork server (starts with the next run)".to_owned(),
            };
            format!("{}: {way}", executable.display())
        };
        self.notes.lock().iter().map(describe).collect()
    }
}

/// Rewriting a library, even with the same bytes, undoes the server's relocations.
fn is_superseded(server: &Server, run: &Run) -> bool {
    // Another library path gives the same executable other files.
    server.program.executable == run.program.executable
        && server.env == run.env
        && !server.program.has_same_files(run.program)
}

#[cfg(test)]
mod tests {
    use rustix::process::test_kill_process;

    use super::*;
    use crate::platform::Launcher;
    use crate::{Cancel, Limits};

    #[test]
    fn an_idle_server_exits_but_not_under_a_run() {
        let servers = Servers { idle_lifetime: Duration::from_millis(200), ..Servers::default() };
        let launcher = Launcher { servers };
        let program = mirctl_probe::Program::inspect("/bin/sh".as_ref(), None).unwrap();
        let argv = ["sh".into(), "-c".into(), "/bin/sleep 0.4; printf $PPID".into()];
        let limits = Limits { time: Duration::MAX, output_bytes: 100, memory_bytes: None };
        let run = Run { forkable: true, ..Run::new(&program, &argv, Path::new("/"), limits) };
        let parent = || {
            let finished = launcher.run(&run, &Cancel::new().unwrap()).unwrap();
            String::from_utf8(finished.stdout).unwrap().parse::<i32>().unwrap()
        };
        let first = parent();
        assert_ne!(first as u32, std::process::id());
        while test_kill_process(rustix::process::Pid::from_raw(first).unwrap()).is_ok() {
            std::thread::sleep(Duration::from_millis(5));
        }
        assert!(![first, std::process::id() as i32].contains(&parent()));
    }
}

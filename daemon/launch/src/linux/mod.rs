//! Linux with glibc: a fork server where one works, plain spawn elsewhere, either one confined.

mod channel;
mod confine;
mod forked;
mod idle;
mod leash;
pub mod machine;
mod plain;
mod server;
mod servers;
mod spawn;
mod suitability;
mod tool;

use std::io;

pub(crate) use confine::support as confinement_support;
use servers::Servers;

use crate::{Cancel, End, Finished, Run};

#[derive(Default)]
pub(crate) struct Launcher {
    servers: Servers,
}

impl Launcher {
    pub fn run(&self, run: &Run, cancel: &Cancel) -> io::Result<Finished> {
        if let Some(server) = self.servers.find(run)
            && let Some(outcome) = forked::run(&server, run, cancel)?
        {
            // A crash may be the server's doing, and its stack trace would show the hook.
            if outcome.stopped || !matches!(outcome.finished.end, End::Signalled(_)) {
                return Ok(outcome.finished);
            }
        }
        plain::run(run, cancel)
    }

    pub fn describe(&self) -> Vec<String> {
        self.servers.describe()
    }
}

//! Linux with glibc: a fork server where one works, plain spawn elsewhere, either one monitored.

mod channel;
mod forked;
mod idle;
mod kill_switch;
pub mod machine;
mod monitor;
mod plain;
mod running;
mod server;
mod servers;
mod spawn;
mod suitability;

use std::io;

pub(crate) use monitor::{confinement_support, observation_support};
use servers::Servers;

use crate::{Cancel, End, Event, Finished, Run};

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
            run.observer.inspect(|observer| observer(Event::Escape("crashed, and was repeated")));
        }
        plain::run(run, cancel)
    }

    pub fn describe(&self) -> Vec<String> {
        self.servers.describe()
    }
}

//! Linux with glibc: a fork server where one works, plain spawn elsewhere, either one monitored.

mod channel;
mod flags;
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

use flags::Flags;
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
            && let Ok(flags) = run.instrumentation.map(|it| Flags::new(it)).transpose()
            && let Some(outcome) = forked::run(&server, run, flags.as_ref(), cancel)?
        {
            // A crash may be the server's doing, and its stack trace would show the hook.
            let is_suspect = matches!(outcome.finished.end, End::Signalled(_))
                || flags.as_ref().is_some_and(Flags::is_spoiled);
            if outcome.stopped || !is_suspect {
                return Ok(Finished {
                    entered: flags.and_then(|it| it.read()),
                    ..outcome.finished
                });
            }
            run.observer.inspect(|observer| observer(Event::Escape("crashed, and was repeated")));
        }
        plain::run(run, cancel)
    }

    pub fn describe(&self) -> Vec<String> {
        self.servers.describe()
    }
}

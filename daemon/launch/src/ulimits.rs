//! The resource limits and umask that a shell passes on to the commands it starts.

use std::collections::BTreeMap;

use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit, umask};

/// By the names that `prlimit` gives them.
const RESOURCES: [(&str, Resource); 8] = [
    ("stack", Resource::Stack),
    ("as", Resource::As),
    ("data", Resource::Data),
    ("fsize", Resource::Fsize),
    ("cpu", Resource::Cpu),
    ("nofile", Resource::Nofile),
    ("nproc", Resource::Nproc),
    ("core", Resource::Core),
];
/// How many of the first `RESOURCES` can decide a compiler's result.
const DECISIVE: usize = 6;
/// The usual limit on open files. Shells differ widely above it, and no test needs more.
const ENOUGH_OPEN_FILES: u64 = 1024;
const UNLIMITED: u64 = u64::MAX;

/// The soft limits on stack, address space, data, file size, CPU time and open files, in that order.
pub type DecisiveLimits = [u64; DECISIVE];

/// A process's soft resource limits and umask.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ulimits {
    soft: [u64; RESOURCES.len()],
    pub umask: u32,
}

impl Ulimits {
    /// This process's own. Reading the umask changes it for a moment, so call this early.
    pub fn current() -> Ulimits {
        let mask = umask(Mode::from_raw_mode(0o077));
        umask(mask);
        let soft = RESOURCES.map(|(_, resource)| getrlimit(resource).current.unwrap_or(UNLIMITED));
        #[allow(clippy::useless_conversion, reason = "a mode is narrower on some systems")]
        Ulimits { soft, umask: mask.as_raw_mode().into() }
    }

    /// Each value by its name, for sending or storing.
    pub fn by_name(&self) -> BTreeMap<String, u64> {
        let limits = RESOURCES.iter().map(|(name, _)| *name).zip(self.soft);
        let all = limits.chain([("umask", self.umask.into())]);
        all.map(|(name, value)| (name.to_owned(), value)).collect()
    }

    /// These limits, with the named ones replaced.
    pub fn with(mut self, named: &BTreeMap<String, u64>) -> Ulimits {
        for ((name, _), soft) in RESOURCES.iter().zip(&mut self.soft) {
            *soft = named.get(*name).copied().unwrap_or(*soft);
        }
        self.umask = named.get("umask").map_or(self.umask, |mask| (mask & 0o777) as u32);
        self
    }

    /// The limits that a cached result depends on.
    pub fn decisive(&self) -> DecisiveLimits {
        let [stack, address_space, data, file_size, cpu, open_files, ..] = self.soft;
        [stack, address_space, data, file_size, cpu, open_files.min(ENOUGH_OPEN_FILES)]
    }

    /// The first limit that is above this process's hard limit, so that no tool can get it.
    pub fn out_of_reach(&self) -> Option<&'static str> {
        let mut limits = RESOURCES.iter().zip(self.soft);
        let found = limits.find(|((_, resource), soft)| {
            getrlimit(*resource).maximum.is_some_and(|hard| *soft > hard)
        });
        found.map(|((name, _), _)| *name)
    }

    /// Whether memory is limited. A fork server's heap reserves far more than it uses.
    #[cfg(full_linux)]
    pub(crate) fn limits_memory(&self) -> bool {
        let [_, address_space, data, ..] = self.soft;
        address_space != UNLIMITED || data != UNLIMITED
    }

    /// Gives them to this process, up to its hard limits. Safe to call between fork and exec.
    pub(crate) fn apply(&self) {
        for ((_, resource), soft) in RESOURCES.into_iter().zip(self.soft) {
            let maximum = getrlimit(resource).maximum;
            let current = (soft <= maximum.unwrap_or(UNLIMITED - 1)).then_some(soft).or(maximum);
            _ = setrlimit(resource, Rlimit { current, maximum });
        }
        umask(Mode::from_raw_mode(self.umask as _));
    }
}

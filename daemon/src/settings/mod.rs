//! What a caller's flags, environment and `mirctl.toml` say, and what the caller may run.

mod config;
mod policy;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub use config::{CONFIG_FILE, Config};
use mirctl_launch::Ulimits;
use mirctl_probe::LIBRARY_PATH;
pub use policy::Policy;
use serde::{Deserialize, Serialize};

/// Variables that can change what a tool prints. They join the keys of the tools that get them.
const KEYED_VARIABLES: [&str; 9] = [
    "ASAN_OPTIONS",
    "AS_SECURE_LOG_FILE",
    "FILECHECK_OPTS",
    "LLVM_OVERRIDE_PRODUCER",
    "LSAN_OPTIONS",
    "MSAN_OPTIONS",
    "SOURCE_DATE_EPOCH",
    "TSAN_OPTIONS",
    "UBSAN_OPTIONS",
];
/// Variables that only commands which are never cached get. Every tool gets a PATH.
const UNKEYED_VARIABLES: [&str; 6] = ["HOME", "LANG", "PATH", "TMPDIR", "USER", "VIRTUAL_ENV"];

/// The limits that the daemon started with, for callers that send none.
pub static FIRST_ULIMITS: LazyLock<Ulimits> = LazyLock::new(Ulimits::current);

/// Whether a variable of the caller's environment can reach a tool. The library path counts
/// in keys only through the libraries that it selects.
pub fn is_passed_to_tools(name: &str) -> bool {
    name == LIBRARY_PATH || KEYED_VARIABLES.contains(&name) || UNKEYED_VARIABLES.contains(&name)
}

pub type Environment = BTreeMap<String, String>;

/// Stored with each watch, so fields may be added but not renamed.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Settings {
    pub llvm_bin: Option<PathBuf>,
    pub tools: BTreeMap<String, PathBuf>,
    pub environment: Environment,
    pub jobs: Option<usize>,
    pub script_flags: Vec<String>,
    /// Arguments for the checkout's script, which mirctl does not read.
    pub script_args: Vec<String>,
    pub generator: Option<String>,
    /// Whether to regenerate only the tests that fail. `None` leaves that to `mirctl.toml`.
    pub failing: Option<bool>,
    pub force: bool,
    pub fix_prefixes: bool,
    pub convert: bool,
    pub fork_server: Option<bool>,
    pub reuse: Option<bool>,
    pub timeout_seconds: Option<u64>,
    /// Where the caller is, which chooses among a checkout's builds.
    pub working_folder: Option<PathBuf>,
    /// Where to copy what each test leaves at `%t`.
    pub keep_temporaries: Option<PathBuf>,
    /// The caller's resource limits and umask, by name.
    pub ulimits: BTreeMap<String, u64>,
    /// Holds tokens, which are never stored.
    #[serde(skip)]
    pub remote: RemoteSettings,
}

#[derive(Clone, Default)]
pub struct RemoteSettings {
    pub cache_url: Option<String>,
    pub cache_token: Option<String>,
    pub upload: bool,
    pub execution_url: Option<String>,
    pub execution_token: Option<String>,
    pub instance: Option<String>,
    pub platform: Vec<(String, String)>,
    pub ca_file: Option<PathBuf>,
}

impl Settings {
    /// What the generators are asked to do.
    pub fn plan_request(&self) -> mirctl_checks::PlanRequest<'_> {
        mirctl_checks::PlanRequest {
            flags: &self.script_flags,
            generator: self.generator.as_deref(),
            fix_prefixes: self.fix_prefixes,
            convert: self.convert,
        }
    }

    pub fn keyed_environment(&self) -> Environment {
        let keyed =
            self.environment.iter().filter(|(name, _)| KEYED_VARIABLES.contains(&name.as_str()));
        keyed.map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    /// Whether each of these variables is the caller's own, with the caller's value.
    pub fn has_all(&self, variables: &Environment) -> bool {
        variables.iter().all(|(name, value)| self.environment.get(name) == Some(value))
    }

    /// A test's path from the caller's folder, or from the root if it is not in there.
    pub fn relative_path<'a>(&self, test: &'a Path) -> &'a Path {
        let bases = self.working_folder.as_deref().into_iter().chain([Path::new("/")]);
        bases.filter_map(|base| test.strip_prefix(base).ok()).next().unwrap_or(test)
    }

    pub fn ulimits(&self) -> Ulimits {
        FIRST_ULIMITS.with(&self.ulimits)
    }

    pub fn library_path(&self) -> Option<&str> {
        self.environment.get(LIBRARY_PATH).map(String::as_str)
    }
}

/// The absolute folders of PATH. A relative one would follow the daemon's folder.
pub fn search_path(environment: &Environment) -> impl Iterator<Item = PathBuf> {
    let folders = environment.get("PATH").into_iter().flat_map(std::env::split_paths);
    folders.filter(|folder| folder.is_absolute())
}

/// The first executable file of this name in `folders`.
pub fn find_program(name: &str, folders: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    which::which_in(name, std::env::join_paths(folders).ok(), "/").ok()
}

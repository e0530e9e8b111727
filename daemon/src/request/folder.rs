//! Everything that applies to the tests of one folder.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use blake3::Hash;
use mirctl_runline::{Features, LocalConfig, Truth};

use super::config::Config;
use super::settings::{Environment, Settings};
use crate::exec::SharedCache;
use crate::key::Key;
use crate::toolchain::Toolchain;

const DEFAULT_TIMEOUT_SECONDS: u64 = 30 * 60;
/// The feature by which `mirctl.toml` says that a `lit.local.cfg`'s own rules let its tests run.
pub const LOCAL_RULES_FEATURE: &str = "lit-local-cfg";

pub struct Folder {
    pub toolchain: Arc<Toolchain>,
    pub features: Features,
    pub substitutions: Vec<(String, String)>,
    /// What every command starts with.
    pub environment: Environment,
    pub fork_server: bool,
    pub timeout: Duration,
    pub shared_cache: Option<Arc<SharedCache>>,
    /// A back end that a `lit.local.cfg` asks for and the build lacks.
    pub missing_target: Option<String>,
    /// A `lit.local.cfg` with rules that only Python could follow.
    pub unread_rules: Option<PathBuf>,
    /// Covers everything but the test itself that a verdict on it rests on.
    pub context: Hash,
}

impl Folder {
    pub fn new(
        local_configs: &[PathBuf],
        build: &str,
        settings: &Settings,
        config: &Config,
        toolchain: Arc<Toolchain>,
        shared_cache: Option<Arc<SharedCache>>,
    ) -> Folder {
        let mut features = toolchain.build.features.clone();
        for (name, &present) in &config.features {
            features.set(name, present);
        }
        let has = |feature: &str| features.evaluate(feature) == Ok(Truth::Known(true));
        let (mut missing_target, mut unread_rules) = (None, None);
        for file in local_configs {
            let Ok(python) = crate::files::read(file) else { continue };
            let local = LocalConfig::parse(&String::from_utf8_lossy(&python.bytes));
            let lacked =
                |target: &String| !has(&format!("{}-registered-target", target.to_lowercase()));
            missing_target = missing_target.or(local.targets.into_iter().find(lacked));
            unread_rules = unread_rules
                .or((local.has_other_rules && !has(LOCAL_RULES_FEATURE)).then(|| file.clone()));
        }
        let mut environment = settings.keyed_environment();
        environment.extend(config.environment.clone());
        let pair = |key: Key, (name, value): (&String, &String)| key.text(name).text(value);
        let context = Key::new("context")
            .text(build)
            .hash(&toolchain.main.identity)
            .text(&toolchain.bin)
            .list(&settings.script_flags, Key::text)
            .list(&settings.generator, Key::text)
            .bytes([settings.force.into(), settings.fix_prefixes.into()])
            .list(&environment, pair)
            .list(&config.substitutions, pair)
            .list(&config.features, |key, (name, &present)| key.text(name).bytes([present.into()]))
            .list(&missing_target, Key::text)
            .list(&unread_rules, Key::text)
            .finish();
        Folder {
            toolchain,
            features,
            substitutions: config.substitutions.clone().into_iter().collect(),
            environment,
            fork_server: settings.fork_server.or(config.fork_server).unwrap_or(true),
            timeout: Duration::from_secs(
                settings
                    .timeout_seconds
                    .or(config.timeout)
                    .unwrap_or(DEFAULT_TIMEOUT_SECONDS)
                    .min(u32::MAX.into()),
            ),
            shared_cache,
            missing_target,
            unread_rules,
            context,
        }
    }
}

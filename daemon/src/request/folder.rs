//! Everything that applies to the tests of one folder.

use std::path::PathBuf;
use std::sync::Arc;

use blake3::Hash;
use mirctl_runline::{Features, LocalConfig, Truth};

use crate::key::Key;
use crate::run::Context;
use crate::settings::{Config, Environment};

/// The feature by which `mirctl.toml` says that a `lit.local.cfg`'s own rules let its tests run.
pub const LOCAL_RULES_FEATURE: &str = "lit-local-cfg";

pub struct Folder {
    pub context: Arc<Context>,
    pub features: Features,
    pub substitutions: Vec<(String, String)>,
    /// What every command starts with.
    pub environment: Environment,
    /// A back end that a `lit.local.cfg` asks for and the build lacks.
    pub missing_target: Option<String>,
    /// A `lit.local.cfg` with rules that only Python could follow.
    pub unread_rules: Option<PathBuf>,
    /// Covers all the settings that a verdict on one of its tests rests on.
    pub digest: Hash,
}

impl Folder {
    /// `build` identifies this build of mirctl.
    pub fn new(
        local_configs: &[PathBuf],
        build: &str,
        config: &Config,
        context: Arc<Context>,
    ) -> Folder {
        let Context { toolchain, settings, ulimits, .. } = &*context;
        let mut features = toolchain.build.features.clone();
        for (name, &present) in &config.features {
            features.set(name, present);
        }
        let is = |truth, feature: &str| features.evaluate(feature) == Ok(Truth::Known(truth));
        let (mut missing_target, mut unread_rules) = (None, None);
        for file in local_configs {
            let Ok(python) = crate::files::read(file) else { continue };
            let local = LocalConfig::parse(&String::from_utf8_lossy(&python.bytes));
            let target_is = |truth, target: &str| {
                is(truth, &format!("{}-registered-target", target.to_lowercase()))
            };
            let is_unread =
                local.has_other_rules || !local.targets.iter().all(|it| target_is(true, it));
            missing_target =
                missing_target.or(local.targets.into_iter().find(|it| target_is(false, it)));
            unread_rules = unread_rules
                .or((is_unread && !is(true, LOCAL_RULES_FEATURE)).then(|| file.clone()));
        }
        let mut environment = settings.keyed_environment();
        environment.extend(config.environment.clone());
        let pair = |key: Key, (name, value): (&String, &String)| key.text(name).text(value);
        let digest = Key::new("folder settings")
            .text(build)
            .hash(&toolchain.main.identity)
            .text(&toolchain.finder.bin)
            .list(ulimits.decisive().into_iter().chain([ulimits.umask.into()]), |key, it| {
                key.bytes(it.to_le_bytes())
            })
            .list(&settings.script_flags, Key::text)
            .list(&settings.generator, Key::text)
            .bytes([settings.force.into(), settings.fix_prefixes.into(), settings.convert.into()])
            .list(&environment, pair)
            .list(&config.substitutions, pair)
            .list(&config.features, |key, (name, &present)| key.text(name).bytes([present.into()]))
            .list(&missing_target, Key::text)
            .list(&unread_rules, Key::text)
            .finish();
        Folder {
            features,
            substitutions: config.substitutions.clone().into_iter().collect(),
            environment,
            missing_target,
            unread_rules,
            digest,
            context,
        }
    }
}

//! Everything that applies to the tests of one folder.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use blake3::Hash;
use mirctl_runline::{Features, LocalConfig, Pattern, Substitutions, Truth};

use super::neighbours::Neighbours;
use crate::files::walk;
use crate::key::Key;
use crate::lit_config::LitConfig;
use crate::run::{Context, Style};
use crate::script::Scripts;
use crate::settings::{Config, Environment};
use crate::toolchain::substituted_tools;

/// The feature by which `mirctl.toml` says that a `lit.local.cfg`'s own rules let its tests run.
const LOCAL_RULES_FEATURE: &str = "lit-local-cfg";
/// The tools get these from the caller and the build.
const NOT_FROM_LIT: [&str; 2] = ["PATH", mirctl_probe::LIBRARY_PATH];

/// What LLVM's lit configuration makes of tools' names, for where it cannot be asked.
static USUAL_PATTERNS: LazyLock<Vec<Pattern>> =
    LazyLock::new(|| substituted_tools().map(Pattern::for_tool).collect());

pub struct Folder {
    pub context: Arc<Context>,
    pub features: Features,
    /// For generating checks: `mirctl.toml`'s first, and then the lit configuration's `%name`s.
    pub substitutions: Vec<(String, String)>,
    /// How many of those are `mirctl.toml`'s.
    own_substitutions: usize,
    /// What every command starts with, to generate checks and to run a test.
    environments: [Environment; 2],
    /// What the folder's configuration asks for and the build lacks.
    pub unmet: Option<String>,
    /// Why mirctl cannot run the folder's tests as lit would.
    pub obstacle: Option<String>,
    /// What the checkout's own lit says of the folder, if it could be asked.
    pub lit: Option<Arc<LitConfig>>,
    /// Those of its checkout, if it is in one.
    pub scripts: Option<Arc<Scripts>>,
    pub neighbours: Neighbours,
    /// Its `mirctl.toml` says to regenerate only the tests that fail.
    pub only_failing: bool,
    /// Covers all the settings that a verdict on one of its tests rests on.
    pub digest: Hash,
}

impl Folder {
    /// `build` identifies this build of mirctl. Without lit's own answer, the `lit.local.cfg` files
    /// are read as far as that can be done without Python.
    pub fn new(
        local_configs: &[PathBuf],
        lit: Option<(Arc<LitConfig>, Hash)>,
        build: &str,
        config: &Config,
        context: Arc<Context>,
        scripts: Option<Arc<Scripts>>,
    ) -> Folder {
        let Context { toolchain, settings, ulimits, .. } = &*context;
        let (lit, lit_digest) = lit.unzip();
        let mut features = match &lit {
            Some(lit) => Features::exactly(&lit.features),
            None => toolchain.build.features.clone(),
        };
        for (name, &present) in &config.features {
            features.set(name, present);
        }
        let (unmet, obstacle) = match &lit {
            Some(lit) => (
                lit.unsupported.then(|| "its folder's lit configuration".to_owned()),
                lit.obstacle
                    .as_ref()
                    .map(|it| format!("its lit configuration {it}; run it with lit")),
            ),
            None => read_local_configs(local_configs, &features),
        };
        let obstacle = obstacle.filter(|_| config.features.get(LOCAL_RULES_FEATURE) != Some(&true));

        let from_lit = lit.iter().flat_map(|lit| lit.environment.clone());
        let from_lit = from_lit.filter(|(name, _)| !NOT_FROM_LIT.contains(&name.as_str()));
        let environments = [Environment::new(), from_lit.collect()].map(|more| {
            settings
                .keyed_environment()
                .into_iter()
                .chain(more)
                .chain(config.environment.clone())
                .collect()
        });
        let patterns = lit.iter().flat_map(|lit| &lit.substitutions);
        let substitutions = (config.substitutions.clone().into_iter())
            .chain(patterns.filter_map(Pattern::as_definition));

        let pair = |key: Key, (name, value): (&String, &String)| key.text(name).text(value);
        let digest = Key::new("folder settings")
            .text(build)
            .hash(&toolchain.build.digest)
            .text(&toolchain.finder.bin)
            .list(ulimits.decisive().into_iter().chain([ulimits.umask.into()]), |key, it| {
                key.bytes(it.to_le_bytes())
            })
            .list(&settings.script_flags, Key::text)
            .list(&settings.script_args, Key::text)
            .list(&scripts, |key, scripts| key.hash(&scripts.digest))
            .list(&settings.generator, Key::text)
            .bytes([settings.force.into(), settings.fix_prefixes.into(), settings.convert.into()])
            .list(&environments[0], pair)
            .list(&config.substitutions, pair)
            .list(&config.features, |key, (name, &present)| key.text(name).bytes([present.into()]))
            .list(&lit_digest, Key::hash)
            .list(&unmet, Key::text)
            .list(&obstacle, Key::text)
            .finish();
        Folder {
            features,
            substitutions: toolchain.with_clang_substitutions(substitutions.collect()),
            scripts,
            own_substitutions: config.substitutions.len(),
            environments,
            unmet,
            obstacle,
            lit,
            neighbours: Neighbours::default(),
            only_failing: config.failing,
            digest,
            context,
        }
    }

    pub fn environment(&self, style: Style) -> &Environment {
        &self.environments[usize::from(style != Style::Script)]
    }

    /// The substitutions for running a test as lit does.
    pub fn lit_substitutions(&self) -> Substitutions<'_> {
        match &self.lit {
            Some(lit) => Substitutions {
                defined: &self.substitutions[..self.own_substitutions],
                patterns: &lit.substitutions,
                passes: lit.passes,
            },
            None => {
                Substitutions { defined: &self.substitutions, patterns: &USUAL_PATTERNS, passes: 1 }
            }
        }
    }

    /// Whether lit takes a file of this folder for a test, if it comes to it by `path` from a
    /// folder that was named.
    pub fn lit_runs(&self, path: &Path, is_generated: bool) -> bool {
        match &self.lit {
            Some(lit) => lit.has_test_suffix(path) && !path.iter().any(|name| lit.excludes(name)),
            None => is_generated || walk::has_test_extension(path),
        }
    }
}

/// A back end that the files ask for and the build lacks, and a file that only Python could follow.
fn read_local_configs(files: &[PathBuf], features: &Features) -> (Option<String>, Option<String>) {
    let target_is = |truth, target: &str| {
        let feature = format!("{}-registered-target", target.to_lowercase());
        features.evaluate(&feature) == Ok(Truth::Known(truth))
    };
    let (mut unmet, mut unread) = (None, None);
    for file in files {
        let Ok(python) = crate::files::read(file) else { continue };
        let local = LocalConfig::parse(&String::from_utf8_lossy(&python.bytes));
        if local.has_other_rules || !local.targets.iter().all(|it| target_is(true, it)) {
            unread.get_or_insert(file.display());
        }
        unmet = unmet.or(local.targets.into_iter().find(|it| target_is(false, it)));
    }
    let advice = format!(
        "if they let it run here, set `{LOCAL_RULES_FEATURE} = true` under [features] in mirctl.toml"
    );
    (
        unmet.map(|target| format!("its folder's need for the {target} target")),
        unread.map(|file| format!("{file} has rules that only lit can follow; {advice}")),
    )
}

//! Each folder's configuration as the checkout's own lit works it out.
//!
//! Only a command runs the configuration. Its answer is kept, for watches and editors too, until
//! something that it touched changes.

mod query;
mod suite;

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use blake3::Hash;
use mirctl_runline::Pattern;
use serde::Deserialize;
pub use suite::{LOCAL_CONFIG, SUITE_CONFIG, Suite};

use crate::settings::Environment;

const MAX_REMEMBERED: usize = 1_000;

/// What lit says of one folder.
#[derive(Deserialize)]
pub struct LitConfig {
    suffixes: Vec<String>,
    excludes: Vec<String>,
    pub features: Vec<String>,
    #[serde(deserialize_with = "patterns")]
    pub substitutions: Vec<Pattern>,
    /// How often the substitutions are applied, if they keep changing a line.
    pub passes: usize,
    /// The variables that the configuration sets.
    pub environment: Environment,
    pub unsupported: bool,
    /// What keeps mirctl's shell from running the folder's tests, as in "turns pipefail off".
    pub obstacle: Option<String>,
}

fn patterns<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Vec<Pattern>, D::Error> {
    let pairs = Vec::<(String, String)>::deserialize(input)?;
    Ok(pairs.into_iter().map(|(source, replacement)| Pattern::new(source, replacement)).collect())
}

impl LitConfig {
    pub fn has_test_suffix(&self, path: &Path) -> bool {
        let suffix = path.extension().and_then(OsStr::to_str);
        self.suffixes
            .iter()
            .any(|known| known.strip_prefix('.').is_some_and(|it| Some(it) == suffix))
    }

    pub fn excludes(&self, name: &OsStr) -> bool {
        self.excludes.iter().any(|excluded| name == excluded.as_str())
    }
}

/// Parsed configurations by their digests, kept because each compiles its patterns on first use.
pub struct LitConfigs(quick_cache::sync::Cache<Hash, Arc<LitConfig>>);

impl Default for LitConfigs {
    fn default() -> LitConfigs {
        LitConfigs(quick_cache::sync::Cache::new(MAX_REMEMBERED))
    }
}

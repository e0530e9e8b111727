//! `mirctl.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use serde::Deserialize;

use super::Environment;
use crate::files;

pub const CONFIG_FILE: &str = "mirctl.toml";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    pub llvm_bin: Option<PathBuf>,
    pub failing: bool,
    pub fork_server: Option<bool>,
    pub reuse: Option<bool>,
    pub timeout: Option<u64>,
    pub remote: Option<String>,
    pub remote_instance: Option<String>,
    pub substitutions: BTreeMap<String, String>,
    pub features: BTreeMap<String, bool>,
    pub environment: Environment,
}

impl Config {
    pub fn load(path: &Path) -> anyhow::Result<Config> {
        let name = path.display();
        let bytes = files::read(path).with_context(|| format!("{name}: cannot read it"))?.bytes;
        let text = str::from_utf8(&bytes)
            .map_err(|_| anyhow!("{name}: this is not UTF-8; save it as UTF-8"))?;
        let mut config: Config = toml::from_str(text).map_err(|error| {
            let before = &bytes[..error.span().map_or(0, |span| span.start)];
            anyhow!(
                "{name}:{}: {}",
                memchr::memchr_iter(b'\n', before).count() + 1,
                error.message()
            )
        })?;
        for key in config.substitutions.keys() {
            ensure!(
                key.len() > 1 && key.starts_with('%'),
                "{name}: write the substitution `{key}` as \"%{key}\""
            );
        }
        ensure!(config.timeout != Some(0), "{name}: `timeout` is in seconds; make it 1 or more");
        config.llvm_bin = config.llvm_bin.map(|bin| path.with_file_name("").join(bin));
        Ok(config)
    }
}

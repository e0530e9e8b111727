//! One test suite of one build: finds its site configuration, and looks its folders' answers up.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{anyhow, bail};
use blake3::Hash;
use mirctl_store::Table;
use serde::{Deserialize, Serialize};

use super::{LitConfig, LitConfigs, query};
use crate::files::{self, walk};
use crate::key::Key;
use crate::run::{Context, Input, Scope};
use crate::settings::Policy;

pub const SUITE_CONFIG: &str = "lit.cfg.py";
pub const LOCAL_CONFIG: &str = "lit.local.cfg";
/// Each suite's folder in a checkout, and its site configuration in a build.
const SUITES: [(&str, &str); 2] =
    [("llvm/test", "test/lit.site.cfg.py"), ("clang/test", "tools/clang/test/lit.site.cfg.py")];

/// A suite as one request sees it.
pub struct Suite {
    root: PathBuf,
    lit: PathBuf,
    site_config: PathBuf,
    context: Arc<Context>,
    /// Whether each list of inputs that has been looked at holds, by its digest.
    checked: HashMap<Hash, bool>,
    has_asked: bool,
}

/// What is stored for one chain of `lit.local.cfg` files. Many share each of the two values.
#[derive(Deserialize, Serialize)]
struct Entry {
    /// The digest of the configuration, or why lit gave none.
    config: Result<Hash, String>,
    inputs: Hash,
}

impl Suite {
    /// `root` has a `lit.cfg.py`. `None` unless the build has a site configuration for it.
    pub fn open(root: &Path, context: &Arc<Context>) -> Option<Suite> {
        let (_, site_config) = SUITES.iter().find(|(folder, _)| root.ends_with(folder))?;
        let site_config = context.toolchain.finder.bin.parent()?.join(site_config);
        site_config.is_file().then_some(Suite {
            lit: root.ancestors().nth(2)?.join("llvm/utils/lit"),
            root: root.to_owned(),
            site_config,
            context: context.clone(),
            checked: HashMap::new(),
            has_asked: false,
        })
    }

    /// The configuration, and its digest, of a folder with these `lit.local.cfg` files, outermost
    /// first. Blocks.
    pub fn config(
        &mut self,
        chain: &[PathBuf],
        policy: Policy,
        parsed: &LitConfigs,
    ) -> anyhow::Result<(Arc<LitConfig>, Hash)> {
        if let Some(found) = self.look_up(chain, parsed) {
            return found;
        }
        if policy.confines() {
            bail!(
                "only a command runs it, and none has since it changed; run `mirctl check` on these tests"
            );
        }
        // Starting lit takes as long as hundreds of folders do, so a second miss asks about all.
        let mut chains = vec![chain.to_vec()];
        if std::mem::replace(&mut self.has_asked, true) {
            chains.extend(self.all_chains());
        }
        let entry = self.ask(&chains)?;
        self.load(entry, parsed).unwrap_or_else(|| Err(anyhow!("its answer could not be stored")))
    }

    fn key(&self, chain: &[PathBuf]) -> Hash {
        let Context { settings, host, .. } = &*self.context;
        let add_file = |key: Key, path: &PathBuf| {
            let digest =
                files::Stamp::of(path).and_then(|stamp| host.cache.digest(path, stamp).ok());
            key.text(path).list(&digest, Key::hash)
        };
        Key::new("lit configuration")
            .text(&self.site_config)
            .text(&self.root)
            .list(&settings.environment, |key, (name, value)| key.text(name).text(value))
            .list(chain, add_file)
            .finish()
    }

    fn look_up(
        &mut self,
        chain: &[PathBuf],
        parsed: &LitConfigs,
    ) -> Option<anyhow::Result<(Arc<LitConfig>, Hash)>> {
        let cache = &self.context.host.cache;
        let entry: Entry = cache.load(Table::Digests, &self.key(chain))?;
        let scope = Scope { context: &self.context, test_folder: &self.root, private: None };
        let holds = self.checked.entry(entry.inputs).or_insert_with(|| {
            let inputs = cache.load::<Vec<Input>>(Table::Texts, &entry.inputs);
            inputs.is_some_and(|inputs| inputs.iter().all(|input| scope.holds(input)))
        });
        holds.then_some(())?;
        self.load(entry, parsed)
    }

    fn load(
        &self,
        entry: Entry,
        parsed: &LitConfigs,
    ) -> Option<anyhow::Result<(Arc<LitConfig>, Hash)>> {
        let digest = match entry.config {
            Ok(digest) => digest,
            Err(why) => return Some(Err(anyhow!(why))),
        };
        let parse = || {
            let json: String = self.context.host.cache.load(Table::Texts, &digest).ok_or(())?;
            serde_json::from_str(&json).map_err(drop)
        };
        Some(Ok((parsed.0.get_or_insert_with(&digest, parse).ok()?, digest)))
    }

    /// Stores an entry for each chain, and gives the first one's.
    fn ask(&mut self, chains: &[Vec<PathBuf>]) -> anyhow::Result<Entry> {
        let keys: Vec<_> = chains.iter().map(|chain| self.key(chain)).collect();
        let (answer, inputs) = query::ask(&self.context, &self.lit, &self.site_config, chains)?;
        let cache = &self.context.host.cache;
        let inputs_digest = Key::new("lit inputs").bytes(postcard::to_stdvec(&inputs)?).finish();
        cache.save(Table::Texts, &inputs_digest, &inputs);
        self.checked.insert(inputs_digest, true);
        let configs = answer.iter().flat_map(|answer| &answer.configs).map(|json| {
            let digest = Key::new("lit answer").bytes(json).finish();
            cache.save(Table::Texts, &digest, json);
            digest
        });
        let digests: Vec<_> = configs.collect();
        let entry = |index: usize| {
            let folder = answer.as_ref().and_then(|answer| answer.folders[index].as_ref());
            Entry {
                config: folder.map(|&at| digests[at]).map_err(String::clone),
                inputs: inputs_digest,
            }
        };
        for (index, (key, chain)) in keys.iter().zip(chains).enumerate() {
            // A file that was edited meanwhile may have been read in either state.
            if *key == self.key(chain) {
                cache.save(Table::Digests, key, &entry(index));
            }
        }
        Ok(entry(0))
    }

    /// The chain of every folder of the suite that has a `lit.local.cfg`, and the empty one.
    fn all_chains(&self) -> Vec<Vec<PathBuf>> {
        let locals = walk::files(&self.root).flatten().filter(|path| path.ends_with(LOCAL_CONFIG));
        let chain = |local: PathBuf| {
            let folders = local.ancestors().skip(1).take_while(|folder| *folder != self.root);
            let files =
                folders.map(|folder| folder.join(LOCAL_CONFIG)).filter(|file| file.is_file());
            let mut chain: Vec<_> = files.collect();
            chain.reverse();
            chain
        };
        locals.map(chain).chain([Vec::new()]).collect()
    }
}

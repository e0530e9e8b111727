//! Finds the configuration files at or above a folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;

use crate::lit_config::{LOCAL_CONFIG, SUITE_CONFIG};
use crate::settings::CONFIG_FILE;
use crate::toolchain;

/// What decides a folder's tools.
#[derive(Clone, Default, Eq, Hash, PartialEq)]
pub struct Project {
    /// The nearest `mirctl.toml`.
    pub config: Option<PathBuf>,
    /// The top of the nearest LLVM checkout.
    pub checkout: Option<PathBuf>,
}

#[derive(Clone, Default, Eq, Hash, PartialEq)]
pub struct FolderConfigs {
    pub project: Project,
    /// The nearest `test` folder with a `lit.cfg.py`.
    pub suite: Option<PathBuf>,
    /// Those inside the suite, outermost first.
    pub local_configs: Vec<PathBuf>,
}

/// Looks at each folder once, however many folders lie under it.
#[derive(Default)]
pub struct ConfigFinder {
    /// With the folder's real path.
    seen: HashMap<PathBuf, (PathBuf, Arc<FolderConfigs>)>,
}

impl ConfigFinder {
    pub fn find(&mut self, folder: &Path) -> Arc<FolderConfigs> {
        self.visit(folder).1
    }

    /// A test's path from the top of its lit suite, if it is in one.
    pub fn path_in_suite(&mut self, test: &Path) -> Option<PathBuf> {
        let (folder, configs) = self.visit(test.parent()?);
        Some(folder.strip_prefix(configs.suite.as_ref()?).ok()?.join(test.file_name()?))
    }

    fn visit(&mut self, folder: &Path) -> (PathBuf, Arc<FolderConfigs>) {
        if let Some(seen) = self.seen.get(folder) {
            return seen.clone();
        }
        let is_indirect = folder.ends_with("..") || folder.is_symlink();
        let found = match (is_indirect.then(|| folder.canonicalize()), folder.parent()) {
            (Some(Ok(real)), _) => self.visit(&real),
            (_, Some(parent)) => {
                let (above, outer) = self.visit(parent);
                within(above.join(folder.file_name().unwrap_or_default()), outer)
            }
            (_, None) => within(folder.to_owned(), Arc::default()),
        };
        self.seen.insert(folder.to_owned(), found.clone());
        found
    }
}

/// Adds what `folder` itself holds to what lies above it.
fn within(folder: PathBuf, mut found: Arc<FolderConfigs>) -> (PathBuf, Arc<FolderConfigs>) {
    let file = |name| Some(folder.join(name)).filter(|path| path.is_file());
    if let Some(config) = file(CONFIG_FILE) {
        Arc::make_mut(&mut found).project.config = Some(config);
    }
    if toolchain::is_checkout(&folder) {
        Arc::make_mut(&mut found).project.checkout = Some(folder.clone());
    }
    if folder.ends_with("test") && file(SUITE_CONFIG).is_some() {
        let found = Arc::make_mut(&mut found);
        (found.suite, found.local_configs) = (Some(folder.clone()), Vec::new());
    }
    if let Some(local) = file(LOCAL_CONFIG) {
        Arc::make_mut(&mut found).local_configs.push(local);
    }
    (folder, found)
}

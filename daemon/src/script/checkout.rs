//! Finds a checkout's scripts, and identifies them by their content.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use blake3::Hash;

use super::{Interpreters, proven};
use crate::cache::Cache;
use crate::files::Stamp;
use crate::key::Key;

/// The package that the scripts share, in `llvm/utils`.
const PACKAGE: &str = "UpdateTestChecks";

/// The `update_*.py` scripts of one checkout and their package, as one request found them.
pub struct Scripts {
    pub(super) checkout: PathBuf,
    pub(super) files: BTreeMap<PathBuf, Hash>,
    pub(super) interpreters: Arc<Interpreters>,
    /// Covers all of `files`, and the driver that runs them.
    pub digest: Hash,
    has_proven_package: bool,
}

/// One script of a checkout.
pub struct Script<'a> {
    pub(super) scripts: &'a Scripts,
    pub path: PathBuf,
    /// As headers give it, such as `utils/update_llc_test_checks.py`.
    pub name: String,
}

impl Scripts {
    /// `build` identifies this build of mirctl. Blocks.
    pub fn of(
        checkout: &Path,
        cache: &Cache,
        build: &str,
        interpreters: &Arc<Interpreters>,
    ) -> Scripts {
        let python_files = |folder: PathBuf, start: &str| -> BTreeMap<PathBuf, Hash> {
            let entries = folder.read_dir().into_iter().flatten().flatten();
            let wanted = entries.filter(|entry| {
                entry.file_name().to_str().is_some_and(|it| it.starts_with(start) && is_python(it))
            });
            let identify = |path: PathBuf| {
                let digest = cache.digest(&path, Stamp::of(&path)?).ok()?;
                Some((path, digest))
            };
            wanted.filter_map(|entry| identify(entry.path())).collect()
        };
        let utils = checkout.join("llvm/utils");
        let mut files = python_files(utils.join(PACKAGE), "");
        let has_proven_package = proven::is_package(files.values());
        files.extend(python_files(utils, "update_"));
        let add = |key: Key, (path, digest): (&PathBuf, &Hash)| key.text(path).hash(digest);
        let digest = Key::new("scripts").text(build).list(&files, add).finish();
        Scripts {
            checkout: checkout.to_owned(),
            files,
            interpreters: interpreters.clone(),
            digest,
            has_proven_package,
        }
    }

    /// The script that a header means by `name`, which is a path from the `llvm` folder.
    pub fn named(&self, name: &str) -> Option<Script<'_>> {
        let stays_inside =
            Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        let path = self.checkout.join("llvm").join(name);
        let is_script = stays_inside && is_python(name);
        (is_script && (self.files.contains_key(&path) || path.is_file())).then(|| Script {
            scripts: self,
            path,
            name: name.to_owned(),
        })
    }
}

fn is_python(name: &str) -> bool {
    name.ends_with(".py") && !name.starts_with('.')
}

impl Script<'_> {
    /// Whether mirctl's generator is known to write what this script does.
    pub fn is_proven(&self) -> bool {
        let digest = self.scripts.files.get(&self.path);
        self.scripts.has_proven_package
            && digest.is_some_and(|it| proven::is_script(&self.name, it))
    }
}

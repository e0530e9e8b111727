//! Finds the folder of tools for a folder of tests.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::table::MAIN_TOOLS;
use crate::settings::{Config, Settings, find_program, search_path};

/// Where a checkout states its version, newest layout first.
const VERSION_FILES: [&str; 2] = ["cmake/Modules/LLVMVersion.cmake", "llvm/CMakeLists.txt"];

/// What chose the folder of tools.
#[derive(Clone, Copy, PartialEq)]
pub enum ChosenBy {
    /// A flag or variable of the user's.
    User,
    /// `mirctl.toml` or a build folder, which a stranger's branch could have put there.
    Checkout,
    Path {
        checkout_major: Option<u32>,
    },
}

pub struct Location {
    pub bin: PathBuf,
    pub chosen_by: ChosenBy,
}

pub fn locate(
    settings: &Settings,
    config: &Config,
    checkout: Option<&Path>,
) -> anyhow::Result<Location> {
    let beside_replaced =
        || settings.tools.values().find_map(|tool| Some(tool.parent()?.to_owned()));
    if let Some(bin) = settings.llvm_bin.clone().or_else(beside_replaced) {
        return Ok(Location { bin, chosen_by: ChosenBy::User });
    }
    if let Some(bin) = config.llvm_bin.clone() {
        return Ok(Location { bin, chosen_by: ChosenBy::Checkout });
    }
    let mut builds = checkout.map(builds).unwrap_or_default();
    let is_around_caller = |bin: &PathBuf| {
        let build = bin.parent().and_then(|build| build.canonicalize().ok());
        build.zip(settings.working_folder.as_ref()).is_some_and(|(build, it)| it.starts_with(build))
    };
    if builds.len() > 1 && builds.iter().any(is_around_caller) {
        builds.retain(is_around_caller);
    }
    match &builds[..] {
        [] => {}
        [bin] => return Ok(Location { bin: bin.clone(), chosen_by: ChosenBy::Checkout }),
        several => {
            let list: String = several.iter().map(|bin| format!("\n  {}", bin.display())).collect();
            bail!(
                "this checkout has several builds; choose one with --llvm-bin or in mirctl.toml:{list}"
            );
        }
    }
    let on_path = |name: &&str| find_program(name, search_path(&settings.environment));
    let main = MAIN_TOOLS.iter().find_map(on_path).context(
        "found no llc, in a build folder of this checkout or on PATH; name its folder with --llvm-bin",
    )?;
    // Distributions link only some tools into PATH. The rest are beside the link's target.
    let mut bin = main.canonicalize()?;
    bin.pop();
    Ok(Location {
        bin,
        chosen_by: ChosenBy::Path { checkout_major: checkout.and_then(major_version) },
    })
}

pub fn is_checkout(folder: &Path) -> bool {
    folder.join("llvm/test").is_dir()
        || VERSION_FILES.iter().any(|file| folder.join(file).is_file())
}

fn builds(checkout: &Path) -> Vec<PathBuf> {
    let mut bins: Vec<_> = [checkout, &checkout.join("llvm")]
        .iter()
        .flat_map(|parent| parent.read_dir().into_iter().flatten().flatten())
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"build"))
        .map(|entry| entry.path().join("bin"))
        .filter(|bin| bin.is_dir())
        .collect();
    bins.sort_by_cached_key(|bin| (bin.canonicalize().ok(), bin.clone()));
    bins.dedup_by_key(|bin| bin.canonicalize().ok());
    bins
}

fn major_version(checkout: &Path) -> Option<u32> {
    VERSION_FILES.iter().find_map(|file| {
        let cmake = std::fs::read_to_string(checkout.join(file)).ok()?;
        cmake.split_once("set(LLVM_VERSION_MAJOR")?.1.split_once(')')?.0.trim().parse().ok()
    })
}

//! The user's LLVM tools: where they are, what they are, and what they can do.

mod build;
mod identity;
mod kind;
mod locate;
mod registry;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
pub use build::{Build, HOST_CPU};
pub use identity::{Tool, Tools};
pub use kind::Kind;
pub use locate::{Location, Origin, is_checkout, locate};
use parking_lot::Mutex;
pub use registry::Registry;

use crate::engine::ATTEMPTS;
use crate::request::{Request, Settings, search_path};

/// The tools that can speak for a build, in order of preference.
const MAIN_TOOLS: [&str; 4] = ["llc", "opt", "llvm-mc", "llvm-mca"];

/// A folder of tools as one request found it.
pub struct Toolchain {
    pub bin: PathBuf,
    pub build: Build,
    /// The tool that `build` was read from.
    pub main: Arc<Tool>,
    settings: Arc<Settings>,
    /// Other folders may stand in for `bin`, which itself was found on PATH.
    is_from_path: bool,
    identified: Mutex<HashMap<String, Arc<Tool>>>,
}

impl Toolchain {
    pub fn open(request: &Request, location: &Location) -> anyhow::Result<Toolchain> {
        let (settings, bin) = (&request.settings, &location.bin);
        let replaced = MAIN_TOOLS.iter().find_map(|name| settings.tools.get(*name).cloned());
        let main = replaced
            .or_else(|| MAIN_TOOLS.iter().map(|name| bin.join(name)).find(|path| is_program(path)));
        let main = main.with_context(|| {
            format!(
                "there is no llc in {}; build it, or name the tools' folder with --llvm-bin",
                bin.display()
            )
        })?;
        let mut retries = 0..ATTEMPTS;
        let (main, build) = loop {
            let main = request.identify(&main, None)?;
            match Build::of(&request.engine, &main, settings) {
                Err(_) if !main.program.is_current() && retries.next().is_some() => {}
                build => break (main, build?),
            }
        };
        if let Origin::Path { checkout_major: Some(wanted) } = location.origin
            && build.major() != Some(wanted)
        {
            bail!(
                "{} is LLVM {}, but this checkout is LLVM {wanted}, so it would write wrong checks; \
                 build llc, or name the tools' folder with --llvm-bin",
                main.program.executable.display(),
                build.version
            );
        }
        let is_from_path = matches!(location.origin, Origin::Path { .. });
        Ok(Toolchain {
            bin: bin.clone(),
            build,
            main,
            settings: settings.clone(),
            is_from_path,
            identified: Mutex::default(),
        })
    }

    /// The program that a RUN line means by `name`.
    pub fn find(&self, name: &str) -> Option<PathBuf> {
        let kind = Kind::of(name);
        // A compiler from elsewhere would be of another version. FileCheck and filters need not match.
        let may_be_elsewhere = kind != Kind::Compiler || self.is_from_path;
        let own = [self.bin.clone(), self.bin.join("../libexec/llvm")]
            .into_iter()
            .filter(|_| kind != Kind::Filter);
        let folders =
            own.chain(search_path(&self.settings.environment).filter(|_| may_be_elsewhere));
        let replaced = self.settings.tools.get(name).cloned();
        replaced.or_else(|| folders.map(|folder| folder.join(name)).find(|path| is_program(path)))
    }

    /// The identified program, which stays the same for this request.
    pub fn tool(&self, request: &Request, name: &str) -> anyhow::Result<Arc<Tool>> {
        if let Some(tool) = self.identified.lock().get(name) {
            return Ok(tool.clone());
        }
        let path = self.find(name).with_context(|| match Kind::of(name) {
            Kind::Compiler => format!("there is no {name} in {}; build it", self.bin.display()),
            _ => {
                format!("`{name}` is not in {} or on PATH; build or install it", self.bin.display())
            }
        })?;
        let tool = request.identify(&path, None)?;
        Ok(self.identified.lock().entry(name.to_owned()).or_insert(tool).clone())
    }

    pub fn describe(&self) -> String {
        let folder = self.main.program.executable.parent().unwrap_or(&self.bin);
        format!("LLVM {} in {}", self.build.version, folder.display())
    }
}

fn is_program(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}

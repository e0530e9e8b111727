//! The user's LLVM tools: where they are, what they are, and what they can do.

mod build;
pub mod clang;
mod identity;
mod locate;
mod registry;
mod relink;
mod table;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, anyhow, bail};
pub use build::{Build, HOST_CPU};
pub use identity::{Tool, Tools};
pub use locate::{ChosenBy, Location, is_checkout, locate};
use parking_lot::Mutex;
pub use registry::Registry;
use table::MAIN_TOOLS;
pub use table::{Kind, ToolEntry, is_built_with_llvm, records_code, substituted_tools};
use tokio::task::block_in_place;

use crate::settings::{Policy, Settings, find_program, search_path};

/// A folder of tools as one request found it.
pub struct Toolchain {
    pub build: Build,
    /// The tool that `build` was read from.
    pub main: Arc<Tool>,
    pub finder: ToolFinder,
    /// By name. Each stays the same for this request, and so does the reason why there is none.
    identified: Mutex<HashMap<String, Arc<Identified>>>,
    clang_headers: OnceLock<PathBuf>,
    builds_back: BuildsBack,
}

/// Which of their earlier builds a toolchain's compilers stand for. 0 is the present one.
#[derive(Clone, Copy, Default)]
pub struct BuildsBack {
    pub llc: usize,
    pub others: usize,
}

type Identified = OnceLock<Result<Arc<Tool>, String>>;

/// Finds the programs that RUN lines name.
#[derive(Clone)]
pub struct ToolFinder {
    pub bin: PathBuf,
    tools: Arc<Tools>,
    settings: Arc<Settings>,
    policy: Policy,
    /// Other folders may stand in for `bin`, which itself was found on PATH.
    is_from_path: bool,
}

impl Toolchain {
    /// Blocks.
    pub fn open(
        tools: Arc<Tools>,
        location: &Location,
        settings: Arc<Settings>,
        policy: Policy,
    ) -> anyhow::Result<Toolchain> {
        let is_from_path = matches!(location.chosen_by, ChosenBy::Path { .. });
        let finder =
            ToolFinder { bin: location.bin.clone(), tools, settings, policy, is_from_path };
        let (main, build) = finder.patiently(MAIN_TOOLS[0], || finder.open_main())?;
        if let ChosenBy::Path { checkout_major: Some(wanted) } = location.chosen_by
            && build.major() != Some(wanted)
        {
            bail!(
                "{} is LLVM {}, but this checkout is LLVM {wanted}, so it would write wrong checks; \
                 build llc, or name the tools' folder with --llvm-bin",
                main.program.executable.display(),
                build.version
            );
        }
        Ok(Toolchain {
            build,
            main,
            finder,
            identified: Mutex::default(),
            clang_headers: OnceLock::new(),
            builds_back: BuildsBack::default(),
        })
    }

    /// The same folder as it was earlier, to look results up with. A tool that has had too few
    /// builds stays as it is. Use it only under [`Policy::LookUp`].
    pub fn earlier(&self, builds_back: BuildsBack) -> Toolchain {
        Toolchain {
            build: self.build.clone(),
            main: self.main.clone(),
            finder: self.finder.clone(),
            identified: Mutex::default(),
            clang_headers: self.clang_headers.clone(),
            builds_back,
        }
    }

    /// The identified program that a RUN line means by `name`, or why there is none.
    pub fn tool(&self, name: &str) -> Result<Arc<Tool>, String> {
        // A program that is named by its path may be the test's own, which comes and goes with it.
        if name.contains('/') {
            return block_in_place(|| self.finder.identify(name))
                .map_err(|error| format!("{error:#}"));
        }
        let known = self.identified.lock().get(name).cloned();
        let cell =
            known.unwrap_or_else(|| self.identified.lock().entry(name.into()).or_default().clone());
        let identify = || {
            let tool = self.finder.patiently(name, || self.finder.identify(name));
            let tool = tool.map_err(|error| format!("{error:#}"))?;
            let builds_back = match ToolEntry::of(name).kind {
                Kind::Compiler if name == "llc" => self.builds_back.llc,
                Kind::Compiler => self.builds_back.others,
                _ => 0,
            };
            Ok(tool.earlier_build(builds_back).map_or(tool, Arc::new))
        };
        cell.get().unwrap_or_else(|| block_in_place(|| cell.get_or_init(identify))).clone()
    }

    /// A tool that has been used and has since changed on disk.
    pub fn replaced_tool(&self) -> Option<PathBuf> {
        let identified = self.identified.lock();
        let mut used = identified.values().filter_map(|cell| cell.get()?.as_ref().ok());
        used.find(|tool| !tool.program.is_current()).map(|tool| tool.program.executable.clone())
    }

    pub fn describe(&self) -> String {
        let folder = self.main.program.executable.parent().unwrap_or(&self.finder.bin);
        format!("LLVM {} in {}", self.build.version, folder.display())
    }
}

impl ToolFinder {
    /// The path of the program that a RUN line means by `name`.
    pub fn find(&self, name: &str) -> Option<PathBuf> {
        let kind = ToolEntry::of(name).kind;
        // A compiler from elsewhere would be of another version. FileCheck and filters need not match.
        let may_be_elsewhere = kind != Kind::Compiler || self.is_from_path;
        let own = [self.bin.clone(), self.bin.join("../libexec/llvm")];
        let own = own.into_iter().filter(|_| kind != Kind::Filter);
        let others = search_path(&self.settings.environment).filter(|_| may_be_elsewhere);
        self.settings.tools.get(name).cloned().or_else(|| find_program(name, own.chain(others)))
    }

    fn identify(&self, name: &str) -> anyhow::Result<Arc<Tool>> {
        let bin = self.bin.display();
        let path = self.find(name).with_context(|| match ToolEntry::of(name).kind {
            Kind::Compiler => format!("there is no {name} in {bin}; build it"),
            _ => format!("`{name}` is not in {bin} or on PATH; build or install it"),
        })?;
        self.tools.identify(&path, &self.settings, self.policy)
    }

    /// The first tool that works and can describe the build, so that an `opt` test needs no `llc`.
    fn open_main(&self) -> anyhow::Result<(Arc<Tool>, Build)> {
        let replaced = MAIN_TOOLS.iter().filter_map(|name| self.settings.tools.get(*name).cloned());
        let own = MAIN_TOOLS.iter().filter_map(|name| find_program(name, [self.bin.clone()]));
        let mut first_error = None;
        for path in replaced.chain(own) {
            let opened = self.tools.identify(&path, &self.settings, self.policy).and_then(|tool| {
                Build::of(&self.tools, &tool, &self.settings).map(|build| (tool, build))
            });
            match opened {
                Ok(opened) => return Ok(opened),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        Err(first_error.unwrap_or_else(|| {
            let bin = self.bin.display();
            anyhow!("there is no llc in {bin}; build it, or name the tools' folder with --llvm-bin")
        }))
    }

    /// Lets a command wait out a link of the tool `name`. A watch hears of the new tool anyway.
    fn patiently<T>(&self, name: &str, open: impl Fn() -> anyhow::Result<T>) -> anyhow::Result<T> {
        let path = self.settings.tools.get(name).cloned().unwrap_or_else(|| self.bin.join(name));
        let is_known = self.tools.cache.has_seen_code(&path);
        if self.policy == Policy::Command && (is_known || is_built_with_llvm(name)) {
            relink::retry_during_link(&path, is_known, open)
        } else {
            open()
        }
    }
}

//! The compiler that `compare` measures the present one against.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{anyhow, ensure};
use blake3::Hash;

use crate::request::Request;
use crate::run::Context;
use crate::settings::{Policy, Settings};
use crate::toolchain::{BuildsBack, ChosenBy, Location, Toolchain};

/// Which compiler the user asked for.
pub enum Base {
    /// A folder of tools, or one `llc`.
    Named(PathBuf),
    /// The present `llc` as it was this many builds ago, of which only cached results are left.
    Earlier(usize),
}

/// The base's tools, for the tests of one toolchain.
pub struct BaseTools {
    /// Tried in order. Nothing tells whether `opt` was rebuilt together with an earlier `llc`.
    toolchains: Vec<Arc<Toolchain>>,
    pub policy: Policy,
    pub llc: Hash,
    pub description: String,
}

impl Base {
    /// Blocks.
    pub fn open(&self, request: &Request, present: &Toolchain) -> anyhow::Result<BaseTools> {
        let llc_of = |toolchain: &Toolchain| toolchain.tool("llc").map_err(|why| anyhow!(why));
        let present_llc = llc_of(present)?;
        let (toolchains, policy, description) = match *self {
            Base::Named(ref path) => {
                ensure!(path.exists(), "{}: no such file or folder", path.display());
                let mut settings = Settings::clone(&request.settings);
                let bin = if path.is_dir() {
                    settings.tools.clear();
                    path.clone()
                } else {
                    settings.tools.insert("llc".to_owned(), path.clone());
                    present.finder.bin.clone()
                };
                let (tools, location) =
                    (request.engine.tools.clone(), Location { bin, chosen_by: ChosenBy::User });
                let toolchain = Toolchain::open(tools, &location, settings.into(), request.policy)?;
                let description = format!("LLVM {} in {}", toolchain.build.version, path.display());
                (vec![Arc::new(toolchain)], request.policy, description)
            }
            Base::Earlier(llc) => {
                let (known, path) = (present_llc.earlier.len(), &present_llc.program.executable);
                ensure!(
                    known > 0,
                    "mirctl has seen no other build of {}; run `mirctl test` before you rebuild, \
                     or name another compiler with --base",
                    path.display()
                );
                ensure!(
                    llc <= known,
                    "mirctl has seen too few builds of {}; give --builds-ago a number up to {known}",
                    path.display()
                );
                let toolchains = [0, llc].map(|others| present.earlier(BuildsBack { llc, others }));
                let description = match llc {
                    1 => "the previous build".to_owned(),
                    _ => format!("the build from {llc} builds ago"),
                };
                (toolchains.map(Arc::new).into(), Policy::LookUp, description)
            }
        };
        Ok(BaseTools { llc: llc_of(&toolchains[0])?.identity, toolchains, policy, description })
    }
}

impl BaseTools {
    /// `present` with each of these toolchains in turn.
    pub fn contexts(&self, present: &Context) -> impl Iterator<Item = Arc<Context>> {
        let with = |tools: &Arc<Toolchain>| Context { toolchain: tools.clone(), ..present.clone() };
        self.toolchains.iter().map(with).map(Arc::new)
    }

    pub fn replaced_tool(&self) -> Option<PathBuf> {
        self.toolchains.iter().find_map(|toolchain| toolchain.replaced_tool())
    }
}

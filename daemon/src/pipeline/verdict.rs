//! The cached answer for one text of one test, so that an unchanged test is not even planned.

use std::path::Path;

use blake3::Hash;
use mirctl_checks::{Diagnostic, Stop};
use serde::{Deserialize, Serialize};

use super::{Purpose, Report, Status};
use crate::exec::{Dependency, Halt};
use crate::key::Key;
use crate::request::{Folder, Request};
use crate::toolchain::HOST_CPU;

#[derive(Deserialize, Serialize)]
pub struct Verdict {
    pub status: Status,
    pub diagnostics: Vec<Diagnostic>,
    /// As they were when the verdict was reached.
    pub compiled: u32,
    pub cached: u32,
    /// Identifies the old and the new text of a stale test. The store has the new one under it.
    pub change_id: Option<Hash>,
    pub dependencies: Vec<Dependency>,
    /// Running the test again could give another answer, so only `status` may repeat this one.
    pub is_volatile: bool,
}

/// What a stage of the pipeline concludes.
pub struct Finding {
    pub status: Status,
    pub diagnostics: Vec<Diagnostic>,
    pub new_text: Option<Vec<u8>>,
}

/// A way out of the pipeline before its end.
pub enum Early {
    Finding(Status, Diagnostic),
    Halt(Option<usize>, Halt),
}

impl From<Stop> for Early {
    fn from(stop: Stop) -> Early {
        match stop {
            Stop::Skipped(diagnostic) => Early::Finding(Status::Skipped, diagnostic),
            Stop::Refused(diagnostic) => diagnostic.into(),
        }
    }
}

impl From<Diagnostic> for Early {
    fn from(diagnostic: Diagnostic) -> Early {
        Early::Finding(Status::Refused, diagnostic)
    }
}

impl Early {
    pub fn skip(line: Option<usize>, message: String) -> Early {
        Early::Finding(Status::Skipped, Diagnostic::warning(line, message))
    }

    pub fn undefined(line: usize, name: &str) -> Early {
        let advice =
            format!("define it in mirctl.toml: `\"{name}\" = \"...\"` under [substitutions]");
        Early::skip(Some(line), format!("only a lit.cfg defines {name}; {advice}"))
    }

    pub fn undecided(line: Option<usize>, feature: &str) -> Early {
        let advice =
            format!("set it in mirctl.toml: `\"{feature}\" = true` or `false` under [features]");
        Early::skip(line, format!("only a lit.cfg decides the feature `{feature}`; {advice}"))
    }
}

impl Verdict {
    pub fn key(folder: &Folder, purpose: Purpose, path: &Path, digest: &Hash) -> Hash {
        Key::new("verdict")
            .hash(&folder.context)
            .bytes([purpose as u8])
            .text(path)
            .hash(digest)
            .finish()
    }

    /// Whether everything else that it rests on is as it was.
    pub fn holds(&self, request: &Request, folder: &Folder) -> bool {
        let tool = |name| folder.toolchain.tool(request, name).ok();
        self.dependencies.iter().all(|dependency| match dependency {
            Dependency::Tool { name, identity } => {
                tool(name).is_some_and(|tool| tool.identity == *identity)
            }
            Dependency::Plugin { host, path, identity } => request
                .identify(path, tool(host).as_deref())
                .is_ok_and(|plugin| plugin.identity == *identity),
            Dependency::File { path, digest: None } => path.symlink_metadata().is_err(),
            Dependency::File { path, digest: Some(digest) } => {
                request.engine.digest(path).is_ok_and(|now| now == *digest)
            }
            Dependency::HostCpu(cpu) => *cpu == *HOST_CPU,
        })
    }

    /// The report of the request that reached the verdict.
    pub fn first_report(&self, path: &Path) -> Report {
        Report {
            compiled: self.compiled,
            cached: self.cached,
            diagnostics: self.diagnostics.clone(),
            change_id: self.change_id,
            ..Report::new(path.to_owned(), self.status)
        }
    }

    /// The report of a request that found the verdict.
    pub fn cached_report(&self, path: &Path) -> Report {
        Report { compiled: 0, cached: self.compiled + self.cached, ..self.first_report(path) }
    }
}

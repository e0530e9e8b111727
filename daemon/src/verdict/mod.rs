//! The answers for whole tests: as reported, and as cached so that an unchanged test is not even planned.

mod memory;
mod report;

use std::path::Path;

use blake3::Hash;
pub use memory::Memory;
use mirctl_checks::Diagnostic;
pub use report::{Author, Report, Status};
use serde::{Deserialize, Serialize};

use crate::run::{Context, Input, Scope};

/// The answer for one text of one test, and what else it rests on.
#[derive(Deserialize, Serialize)]
pub struct Verdict {
    pub status: Status,
    pub author: Author,
    pub diagnostics: Vec<Diagnostic>,
    /// As they were when the verdict was reached.
    pub compiled: u32,
    pub cached: u32,
    /// Identifies the old and the new text of a stale test. The store has the new one under it.
    pub change_id: Option<Hash>,
    pub first_stale_line: Option<u32>,
    /// The store has FileCheck's dump under it.
    pub dump_id: Option<Hash>,
    pub new_text_passes: bool,
    pub is_unfinished: bool,
    pub inputs: Vec<Input>,
    /// A command must run the test again. Only a watch keeps such a verdict, for `status`: its
    /// runs are confined and observed, so the test was held, crashed or lacked a tool, or its
    /// refusal suggests a prefix that is named after its neighbours'.
    pub is_uncacheable: bool,
}

impl Verdict {
    /// Whether its inputs are as they were. Blocks.
    pub fn holds(&self, context: &Context, test: &Path) -> bool {
        let scope = Scope { context, test_folder: test.parent().unwrap_or(test), private: None };
        self.inputs.iter().all(|input| scope.holds(input))
    }

    /// The report of the request that reached the verdict.
    pub fn first_report(&self, path: &Path) -> Report {
        Report {
            author: self.author.clone(),
            compiled: self.compiled,
            cached: self.cached,
            diagnostics: self.diagnostics.clone(),
            change_id: self.change_id,
            first_stale_line: self.first_stale_line,
            lacks_dump: self.dump_id.is_some(),
            new_text_passes: self.new_text_passes,
            is_unfinished: self.is_unfinished,
            ..Report::new(path.to_owned(), self.status)
        }
    }
}

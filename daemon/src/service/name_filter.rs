//! lit's `--filter` and `--filter-out`.

use std::path::Path;

use anyhow::Context;
use mirctl_proto as proto;
use regex::bytes::{Regex, RegexBuilder};

use crate::request::Request;

/// Chooses tests by their names. As in lit, case does not matter.
pub struct NameFilter {
    wanted: Option<Regex>,
    unwanted: Option<Regex>,
}

impl NameFilter {
    pub fn of(message: &proto::ProcessRequest) -> anyhow::Result<NameFilter> {
        let compile = |flag: &str, pattern: &Option<String>| {
            let build = |pattern| RegexBuilder::new(pattern).case_insensitive(true).build();
            let regex = pattern.as_deref().map(build).transpose();
            regex.with_context(|| format!("{flag} needs a regular expression"))
        };
        Ok(NameFilter {
            wanted: compile("--filter", &message.filter)?,
            unwanted: compile("--filter-out", &message.filter_out)?,
        })
    }

    pub fn is_set(&self) -> bool {
        self.wanted.is_some() || self.unwanted.is_some()
    }

    /// Blocks.
    pub fn admits(&self, request: &Request, test: &Path) -> bool {
        if !self.is_set() {
            return true;
        }
        let name = request.name_of(test);
        let matches = |pattern: &Regex| pattern.is_match(name.as_os_str().as_encoded_bytes());
        self.wanted.as_ref().is_none_or(matches) && !self.unwanted.as_ref().is_some_and(matches)
    }
}

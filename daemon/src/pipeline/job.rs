//! One text of one test on its way through the pipeline, and the ways in which that ends.

use std::path::Path;

use bytes::Bytes;
use mirctl_checks::Diagnostic;
use mirctl_runline::CommandList;

use crate::request::Folder;
use crate::run::{RunError, Runner, Style, TestFile};
use crate::schedule::{Priority, Quota};
use crate::settings::{Policy, Settings};
use crate::shell::{PastedInput, Reproduction, Shell};
use crate::verdict::{Report, Status};

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Generate,
    Test,
    /// As `Test`, with the same verdict, but no RUN line starts until those above it have passed.
    /// That is less work for a test that fails.
    TestInOrder,
}

impl Purpose {
    pub fn failure(self) -> Status {
        match self {
            Purpose::Generate => Status::Refused,
            Purpose::Test | Purpose::TestInOrder => Status::Fail,
        }
    }

    /// The purpose that its verdicts and its history are kept under.
    pub fn as_stored(self) -> Purpose {
        if self == Purpose::TestInOrder { Purpose::Test } else { self }
    }
}

/// A test's text, and what is to be done with it.
#[derive(Clone, Copy)]
pub struct TestText<'a> {
    pub path: &'a Path,
    pub bytes: &'a Bytes,
    /// Otherwise the text is an editor's, or not yet written.
    pub is_on_disk: bool,
    /// The user asked for this very test, and not for its folder.
    pub is_named: bool,
    pub purpose: Purpose,
}

impl TestText<'_> {
    pub fn report(&self, status: Status, diagnostics: Vec<Diagnostic>) -> Report {
        Report { diagnostics, ..Report::new(self.path.to_owned(), status) }
    }
}

/// Where and how one test's commands are run.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub folder: &'a Folder,
    pub policy: Policy,
    pub priority: Priority,
}

impl<'a> Job<'a> {
    pub fn shell(self, test: &'a TestFile, style: Style) -> Shell<'a> {
        Shell::new(self.runner(), test, style, self.folder.environment(style).clone())
    }

    pub fn runner(self) -> Runner<'a> {
        let Job { folder, policy, priority } = self;
        Runner { context: &folder.context, policy, priority }
    }

    /// A command for the user that does what `lines` did. It starts on a line of its own.
    pub fn reproduction(
        self,
        test: &TestFile,
        lines: Vec<&CommandList>,
        input: PastedInput,
    ) -> String {
        let (context, environment) = (&self.folder.context, self.folder.environment(Style::Script));
        Reproduction { lines, input, test, context, environment }.command()
    }

    pub fn settings(self) -> &'a Settings {
        &self.folder.context.settings
    }

    pub fn quota(self) -> &'a Quota {
        &self.folder.context.quota
    }
}

/// A way out of the pipeline before its end.
pub enum EarlyExit {
    /// This is the answer for the test. `Skipped` with an error means that mirctl could not do
    /// what was asked, and with a warning that there was nothing to do.
    Answer(Status, Diagnostic),
    /// A command of the RUN line at this line could not be carried through.
    Error(Option<usize>, RunError),
}

impl From<Diagnostic> for EarlyExit {
    fn from(diagnostic: Diagnostic) -> EarlyExit {
        EarlyExit::Answer(Status::Refused, diagnostic)
    }
}

impl EarlyExit {
    /// Leaves out a test that lit, or the user, would leave out too.
    pub fn skip(line: Option<usize>, message: String) -> EarlyExit {
        EarlyExit::Answer(Status::Skipped, Diagnostic::warning(line, message))
    }

    /// Leaves out a test that mirctl cannot handle.
    pub fn unable(line: Option<usize>, message: String) -> EarlyExit {
        EarlyExit::Answer(Status::Skipped, Diagnostic::error(line, message))
    }

    pub fn undefined(line: usize, name: &str) -> EarlyExit {
        let advice =
            format!("define it in mirctl.toml: `\"{name}\" = \"...\"` under [substitutions]");
        EarlyExit::unable(Some(line), format!("only a lit.cfg defines {name}; {advice}"))
    }

    pub fn undecided(line: Option<usize>, feature: &str) -> EarlyExit {
        let advice =
            format!("set it in mirctl.toml: `\"{feature}\" = true` or `false` under [features]");
        EarlyExit::unable(line, format!("only a lit.cfg decides the feature `{feature}`; {advice}"))
    }
}

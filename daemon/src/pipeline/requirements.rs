//! Whether a build meets what a test asks of it.

use mirctl_runline::{Availability, Script};

use super::job::EarlyExit;
use crate::request::Folder;
use crate::run::TestFile;

/// Something that a test needs and the build lacks.
pub struct UnmetRequirement {
    /// On disk.
    pub line: Option<usize>,
    pub message: String,
}

impl UnmetRequirement {
    pub fn new(line: Option<usize>, need: &str) -> UnmetRequirement {
        UnmetRequirement { line, message: format!("this build does not meet {need}") }
    }

    /// What the folder's lit configuration asks for.
    pub fn of_folder(folder: &Folder) -> Option<UnmetRequirement> {
        Some(UnmetRequirement::new(None, folder.unmet.as_ref()?))
    }

    /// What `REQUIRES` and `UNSUPPORTED` ask for. Fails if only a `lit.cfg` could tell.
    pub fn of_script(
        script: &Script,
        test: &TestFile,
    ) -> Result<Option<UnmetRequirement>, EarlyExit> {
        let on_disk = |line: &usize| Some(test.line_on_disk(*line));
        match &script.availability {
            Availability::Runs => Ok(None),
            Availability::Unsupported { line, directive } => {
                Ok(Some(UnmetRequirement::new(on_disk(line), &format!("`{directive}`"))))
            }
            Availability::Undecided { line, feature } => {
                Err(EarlyExit::undecided(on_disk(line), feature))
            }
        }
    }
}

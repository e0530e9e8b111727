//! Whether a build meets what a test asks of it.

use mirctl_runline::{Availability, Script};

use super::verdict::Early;
use crate::exec::Subject;
use crate::request::Folder;

/// Something that a test needs and the build lacks.
pub struct Lack {
    /// On disk.
    pub line: Option<usize>,
    pub message: String,
}

impl Lack {
    pub fn new(line: Option<usize>, need: &str) -> Lack {
        Lack { line, message: format!("this build does not meet {need}") }
    }

    /// What a `lit.local.cfg` asks for.
    pub fn of_folder(folder: &Folder) -> Option<Lack> {
        let target = folder.missing_target.as_ref()?;
        Some(Lack::new(None, &format!("its folder's need for the {target} target")))
    }

    /// What `REQUIRES` and `UNSUPPORTED` ask for. Fails if only a `lit.cfg` could tell.
    pub fn of_script(script: &Script, subject: &Subject) -> Result<Option<Lack>, Early> {
        let on_disk = |line: &usize| Some(subject.line_on_disk(*line));
        match &script.availability {
            Availability::Runs => Ok(None),
            Availability::Unsupported { line, directive } => {
                Ok(Some(Lack::new(on_disk(line), &format!("`{directive}`"))))
            }
            Availability::Undecided { line, feature } => {
                Err(Early::undecided(on_disk(line), feature))
            }
        }
    }
}

//! Decides whether a test is regenerated, run or both, and makes one report of the answers.

use mirctl_checks::Diagnostic;

use super::Purpose;
use crate::verdict::{Report, Status};

/// What a command wants to know of a test.
#[derive(Clone, Copy, PartialEq)]
pub enum Approach {
    Only(Purpose),
    /// Regenerate it, and if it is stale, find out whether it passes as it is.
    RegenerateThenRunStale,
    /// Run it, and regenerate it only if it fails.
    RegenerateFailing,
    /// Regenerate it and run it, so that a watch can answer with or without `--failing`.
    RegenerateAndRun,
}

/// What is known so far of one text of a test.
#[derive(Default)]
pub struct Answers {
    regenerated: Option<Report>,
    tested: Option<Report>,
}

impl Answers {
    pub fn set(&mut self, purpose: Purpose, report: Report) {
        match purpose {
            Purpose::Generate => self.regenerated = Some(report),
            Purpose::Test | Purpose::TestInOrder => self.tested = Some(report),
        }
    }

    fn get(&self, purpose: Purpose) -> Result<&Report, Purpose> {
        let known = if purpose == Purpose::Generate { &self.regenerated } else { &self.tested };
        known.as_ref().ok_or(purpose)
    }
}

impl Approach {
    /// The report, or else what must be done next to reach it.
    pub fn conclude(self, answers: &Answers) -> Result<Report, Purpose> {
        let (regenerated, tested) = (answers.get(Purpose::Generate), answers.get(Purpose::Test));
        match self {
            Approach::Only(purpose) => answers.get(purpose).cloned(),
            Approach::RegenerateThenRunStale => match regenerated? {
                stale if stale.status == Status::Stale => {
                    Ok(with_verdict(stale, answers.get(Purpose::TestInOrder)?))
                }
                other => Ok(other.clone()),
            },
            // Its tool would only crash or hang once more.
            _ if regenerated.is_ok_and(|report| report.is_unfinished) => regenerated.cloned(),
            Approach::RegenerateAndRun => match (regenerated?, tested?) {
                (current, tested)
                    if current.status == Status::Unchanged && !tested.status.is_clean() =>
                {
                    Ok(tested.clone())
                }
                (regenerated, tested) => Ok(with_verdict(regenerated, tested)),
            },
            Approach::RegenerateFailing => match tested? {
                failed if failed.status == Status::Fail && !failed.is_unfinished => {
                    Ok(after_failure(failed, regenerated?))
                }
                other => Ok(other.clone()),
            },
        }
    }
}

/// The report on regenerating a test, with what running it showed.
fn with_verdict(regenerated: &Report, tested: &Report) -> Report {
    let passes_as_it_is = regenerated.status == Status::Stale && tested.status == Status::Pass;
    Report { passes_as_it_is, ..regenerated.clone() }.with_runs_of(tested)
}

/// The report on a test that fails. Unless regenerating changes it, the failure stands.
fn after_failure(failed: &Report, regenerated: &Report) -> Report {
    if matches!(regenerated.status, Status::Stale | Status::Refused) {
        return regenerated.clone().with_runs_of(failed);
    }
    let mut report = failed.clone().with_runs_of(regenerated);
    if regenerated.status == Status::Unchanged {
        let message = "its generated checks are current, so regenerating them cannot help";
        report.diagnostics.push(Diagnostic::warning(None, message));
    }
    report.diagnostics.extend(regenerated.diagnostics.iter().cloned());
    report
}

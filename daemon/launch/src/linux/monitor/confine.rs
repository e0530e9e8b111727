//! Decides whether a confined run may make a held system call.

use std::path::Path;

use libc::c_int;

use super::calls::{Call, Name};
use super::rules::Rules;
use super::tracee::Tracee;

#[derive(PartialEq)]
pub(super) enum Decision {
    Allow,
    /// Fails the call in a way that cannot change the run's result.
    Fail(c_int),
    Deny,
}

/// A call whose arguments make no sense is denied.
pub(super) fn decide(rules: &Rules, tracee: &Tracee, call: Call) -> Decision {
    let locate = |name| tracee.locate(name).map(|route| route.end);
    let may_change = |name| locate(name).is_some_and(|path| rules.may_change(&path));
    let allow_if = |is_allowed: bool| is_allowed.then_some(Decision::Allow);
    let decision = match call {
        Call::Inspect(_) | Call::List { .. } | Call::Exit => Some(Decision::Allow),
        Call::Open { name, flags } => decide_open(rules, tracee, name, flags),
        Call::MakeFolder(name) | Call::Remove(name) if may_change(name) => Some(Decision::Allow),
        Call::MakeFolder(name) => locate(name)
            .filter(|path| path.symlink_metadata().is_ok())
            .map(|_| Decision::Fail(libc::EEXIST)),
        Call::Remove(name) => locate(name).and_then(|path| absence(&path)).map(Decision::Fail),
        Call::Rename { from, to, .. } | Call::Link(from, to) => {
            allow_if(may_change(from) && may_change(to))
        }
        // Landlock does not stand behind these.
        Call::Alter(name) | Call::SetTimes(name) => {
            allow_if(tracee.has_one_thread() && may_change(name))
        }
        Call::MapCode { fd } => allow_if(
            tracee.has_one_thread()
                && tracee.descriptor(fd).is_some_and(|path| rules.may_load(&path)),
        ),
        Call::Signal { pid } => allow_if(pid == tracee.pid),
        Call::Avoidable => Some(Decision::Fail(libc::ENOSYS)),
        Call::Execute(_) | Call::Forbidden(_) => None,
    };
    decision.unwrap_or(Decision::Deny)
}

fn decide_open(rules: &Rules, tracee: &Tracee, name: Name, flags: c_int) -> Option<Decision> {
    let path = tracee.locate(name)?.end;
    let writes = flags & (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) != 0;
    let is_allowed = if writes {
        rules.may_write(&path)
    } else {
        rules.may_read(&path) || tracee.is_described_by(&path)
    };
    if is_allowed || tracee.has_pipe(&path) {
        return Some(Decision::Allow);
    }
    // Searches, such as the loader's, try many names that a free run would not find either.
    let cannot_be_made = flags & libc::O_CREAT == 0 || path.parent().and_then(absence).is_some();
    absence(&path).filter(|_| cannot_be_made).map(Decision::Fail)
}

/// The error that says there is no such file.
fn absence(path: &Path) -> Option<c_int> {
    let error = path.symlink_metadata().err()?.raw_os_error()?;
    [libc::ENOENT, libc::ENOTDIR].contains(&error).then_some(error)
}

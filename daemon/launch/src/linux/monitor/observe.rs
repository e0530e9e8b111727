//! Turns held system calls into events for a run's observer.

use std::path::Path;

use libc::{O_ACCMODE, O_CREAT, O_EXCL, O_PATH, O_TMPFILE, O_TRUNC, c_int};

use super::calls::{Call, Name};
use super::tracee::Tracee;
use crate::{Access, Event, Run};

pub(super) struct Observation<'a> {
    observer: &'a dyn Fn(Event),
    /// The libraries that the loader has yet to open. Its search for them is no input of the run:
    /// the tool's identity covers what it finds.
    unloaded: Vec<&'a Path>,
    reports_stack: bool,
    /// From then on, a call may be any descendant's.
    has_started_program: bool,
}

impl<'a> Observation<'a> {
    pub fn of(run: &Run<'a>, loads_tool: bool) -> Option<Self> {
        let libraries = run.program.libraries.iter().filter(|_| loads_tool);
        Some(Self {
            observer: run.observer?,
            unloaded: libraries.map(|(_, path)| path.as_path()).collect(),
            reports_stack: run.has_large_stack(),
            has_started_program: false,
        })
    }

    /// `thread` is the one that makes the call.
    pub fn report(&mut self, tracee: &Tracee, thread: c_int, call: Call) {
        if !self.unloaded.is_empty() {
            if let Call::Open { name, .. } = call {
                let opened = tracee.text_of(name);
                self.unloaded.retain(|library| Some(*library) != opened.as_deref());
            }
            return;
        }
        let other =
            (self.has_started_program || !tracee.has_thread(thread)).then(|| Tracee::new(thread));
        let tracee = other.as_ref().unwrap_or(tracee);
        let file = |access, name| {
            let route = tracee.locate(name).ok_or("names a path that cannot be followed")?;
            (self.observer)(Event::File(access, route));
            Ok(())
        };
        let followed = match call {
            Call::Open { name, flags } => file(access_of(flags), name),
            Call::Inspect(name) => file(Access::Inspect, name),
            Call::List { fd } => file(Access::List, Name::of_descriptor(fd)),
            Call::MakeFolder(name) => file(Access::Create, name),
            Call::Remove(name) => file(Access::Remove, name),
            Call::Rename { swaps: true, .. } => Err("swaps two files"),
            Call::Rename { from, to, .. } => {
                file(Access::Rename, from).and_then(|()| file(Access::Overwrite, to))
            }
            Call::Alter(name) => file(Access::Alter, name),
            Call::SetTimes(_) => Err("sets a file's times"),
            Call::Link(..) => Err("makes a link"),
            Call::Execute(name) => {
                self.has_started_program = true;
                file(Access::Read, name).and(Err("starts a program"))
            }
            Call::Exit => {
                let used = self.reports_stack.then(|| tracee.stack_bytes()).flatten();
                used.into_iter().for_each(|bytes| (self.observer)(Event::StackUsed(bytes)));
                Ok(())
            }
            Call::MapCode { .. } | Call::Signal { .. } | Call::Avoidable => Ok(()),
            Call::Forbidden(what) => Err(what),
        };
        if let Err(what) = followed {
            (self.observer)(Event::Escape(what));
        }
    }
}

impl Drop for Observation<'_> {
    fn drop(&mut self) {
        if !self.unloaded.is_empty() {
            (self.observer)(Event::Escape("did not load the libraries that were expected"));
        }
    }
}

fn access_of(flags: c_int) -> Access {
    let has = |wanted| flags & wanted == wanted;
    match () {
        // A file with no name affects nothing until it is linked.
        () if has(O_PATH) || has(O_TMPFILE) => Access::Inspect,
        () if has(O_CREAT | O_EXCL) => Access::Create,
        () if has(O_TRUNC) => Access::Overwrite,
        () if flags & (O_ACCMODE | O_CREAT) != 0 => Access::Update,
        () => Access::Read,
    }
}

//! Turns what a run is seen to do into its inputs, and its changes to the private folder.
//!
//! A path's state is taken when the run first touches it, while the run waits. So it is the state
//! before the run, whatever the run then does to it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use mirctl_launch::{Access, Event};
use mirctl_probe::Route;
use regex::bytes::Regex;

use super::input::{Root, State};
use super::invocation::{COPY_FOLDER, Invocation};
use super::record::Change;
use super::{Input, Scope, Uncacheable};
use crate::files::{self, Stamp};
use crate::toolchain::HOST_CPU;

/// What runs touch to learn of themselves or to size their thread pools, and the standard streams.
static NOT_INPUTS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x-u) ^/( dev(/(null|zero|full|fd|stdin|stdout|stderr|tty))?$
        | proc(/(\d+|self)(/(cgroup|cwd|exe|fd|fd/.*|maps|mountinfo|mounts))?|/filesystems|/mounts)?$
        | (proc/sys/vm|sys/devices/system/cpu|sys/fs/(cgroup|selinux)|sys/kernel/mm)(/|$) )";
    Regex::new(pattern).expect("a valid pattern")
});

pub struct Recorder<'a> {
    scope: Scope<'a>,
    /// `None` when the shell itself touches the files.
    invocation: Option<&'a Invocation>,
    /// The real path of the private folder.
    private: &'a Path,
    touched: BTreeMap<PathBuf, Touched>,
    recording: Recording,
}

struct Touched {
    before: State,
    stamp: Option<Stamp>,
    /// The run has made, replaced or removed it, so what is there now is no input.
    is_changed: bool,
}

/// What a run was seen to depend on and to do.
#[derive(Default)]
pub struct Recording {
    pub inputs: Vec<Input>,
    pub changes: Vec<(PathBuf, Change)>,
    pub uncacheable: Option<Uncacheable>,
    /// It changed something that a later RUN line could see.
    pub has_written: bool,
    /// It wrote to the copy of the test, or used a path beside it, so it needs the test itself.
    pub has_outgrown_copy: bool,
    pub stack_bytes: Option<u64>,
}

impl Recording {
    /// Keeps the first reason, unless this one rules out more.
    pub fn rule_out(&mut self, why: Uncacheable) {
        if !self.uncacheable.as_ref().is_some_and(Uncacheable::affects_verdict) {
            self.uncacheable = Some(why);
        }
    }

    pub fn depend_on(&mut self, input: Input) {
        if !self.inputs.contains(&input) {
            self.inputs.push(input);
        }
    }
}

impl<'a> Recorder<'a> {
    pub fn new(scope: Scope<'a>, private: &'a Path, invocation: Option<&'a Invocation>) -> Self {
        let (touched, recording) = Default::default();
        Recorder { scope, invocation, private, touched, recording }
    }

    pub fn note(&mut self, event: Event) {
        match event {
            Event::File(access, route) => self.note_route(access, route),
            Event::Escape(what) => {
                self.recording.has_written = true;
                self.recording.rule_out(Uncacheable::Escapes(what.to_owned()));
            }
            Event::StackUsed(bytes) => self.recording.stack_bytes = Some(bytes),
        }
    }

    fn note_route(&mut self, access: Access, Route { end, via }: Route) {
        // The tool's identity stands for its own executable.
        if via.iter().any(|link| link.starts_with("/proc") && link.ends_with("exe")) {
            return;
        }
        for passed in via {
            if passed == self.private {
                self.recording.rule_out(Uncacheable::LeavesFolder);
            }
            self.note_path(Access::Inspect, passed);
        }
        self.note_path(access, end);
    }

    fn note_path(&mut self, access: Access, path: PathBuf) {
        if !self.is_input(access, &path) {
            return;
        }
        let is_change = !matches!(access, Access::Inspect | Access::Read | Access::List);
        if is_change && let Some(parent) = path.parent() {
            self.note_path(Access::Inspect, parent.to_owned());
        }
        let (scope, is_private) = (self.scope, path.starts_with(self.private));
        let touched = self.touched.entry(path.clone()).or_insert_with(|| {
            let (before, stamp) = scope.state_of(&path, false);
            Touched { before, stamp, is_changed: false }
        });
        if touched.is_changed {
            // What it holds is recorded under its old name.
            if access == Access::Rename && path.is_dir() {
                self.recording.rule_out(Uncacheable::Unreplayable("moves a folder".to_owned()));
            }
            return;
        }
        let is_folder = matches!(touched.before, State::Folder { .. });
        // Removing a folder succeeds only if it is empty.
        let sees_content = match access {
            Access::Read => !is_folder,
            Access::List | Access::Remove => is_folder,
            _ => false,
        };
        if sees_content && !touched.before.has_digest() && !touched.before.is_absent() {
            touched.before = scope.state_of(&path, true).0;
        }
        let exists = !touched.before.is_absent();
        touched.is_changed = is_change && !(access == Access::Create && exists);
        if exists && matches!(access, Access::Update | Access::Rename | Access::Alter) {
            self.recording.rule_out(match is_private {
                true => Uncacheable::Unreplayable("moves or edits an earlier file".to_owned()),
                false => Uncacheable::WritesOutside(path),
            });
        }
    }

    /// Deals with the paths whose state is not recorded.
    fn is_input(&mut self, access: Access, path: &Path) -> bool {
        let only_asks = access == Access::Inspect;
        if only_asks && self.private.starts_with(path)
            || NOT_INPUTS.is_match(path.as_os_str().as_encoded_bytes())
        {
            return false;
        }
        let Some(invocation) = self.invocation else { return true };
        if path == Path::new("/proc/cpuinfo") {
            self.recording.depend_on(Input::HostCpu(*HOST_CPU));
            return false;
        }
        if let Some((copy, _)) = &invocation.copy
            && let Ok(inner) = path.strip_prefix(self.private)
            && let Ok(inner) = inner.strip_prefix(invocation.cwd.inside().unwrap_or(path))
            && inner.starts_with(COPY_FOLDER)
        {
            let only_reads = only_asks || access == Access::Read;
            self.recording.has_outgrown_copy |= !(only_reads && copy.starts_with(inner));
            return false;
        }
        // LLVM draws the names of its temporary files at random.
        let is_seed = invocation.entry.is_llvm() && path == Path::new("/dev/urandom");
        if only_asks && !path.starts_with(self.private) {
            if invocation.tool.real_path.starts_with(path) {
                return false;
            }
            // Every search of PATH starts in the build's folder.
            let context = self.scope.context;
            if path.parent() == context.toolchain.finder.bin.canonicalize().ok().as_deref() {
                self.recording.depend_on(Input::SearchPath(context.search_path().collect()));
            }
        }
        !is_seed
    }

    /// Call it once the run has ended.
    pub fn finish(mut self) -> Recording {
        let mut paths = Vec::new();
        for (path, touched) in std::mem::take(&mut self.touched) {
            if touched.before == State::Special {
                self.recording.rule_out(Uncacheable::SpecialFile(path.clone()));
            }
            let (root, inner) = match path.strip_prefix(self.private) {
                Ok(inner) => {
                    self.finish_private(&path, inner, &touched);
                    (Root::PrivateFolder, inner)
                }
                Err(_) => {
                    self.finish_outside(&path, &touched);
                    self.relocate(&path)
                }
            };
            paths.push(Input::Path(root, inner.to_owned(), touched.before));
        }
        self.recording.inputs.extend(paths);
        self.recording
    }

    fn finish_private(&mut self, path: &Path, inner: &Path, touched: &Touched) {
        if !touched.is_changed {
            return;
        }
        let change = match self.scope.state_of(path, false) {
            (State::Absent(_), _) if touched.before.is_absent() => return,
            (State::Absent(_), _) => Some(Change::Removed),
            (State::Folder { mode, .. }, _) => Some(Change::Folder { mode }),
            // With the same stamp, the change may have failed, and the old bytes would be recorded.
            (State::File { mode, .. }, stamp) if stamp != touched.stamp => {
                files::read(path).ok().map(|file| Change::File { mode, bytes: file.bytes })
            }
            _ => None,
        };
        self.recording.has_written = true;
        match change {
            Some(change) => self.recording.changes.push((inner.to_owned(), change)),
            None => self.recording.rule_out(Uncacheable::Unreplayable(format!(
                "leaves {} as it does",
                inner.display()
            ))),
        }
    }

    fn finish_outside(&mut self, path: &Path, touched: &Touched) {
        let (now, stamp) = self.scope.state_of(path, touched.before.has_digest());
        // A temporary file that has come and gone leaves nothing to replay.
        if touched.is_changed && !(touched.before.is_absent() && now.is_absent()) {
            self.recording.has_written = true;
            self.recording.rule_out(Uncacheable::WritesOutside(path.to_owned()));
        } else if (&now, stamp) != (&touched.before, touched.stamp) {
            self.recording.rule_out(Uncacheable::InputChanged(path.to_owned()));
        }
    }

    /// A relocatable run's record serves other checkouts only while it stays in the test's folder.
    fn relocate<'p>(&mut self, path: &'p Path) -> (Root, &'p Path) {
        if self.invocation.is_some_and(|invocation| invocation.is_relocatable) {
            if let Ok(inner) = path.strip_prefix(self.scope.test_folder) {
                return (Root::TestFolder, inner);
            }
            self.recording.depend_on(Input::TestFolder(self.scope.test_folder.to_owned()));
        }
        (Root::FileSystem, path)
    }
}

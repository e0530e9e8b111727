//! Turns file system events into hints about one watch.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use notify::event::{AccessKind, AccessMode, ModifyKind, RenameMode};
use notify::{
    Config, ErrorKind, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher,
};
use tokio::sync::mpsc;

use crate::files::{real_paths, walk};

#[derive(Debug, PartialEq)]
pub enum Hint {
    /// Someone has finished writing this file.
    Saved(PathBuf),
    /// Someone is writing this file.
    Writing(PathBuf),
    /// A tool is being replaced.
    Toolchain,
    /// Anything else that could change a verdict.
    Other,
    /// Events were lost, or folders are not being watched.
    Lost(Option<String>),
}

pub struct Events {
    root: PathBuf,
    /// The tools' folder, and the files that the main tool is made of.
    toolchain: Vec<PathBuf>,
    watcher: Option<RecommendedWatcher>,
    sender: mpsc::UnboundedSender<notify::Result<Event>>,
    receiver: mpsc::UnboundedReceiver<notify::Result<Event>>,
}

impl Events {
    pub fn new(root: PathBuf) -> Events {
        let (sender, receiver) = mpsc::unbounded_channel();
        Events { root, toolchain: Vec::new(), watcher: None, sender, receiver }
    }

    /// Sets the watches up afresh, since a folder that was removed or replaced takes its watch along.
    /// `bin` and `files` are the toolchain's. Blocks. The error says what will be missed.
    pub fn arm(&mut self, bin: &Path, files: impl Iterator<Item = PathBuf>) -> Result<(), String> {
        let given: BTreeSet<_> = files.chain([bin.join("llc")]).collect();
        // A link is replaced in its own folder, and its target in another.
        let spellings = given.iter().flat_map(|path| real_paths(path).chain([path.clone()]));
        self.toolchain = spellings.chain(bin.canonicalize()).collect();

        let sender = self.sender.clone();
        let config = Config::default()
            .with_follow_symlinks(false)
            .with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        let mut watcher = RecommendedWatcher::new(move |event| _ = sender.send(event), config)
            .map_err(describe)?;
        let nearest =
            |path: &PathBuf| path.ancestors().skip(1).find_map(|above| above.canonicalize().ok());
        let around: BTreeSet<_> =
            self.toolchain.iter().chain([&self.root]).filter_map(nearest).collect();
        let around = around
            .iter()
            .filter(|folder| !folder.starts_with(&self.root))
            .map(|folder| (folder, RecursiveMode::NonRecursive));
        let folders = self
            .root
            .is_dir()
            .then_some((&self.root, RecursiveMode::Recursive))
            .into_iter()
            .chain(around);
        let failures: Vec<_> =
            folders.filter_map(|(folder, mode)| watcher.watch(folder, mode).err()).collect();
        // The old watcher goes only now, so that no moment is unwatched.
        self.watcher = Some(watcher);
        failures.into_iter().next().map_or(Ok(()), |error| Err(describe(error)))
    }

    pub async fn next(&mut self) -> Vec<Hint> {
        match self.receiver.recv().await.expect("this value holds a sender") {
            Ok(event) if event.need_rescan() => vec![Hint::Lost(None)],
            Ok(event) => {
                event.paths.iter().filter_map(|path| self.hint(event.kind, path)).collect()
            }
            Err(error) => vec![Hint::Lost(Some(describe(error)))],
        }
    }

    fn hint(&self, kind: EventKind, path: &Path) -> Option<Hint> {
        let is_tool = |known: &PathBuf| known.starts_with(path) || path.parent() == Some(known);
        let moves = matches!(
            kind,
            EventKind::Create(_) | EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_))
        );
        if (moves || !path.is_dir()) && self.toolchain.iter().any(is_tool) {
            return Some(Hint::Toolchain);
        }
        if self.root.starts_with(path) {
            return moves.then_some(Hint::Lost(None));
        }
        if path.strip_prefix(&self.root).ok()?.iter().any(walk::is_clutter) {
            return None;
        }
        let may_be_test = walk::reaches(&self.root, path) && walk::has_test_extension(path);
        Some(match kind {
            // It repeats the two halves of a rename, which come by themselves.
            EventKind::Modify(ModifyKind::Name(RenameMode::Both)) => return None,
            EventKind::Access(AccessKind::Close(AccessMode::Write))
            | EventKind::Modify(ModifyKind::Name(RenameMode::To))
                if may_be_test =>
            {
                Hint::Saved(path.to_owned())
            }
            EventKind::Modify(ModifyKind::Data(_)) if may_be_test => Hint::Writing(path.to_owned()),
            _ => Hint::Other,
        })
    }
}

fn describe(error: notify::Error) -> String {
    let cause = match error.kind {
        ErrorKind::MaxFilesWatch => {
            "the system has run out of watches; raise fs.inotify.max_user_watches".to_owned()
        }
        _ => format!("cannot watch for changes: {error}"),
    };
    format!(
        "{cause}. Until then, changes are looked for every few seconds and nothing is written on save"
    )
}

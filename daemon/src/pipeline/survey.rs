//! Turns a request's paths into tests, and answers for those whose verdict is already known.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::ensure;
use blake3::Hash;
use foldhash::{HashSet, HashSetExt};

use super::Purpose;
use super::approach::{Answers, Approach};
use super::evaluate::known_verdict;
use super::new_test::awaits_first_checks;
use crate::files::{Stamp, walk};
use crate::request::{Folder, Request};
use crate::schedule::CORES;
use crate::settings::Policy;
use crate::verdict::Report;

/// How many files a thread takes at a time.
const CHUNK: usize = 64;

/// Which files of a folder are meant, and what for.
#[derive(Clone, Copy, PartialEq)]
pub enum Selection {
    /// Those with a generated header, to regenerate: all of them, or those that fail.
    Generated,
    /// Those that lit would run, to run.
    Runnable,
    /// The generated ones to regenerate, and the others to run.
    Both,
    /// As `Both`, and the generated ones are run too.
    Watched,
    /// As `Watched`, but it heeds the setting to take only the tests that fail.
    Status,
}

impl Selection {
    pub fn purpose(self, is_generated: bool) -> Purpose {
        match self {
            Selection::Generated => Purpose::Generate,
            Selection::Runnable => Purpose::Test,
            _ if is_generated => Purpose::Generate,
            _ => Purpose::Test,
        }
    }
}

pub struct Test {
    pub path: PathBuf,
    pub stamp: Stamp,
    pub digest: Option<Hash>,
    /// The user asked for this very test, and not for its folder.
    pub is_named: bool,
    /// What is done with it first.
    pub purpose: Purpose,
    pub approach: Approach,
    /// What its verdicts said when they were reached, if they still hold and are enough.
    pub known: Option<Box<Report>>,
}

#[derive(Default)]
pub struct Survey {
    pub tests: Vec<Test>,
    pub unreadable: Vec<Report>,
}

struct Candidate {
    path: PathBuf,
    /// The user named the file itself, so it counts whatever it holds.
    is_named: bool,
    /// The length of the path that the user named.
    named_length: usize,
    /// Of a named file, which has been looked at already.
    metadata: Option<Metadata>,
}

impl Candidate {
    fn approach(&self, selection: Selection, folder: &Folder, is_generated: bool) -> Approach {
        // Someone who names a test has usually edited it, and new code has no checks to fail.
        let is_listed = self.metadata.is_some() && selection == Selection::Generated;
        let only_failing =
            folder.context.settings.failing.unwrap_or(folder.only_failing && !is_listed);
        match (selection, selection.purpose(is_generated)) {
            (Selection::Generated | Selection::Status, Purpose::Generate) if only_failing => {
                Approach::RegenerateFailing
            }
            (Selection::Generated, _) if !self.is_named => Approach::RegenerateThenRunStale,
            (Selection::Watched | Selection::Status, Purpose::Generate) => {
                Approach::RegenerateAndRun
            }
            (_, purpose) => Approach::Only(purpose),
        }
    }

    /// Its path from the folder that the user named.
    fn inner_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.path.as_os_str().as_bytes()[self.named_length..]))
    }
}

impl Survey {
    /// Blocks. With `only_tests`, a named file counts only if its folder would give it, or if it
    /// awaits its first generated checks.
    pub fn take(
        request: &Request,
        paths: &[PathBuf],
        selection: Selection,
        only_tests: bool,
    ) -> anyhow::Result<Survey> {
        Survey::take_some(request, paths, selection, only_tests, |_| true)
    }

    /// Like [`Self::take`], for only the files that are `wanted`. The others are not read.
    pub fn take_some(
        request: &Request,
        paths: &[PathBuf],
        selection: Selection,
        only_tests: bool,
        wanted: impl Fn(&Path) -> bool,
    ) -> anyhow::Result<Survey> {
        ensure!(
            only_tests
                || paths.is_empty()
                || paths.iter().any(|path| path.symlink_metadata().is_ok()),
            "{}: no such file or folder",
            paths[0].display()
        );
        let mut survey = Survey::default();
        let mut candidates = survey.list(request, paths, selection, only_tests);
        candidates.retain(|candidate| wanted(&candidate.path));
        // Not on rayon's shared threads: this work may wait for a linker, and hashes on them.
        let next = AtomicUsize::new(0);
        let work = || {
            let (mut part, mut folder) = (Survey::default(), None);
            while let Some(chunk) = candidates.chunks(CHUNK).nth(next.fetch_add(1, Relaxed)) {
                chunk.iter().try_for_each(|candidate| {
                    part.look_at(request, candidate, selection, &mut folder)
                })?;
            }
            anyhow::Ok(part)
        };
        let runtime = tokio::runtime::Handle::current();
        let parts = std::thread::scope(|scope| {
            let assist = || {
                let _context = runtime.enter();
                work()
            };
            let others: Vec<_> =
                (1..CORES.min(candidates.len() / CHUNK)).map(|_| scope.spawn(assist)).collect();
            let joined = others
                .into_iter()
                .map(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            [work()].into_iter().chain(joined).collect::<anyhow::Result<Vec<_>>>()
        })?;
        for part in parts {
            survey.tests.extend(part.tests);
            survey.unreadable.extend(part.unreadable);
        }
        Ok(survey)
    }

    fn list(
        &mut self,
        request: &Request,
        paths: &[PathBuf],
        selection: Selection,
        only_tests: bool,
    ) -> Vec<Candidate> {
        let (folders, files): (Vec<_>, Vec<_>) =
            (paths.iter().map(|path| (path, path.metadata().ok())))
                .partition(|(_, metadata)| metadata.as_ref().is_some_and(Metadata::is_dir));
        let may_count = |path: &Path| {
            !only_tests
                || path.iter().rev().take(2).all(|name| walk::reaches("".as_ref(), name.as_ref()))
        };
        let is_new_test = |path: &Path| {
            selection == Selection::Generated
                && walk::has_test_extension(path)
                && request.folder_of(path).is_ok_and(|folder| awaits_first_checks(&folder, path))
        };
        let mut candidates: Vec<_> = (files.into_iter().filter(|(path, _)| may_count(path)))
            .map(|(path, metadata)| Candidate {
                metadata,
                path: path.clone(),
                is_named: !only_tests || is_new_test(path),
                named_length: path.parent().map_or(0, |folder| folder.as_os_str().len()),
            })
            .collect();
        for (folder, _) in folders {
            let named_length = folder.as_os_str().len();
            for found in walk::files(folder) {
                match found {
                    Ok(path) => candidates.push(Candidate {
                        path,
                        is_named: false,
                        named_length,
                        metadata: None,
                    }),
                    Err((path, error)) => self.cannot_read(path, selection, &error),
                }
            }
        }
        if paths.len() > 1 {
            let mut seen = HashSet::with_capacity(candidates.len());
            candidates.retain(|candidate| seen.insert(candidate.path.as_os_str().to_owned()));
        }
        candidates
    }

    /// `recent` is the folder of the file before, which is usually this one's too.
    fn look_at<'a>(
        &mut self,
        request: &Request,
        candidate: &'a Candidate,
        selection: Selection,
        recent: &mut Option<(&'a Path, Arc<Folder>)>,
    ) -> anyhow::Result<()> {
        let Candidate { path, is_named, .. } = candidate;
        let parent = path.parent().unwrap_or(path);
        let mut open_folder = || match recent {
            Some((same, folder)) if same.as_os_str() == parent.as_os_str() => Ok(folder.clone()),
            _ => anyhow::Ok(recent.insert((parent, request.folder(parent)?)).1.clone()),
        };
        // Only its lit configuration knows which of a folder's files are tests.
        let folder =
            (selection != Selection::Generated && !is_named).then(&mut open_folder).transpose()?;
        let wanted = |is_generated| {
            *is_named
                || is_generated && selection != Selection::Runnable
                || folder
                    .as_ref()
                    .is_some_and(|it| it.lit_runs(candidate.inner_path(), is_generated))
        };
        let found =
            candidate.metadata.clone().map_or_else(|| path.metadata(), Ok).and_then(|metadata| {
                let stamp = Stamp::from(&metadata);
                let content = (*is_named || metadata.is_file())
                    .then(|| request.engine.memory.content(path, stamp, wanted));
                Ok(content
                    .transpose()?
                    .filter(|content| wanted(content.is_generated))
                    .map(|content| (stamp, content)))
            });
        let (stamp, content) = match found {
            Ok(Some(found)) => found,
            Err(error)
                if *is_named
                    || walk::has_test_extension(path)
                        && error.kind() != std::io::ErrorKind::NotFound =>
            {
                self.cannot_read(path.clone(), selection, &error);
                return Ok(());
            }
            _ => return Ok(()),
        };
        let folder = folder.map_or_else(open_folder, Ok)?;
        let approach = candidate.approach(selection, &folder, content.is_generated);
        let purpose = match approach {
            Approach::RegenerateFailing => Purpose::Test,
            _ => selection.purpose(content.is_generated),
        };
        let known = |purpose| {
            known_verdict(&request.engine, &folder, purpose, path, &content.digest?)
                .filter(|verdict| verdict.author.suffices(*is_named))
                // A watch would only reach the same uncacheable verdict again.
                .filter(|verdict| !verdict.is_uncacheable || request.policy == Policy::Unattended)
        };
        let mut answers = Answers::default();
        let known = loop {
            match approach.conclude(&answers).map_err(|next| (next, known(next))) {
                Ok(report) => break Some(report.into()),
                Err((next, Some(verdict))) => answers.set(next, verdict.first_report(path)),
                Err((_, None)) => break None,
            }
        };
        let (path, is_named) = (path.clone(), *is_named);
        self.tests.push(Test {
            path,
            stamp,
            digest: content.digest,
            is_named,
            purpose,
            approach,
            known,
        });
        Ok(())
    }

    fn cannot_read(&mut self, path: PathBuf, selection: Selection, error: &std::io::Error) {
        let status = selection.purpose(true).failure();
        self.unreadable.push(Report::failure(path, status, format!("cannot read it: {error}")));
    }
}

//! A program with all that it needs to start on a bare worker.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::tree::Folder;
use crate::Digest;
use crate::client::Blob;

const PROGRAM: &str = "program";
const LOADER: &str = "loader";
const LIBRARIES: &str = "lib";

/// An executable and what it loads.
#[derive(Clone, Debug)]
pub struct Tool {
    /// Differs whenever the content of these files does.
    pub identity: [u8; 32],
    /// The program.
    pub executable: PathBuf,
    /// Its dynamic loader, unless it is static.
    pub loader: Option<PathBuf>,
    /// Every shared library that it needs, by soname.
    pub libraries: Vec<(String, PathBuf)>,
}

/// A [`Tool`] that the service has.
#[derive(Clone)]
pub struct Bundle {
    /// The folder that holds its files.
    pub folder: Digest,
    /// The program alone.
    pub program: Digest,
    /// The sonames of its libraries, unless it is static.
    libraries: Option<Vec<String>>,
}

impl Tool {
    /// Asks `ldd` about a trusted program. The identity covers the executable alone.
    pub fn inspect(executable: &Path) -> io::Result<Self> {
        let identity = Blob::file(executable)?.digest.hash;
        let mut tool =
            Self { identity, executable: executable.into(), loader: None, libraries: vec![] };
        let listing = Command::new("ldd").arg(executable).output();
        let listing =
            listing.map_err(|error| io::Error::other(format!("cannot run ldd: {error}")))?;
        for line in String::from_utf8_lossy(&listing.stdout).lines() {
            let Some((entry, _address)) = line.trim().rsplit_once(" (0x") else { continue };
            let (name, path) = entry.split_once(" => ").unwrap_or((entry, entry));
            if name.starts_with('/') {
                tool.loader = Some(path.into());
            } else if path.starts_with('/') {
                tool.libraries.push((name.into(), path.into()));
            }
        }
        Ok(tool)
    }

    /// Hashes the files. The blobs are those that the bundle refers to.
    pub(super) fn bundle(&self) -> io::Result<(Bundle, Vec<Blob>)> {
        let (mut folder, mut blobs) = (Folder::default(), Vec::new());
        let mut add = |name: &Path, path: &Path| {
            let blob = Blob::file(path).map_err(|error| {
                io::Error::other(format!("cannot read {}: {error}", path.display()))
            })?;
            let digest = blob.digest;
            folder.add_file(name, digest, true);
            blobs.push(blob);
            io::Result::Ok(digest)
        };
        let program = add(PROGRAM.as_ref(), &self.executable)?;
        if let Some(loader) = &self.loader {
            add(LOADER.as_ref(), loader)?;
        }
        for (soname, path) in &self.libraries {
            add(&Path::new(LIBRARIES).join(soname), path)?;
        }
        let sonames = self.libraries.iter().map(|(soname, _)| soname.clone());
        let libraries = self.loader.is_some().then(|| sonames.collect());
        Ok((Bundle { folder: folder.encode(&mut blobs), program, libraries }, blobs))
    }
}

impl Bundle {
    /// Whether it starts without a loader.
    pub fn is_static(&self) -> bool {
        self.libraries.is_none()
    }

    /// The words that start the bundle at path `at`, with no library of the worker's.
    pub fn command(&self, at: &str, argv0: Option<&str>) -> Vec<String> {
        let mut words = Vec::new();
        if let Some(libraries) = &self.libraries {
            let folder = format!("{at}/{LIBRARIES}");
            // An RPATH would outrank the library path. The empty first name is the program's.
            let objects: String =
                libraries.iter().map(|name| format!(":{folder}/{name}")).collect();
            words.extend([format!("{at}/{LOADER}"), "--inhibit-cache".into()]);
            words.extend(["--inhibit-rpath".into(), objects, "--library-path".into(), folder]);
            words.extend(argv0.into_iter().flat_map(|name| ["--argv0".into(), name.into()]));
        }
        words.push(format!("{at}/{PROGRAM}"));
        words
    }
}

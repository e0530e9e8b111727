//! A program with all that it needs to start on a bare worker.

use std::io;
use std::path::Path;

use mirctl_probe::Program;

use super::tree::InputFolder;
use crate::Digest;
use crate::client::Blob;

const PROGRAM: &str = "program";
const LOADER: &str = "loader";
const LIBRARIES: &str = "lib";

/// A program that has been uploaded, with its loader and libraries.
#[derive(Clone)]
pub struct Bundle {
    /// The folder that holds its files.
    pub folder: Digest,
    /// The digest of the executable.
    pub program: Digest,
    /// The sonames of its libraries, unless it is static.
    libraries: Option<Vec<String>>,
}

impl Bundle {
    /// Hashes the files. The blobs are those that the bundle refers to.
    pub fn of(tool: &Program) -> io::Result<(Bundle, Vec<Blob>)> {
        let (mut folder, mut blobs) = (InputFolder::default(), Vec::new());
        let mut add = |name: &Path, path: &Path| {
            let blob = Blob::file(path).map_err(|error| {
                io::Error::other(format!("cannot read {}: {error}", path.display()))
            })?;
            let digest = blob.digest;
            folder.add_file(name, digest, true);
            blobs.push(blob);
            io::Result::Ok(digest)
        };
        let program = add(PROGRAM.as_ref(), &tool.executable)?;
        if let Some(loader) = &tool.loader {
            add(LOADER.as_ref(), loader)?;
        }
        for (soname, path) in &tool.libraries {
            add(&Path::new(LIBRARIES).join(soname), path)?;
        }
        let sonames = tool.libraries.iter().map(|(soname, _)| soname.clone());
        let libraries = tool.loader.is_some().then(|| sonames.collect());
        Ok((Bundle { folder: folder.encode(&mut blobs), program, libraries }, blobs))
    }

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

//! A tool's identity is its content, and that of the shared libraries it loads.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, bail};
use blake3::Hash;
use bstr::ByteSlice;
use parking_lot::Mutex;

use crate::engine::Engine;
use crate::files::Stamp;
use crate::key::Key;
use crate::settings::LIBRARY_PATH;

const MAX_REMEMBERED: usize = 1_000;

type Stamps = Vec<(PathBuf, Option<Stamp>)>;

pub struct Tool {
    pub path: PathBuf,
    /// Holds no path, so it is the same wherever the tool is installed.
    pub identity: Hash,
    /// A script may run anything, so its identity says too little.
    pub is_script: bool,
    pub loader: Option<PathBuf>,
    /// By the name they are asked for.
    pub libraries: Vec<(String, PathBuf)>,
    files: Stamps,
    /// Places where a new library could come to hide one of `libraries`.
    search_places: Stamps,
}

#[derive(Default)]
pub struct Tools {
    known: Mutex<HashMap<Hash, Arc<Tool>>>,
}

impl Tool {
    /// Whether the files on disk are still the ones that were hashed.
    pub fn is_current(&self) -> bool {
        are_current(&self.files)
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|(path, _)| path.as_path())
    }
}

fn are_current(stamps: &Stamps) -> bool {
    stamps.iter().all(|(path, stamp)| Stamp::of(path) == *stamp)
}

impl Engine {
    /// Identifies a program, or a plug-in of the program `host`.
    pub fn identify(
        &self,
        path: &Path,
        library_path: Option<&str>,
        host: Option<&Tool>,
    ) -> anyhow::Result<Arc<Tool>> {
        let key = Key::new("tool").text(path).list(library_path, Key::text).finish();
        let known = self.tools.known.lock().get(&key).cloned();
        if let Some(tool) =
            known.filter(|tool| tool.is_current() && are_current(&tool.search_places))
        {
            return Ok(tool);
        }
        let tool = self
            .inspect(path, library_path, host)
            .with_context(|| format!("cannot use {}", path.display()))?;
        let tool = Arc::new(tool);
        let mut known = self.tools.known.lock();
        if known.len() >= MAX_REMEMBERED {
            known.clear();
        }
        known.insert(key, tool.clone());
        Ok(tool)
    }

    fn inspect(
        &self,
        path: &Path,
        library_path: Option<&str>,
        host: Option<&Tool>,
    ) -> anyhow::Result<Tool> {
        let (stamp, digest) = self.digest(path)?;
        let real = path.canonicalize()?;
        let places =
            [real.with_file_name(""), real.with_file_name("../lib"), "/etc/ld.so.cache".into()];
        let places =
            places.into_iter().chain(library_path.into_iter().flat_map(std::env::split_paths));
        let search_places = places.map(|place| (place.clone(), Stamp::of(&place))).collect();

        let mut magic = Vec::new();
        File::open(&real)?.take(4).read_to_end(&mut magic)?;
        let is_script = magic != elf::abi::ELFMAGIC;
        let loader = match host {
            _ if is_script => None,
            Some(host) => host.loader.clone(),
            None => loader_of(&real)?,
        };
        let libraries = match &loader {
            Some(loader) => list_libraries(loader, &real, library_path, host.is_some())?,
            None => Vec::new(),
        };
        let mut files = vec![(path.to_owned(), Some(stamp))];
        let mut identity = Key::new("identity").hash(&digest);
        for library in libraries.iter().map(|(_, library)| library).chain(&loader) {
            let (stamp, digest) =
                self.digest(library).with_context(|| library.display().to_string())?;
            files.push((library.clone(), Some(stamp)));
            identity = identity.hash(&digest);
        }
        Ok(Tool {
            path: path.to_owned(),
            identity: identity.finish(),
            is_script,
            loader,
            libraries,
            files,
            search_places,
        })
    }
}

fn loader_of(program: &Path) -> anyhow::Result<Option<PathBuf>> {
    let file = File::open(program)?;
    let elf = elf::ElfStream::<elf::endian::AnyEndian, _>::open_stream(&file)
        .context("it is cut short or damaged; wait for the linker, or build it again")?;
    let Some(segment) = elf.segments().iter().find(|segment| segment.p_type == elf::abi::PT_INTERP)
    else {
        return Ok(None);
    };
    let mut name = vec![0; segment.p_filesz.min(4096) as usize];
    file.read_exact_at(&mut name, segment.p_offset)?;
    Ok(Some(OsStr::from_bytes(name.trim_end_with(|c| c == '\0')).into()))
}

/// Asks the loader itself, which alone knows its search rules. It runs none of the object's code.
fn list_libraries(
    loader: &Path,
    object: &Path,
    library_path: Option<&str>,
    is_plugin: bool,
) -> anyhow::Result<Vec<(String, PathBuf)>> {
    let listing = Command::new(loader)
        .arg(object)
        .env_clear()
        .env("LD_TRACE_LOADED_OBJECTS", "1")
        .envs(library_path.map(|value| (LIBRARY_PATH, value)))
        .stdin(Stdio::null())
        .output()?;
    if !listing.status.success() {
        bail!("its libraries do not load: {}", listing.stderr.trim().as_bstr());
    }
    let mut libraries = Vec::new();
    for line in listing.stdout.lines().map(<[u8]>::trim_ascii) {
        // A plug-in finds libLLVM already loaded, wherever that is.
        if !is_plugin && let Some(name) = line.strip_suffix(b" => not found") {
            bail!("its library {} is missing; build it, or set {LIBRARY_PATH}", name.as_bstr());
        }
        let Some((line, _address)) = line.rsplit_once_str(" (0x") else { continue };
        let (name, path) = line.split_once_str(" => ").unwrap_or((line, line));
        let path = Path::new(OsStr::from_bytes(path));
        if path.is_absolute() && path != loader {
            libraries.push((name.to_str_lossy().into_owned(), path.to_owned()));
        }
    }
    Ok(libraries)
}

//! The files that a program is made of.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use bstr::ByteSlice;
use elf::ElfStream;
use elf::endian::AnyEndian;
use elf::string_table::StringTable;
use elf::symbol::{Symbol, SymbolTable};

use crate::Stamp;

/// The variable that adds to the loader's search for libraries.
pub const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

type Stamps = Vec<(PathBuf, Option<Stamp>)>;

/// An executable and what it loads, as they were at one moment.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Program {
    pub executable: PathBuf,
    /// A script may run anything, so its files say too little.
    pub is_script: bool,
    /// `None` for a script or a static program.
    pub loader: Option<PathBuf>,
    /// By the name they are asked for.
    pub libraries: Vec<(String, PathBuf)>,
    files: Stamps,
    /// Where a new library could come to hide one of `libraries`.
    search_paths: Stamps,
}

impl Program {
    /// Runs the loader that the program names, but none of its own code.
    pub fn inspect(path: &Path, library_path: Option<&str>) -> io::Result<Program> {
        let mut files = vec![stamped(path.to_owned())];
        let real = path.canonicalize()?;
        let usual =
            [real.with_file_name(""), real.with_file_name("../lib"), "/etc/ld.so.cache".into()];
        let named = library_path.into_iter().flat_map(std::env::split_paths);
        let search_paths = usual.into_iter().chain(named).map(stamped).collect();

        let (file, mut magic) = (File::open(&real)?, Vec::new());
        (&file).take(4).read_to_end(&mut magic)?;
        let is_script = magic != elf::abi::ELFMAGIC;
        let loader = if is_script { None } else { loader_of(&file)? };
        let libraries = match &loader {
            Some(loader) => list_libraries(loader, &real, library_path)?,
            None => Vec::new(),
        };
        files.extend(libraries.iter().map(|(_, path)| path).chain(&loader).cloned().map(stamped));
        let executable = path.to_owned();
        Ok(Program { executable, is_script, loader, libraries, files, search_paths })
    }

    /// The executable, the libraries and the loader.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|(path, _)| path.as_path())
    }

    /// Whether none of its files has been touched since it was inspected.
    pub fn is_current(&self) -> bool {
        are_current(&self.files)
    }

    /// Whether the loader would still choose these libraries.
    pub fn is_search_unchanged(&self) -> bool {
        are_current(&self.search_paths)
    }

    /// The back ends that the program registers, by their names in LLVM: `X86`, `AMDGPU`. Empty if
    /// its symbols do not tell.
    pub fn back_ends(&self) -> io::Result<Vec<String>> {
        let mut elf = open_elf(File::open(&self.executable)?)?;
        let mut names = back_ends_in(elf.dynamic_symbol_table());
        names.extend(back_ends_in(elf.symbol_table()));
        Ok(names)
    }

    pub fn has_same_files(&self, other: &Program) -> bool {
        self.files == other.files
    }
}

fn stamped(path: PathBuf) -> (PathBuf, Option<Stamp>) {
    let stamp = Stamp::of(&path);
    (path, stamp)
}

fn are_current(stamps: &Stamps) -> bool {
    stamps.iter().all(|(path, stamp)| Stamp::of(path) == *stamp)
}

fn open_elf<S: Read + Seek>(file: S) -> io::Result<ElfStream<AnyEndian, S>> {
    ElfStream::open_stream(file).map_err(|_| {
        io::Error::other("it is cut short or damaged; wait for the linker, or build it again")
    })
}

fn back_ends_in(
    table: Result<Option<(SymbolTable<AnyEndian>, StringTable)>, elf::ParseError>,
) -> Vec<String> {
    let Ok(Some((symbols, names))) = table else { return Vec::new() };
    let back_end = |symbol: Symbol| {
        let name = names.get(symbol.st_name as usize).ok()?.split('@').next()?;
        Some(name.strip_circumfix("LLVMInitialize", "TargetMC")?.to_owned())
    };
    symbols.iter().filter_map(back_end).collect()
}

fn loader_of(program: &File) -> io::Result<Option<PathBuf>> {
    let elf = open_elf(program)?;
    let Some(segment) = elf.segments().iter().find(|segment| segment.p_type == elf::abi::PT_INTERP)
    else {
        return Ok(None);
    };
    let mut name = vec![0; segment.p_filesz.min(4096) as usize];
    program.read_exact_at(&mut name, segment.p_offset)?;
    Ok(Some(OsStr::from_bytes(name.trim_end_with(|c| c == '\0')).into()))
}

/// Asks the loader itself, which alone knows its search rules.
fn list_libraries(
    loader: &Path,
    object: &Path,
    library_path: Option<&str>,
) -> io::Result<Vec<(String, PathBuf)>> {
    let listing = Command::new(loader)
        .arg(object)
        .env_clear()
        .env("LD_TRACE_LOADED_OBJECTS", "1")
        .envs(library_path.map(|value| (LIBRARY_PATH, value)))
        .stdin(Stdio::null())
        .output()?;
    if !listing.status.success() {
        let said = listing.stderr.trim().as_bstr();
        return Err(io::Error::other(format!("its libraries do not load: {said}")));
    }
    let mut libraries = Vec::new();
    for line in listing.stdout.lines().map(<[u8]>::trim_ascii) {
        if let Some(name) = line.strip_suffix(b" => not found") {
            let name = name.as_bstr();
            let message = format!("its library {name} is missing; build it, or set {LIBRARY_PATH}");
            return Err(io::Error::other(message));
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

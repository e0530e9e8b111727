//! The changes to a fork server's copy of a tool that make each run flag the functions it enters.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The size of a page. Flags are mapped apart from code.
pub(crate) const PAGE: usize = 4096;

/// The stubs for an executable or a library. In memory they follow its flags, somewhere near it.
pub struct InstrumentedFile {
    loaded_as: PathBuf,
    flags: usize,
    /// Machine code, written as if it stood at the file's address 0.
    pub stubs: Vec<u8>,
    /// The offsets in `stubs` of the 32-bit distances to the file, which its real place changes.
    pub fixups: Vec<u32>,
    /// Each address in the file that gets a jump, with the offset of its stub.
    pub sites: Vec<(u32, u32)>,
}

impl InstrumentedFile {
    /// `loaded_as` is the loader's name for the file, which for the executable is empty.
    pub fn new(loaded_as: &Path, flags: usize) -> InstrumentedFile {
        let (stubs, fixups, sites) = Default::default();
        InstrumentedFile { loaded_as: loaded_as.into(), flags, stubs, fixups, sites }
    }

    /// How far before the stubs the flags start. Each is a byte.
    pub fn flag_bytes(&self) -> usize {
        self.flags.max(1).next_multiple_of(PAGE)
    }
}

/// The stubs for all of a tool's files.
#[cfg_attr(not(full_linux), expect(dead_code, reason = "only a fork server uses it"))]
pub struct Instrumentation {
    /// In the form that the hook's `wire` module describes.
    pub(crate) plan: Vec<u8>,
    /// For each file, its number of flags and the room that they take.
    pub(crate) flags: Vec<(usize, usize)>,
}

impl Instrumentation {
    pub fn new(files: &[InstrumentedFile]) -> Instrumentation {
        let mut plan = Vec::new();
        for file in files {
            let name = file.loaded_as.as_os_str().as_bytes();
            let sizes = [
                name.len(),
                file.flag_bytes(),
                file.stubs.len(),
                file.fixups.len(),
                file.sites.len(),
            ];
            let sites = file.sites.iter().flat_map(|&(site, stub)| [site, stub]);
            let words =
                sizes.map(|size| size as u32).into_iter().chain(file.fixups.iter().copied());
            plan.extend(words.chain(sites).flat_map(u32::to_ne_bytes));
            plan.extend(name);
            plan.extend(&file.stubs);
            plan.resize(plan.len().next_multiple_of(4), 0);
        }
        Instrumentation {
            plan,
            flags: files.iter().map(|it| (it.flags, it.flag_bytes())).collect(),
        }
    }
}

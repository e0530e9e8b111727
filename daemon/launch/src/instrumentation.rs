//! The changes to a fork server's copy of a tool that make each run flag the functions it enters.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The size of a page. Flags are mapped apart from code.
pub(crate) const PAGE: usize = 4096;

/// The stubs for an executable or a library. In memory they follow its flags, somewhere near it.
#[derive(Default)]
pub struct InstrumentedFile {
    loaded_as: PathBuf,
    flags: usize,
    /// Machine code, written as if it stood at the file's address 0.
    pub stubs: Vec<u8>,
    /// The offsets in `stubs` of the 32-bit distances to the file, which its real place changes.
    pub fixups: Vec<u32>,
    /// The address of each call's 32-bit distance that is to lead to a stub, with the stub's offset.
    pub calls_of_stubs: Vec<(u32, u32)>,
    /// The same, with another address in the file.
    pub calls_within: Vec<(u32, u32)>,
    /// Each address that gets a jump, with the offset of its stub.
    pub jumps: Vec<(u32, u32)>,
    /// Each address that gets the seven bytes which set a flag, with that flag's index.
    pub stores: Vec<(u32, u32)>,
}

impl InstrumentedFile {
    /// `loaded_as` is the loader's name for the file, which for the executable is empty.
    pub fn new(loaded_as: &Path, flags: usize) -> InstrumentedFile {
        InstrumentedFile { loaded_as: loaded_as.into(), flags, ..InstrumentedFile::default() }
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
            let patches = [&file.calls_of_stubs, &file.calls_within, &file.jumps, &file.stores];
            let sizes = [name.len(), file.flag_bytes(), file.stubs.len(), file.fixups.len()];
            let sizes = sizes.into_iter().chain(patches.map(Vec::len)).map(|size| size as u32);
            let pairs =
                patches.into_iter().flatten().flat_map(|&(address, value)| [address, value]);
            let words = sizes.chain(file.fixups.iter().copied()).chain(pairs);
            words.for_each(|word| plan.extend_from_slice(&word.to_ne_bytes()));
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

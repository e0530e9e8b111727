//! The object files of a link, alone or in archives.

use std::fs::File;
use std::ops::Range;
use std::time::SystemTime;

use anyhow::{Context, ensure};
use object::ReadCache;
use object::read::archive::ArchiveFile;

use crate::elf;
use crate::ninja::LinkInput;

pub struct ObjectFile<'a> {
    pub input: &'a LinkInput,
    /// Where it lies in an archive.
    member: Option<Range<u64>>,
}

impl<'a> ObjectFile<'a> {
    /// The input itself, or an archive's members.
    pub fn all_in(input: &'a LinkInput) -> anyhow::Result<Vec<ObjectFile<'a>>> {
        if input.path.extension().is_none_or(|extension| extension != "a") {
            return Ok(vec![ObjectFile { input, member: None }]);
        }
        let file = ReadCache::new(File::open(&input.path)?);
        let archive = ArchiveFile::parse(&file)?;
        ensure!(!archive.is_thin(), "it is a thin archive that this tree does not build");
        let members = archive.members().map(|member| {
            let (start, size) = member?.file_range();
            Ok(ObjectFile { input, member: Some(start..start + size) })
        });
        members.collect()
    }

    /// Fails if the build has made it again since `linked`: its data might then end elsewhere.
    pub fn read<'b>(
        &self,
        linked: SystemTime,
        buffer: &'b mut Vec<u8>,
    ) -> anyhow::Result<&'b [u8]> {
        let file = File::open(&self.input.path)?;
        let size = file.metadata()?.len();
        let extent = self.member.clone().unwrap_or(0..size);
        let bytes = (extent.end <= size).then_some(extent).context("it is cut short");
        let bytes = bytes.and_then(|extent| elf::read(&file, extent, buffer));
        let is_newer = self.input.is_built && file.metadata()?.modified()? > linked;
        ensure!(!is_newer, "it is newer than the link; build the tool again");
        bytes
    }
}

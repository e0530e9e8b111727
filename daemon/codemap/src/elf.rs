//! Reads ELF files without their debug information, which is often nine tenths of them.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::{Context, ensure};
use object::LittleEndian as Le;
use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use rayon::prelude::*;

pub type Header = FileHeader64<Le>;
pub type Section = SectionHeader64<Le>;
pub type Sections<'a> = object::read::elf::SectionTable<'a, Header>;
pub type Symbols<'a> = object::read::elf::SymbolTable<'a, Header>;

/// One read is cheaper than two that are closer than this.
const MAX_GAP: usize = 32 << 10;
/// A larger part is read by several threads.
const CHUNK: usize = 8 << 20;
const BITCODE_MAGIC: &[u8] = b"BC\xC0\xDE";
pub const LTO: &str = "it is built with link-time optimisation";

pub fn parse(bytes: &[u8]) -> anyhow::Result<(&Header, Sections<'_>)> {
    let header = Header::parse(bytes)?;
    Ok((header, header.sections(Le, bytes)?))
}

pub fn has_flag(section: &Section, flag: elf::SectionFlags) -> bool {
    section.sh_flags(Le).contains(flag)
}

/// Reads the ELF file that lies at `extent` in `file` into the start of `buffer`. The sections
/// that are not needed keep whatever the buffer held.
pub fn read<'a>(
    file: &File,
    extent: Range<u64>,
    buffer: &'a mut Vec<u8>,
) -> anyhow::Result<&'a [u8]> {
    let size = usize::try_from(extent.end - extent.start)?;
    if buffer.len() < size {
        *buffer = vec![0; size];
    }
    let bytes = &mut buffer[..size];
    let fill = |bytes: &mut [u8], part: Range<usize>| {
        let start = extent.start + part.start as u64;
        let chunks =
            bytes.get_mut(part).context("it is cut short")?.par_chunks_mut(CHUNK).enumerate();
        let read = |(index, chunk)| file.read_exact_at(chunk, start + (index * CHUNK) as u64);
        anyhow::Ok(chunks.try_for_each(read)?)
    };
    fill(bytes, 0..size.min(MAX_GAP))?;
    ensure!(!bytes.starts_with(BITCODE_MAGIC), LTO);
    let header = Header::parse(&*bytes).ok().filter(|it| it.e_machine(Le) == elf::EM_X86_64);
    let table = header.context("it is not an ELF file for x86-64")?.e_shoff(Le);
    fill(bytes, usize::try_from(table)?..size)?;
    for part in needed_parts(bytes)? {
        fill(bytes, part)?;
    }
    Ok(bytes)
}

fn needed_parts(bytes: &[u8]) -> anyhow::Result<Vec<Range<usize>>> {
    let sections = Header::parse(bytes)?.section_headers(Le, bytes)?;
    let is_loaded = |section: &Section| has_flag(section, elf::SHF_ALLOC);
    let is_needed = |section: &&Section| match section.sh_type(Le) {
        _ if is_loaded(section) => true,
        elf::SHT_RELA => sections.get(section.sh_info(Le) as usize).is_some_and(is_loaded),
        kind => [elf::SHT_SYMTAB, elf::SHT_SYMTAB_SHNDX, elf::SHT_STRTAB].contains(&kind),
    };
    let extents = sections.iter().filter(is_needed).filter_map(|section| section.file_range(Le));
    let mut parts: Vec<_> =
        extents.map(|(start, size)| start as usize..start.saturating_add(size) as usize).collect();
    parts.sort_by_key(|part| part.start);
    parts.dedup_by(|next, part| {
        let is_near = next.start.saturating_sub(part.end) <= MAX_GAP;
        if is_near {
            part.end = part.end.max(next.end);
        }
        is_near
    });
    Ok(parts)
}

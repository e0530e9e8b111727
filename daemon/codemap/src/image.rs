//! A linked file: its bytes by address, its symbols, and what the loader fills in.

use std::ops::Range;

use anyhow::ensure;
use foldhash::{HashMap, HashSet};
use iced_x86::{Code, Decoder, DecoderOptions};
use object::LittleEndian as Le;
use object::elf::{self, Rela64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, Rela, SectionHeader, Sym, VersionTable};
use rayon::prelude::*;

use crate::elf::{Header, Section, Sections, Symbols, has_flag};
use crate::relocation::Target;

/// The longest way to the jump in an entry of a procedure linkage table.
const PLT_ENTRY_BYTES: u64 = 16;

/// A defined symbol of a linked file.
#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    pub address: u64,
    pub name: &'a [u8],
    /// The source file, if the name is known only within it.
    pub file: &'a [u8],
    pub size: u64,
    pub kind: elf::SymbolType,
}

/// A symbol that the loader knows of.
pub struct DynamicSymbol<'a> {
    pub name: &'a [u8],
    pub version: &'a [u8],
    /// `None` if another file defines it.
    pub value: Option<u64>,
    pub kind: elf::SymbolType,
}

pub struct Image<'a> {
    bytes: &'a [u8],
    header: &'a Header,
    sections: Sections<'a>,
    /// The addresses that the file fills, each with its offset.
    segments: Vec<(Range<u64>, u64)>,
    /// By address, and then by name. Thread-local ones are left out.
    pub symbols: Vec<Symbol<'a>>,
    by_name: HashMap<(&'a [u8], &'a [u8]), Vec<usize>>,
    /// Symbols of no type, such as `__start_foo`, which may stand for any amount of data.
    untyped: HashSet<&'a [u8]>,
    pub thread_locals: HashSet<&'a [u8]>,
    pub dynamic_symbols: Vec<DynamicSymbol<'a>>,
    /// By the address that each fills.
    dynamic_relocations: HashMap<u64, &'a Rela64<Le>>,
    got: Vec<Range<u64>>,
    plt: Vec<Range<u64>>,
}

impl<'a> Image<'a> {
    pub fn parse(bytes: &'a [u8]) -> anyhow::Result<Image<'a>> {
        let (header, sections) = crate::elf::parse(bytes)?;
        let loaded = header.program_headers(Le, bytes)?.iter();
        let segments = loaded.filter(|it| it.p_type(Le) == elf::PT_LOAD).map(|it| {
            (it.p_vaddr(Le)..it.p_vaddr(Le).saturating_add(it.p_filesz(Le)), it.p_offset(Le))
        });
        let mut dynamic_relocations = HashMap::default();
        for section in sections.iter().filter(|section| has_flag(section, elf::SHF_ALLOC)) {
            let listed = section.rela(Le, bytes)?.into_iter().flat_map(|(listed, _)| listed);
            dynamic_relocations.extend(listed.map(|it| (it.r_offset(Le), it)));
        }
        let named = |prefix: &[u8]| {
            let has_prefix = |it: &&Section| {
                sections.section_name(Le, it).is_ok_and(|it| it.starts_with(prefix))
            };
            Vec::from_iter(sections.iter().filter(has_prefix).map(addresses))
        };
        let mut image = Image {
            bytes,
            header,
            sections,
            segments: segments.collect(),
            symbols: Vec::new(),
            by_name: HashMap::default(),
            untyped: HashSet::default(),
            thread_locals: HashSet::default(),
            dynamic_symbols: dynamic_symbols(&sections, bytes)?,
            dynamic_relocations,
            got: named(b".got"),
            plt: named(b".plt"),
        };
        // A copy that the loader makes of another file's variable is no definition.
        for relocation in image.dynamic_relocations.values() {
            let symbol = image.dynamic_symbols.get_mut(relocation.r_sym(Le, false) as usize);
            if let (elf::R_X86_64_COPY, Some(symbol)) = (relocation.r_type(Le, false), symbol) {
                symbol.value = None;
            }
        }
        Ok(image)
    }

    /// Reads the symbol table, which only a file that is to be cut into pieces needs.
    pub fn read_symbols(&mut self) -> anyhow::Result<()> {
        let table = self.sections.symbols(Le, self.bytes, elf::SHT_SYMTAB)?;
        ensure!(!table.is_empty(), "it is stripped of its symbols");
        let mut source = &b""[..];
        for symbol in table.iter() {
            let (name, kind) = (table.symbol_name(Le, symbol)?, symbol.st_type());
            match kind {
                _ if symbol.is_undefined(Le) => {}
                elf::STT_FILE => source = name,
                elf::STT_SECTION => {}
                elf::STT_TLS => _ = self.thread_locals.insert(name),
                _ => {
                    if kind == elf::STT_NOTYPE {
                        self.untyped.insert(name);
                    }
                    let is_private =
                        symbol.is_local() && symbol.st_visibility() == elf::STV_DEFAULT;
                    let file = if is_private { source } else { b"" };
                    let (address, size) = (symbol.st_value(Le), symbol.st_size(Le));
                    self.symbols.push(Symbol { address, name, file, size, kind });
                }
            }
        }
        self.symbols.par_sort_unstable_by_key(|symbol| (symbol.address, symbol.name));
        self.by_name.reserve(self.symbols.len());
        for (index, symbol) in self.symbols.iter().enumerate() {
            self.by_name.entry((symbol.file, symbol.name)).or_default().push(index);
        }
        Ok(())
    }

    /// Where in `symbols` this name stands. Two source files may have one name.
    pub fn symbols_named<'s>(&'s self, file: &'s [u8], name: &'s [u8]) -> &'s [usize] {
        self.by_name.get(&(file, name)).map_or(&[], Vec::as_slice)
    }

    pub fn symbols_in(&self, addresses: Range<u64>) -> &[Symbol<'a>] {
        let rest = &self.symbols[self.symbols.partition_point(|it| it.address < addresses.start)..];
        &rest[..rest.iter().take_while(|it| it.address < addresses.end).count()]
    }

    pub fn is_untyped(&self, name: &[u8]) -> bool {
        self.untyped.contains(name)
    }

    /// `None` for memory that the file does not fill, which starts as zeros.
    pub fn bytes_at(&self, address: u64, size: u64) -> Option<&'a [u8]> {
        let (filled, offset) = self.segments.iter().find(|(it, _)| it.contains(&address))?;
        let start = usize::try_from(offset.checked_add(address - filled.start)?).ok()?;
        self.bytes.get(start..)?.get(..size as usize).filter(|_| size <= filled.end - address)
    }

    pub fn array_at<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        self.bytes_at(address, N as u64)?.try_into().ok()
    }

    /// What the eight bytes at `address` point to once the file is loaded.
    pub fn pointer_at(&self, address: u64) -> Target {
        let stored = |address| self.array_at(address).map(u64::from_le_bytes);
        let Some(relocation) = self.dynamic_relocations.get(&address) else {
            return stored(address).map_or(Target::Unknown, Target::at);
        };
        let (symbol, offset) = (relocation.r_sym(Le, false), relocation.r_addend(Le));
        match (relocation.r_type(Le, false), symbol) {
            (elf::R_X86_64_RELATIVE, _) => Target::at(offset as u64),
            (_, 1..) => Target::Dynamic { symbol, offset },
            // These give a place among the file's own thread-local variables.
            (elf::R_X86_64_DTPMOD64, 0) => {
                stored(address + 8).map_or(Target::Unknown, Target::Number)
            }
            (elf::R_X86_64_TPOFF64 | elf::R_X86_64_TLSDESC, 0) => Target::Number(offset as u64),
            _ => Target::Unknown,
        }
    }

    pub fn is_in_got(&self, address: u64) -> bool {
        self.got.iter().any(|table| table.contains(&address))
    }

    /// Looks through the linker's stand-ins: an entry of a procedure linkage table, or a copy.
    pub fn follow(&self, target: Target) -> Target {
        let Target::Address { anchor, offset } = target else { return target };
        if let Some(table) = self.plt.iter().find(|table| table.contains(&anchor)) {
            let entry = self.bytes_at(anchor, PLT_ENTRY_BYTES.min(table.end - anchor));
            let decoder =
                Decoder::with_ip(64, entry.unwrap_or_default(), anchor, DecoderOptions::NONE);
            let jump = decoder.into_iter().find(|it| it.code() == Code::Jmp_rm64);
            let slot = jump.map(|jump| self.pointer_at(jump.ip_rel_memory_address()));
            return slot.map_or(Target::Unknown, |slot| slot.plus(offset));
        }
        match self.dynamic_relocations.get(&anchor) {
            Some(copy) if copy.r_type(Le, false) == elf::R_X86_64_COPY => {
                Target::Dynamic { symbol: copy.r_sym(Le, false), offset }
            }
            _ => target,
        }
    }

    pub fn entry_point(&self) -> u64 {
        self.header.e_entry(Le)
    }

    pub fn section(&self, name: &str) -> Option<Range<u64>> {
        Some(addresses(self.sections.section_by_name(Le, name.as_bytes())?.1))
    }

    /// The value of an entry of the dynamic section.
    pub fn dynamic_value(&self, tag: elf::DynamicTag) -> Option<u64> {
        let (entries, _) = self.sections.dynamic(Le, self.bytes).ok()??;
        Some(entries.iter().find(|entry| entry.tag(Le) == tag)?.d_val(Le))
    }
}

fn addresses(section: &Section) -> Range<u64> {
    section.sh_addr(Le)..section.sh_addr(Le).saturating_add(section.sh_size(Le))
}

fn dynamic_symbols<'a>(
    sections: &Sections<'a>,
    bytes: &'a [u8],
) -> anyhow::Result<Vec<DynamicSymbol<'a>>> {
    let table: Symbols = sections.symbols(Le, bytes, elf::SHT_DYNSYM)?;
    let versions: VersionTable<Header> = sections.versions(Le, bytes)?.unwrap_or_default();
    let symbols = table.enumerate().map(|(index, symbol)| {
        let version = versions.version(versions.version_index(Le, index).index())?;
        Ok(DynamicSymbol {
            name: table.symbol_name(Le, symbol)?,
            version: version.map_or(b"", |version| version.name()),
            value: (!symbol.is_undefined(Le)).then(|| symbol.st_value(Le)),
            kind: symbol.st_type(),
        })
    });
    symbols.collect()
}

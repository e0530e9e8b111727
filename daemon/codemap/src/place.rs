//! Finds an object file's sections in the linked file.
//!
//! The linked file does not say where a literal or a jump table ends, nor which bytes are
//! addresses. The object does. All else is read from the linked file, so nothing here has to
//! repeat the linker's choices between symbols of one name.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::ensure;
use foldhash::HashMap;
use object::elf::{self, Rela64, Sym64};
use object::read::elf::{Rela, SectionHeader, Sym};
use object::{LittleEndian as Le, SectionIndex, SymbolIndex};

use crate::elf::{LTO, Section, Sections, Symbols, has_flag};
use crate::image::Image;
use crate::relocation::{Reference, Relocation, Target};

/// The end of a table that the C runtime tests for being empty, which it is.
const EMPTY_TABLE_END: &[u8] = b"__TMC_END__";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Code,
    Constant,
    Variable,
}

/// An input section whose bytes are in the linked file. Within one, offsets are the compiler's.
pub struct Placed {
    pub address: u64,
    pub size: u64,
    pub kind: Kind,
    /// By offset.
    pub references: Vec<Reference<Target>>,
}

/// What all the objects of one link share.
pub struct Placer<'a> {
    image: &'a Image<'a>,
    /// For each symbol, whether an object has accounted for it. An inline function is in many.
    is_placed: Vec<AtomicBool>,
}

struct Object<'a> {
    image: &'a Image<'a>,
    bytes: &'a [u8],
    sections: Sections<'a>,
    symbols: Symbols<'a>,
    /// By the section that they apply to.
    relocations: Vec<&'a [Rela64<Le>]>,
    /// Whether a section matched at an address.
    tried: HashMap<(SectionIndex, u64), bool>,
    /// The sections with no global name that a placed one refers to.
    pending: Vec<(SectionIndex, u64)>,
    placed: Vec<Placed>,
    scratch: Vec<u8>,
}

impl<'a> Placer<'a> {
    pub fn new(image: &'a Image<'a>) -> Placer<'a> {
        Placer { image, is_placed: image.symbols.iter().map(|_| AtomicBool::new(false)).collect() }
    }

    /// Starts from the object's symbols, and follows references to the sections that have none.
    pub fn place(&self, bytes: &[u8]) -> anyhow::Result<Vec<Placed>> {
        let mut object = Object::parse(self.image, bytes)?;
        let (image, symbols, mut source) = (self.image, object.symbols, &b""[..]);
        for (index, symbol) in symbols.enumerate() {
            let name = symbols.symbol_name(Le, symbol)?;
            if symbol.st_type() == elf::STT_FILE {
                source = name;
            }
            let Some((section, header)) = object.section_of(index, symbol) else { continue };
            if symbol.st_type() == elf::STT_TLS {
                let is_plain = object.relocations[section.0].is_empty();
                ensure!(
                    is_plain || !image.thread_locals.contains(name),
                    "a thread-local variable starts as a pointer"
                );
                continue;
            }
            let global = if symbol.is_local() { &[][..] } else { image.symbols_named(b"", name) };
            let candidates =
                if global.is_empty() { image.symbols_named(source, name) } else { global };
            for &candidate in candidates {
                let (linked, is_placed) = (image.symbols[candidate], &self.is_placed[candidate]);
                if linked.size != symbol.st_size(Le) || is_placed.load(Relaxed) {
                    continue;
                }
                let is_whole = if has_flag(header, elf::SHF_MERGE) {
                    let (address, size, references) = (linked.address, linked.size, Vec::new());
                    object.placed.push(Placed { address, size, kind: Kind::Constant, references });
                    true
                } else {
                    object.place_all(section, linked.address.wrapping_sub(symbol.st_value(Le)))
                };
                is_placed.fetch_or(is_whole, Relaxed);
            }
        }
        object.placed.retain(|placed| placed.size > 0);
        Ok(object.placed)
    }
}

impl<'a> Object<'a> {
    fn parse(image: &'a Image<'a>, bytes: &'a [u8]) -> anyhow::Result<Object<'a>> {
        let (_, sections) = crate::elf::parse(bytes)?;
        let mut relocations = vec![&[][..]; sections.len()];
        for section in sections.iter() {
            if has_flag(section, elf::SHF_EXCLUDE) {
                let name = sections.section_name(Le, section)?;
                ensure!(!name.starts_with(b".gnu.lto_"), LTO);
            }
            if let Some((listed, _)) = section.rela(Le, bytes)?
                && let Some(slot) = relocations.get_mut(section.sh_info(Le) as usize)
            {
                *slot = listed;
            }
        }
        Ok(Object {
            image,
            bytes,
            sections,
            symbols: sections.symbols(Le, bytes, elf::SHT_SYMTAB)?,
            relocations,
            tried: HashMap::default(),
            pending: Vec::new(),
            placed: Vec::new(),
            scratch: Vec::new(),
        })
    }

    /// The section that defines a symbol, if it is loaded.
    fn section_of(
        &self,
        index: SymbolIndex,
        symbol: &Sym64<Le>,
    ) -> Option<(SectionIndex, &'a Section)> {
        let section = self.symbols.symbol_section(Le, symbol, index).ok()??;
        Some((
            section,
            self.sections.section(section).ok().filter(|it| has_flag(it, elf::SHF_ALLOC))?,
        ))
    }

    /// Places a section and the private ones that it leads to. Returns whether all matched.
    fn place_all(&mut self, section: SectionIndex, address: u64) -> bool {
        let mut is_whole = true;
        self.pending.push((section, address));
        while let Some(next) = self.pending.pop() {
            if !self.tried.contains_key(&next) {
                let waiting = self.pending.len();
                let placed = self.compare(next.0, next.1);
                self.tried.insert(next, placed.is_some());
                match placed {
                    Some(placed) => self.placed.push(placed),
                    None => self.pending.truncate(waiting),
                }
            }
            is_whole &= self.tried[&next];
        }
        is_whole
    }

    /// The section, if the linked file has its bytes at `address`.
    fn compare(&mut self, index: SectionIndex, address: u64) -> Option<Placed> {
        let (image, section) = (self.image, self.sections.section(index).ok()?);
        let (size, kind) = (section.sh_size(Le), self.kind_of(section)?);
        let end = address.checked_add(size).filter(|_| size <= u32::MAX.into())?;
        if image.symbols_in(address..end).iter().any(|it| it.size > end - it.address) {
            return None;
        }
        let mut references = Vec::with_capacity(self.relocations[index.0].len());
        if section.sh_type(Le) == elf::SHT_NOBITS {
            return Some(Placed { address, size, kind, references });
        }
        let (original, linked) =
            (section.data(Le, self.bytes).ok()?, image.bytes_at(address, size)?);
        self.scratch.clear();
        let mut rewritten = 0..0;
        for listed in self.relocations[index.0] {
            let relocation = Relocation {
                image,
                base: address,
                is_in_code: kind == Kind::Code,
                at: listed.r_offset(Le),
                kind: listed.r_type(Le, false),
                addend: listed.r_addend(Le),
            };
            // The call in a sequence for thread-local storage has been dealt with.
            if rewritten.contains(&(relocation.at as usize)) {
                continue;
            }
            rewritten = relocation.window(original)?;
            if self.scratch.is_empty() {
                self.scratch.extend(original);
            }
            self.scratch[rewritten.clone()].copy_from_slice(&linked[rewritten.clone()]);
            match relocation.reference() {
                Some(reference) => {
                    let symbol = SymbolIndex(listed.r_sym(Le, false) as usize);
                    let target = self.refine(reference.target, symbol)?;
                    references.push(Reference { target, ..reference });
                }
                None => references.extend(relocation.thread_local_references(rewritten.clone())),
            }
        }
        references.sort_by_key(|reference| reference.at);
        let expected = if self.scratch.is_empty() { original } else { &self.scratch };
        (expected == linked).then_some(Placed { address, size, kind, references })
    }

    fn kind_of(&self, section: &Section) -> Option<Kind> {
        // The loader writes to these, but the program cannot.
        let is_relocated =
            || Some(self.sections.section_name(Le, section).ok()?.starts_with(b".data.rel.ro"));
        Some(match () {
            () if has_flag(section, elf::SHF_EXECINSTR) => Kind::Code,
            () if !has_flag(section, elf::SHF_WRITE) || is_relocated()? => Kind::Constant,
            () => Kind::Variable,
        })
    }

    /// Adds what the object knows of a reference's symbol. `None` if that shows a mismatch.
    fn refine(&mut self, target: Target, index: SymbolIndex) -> Option<Target> {
        let Target::Address { anchor, offset } = target else { return Some(target) };
        let symbol = self.symbols.symbol(index).ok()?;
        if !symbol.is_local() {
            // The linker's own symbols are no object's, so this object has no type for them.
            let name = match symbol.st_type() {
                elf::STT_NOTYPE => self.symbols.symbol_name(Le, symbol).ok()?,
                _ => b"",
            };
            return Some(match () {
                () if anchor == 0 || name == EMPTY_TABLE_END => Target::Number(offset as u64),
                () if !name.is_empty() && self.image.is_untyped(name) => Target::Unknown,
                () => self.image.follow(target),
            });
        }
        let (section, header) = self.section_of(index, symbol)?;
        let value = symbol.st_value(Le);
        if has_flag(header, elf::SHF_MERGE) {
            // A section's own symbol leaves it to the offset to pick the literal.
            let picked = if symbol.st_type() == elf::STT_SECTION { offset } else { 0 };
            let [within, address] = [value, anchor].map(|it| it.wrapping_add_signed(picked));
            return self.literal(header, within as usize, address, offset - picked);
        }
        if header.sh_size(Le) == 0 {
            return Some(Target::Number(0));
        }
        let start = anchor.wrapping_sub(value);
        self.pending.push((section, start));
        Some(Target::Address { anchor: start, offset: offset.wrapping_add(value as i64) })
    }

    /// The string or constant around the byte `within` a mergeable section, now at `address`.
    fn literal(
        &self,
        section: &Section,
        within: usize,
        address: u64,
        offset: i64,
    ) -> Option<Target> {
        let (bytes, unit) = (section.data(Le, self.bytes).ok()?, section.sh_entsize(Le) as usize);
        let mut start = within - within.checked_rem(unit)?;
        let mut size = unit;
        if has_flag(section, elf::SHF_STRINGS) {
            let (before, after) = bytes.split_at_checked(start)?;
            let is_text = |character: &&[u8]| character.iter().any(|&byte| byte != 0);
            let earlier = before.rchunks(unit).take_while(is_text).count();
            let later = match unit {
                1 => memchr::memchr(0, after)?,
                _ => after.chunks(unit).take_while(is_text).count(),
            };
            (start, size) = (start - earlier * unit, (earlier + later + 1) * unit);
        }
        let address = address.checked_sub((within - start) as u64)?;
        let offset = i32::try_from(offset.checked_add((within - start) as i64)?).ok()?;
        (self.image.bytes_at(address, size as u64)?
            == bytes.get(start..start.checked_add(size)?)?)
        .then_some(Target::Literal { address, size: size as u32, offset })
    }
}

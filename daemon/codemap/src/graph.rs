//! The pieces of a program and its libraries, with each reference resolved to another piece.

use std::ops::Range;

use foldhash::HashMap;
use object::elf;
use rayon::prelude::*;

use crate::identity::name_id;
use crate::image::{Image, Symbol};
use crate::place::{Kind, Placed};
use crate::relocation::{Form, Reference, Target};

/// Functions that abort. A run that calls one leaves no coverage, even if it survives.
const FATAL: [&[u8]; 2] = [b"__assert_fail", b"_ZN4llvm25llvm_unreachable_internalEPKcS1_j"];
/// Functions that read the program in ways that no reference shows.
const REFLECTIVE: [&[u8]; 6] =
    [b"_Unwind_RaiseException", b"dlopen", b"dlsym", b"dlvsym", b"pthread_cancel", b"pthread_exit"];
/// How compilers name constants that have no name in the source. Their numbers shift with edits.
const NUMBERED: [&[u8]; 6] =
    [b".L", b"C.", b"CSWTCH.", b"__FUNCTION__.", b"__PRETTY_FUNCTION__.", b"__func__."];
const UNPLACED: &str = "refers to something that is in none of the build's objects";
const REFLECTS: &str = "looks at the program itself";

/// One file of the program, in the loader's order.
pub struct Module<'a> {
    pub name: &'a str,
    pub image: &'a Image<'a>,
    /// `None` for a library that is not the build's own, and counts as a whole.
    pub sections: Option<Vec<Placed>>,
}

/// What a reference names, in terms of the whole program.
#[derive(Clone, Copy)]
pub enum Link<'a> {
    Piece {
        index: u32,
        offset: i64,
    },
    Literal {
        bytes: &'a [u8],
        offset: i32,
    },
    /// Something outside the pieces, for which `id` stands.
    Outside {
        id: u64,
        offset: i64,
        is_fatal: bool,
    },
    /// It cannot be compared, because the piece does this.
    Opaque(&'static str),
}

/// A function or some data: an input section, or else a root.
pub struct Piece<'a> {
    pub module: usize,
    pub address: u64,
    pub size: u64,
    pub kind: Kind,
    /// Empty for a variable that starts as zeros.
    pub bytes: &'a [u8],
    /// By offset.
    pub references: Vec<Reference<Link<'a>>>,
    /// The symbols in it, by address.
    pub symbols: &'a [Symbol<'a>],
    /// How many bytes after it belong to no symbol and no piece.
    pub slack: u64,
    /// Why it can never be shown equal to another.
    pub opacity: Option<&'static str>,
    /// What it is, if it is one of the things that the loader starts every run from.
    pub root: Option<String>,
}

impl<'a> Piece<'a> {
    /// The symbol that it goes by, unless the source gave it no name.
    pub fn symbol(&self) -> Option<&'a Symbol<'a>> {
        let is_numbered = |it: &Symbol| NUMBERED.iter().any(|start| it.name.starts_with(start));
        self.symbols.iter().find(|symbol| self.kind != Kind::Constant || !is_numbered(symbol))
    }

    /// The functions that start in it, one for each address.
    pub fn functions(&self) -> impl Iterator<Item = &'a Symbol<'a>> {
        let symbols = if self.kind == Kind::Code { self.symbols } else { &[] };
        let aliases = symbols.chunk_by(|one, other| one.address == other.address);
        aliases.filter_map(|aliases| aliases.iter().find(|symbol| symbol.kind == elf::STT_FUNC))
    }

    /// Where the functions that abort start in it.
    pub fn fatal_offsets(&self) -> impl Iterator<Item = i64> {
        let fatal = self.symbols.iter().filter(|symbol| FATAL.contains(&symbol.name));
        fatal.map(|symbol| (symbol.address - self.address) as i64)
    }
}

/// Finds the piece that an address or a dynamic symbol means.
struct Resolver<'a> {
    modules: &'a [Module<'a>],
    /// For each module, the index of its first piece, and where each of its pieces lies.
    extents: Vec<(usize, Vec<Range<u64>>)>,
    /// The first module to define each name, and the symbol's index there.
    definitions: HashMap<&'a [u8], (usize, usize)>,
}

/// Sorts a module's sections, and keeps one of those that several objects claim.
pub fn settle(sections: &mut Vec<Placed>) -> anyhow::Result<()> {
    sections.par_sort_by_key(|section| (section.address, std::cmp::Reverse(section.size)));
    sections.dedup_by(|next, kept| next.address + next.size <= kept.address + kept.size);
    let overlap = sections.windows(2).find(|it| it[0].address + it[0].size > it[1].address);
    anyhow::ensure!(overlap.is_none(), "its objects do not match it; build it again");
    Ok(())
}

/// All pieces, by module and address, and then the roots. `others` stands for the libraries that
/// are not the build's own.
pub fn pieces<'a>(modules: &'a [Module<'a>], others: &'a [u8]) -> Vec<Piece<'a>> {
    let resolver = Resolver::new(modules);
    let own =
        modules.iter().enumerate().filter_map(|(index, it)| Some((index, it.sections.as_ref()?)));
    let mut pieces = Vec::new();
    for (module, sections) in own.clone() {
        pieces.par_extend(
            (0..sections.len())
                .into_par_iter()
                .map(|index| resolver.piece(module, &sections[index], sections.get(index + 1))),
        );
    }
    pieces.extend(own.flat_map(|(module, _)| resolver.roots(module)));
    pieces.push(resolver.other_libraries(others));
    pieces
}

impl<'a> Resolver<'a> {
    fn new(modules: &'a [Module<'a>]) -> Resolver<'a> {
        let (mut extents, mut definitions, mut first) = (Vec::new(), HashMap::default(), 0);
        for (index, module) in modules.iter().enumerate() {
            let sections = module.sections.as_deref().unwrap_or_default();
            extents.push((
                first,
                sections.iter().map(|it| it.address..it.address + it.size).collect(),
            ));
            first += sections.len();
            let symbols = module.image.dynamic_symbols.iter().enumerate();
            for (position, symbol) in symbols.filter(|(_, symbol)| symbol.value.is_some()) {
                definitions.entry(symbol.name).or_insert((index, position));
            }
        }
        Resolver { modules, extents, definitions }
    }

    fn piece(&self, module: usize, section: &Placed, next: Option<&Placed>) -> Piece<'a> {
        let (image, &Placed { address, size, kind, .. }) = (self.modules[module].image, section);
        let (end, symbols) = (address + size, image.symbols_in(address..address + size));
        let gap_end = next.map_or(end, |next| next.address);
        let slack = image.symbols_in(end..gap_end).first().map_or(gap_end, |it| it.address) - end;
        let references = section.references.iter().map(|&Reference { at, form, target }| {
            Reference { at, form, target: self.link(module, target) }
        });
        let opacity = symbols.iter().any(|it| REFLECTIVE.contains(&it.name)).then_some(REFLECTS);
        Piece {
            module,
            address,
            size,
            kind,
            bytes: image.bytes_at(address, size).unwrap_or_default(),
            references: references.collect(),
            symbols,
            slack,
            opacity,
            root: None,
        }
    }

    fn link(&self, module: usize, target: Target) -> Link<'a> {
        let image = self.modules[module].image;
        let link = match target {
            Target::Address { anchor, offset } => self.link_address(module, anchor, offset),
            Target::Literal { address, size, offset } => {
                image.bytes_at(address, size.into()).map(|bytes| Link::Literal { bytes, offset })
            }
            Target::Dynamic { symbol, offset } => (image.dynamic_symbols.get(symbol as usize))
                .and_then(|symbol| self.link_name(symbol.name, symbol.version, offset)),
            Target::Number(id) => Some(Link::Outside { id, offset: 0, is_fatal: false }),
            Target::Unknown => None,
        };
        link.unwrap_or(Link::Opaque(UNPLACED))
    }

    fn link_address(&self, module: usize, anchor: u64, offset: i64) -> Option<Link<'a>> {
        let (first, extents) = &self.extents[module];
        let position = extents.partition_point(|extent| extent.end <= anchor);
        let start = extents.get(position).filter(|extent| extent.contains(&anchor))?.start;
        let offset = offset.wrapping_add((anchor - start) as i64);
        Some(Link::Piece { index: (first + position) as u32, offset })
    }

    fn link_name(&self, name: &[u8], version: &[u8], offset: i64) -> Option<Link<'a>> {
        let outside = |id| Some(Link::Outside { id, offset, is_fatal: FATAL.contains(&name) });
        let own = self.definitions.get(name).filter(|(it, _)| self.modules[*it].sections.is_some());
        let Some(&(module, position)) = own else {
            return match REFLECTIVE.contains(&name) {
                true => Some(Link::Opaque(REFLECTS)),
                false => outside(name_id(&[name, version])),
            };
        };
        let symbol = &self.modules[module].image.dynamic_symbols[position];
        match (symbol.kind, symbol.value?) {
            // All thread-local data is a root, so its place is all that is left to compare.
            (elf::STT_TLS, place) => {
                outside(name_id(&[self.modules[module].name.as_bytes(), &place.to_le_bytes()]))
            }
            (elf::STT_FUNC | elf::STT_OBJECT, address) => {
                self.link_address(module, address, offset)
            }
            _ => None,
        }
    }

    /// What the loader uses of a module, unasked.
    fn roots(&self, module: usize) -> [Piece<'a>; 2] {
        let Module { name, image, .. } = self.modules[module];
        let size = |section| image.section(section).map_or(0, |it| it.end - it.start);
        let entry_point = (module == 0).then(|| image.entry_point());
        let functions =
            [entry_point, image.dynamic_value(elf::DT_INIT), image.dynamic_value(elf::DT_FINI)];
        let functions = functions.into_iter().flatten().map(Target::at);
        let arrays = [".preinit_array", ".init_array", ".fini_array"];
        let slots = arrays
            .into_iter()
            .flat_map(|array| image.section(array).unwrap_or_default().step_by(8));
        let sizes = arrays.into_iter().chain([".init", ".fini"]).map(|it| Target::Number(size(it)));
        let started = functions.chain(slots.map(|slot| image.pointer_at(slot))).chain(sizes);
        let started = started.map(|target| self.link(module, target));

        let data = image.section(".tdata").and_then(|it| image.bytes_at(it.start, size(".tdata")));
        let thread_locals = [
            Link::Literal { bytes: data.unwrap_or_default(), offset: 0 },
            self.link(module, Target::Number(size(".tbss"))),
        ];
        [
            root(format!("the list of static initialisers in {name}"), started),
            root(format!("the thread-local data of {name}"), thread_locals),
        ]
    }

    /// The libraries that count as a whole, and whatever takes the place of one of their symbols.
    fn other_libraries(&self, digest: &'a [u8]) -> Piece<'a> {
        let others = self.modules.iter().filter(|module| module.sections.is_none());
        let names = others.flat_map(|module| &module.image.dynamic_symbols).map(|it| it.name);
        let taken = names.filter(|name| {
            self.definitions.get(name).is_some_and(|&(module, position)| {
                let Module { image, sections, .. } = &self.modules[module];
                // Old libraries export the linker's marks for the ends of their data.
                sections.is_some() && image.dynamic_symbols[position].kind != elf::STT_NOTYPE
            })
        });
        let links = taken.flat_map(|name| {
            let link = self.link_name(name, b"", 0).unwrap_or(Link::Opaque(UNPLACED));
            [Link::Literal { bytes: name, offset: 0 }, link]
        });
        let digest = Link::Literal { bytes: digest, offset: 0 };
        root("a system library, or what replaces part of one".into(), links.chain([digest]))
    }
}

fn root<'a>(name: String, links: impl IntoIterator<Item = Link<'a>>) -> Piece<'a> {
    let references =
        links.into_iter().map(|target| Reference { at: 0, form: Form::Absolute64, target });
    Piece {
        module: 0,
        address: 0,
        size: 0,
        kind: Kind::Constant,
        bytes: &[],
        references: references.collect(),
        symbols: &[],
        slack: 0,
        opacity: None,
        root: Some(name),
    }
}

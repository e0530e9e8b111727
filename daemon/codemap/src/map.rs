//! A build of a program, cut into pieces.

use std::collections::VecDeque;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, bail, ensure};
use foldhash::HashMap;
use mirctl_launch::Instrumentation;
use mirctl_probe::Program;
use object::elf::{DF_1_INITFIRST, DT_FLAGS_1};
use rayon::prelude::*;

use crate::graph::{self, Module, Piece};
use crate::image::Image;
use crate::instrument::instrument;
use crate::ninja::BuildTree;
use crate::objects::ObjectFile;
use crate::place::{Placed, Placer};
use crate::{Summary, identity, instructions, names};

/// How long a map takes for each byte of the program, on two cores.
const NANOSECONDS_FOR_A_BYTE: u64 = 5;

/// The pieces of one build, and how they depend on each other.
pub struct CodeMap {
    pub summary: Summary,
    /// What makes a run leave the flags for a [`crate::Coverage`].
    pub instrumentation: Arc<Instrumentation>,
    /// Each piece that another depends on, with that other. Sorted.
    dependants: Vec<(u32, u32)>,
    pub(crate) opaque: Vec<(u32, &'static str)>,
    first_root: u32,
    /// All symbols, end to end.
    text: Vec<u8>,
    piece_names: Vec<Range<usize>>,
    /// Each function's symbol, and whether its entry is recorded.
    function_names: Vec<(Range<usize>, bool)>,
}

/// A function or a piece of data, and how to tell that a run may have used it.
pub struct Part {
    pub name: String,
    /// The ids of the recorded functions that are it, or that can reach it without entering another.
    pub(crate) entered_by: Vec<u64>,
    pub is_in_every_run: bool,
}

/// An executable or a library, as it was read.
struct LinkedFile<'a> {
    /// As the loader calls it: the executable has no name.
    loaded_as: &'a Path,
    real_path: PathBuf,
    name: String,
    bytes: Vec<u8>,
    modified: SystemTime,
}

impl CodeMap {
    /// A guess at how long [`Self::of`] takes. It fails at once outside a build tree.
    pub fn time_to_make(program: &Program) -> Duration {
        let is_built = program.executable.canonicalize().is_ok_and(|it| BuildTree::may_hold(&it));
        let bytes = program.files().filter(|_| is_built).filter_map(|it| it.metadata().ok());
        Duration::from_nanos(bytes.map(|it| it.len()).sum::<u64>() * NANOSECONDS_FOR_A_BYTE)
    }

    /// Reads the program and its objects. `digest_of` identifies a library that the build tree does
    /// not link. Fails with the reason why this build cannot be compared with others.
    pub fn of(
        program: &Program,
        digest_of: impl Fn(&Path) -> std::io::Result<blake3::Hash>,
    ) -> anyhow::Result<CodeMap> {
        ensure!(cfg!(target_arch = "x86_64"), "only x86-64 code can be compared");
        let tree = BuildTree::around(&program.executable.canonicalize()?)?;
        let paths = Vec::from_iter(program.files().enumerate());
        let files = paths.par_iter().map(|&(index, path)| LinkedFile::read(path, index == 0));
        let files: Vec<_> = files.collect::<anyhow::Result<_>>()?;
        let images: Vec<_> =
            files.par_iter().map(|file| file.parse(&tree)).collect::<anyhow::Result<_>>()?;

        let (mut modules, mut others) = (Vec::new(), Vec::new());
        let has_own_library = files[1..].iter().any(|file| tree.links(&file.real_path));
        for ((file, image), (_, path)) in files.iter().zip(&images).zip(&paths) {
            let starts_first = image.dynamic_value(DT_FLAGS_1).unwrap_or(0) & DF_1_INITFIRST.0 != 0;
            ensure!(
                !(starts_first && has_own_library),
                "{} starts before recording can",
                file.name
            );
            let sections =
                tree.links(&file.real_path).then(|| file.place(image, &tree)).transpose()?;
            if sections.is_none() {
                others.extend(digest_of(path)?.as_bytes());
            }
            others.extend(file.name.bytes().chain([0]));
            modules.push(Module { name: &file.name, image, sections });
        }
        ensure!(program.is_current(), "it changed while it was read");

        let pieces = graph::pieces(&modules, &others);
        let map = CodeMap::assemble(&files, &modules, &pieces);
        let opaque = map.spread(map.opaque.iter().map(|(piece, _)| *piece));
        if let Some(&piece) = map.roots().find_map(|root| opaque.get(&root)) {
            bail!("{} is not wholly in the objects that its build lists", map.quoted_name(piece));
        }
        Ok(map)
    }

    fn assemble(files: &[LinkedFile], modules: &[Module], pieces: &[Piece]) -> CodeMap {
        let decoded = instructions::decode(pieces);
        let names = Vec::from_iter(files.iter().map(|file| file.loaded_as));
        let (entries, instrumentation) = instrument(&names, modules, pieces, &decoded);
        let identities = identity::identify(modules, pieces, &decoded, &entries);

        let mut text = Vec::new();
        let mut keep = |name: &[u8]| {
            text.extend(name);
            text.len() - name.len()..text.len()
        };
        let piece_names = pieces.iter().map(|piece| match &piece.root {
            Some(root) => keep(root.as_bytes()),
            None => keep(piece.symbol().map_or(b"", |symbol| symbol.name)),
        });
        let piece_names = piece_names.collect();
        let functions = pieces.iter().flat_map(Piece::functions).zip(&entries);
        let function_names =
            functions.map(|(it, entry)| (keep(it.name), entry.is_recorded)).collect();
        let numbered = || identities.iter().zip(0..);
        let dependants =
            numbered().flat_map(|(it, user)| it.dependencies.iter().map(move |used| (*used, user)));
        let mut dependants = Vec::from_iter(dependants);
        dependants.par_sort_unstable();
        CodeMap {
            summary: Summary {
                pieces: identities.iter().map(|it| (it.id, it.digest)).collect(),
                functions: entries.iter().map(|entry| (entry.id, entry.piece)).collect(),
            },
            instrumentation: instrumentation.into(),
            dependants,
            opaque: numbered().filter_map(|(it, piece)| Some((piece, it.opacity?))).collect(),
            first_root: pieces.partition_point(|piece| piece.root.is_none()) as u32,
            text,
            piece_names,
            function_names,
        }
    }

    /// How many functions have their entries recorded, and how many there are.
    pub fn function_counts(&self) -> (usize, usize) {
        (self.function_names.iter().filter(|(_, it)| *it).count(), self.function_names.len())
    }

    /// The functions and data called `name`, which may leave out scopes and template arguments.
    pub fn find(&self, name: &str) -> Vec<Part> {
        let is_wanted = |symbol: &Range<usize>| names::matches(&self.text[symbol.clone()], name);
        let functions = self.function_names.iter().zip(&self.summary.functions);
        let functions = functions.filter(|((symbol, _), _)| is_wanted(symbol));
        let functions = functions.map(|((symbol, is_recorded), &(id, piece))| {
            let name = names::plain(&self.text[symbol.clone()]);
            match is_recorded {
                true => Part { name, entered_by: vec![id], is_in_every_run: false },
                false => Part { name, ..self.part(piece) },
            }
        });
        let data = (0..self.first_root).filter(|&piece| {
            is_wanted(&self.piece_names[piece as usize]) && self.functions_in(piece).is_empty()
        });
        functions.chain(data.map(|piece| self.part(piece))).collect()
    }

    /// The named functions and data that are new or different since an earlier build.
    pub fn changes_since(&self, earlier: &Summary) -> Vec<Part> {
        let named = self.differing_from(earlier).filter(|&piece| !self.name_of(piece).is_empty());
        Vec::from_iter(named).into_par_iter().map(|piece| self.part(piece)).collect()
    }

    fn part(&self, piece: u32) -> Part {
        let users = self.spread([piece]);
        let functions = users.keys().flat_map(|&user| self.functions_in(user));
        Part {
            name: names::plain(self.name_of(piece)),
            entered_by: functions.map(|(id, _)| *id).collect(),
            is_in_every_run: self.roots().any(|root| users.contains_key(&root)),
        }
    }

    fn functions_in(&self, piece: u32) -> &[(u64, u32)] {
        let functions = &self.summary.functions;
        let [start, end] =
            [piece, piece + 1].map(|it| functions.partition_point(|(_, piece)| *piece < it));
        &functions[start..end]
    }

    pub(crate) fn roots(&self) -> Range<u32> {
        self.first_root..self.piece_names.len() as u32
    }

    pub(crate) fn name_of(&self, piece: u32) -> &[u8] {
        &self.text[self.piece_names[piece as usize].clone()]
    }

    /// The piece, as the subject of a message.
    pub(crate) fn quoted_name(&self, piece: u32) -> String {
        match self.name_of(piece) {
            [] => "some unnamed data".to_owned(),
            name if piece >= self.first_root => names::plain(name),
            symbol => format!("`{}`", names::plain(symbol)),
        }
    }

    /// These pieces and all that depend on them, each with the nearest of these.
    pub(crate) fn spread(&self, sources: impl IntoIterator<Item = u32>) -> HashMap<u32, u32> {
        let mut queue = VecDeque::from_iter(sources);
        let mut reached: HashMap<_, _> = queue.iter().map(|&piece| (piece, piece)).collect();
        while let Some(piece) = queue.pop_front() {
            let source = reached[&piece];
            let rest = &self.dependants[self.dependants.partition_point(|(it, _)| *it < piece)..];
            for &(_, user) in rest.iter().take_while(|(used, _)| *used == piece) {
                reached.entry(user).or_insert_with(|| {
                    queue.push_back(user);
                    source
                });
            }
        }
        reached
    }
}

impl<'a> LinkedFile<'a> {
    fn read(path: &'a Path, is_executable: bool) -> anyhow::Result<LinkedFile<'a>> {
        let (file, mut bytes) = (File::open(path)?, Vec::new());
        let (metadata, real_path) = (file.metadata()?, path.canonicalize()?);
        let name = real_path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        crate::elf::read(&file, 0..metadata.len(), &mut bytes).context(name.clone())?;
        let loaded_as = if is_executable { Path::new("") } else { path };
        Ok(LinkedFile { loaded_as, real_path, name, bytes, modified: metadata.modified()? })
    }

    fn parse(&self, tree: &BuildTree) -> anyhow::Result<Image<'_>> {
        let mut image = Image::parse(&self.bytes).context(self.name.clone())?;
        if tree.links(&self.real_path) {
            image.read_symbols().context(self.name.clone())?;
        }
        Ok(image)
    }

    /// The sections of its objects that are in it, by address.
    fn place(&self, image: &Image, tree: &BuildTree) -> anyhow::Result<Vec<Placed>> {
        let (inputs, placer, mut objects) =
            (tree.inputs_of(&self.real_path), Placer::new(image), Vec::new());
        for input in &inputs {
            objects.extend(
                ObjectFile::all_in(input).with_context(|| input.path.display().to_string())?,
            );
        }
        let placed = objects.par_iter().map_init(Vec::new, |buffer, object| {
            let placed = object.read(self.modified, buffer).and_then(|bytes| placer.place(bytes));
            placed.with_context(|| object.input.path.display().to_string())
        });
        let mut sections =
            Vec::from_iter(placed.collect::<anyhow::Result<Vec<_>>>()?.into_iter().flatten());
        graph::settle(&mut sections).context(self.name.clone())?;
        Ok(sections)
    }
}

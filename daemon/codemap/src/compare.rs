//! Which runs of an earlier build a later one would make differently.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::{CodeMap, Coverage, Part};

/// As much of a build's [`CodeMap`] as is needed once the build is gone.
#[derive(Deserialize, Serialize)]
pub struct Summary {
    /// Each piece's id and digest.
    pub(crate) pieces: Vec<(u64, u128)>,
    /// Each function's id, and the index of its piece, in the order of a [`Coverage`].
    pub(crate) functions: Vec<(u64, u32)>,
}

impl Summary {
    /// For each part, the functions of this build's [`Coverage`]s by which a run gets to it.
    pub fn entrances(&self, parts: &[Part]) -> Vec<Vec<u32>> {
        let positions: HashMap<_, _> = self.functions.iter().map(|(id, _)| *id).zip(0..).collect();
        let of = |part: &Part| {
            part.entered_by.iter().filter_map(|id| positions.get(id).copied()).collect()
        };
        parts.iter().map(of).collect()
    }
}

/// What differs between an earlier build and a later one.
#[derive(Deserialize, Serialize)]
pub struct Comparison {
    /// A difference in what every run starts from.
    everywhere: Option<String>,
    /// Each function of the earlier build that the later one lacks or does differently, with the
    /// index of the cause. Those that are named come first.
    functions: Vec<(u32, u32)>,
    causes: Vec<String>,
}

impl Comparison {
    /// Why a run of the earlier build might go differently in the later one. `None` if it cannot.
    pub fn difference(&self, coverage: &Coverage) -> Option<&str> {
        self.everywhere.as_deref().or_else(|| {
            let (_, cause) = self.functions.iter().find(|(it, _)| coverage.contains(*it))?;
            Some(&self.causes[*cause as usize])
        })
    }
}

impl CodeMap {
    /// The pieces that an earlier build lacks, or has with another digest.
    pub(crate) fn differing_from(&self, earlier: &Summary) -> impl Iterator<Item = u32> {
        let digests: HashMap<_, _> = earlier.pieces.iter().copied().collect();
        let pieces = self.summary.pieces.iter().zip(0..);
        pieces.filter(move |((id, digest), _)| digests.get(id) != Some(digest)).map(|(_, it)| it)
    }

    pub fn compare_with(&self, earlier: &Summary) -> Comparison {
        let opaque = self.opaque.iter().map(|(piece, _)| *piece);
        let mut changed = Vec::from_iter(self.differing_from(earlier).chain(opaque));
        // A constant with no name changes the digests of its users, which are better to name.
        changed.sort_by_key(|&piece| self.name_of(piece).is_empty());
        let causes = self.spread(changed);

        let indices: HashMap<_, _> =
            self.summary.pieces.iter().map(|(id, _)| *id).zip(0..).collect();
        let mut functions = Vec::new();
        for (function, (_, piece)) in (0..).zip(&earlier.functions) {
            let now = earlier.pieces.get(*piece as usize).and_then(|(id, _)| indices.get(id));
            match now.map(|piece| causes.get(piece)) {
                Some(None) => {}
                cause => functions.push((cause.flatten().copied(), function)),
            }
        }
        functions.sort_by_key(|(cause, _)| cause.unwrap_or(u32::MAX));
        let mut comparison = Comparison {
            everywhere: self
                .roots()
                .find_map(|root| Some(self.describe_change(*causes.get(&root)?))),
            functions: Vec::new(),
            causes: Vec::new(),
        };
        for group in functions.chunk_by(|one, other| one.0 == other.0) {
            let index = comparison.causes.len() as u32;
            comparison.functions.extend(group.iter().map(|(_, function)| (*function, index)));
            let gone = || "a function that it executed is gone".to_owned();
            comparison.causes.push(group[0].0.map_or_else(gone, |it| self.describe_change(it)));
        }
        comparison
    }

    fn describe_change(&self, piece: u32) -> String {
        let name = self.quoted_name(piece);
        match self.opaque.iter().find(|(opaque, _)| *opaque == piece) {
            Some((_, why)) => format!("{name} cannot be compared: it {why}"),
            None => format!("{name} changed"),
        }
    }
}

//! Learns what the tests of a folder call each processor, feature and option in their prefixes.
//!
//! A test uses a word for a trait if the word is on just those of its RUN lines that have the trait,
//! and not on all. That also happens by chance, so a word must do so in a fair share of the tests
//! that have either.

use std::hash::Hash;

use foldhash::HashMap;

use super::traits::{self, Kind, Trait};
use crate::{prefixes, run_line};

/// The fewest tests that make a convention.
const FEWEST_TESTS: u32 = 2;
/// The least share, of the tests that have a trait or a word, in which the two go together.
const LEAST_SHARE: f64 = 0.1;

/// The words that some tests have for each trait, the most usual first.
#[derive(Debug, Default)]
pub struct Vocabulary(HashMap<Trait, Vec<String>>);

/// In how many tests each trait and each word sets some RUN lines apart, and both the same lines.
#[derive(Default)]
struct Counts {
    traits: HashMap<Trait, u32>,
    words: HashMap<String, u32>,
    pairs: HashMap<(Trait, String), u32>,
}

impl Vocabulary {
    /// Learns from tests, or from as much of their start as has the RUN lines.
    pub fn of(tests: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut counts = Counts::default();
        tests.into_iter().for_each(|text| counts.add(text.as_ref()));
        let Counts { traits, words, pairs } = counts;
        let common = pairs.into_iter().filter(|(_, both)| *both >= FEWEST_TESTS);
        let shares = common.map(|((of, word), both)| {
            (f64::from(both) / f64::from(traits[&of] + words[&word] - both), of, word)
        });
        let mut ranked: Vec<_> = shares.filter(|(share, ..)| *share >= LEAST_SHARE).collect();
        ranked.sort_by(|(one, a, x), (other, b, y)| other.total_cmp(one).then((a, x).cmp(&(b, y))));

        // A word is for one kind of trait: `GFX11` is not for a feature that only gfx11 has.
        let (mut kinds, mut vocabulary) = (HashMap::default(), Self::default());
        for (_, of, word) in ranked {
            let kind = if of.kind == Kind::Generation { Kind::Processor } else { of.kind };
            if *kinds.entry(word.clone()).or_insert(kind) == kind {
                vocabulary.0.entry(of).or_default().push(word);
            }
        }
        vocabulary
    }

    pub(super) fn words(&self, of: &Trait) -> &[String] {
        self.0.get(of).map_or(&[], Vec::as_slice)
    }
}

impl Counts {
    fn add(&mut self, text: &[u8]) {
        let (mut traits, mut words) = (Vec::new(), Vec::new());
        for run in run_line::as_written(text) {
            let Some((command, _)) = run.text.split_once("FileCheck") else { continue };
            traits.push(traits::of_command(command));
            words.push(run.prefixes().iter().flatten().flat_map(|it| words_of(it)).collect());
        }
        let (traits, words) = (telling(traits), telling(words));
        for (word, lines) in &words {
            *self.words.entry(word.clone()).or_default() += 1;
            for (of, _) in traits.iter().filter(|(_, others)| *others == lines) {
                *self.pairs.entry((of.clone(), word.clone())).or_default() += 1;
            }
        }
        traits.into_keys().for_each(|of| *self.traits.entry(of).or_default() += 1);
    }
}

/// The lines that have each item, for the items that some line lacks.
fn telling<T: Eq + Hash>(of_each_line: Vec<Vec<T>>) -> HashMap<T, Vec<usize>> {
    let (count, mut found) = (of_each_line.len(), HashMap::<T, Vec<usize>>::default());
    for (line, items) in of_each_line.into_iter().enumerate() {
        for item in items {
            let lines = found.entry(item).or_default();
            lines.extend((lines.last() != Some(&line)).then_some(line));
        }
    }
    found.retain(|_, lines| lines.len() < count);
    found
}

/// The words of a prefix that a new one could have. `NO` stays with the word that it negates.
pub fn words_of(prefix: &str) -> Vec<String> {
    let (mut words, mut parts) = (Vec::new(), prefix.split(['-', '_']));
    while let Some(part) = parts.next() {
        let negated = (part == "NO").then(|| parts.next()).flatten();
        words.extend(traits::spelt(&negated.map_or(part.to_owned(), |word| format!("NO-{word}"))));
    }
    words.retain(|word| word != prefixes::DEFAULT);
    words
}

//! Names a new prefix after what sets its RUN lines apart, in the words of the neighbouring tests.

use bstr::ByteSlice;

use super::traits::{self, Kind, Trait};
use super::vocabulary::words_of;
use crate::directive::Occurrence;
use crate::{Plan, prefixes};

/// The most traits in one name.
const TRAITS: usize = 3;
/// The word for RUN lines that differ from others only by lacking an option.
const DEFAULT: &str = "DEFAULT";

/// A name for each group of runs. None of them is in use in `text`, the test as it will be.
pub fn names(plan: &Plan, groups: &[Vec<usize>], text: &[u8]) -> Vec<String> {
    let (namer, mut names) = (Namer::new(plan), Vec::new());
    for group in groups {
        let is_free = |name: &String| {
            !names.contains(name)
                && plan.prefixes.id(name.as_bytes()).is_none()
                && !is_taken(text, name)
        };
        let name = namer.candidates(group).find(is_free);
        names.extend(name);
    }
    names
}

/// Whether these runs have a trait in common that some other run lacks.
pub fn have_common_trait(plan: &Plan, group: &[usize]) -> bool {
    let namer = Namer::new(plan);
    !namer.telling(&namer.shared(group), group).is_empty()
}

/// Whether FileCheck would find a directive with this prefix in the test, or already looks for it.
fn is_taken(text: &[u8], name: &str) -> bool {
    text.lines().any(|line| Occurrence::find(line, |word| word == name.as_bytes()).is_some())
        || prefixes::named_in(text).any(|named| named == name.as_bytes())
}

/// A name in the options' own words, with the processor in place of its generation.
fn exact_name(chosen: &[&Trait], shared: &[Trait]) -> Option<String> {
    let word = |of: &&Trait| match of.kind {
        Kind::Generation => shared.iter().find(|it| it.kind == Kind::Processor)?.word(),
        _ => of.word(),
    };
    Some(chosen.iter().map(word).collect::<Option<Vec<_>>>()?.join("-"))
}

/// What is known of a test's generating lines.
struct Namer<'a> {
    plan: &'a Plan,
    traits: Vec<Vec<Trait>>,
    /// The words of each line's prefixes.
    words: Vec<Vec<String>>,
}

impl<'a> Namer<'a> {
    fn new(plan: &'a Plan) -> Self {
        let traits = plan.lines.iter().map(|line| traits::of_command(&line.command)).collect();
        let words = |list: &Vec<String>| list.iter().flat_map(|name| words_of(name)).collect();
        Self { plan, traits, words: plan.prefixes.lists().iter().map(words).collect() }
    }

    /// Names for a group, the best first and without end.
    fn candidates(&self, group: &[usize]) -> impl Iterator<Item = String> {
        let shared = self.shared(group);
        let chosen = self.telling(&shared, group);
        let words = self.words_for(&chosen, group);
        let (stem, exact) = match self.fits_another(&chosen, group) || chosen.is_empty() {
            false => (words.join("-"), exact_name(&chosen, &shared)),
            true => {
                let by_default = || [&words[..], &[DEFAULT.to_owned()]].concat().join("-");
                (self.each_by_itself(group).unwrap_or_else(by_default), None)
            }
        };

        // The stem may be taken. The processor then helps most, and the architecture least.
        let mut spare: Vec<_> = shared.iter().filter(|of| !chosen.contains(of)).collect();
        spare.retain(|of| of.kind <= Kind::Feature && of.kind != Kind::Generation);
        spare.sort_by_key(|of| of.kind == Kind::Architecture);
        let longer = spare.into_iter().filter_map(|of| {
            let word = self.word(of, group).filter(|word| !words_of(&stem).contains(word))?;
            Some(match of.kind {
                Kind::Feature => format!("{stem}-{word}"),
                _ => format!("{word}-{stem}"),
            })
        });
        let best: Vec<_> = [stem.clone()]
            .into_iter()
            .chain(exact)
            .chain(longer)
            .chain([format!("{stem}-ALT")])
            .collect();
        best.into_iter().chain((2..).map(move |count: u32| format!("{stem}-ALT{count}")))
    }

    /// The words for some traits. After the processor come those that the lines' prefixes have
    /// already, so that `GFX11-SDAG` leads to `GFX11-SDAG-FAKE16`.
    fn words_for(&self, traits: &[&Trait], group: &[usize]) -> Vec<String> {
        let mut words: Vec<_> = traits.iter().filter_map(|of| self.word(of, group)).collect();
        let known = &self.words[group[0]];
        let fixed = usize::from(traits.first().is_some_and(|of| of.kind <= Kind::Processor));
        words[fixed..]
            .sort_by_key(|word| known.iter().position(|it| it == word).unwrap_or(usize::MAX));
        words
    }

    /// Whether a run outside the group shares a prefix with it and has all these traits too.
    fn fits_another(&self, traits: &[&Trait], group: &[usize]) -> bool {
        let of_run = &self.plan.prefixes.of_run;
        self.others(group).any(|run| {
            of_run[run].iter().any(|id| of_run[group[0]].contains(id))
                && traits.iter().all(|of| self.traits[run].contains(of))
        })
    }

    /// For a group of several processors or the like, a name that lists them, as `GFX9_GFX10` does.
    fn each_by_itself(&self, group: &[usize]) -> Option<String> {
        self.others(group).next()?;
        let mut words: Vec<String> = Vec::new();
        for &run in group {
            let own: Vec<_> =
                self.traits[run].iter().filter(|of| self.is_only_in(of, group)).collect();
            let word = own.into_iter().find_map(|of| self.word(of, group))?;
            words.extend((!words.contains(&word)).then_some(word));
        }
        (words.len() <= TRAITS).then(|| words.join("_"))
    }

    fn others(&self, group: &[usize]) -> impl Iterator<Item = usize> {
        (0..self.traits.len()).filter(|run| !group.contains(run))
    }

    fn is_only_in(&self, of: &Trait, group: &[usize]) -> bool {
        self.others(group).all(|run| !self.traits[run].contains(of))
    }

    /// The traits of all runs of a group, as far as there are words for them.
    fn shared(&self, group: &[usize]) -> Vec<Trait> {
        let mut shared = self.traits[group[0]].clone();
        shared.retain(|of| {
            group.iter().all(|&run| self.traits[run].contains(of)) && self.word(of, group).is_some()
        });
        // The neighbours know whether a processor goes by its generation, as gfx942 does not.
        if shared
            .iter()
            .any(|of| of.kind == Kind::Processor && self.usual_word(of, group).is_some())
        {
            shared.retain(|of| of.kind != Kind::Generation);
        }
        shared
    }

    /// The first trait of `own` that some other run lacks, and as few more as tell all runs apart.
    fn telling<'t>(&self, own: &'t [Trait], group: &[usize]) -> Vec<&'t Trait> {
        let alike = |traits: &[&Trait]| {
            let has_all = |run: &usize| traits.iter().all(|of| self.traits[*run].contains(of));
            self.others(group).filter(has_all).count()
        };
        let mut chosen: Vec<_> = own.iter().filter(|of| alike(&[of]) < alike(&[])).collect();
        let fewest_alike = alike(&chosen);
        for at in (1..chosen.len()).rev() {
            let of = chosen.remove(at);
            if alike(&chosen) > fewest_alike {
                chosen.insert(at, of);
            }
        }
        // GFX942 says all that GFX9 does.
        if chosen.iter().any(|of| of.kind == Kind::Processor) {
            chosen.retain(|of| of.kind != Kind::Generation);
        }
        chosen.truncate(TRAITS);
        chosen
    }

    fn word(&self, of: &Trait, group: &[usize]) -> Option<String> {
        self.usual_word(of, group).cloned().or_else(|| of.word())
    }

    /// The neighbours' word for a trait, or of several the one that the test has for it already.
    /// `VI` will not do for tonga beside a line for fiji, which they call that too.
    fn usual_word(&self, of: &Trait, group: &[usize]) -> Option<&'a String> {
        let vocabulary = self.plan.vocabulary.as_ref()?;
        let has = |run: &usize| self.traits[*run].contains(of);
        let rivals = self.others(group).filter(|run| !has(run)).flat_map(|run| &self.traits[run]);
        let ambiguous: Vec<_> = rivals.flat_map(|rival| vocabulary.words(rival)).collect();
        let is_used = |word: &String| {
            (0..self.traits.len()).filter(has).any(|run| self.words[run].contains(word))
        };
        let clear = vocabulary.words(of).iter().filter(|word| !ambiguous.contains(word));
        clear.min_by_key(|word| !is_used(word))
    }
}

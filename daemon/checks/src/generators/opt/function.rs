//! An IR function as it is compared between runs.

use std::rc::Rc;

use bstr::ByteSlice;
use fancy_regex::Captures;
use foldhash::HashSet;

use super::values::{Class, Wanted, values};
use crate::options::{Options, Pattern};
use crate::output::ir::Definition;
use crate::output::scrub::{self, Scrubbed};
use crate::splice::Splice;
use crate::table::Body;

#[derive(Clone, PartialEq)]
pub struct IrFunction<'a> {
    pub attributes: &'a [u8],
    pub result: &'a [u8],
    pub signature: Rc<[u8]>,
    pub text: Scrubbed,
}

impl<'a> IrFunction<'a> {
    /// Keeps the parts that the options ask to check.
    pub fn new(definition: &Definition<'a>, options: &Options) -> Self {
        let scrubbed = |text: &[u8]| scrub::indented(text, options.scrub_attributes);
        let (result, signature) = match options.checks_signatures() {
            true => (definition.result, scrubbed(definition.signature)),
            false => (&b""[..], b"(".to_vec()),
        };
        Self {
            attributes: if options.check_attributes { definition.attributes } else { b"" },
            result,
            signature: signature.into(),
            text: Scrubbed::new(definition.name, scrubbed(&options.filters.apply(definition.body))),
        }
    }

    /// Writes what matches a `--replace-value-regex`, in the name or the body, as that pattern.
    pub fn replace_values(&mut self, name: &mut Vec<u8>, pattern: &Pattern) {
        let text = name.to_str_lossy().into_owned();
        let at_start = |found: &Captures<str>| found.get(0).is_some_and(|whole| whole.start() == 0);
        if let Some(found) =
            pattern.search(|regex| regex.captures(&*text).ok()).flatten().filter(at_start)
        {
            *name = generalize(text.clone(), pattern, &with_groups_filled(pattern, &found))
                .into_bytes();
        }
        let text = self.text.checked.to_str_lossy().into_owned();
        let found: Option<Vec<_>> =
            pattern.search(|regex| regex.captures_iter(&*text).map(Result::ok).collect());
        let mut specific: Vec<String> =
            found.iter().flatten().map(|found| with_groups_filled(pattern, found)).collect();
        let mut seen = HashSet::default();
        specific.retain(|pattern| seen.insert(pattern.clone()));
        if !specific.is_empty() {
            let replaced =
                specific.iter().fold(text, |text, specific| generalize(text, pattern, specific));
            self.text.checked = replaced.into_bytes().into();
        }
    }
}

/// The pattern with each group replaced by the text that it matched.
fn with_groups_filled(pattern: &Pattern, found: &Captures<str>) -> String {
    found.iter().skip(1).flatten().fold(pattern.text.clone(), |mut text, group| {
        if let Some(open) = text.find('(')
            && let Some(length) = text[open..].find(')')
        {
            text.replace_range(open..=open + length, &fancy_regex::escape(group.as_str()));
        }
        text
    })
}

/// `text` with `{{specific}}` in place of what that matches. It is a filled-in form of `general`.
fn generalize(text: String, general: &Pattern, specific: &str) -> String {
    let Some(pattern) = general.derive(specific) else { return text };
    let replacement = ["{{", specific, "}}"].concat();
    let replaced = pattern
        .search(|regex| regex.try_replacen(&text, 0, fancy_regex::NoExpand(&replacement)).ok());
    replaced.map(String::from).unwrap_or(text)
}

/// `text` without the locals for which `is_dropped` holds.
fn without_locals<'a>(text: &'a [u8], mut is_dropped: impl FnMut(&'a [u8]) -> bool) -> Vec<u8> {
    let mut out = Splice::new(text);
    for value in values(text, Wanted::Values) {
        if value.class == Class::Local && is_dropped(value.name) {
            out.replace(value.range);
        }
    }
    out.finish().into_owned()
}

impl Body for IrFunction<'_> {
    /// Functions agree if they differ only in comments and in the names of arguments.
    fn reconcile(&self, other: &Self) -> Option<Self> {
        let mut arguments = HashSet::default();
        let [ours, theirs] = [self, other].map(|function| {
            without_locals(&function.signature, |name| {
                arguments.insert(name);
                true
            })
        });
        let body = |function: &Self| {
            let text = without_locals(&function.text.whole, |name| arguments.contains(name));
            scrub::without_comments(&text, ";").into_owned()
        };
        let agree = (self.attributes, self.result, ours)
            == (other.attributes, other.result, theirs)
            && body(self) == body(other);
        let text = Scrubbed { whole: self.text.whole.clone(), checked: other.text.whole.clone() };
        agree.then(|| Self { text, ..other.clone() })
    }

    fn is_label_only(&self) -> bool {
        self.text.checked.is_empty()
    }
}

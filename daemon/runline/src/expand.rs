//! Textual expansion of a RUN line: `%if` first, then each substitution, newest first.

use std::borrow::Cow;

use crate::directive::too_long;
use crate::{Features, MAX_NESTING, MAX_RUN_LINE_BYTES, Substitutions, Truth};

/// Stands for `%%` while expanding, so that no rule takes half of it.
const ESCAPED_PERCENT: &str = "\0";

pub(crate) struct Expander<'a> {
    features: &'a Features,
    /// In the order that they apply.
    substitutions: Vec<(String, String)>,
    configured: Substitutions<'a>,
}

/// An expanded RUN line.
#[derive(Default)]
pub(crate) struct Expansion {
    pub text: String,
    /// A feature that `%if` asked for and only a `lit.cfg` decides. It was taken as absent.
    pub undecided: Option<String>,
    /// A condition that is false here, and that hid a FileCheck command.
    pub unmet: Option<String>,
}

impl<'a> Expander<'a> {
    pub fn new(features: &'a Features, configured: Substitutions<'a>) -> Self {
        let mut substitutions = configured.defined.to_vec();
        // `%llc_dwarf` must not be taken for `%llc`.
        substitutions.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
        Expander { features, substitutions, configured }
    }

    pub fn define(&mut self, definition: &str, again: bool) -> Result<(), String> {
        let (name, value) = definition
            .split_once('=')
            .map(|(name, value)| (name.trim(), value.trim()))
            .filter(|(name, _)| is_definable(name))
            .ok_or("this is not a definition; write `%{name} = value`")?;
        match (self.substitutions.iter().position(|(known, _)| known == name), again) {
            (None, false) => self.substitutions.insert(0, (name.to_owned(), value.to_owned())),
            (Some(index), true) => value.clone_into(&mut self.substitutions[index].1),
            (Some(_), false) => return Err(format!("{name} is already defined; use REDEFINE")),
            (None, true) => return Err(format!("{name} is not defined yet; use DEFINE")),
        }
        Ok(())
    }

    pub fn expand(&self, line: &str) -> Result<Expansion, String> {
        if line.contains(ESCAPED_PERCENT) {
            return Err("this line holds a NUL byte; remove it".to_owned());
        }
        let mut expansion = Expansion::default();
        let escaped = line.replace("%%", ESCAPED_PERCENT);
        let mut text = self.branch(&mut escaped.as_str(), 0, &mut expansion)?;
        for _ in 0..self.configured.passes {
            let before = (self.configured.passes > 1).then(|| text.clone());
            text = self.substitute(text)?;
            if before.as_ref() == Some(&text) {
                break;
            }
        }
        expansion.text = text.trim().replace(ESCAPED_PERCENT, "%%");
        Ok(expansion)
    }

    fn substitute(&self, mut text: String) -> Result<String, String> {
        for (name, value) in &self.substitutions {
            let uses = text.matches(name.as_str()).count();
            if text.len() + uses * value.len() > MAX_RUN_LINE_BYTES {
                return Err(too_long());
            }
            if uses > 0 {
                text = text.replace(name, &value.replace("%%", ESCAPED_PERCENT));
            }
        }
        for pattern in self.configured.patterns {
            if let Cow::Owned(changed) = pattern.apply(&text)? {
                text = changed.replace("%%", ESCAPED_PERCENT);
            }
            if text.len() > MAX_RUN_LINE_BYTES {
                return Err(too_long());
            }
        }
        Ok(text)
    }

    /// Expands up to and over the `%}` that closes this depth, or to the end at depth 0.
    fn branch(
        &self,
        rest: &mut &str,
        depth: usize,
        notes: &mut Expansion,
    ) -> Result<String, String> {
        const MALFORMED: &str = "malformed %if; write `%if FEATURE %{ ... %} %else %{ ... %}`";
        if depth > MAX_NESTING {
            return Err(format!("%if is nested more than {MAX_NESTING} deep; flatten it"));
        }
        let mut text = String::new();
        while let Some((before, after)) = rest.split_once('%') {
            text += before;
            *rest = after;
            if let Some(after) = after.strip_prefix('}').filter(|_| depth > 0) {
                *rest = after;
                return Ok(text);
            }
            let Some(after) = after.strip_prefix("if ") else {
                text.push('%');
                continue;
            };
            let (condition, after) = after.split_once("%{").ok_or(MALFORMED)?;
            *rest = after;
            let when_true = self.branch(rest, depth + 1, notes)?;
            let mut when_false = String::new();
            if let Some(after) = rest.trim_start().strip_prefix("%else") {
                *rest = after.trim_start().strip_prefix("%{").ok_or(MALFORMED)?;
                when_false = self.branch(rest, depth + 1, notes)?;
            }
            let truth = self.features.evaluate(condition)?;
            if truth == Truth::Known(true) {
                text += &when_true;
                continue;
            }
            if when_true.contains("FileCheck") && !when_false.contains("FileCheck") {
                notes.unmet = Some(condition.trim().to_owned());
            }
            if let Truth::Unknown(feature) = truth {
                notes.undecided = Some(feature);
            }
            text += &when_false;
        }
        if depth > 0 {
            return Err(MALFORMED.to_owned());
        }
        Ok(text + rest)
    }
}

fn is_definable(name: &str) -> bool {
    name.strip_circumfix("%{", '}').is_some_and(|inner| {
        inner.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && inner.chars().all(|c| c.is_ascii_alphanumeric() || "-_:".contains(c))
    })
}

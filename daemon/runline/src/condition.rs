//! Feature expressions, as in `REQUIRES:` and `%if`.

use std::collections::BTreeMap;

use regex::Regex;

use crate::MAX_NESTING;

/// What a build is known to have or lack. Any other name is one that only a `lit.cfg` decides.
#[derive(Clone, Debug, Default)]
pub struct Features {
    known: BTreeMap<String, bool>,
    /// The build did not say which back ends it has, so none may be taken for absent.
    pub are_back_ends_unknown: bool,
    /// They are all that lit itself lists, so any other is absent.
    is_complete: bool,
}

/// The value of an expression that may rest on an undecided feature.
#[derive(Clone, Debug, PartialEq)]
pub enum Truth {
    Known(bool),
    /// Depends on the named feature.
    Unknown(String),
}

impl Truth {
    fn negate(self) -> Truth {
        match self {
            Truth::Known(value) => Truth::Known(!value),
            unknown => unknown,
        }
    }

    pub(crate) fn or(self, other: Truth) -> Truth {
        match (self, other) {
            (Truth::Known(true), _) | (_, Truth::Known(true)) => Truth::Known(true),
            (Truth::Known(false), other) => other,
            (unknown, _) => unknown,
        }
    }

    fn and(self, other: Truth) -> Truth {
        self.negate().or(other.negate()).negate()
    }
}

impl Features {
    /// The features that a lit configuration lists.
    pub fn exactly(names: &[String]) -> Features {
        let known = names.iter().map(|name| (name.clone(), true)).collect();
        Features { known, are_back_ends_unknown: false, is_complete: true }
    }

    pub fn set(&mut self, name: impl Into<String>, present: bool) {
        self.known.insert(name.into(), present);
    }

    pub fn evaluate(&self, expression: &str) -> Result<Truth, String> {
        let mut parser = Parser { features: self, rest: expression, depth: 0 };
        let truth = parser.alternatives();
        match truth {
            Some(truth) if parser.rest.trim().is_empty() => Ok(truth),
            _ => Err(format!("`{}` is not a feature expression; correct it", expression.trim())),
        }
    }

    fn look_up(&self, name: &str) -> Truth {
        match self.known.get(name) {
            Some(&present) => Truth::Known(present),
            None if name == "true" => Truth::Known(true),
            None if name == "false" || self.is_fully_listed(name) => Truth::Known(false),
            None => Truth::Unknown(name.to_owned()),
        }
    }

    fn search(&self, name: &str) -> Option<Truth> {
        let mut pattern = String::new();
        let mut rest = name;
        while let Some((literal, tail)) = rest.split_once("{{") {
            let (inner, tail) = tail.split_once("}}")?;
            pattern += &format!("{}(?:{inner})", regex::escape(literal));
            rest = tail;
        }
        let pattern = Regex::new(&format!("^{pattern}{}$", regex::escape(rest))).ok()?;
        let found = self.known.iter().any(|(name, &present)| present && pattern.is_match(name));
        Some(if found || self.is_fully_listed(name) {
            Truth::Known(found)
        } else {
            Truth::Unknown(name.to_owned())
        })
    }

    /// Whether the name is of a family whose every present member is known.
    fn is_fully_listed(&self, name: &str) -> bool {
        self.is_complete
            || name.ends_with("-registered-target") && !self.are_back_ends_unknown
            || name.starts_with("target=")
            || name.starts_with("system-")
    }
}

struct Parser<'a> {
    features: &'a Features,
    rest: &'a str,
    depth: usize,
}

impl Parser<'_> {
    fn take(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn alternatives(&mut self) -> Option<Truth> {
        let mut truth = self.conjunction()?;
        while self.take("||") {
            truth = truth.or(self.conjunction()?);
        }
        Some(truth)
    }

    fn conjunction(&mut self) -> Option<Truth> {
        let mut truth = self.operand()?;
        while self.take("&&") {
            truth = truth.and(self.operand()?);
        }
        Some(truth)
    }

    fn operand(&mut self) -> Option<Truth> {
        self.depth += 1;
        let truth = if self.depth > MAX_NESTING {
            None
        } else if self.take("!") {
            self.operand().map(Truth::negate)
        } else if self.take("(") {
            self.alternatives().filter(|_| self.take(")"))
        } else {
            self.name()
        };
        self.depth -= 1;
        truth
    }

    fn name(&mut self) -> Option<Truth> {
        let start = self.rest.trim_start();
        let mut rest = start;
        loop {
            rest =
                rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "-+=._".contains(c));
            match rest.strip_prefix("{{") {
                Some(inner) => rest = inner.split_once("}}")?.1,
                None => break,
            }
        }
        self.rest = rest;
        match &start[..start.len() - rest.len()] {
            "" => None,
            name if name.contains("{{") => self.features.search(name),
            name => Some(self.features.look_up(name)),
        }
    }
}

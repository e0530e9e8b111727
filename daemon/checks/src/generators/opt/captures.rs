//! Writes the values in IR as FileCheck variables: defined at first mention, used afterwards.

use std::borrow::Cow;

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};

use super::stable_names::{self, Template};
use super::values::{Class, Value, Wanted, values};
use crate::output::ir::AliasTags;
use crate::prefixes::PrefixId;
use crate::splice::Splice;
use crate::text::{Scan, append, is_digit};

/// The variables that a prefix's earlier checks define for the rest of the test.
#[derive(Default)]
pub struct Defined {
    names_by_value: [HashMap<Vec<u8>, Vec<u8>>; 4],
    names: HashSet<Vec<u8>>,
}

impl Defined {
    /// The metadata nodes that have a variable.
    pub fn metadata(&self) -> impl Iterator<Item = &[u8]> {
        self.names_by_value[Class::Metadata as usize].keys().map(Vec::as_slice)
    }
}

struct Variable {
    /// The name that follows from the value, before old checks have a say.
    name: Vec<u8>,
    /// Whether every mention of a local has the same text before it, or after it. The variable
    /// then captures that text too.
    holds_lead: bool,
    holds_tail: bool,
    first_lead: usize,
    first_tail: usize,
    is_defined: bool,
}

/// The variables of one block of checks.
pub struct Captures<'a> {
    /// Indexed by prefix.
    defined: &'a mut [Defined],
    /// The prefixes whose variables are visible. The last is being written.
    scope: &'a [PrefixId],
    /// What sets apart a name such as `%tmp1` from the variable for `%1`.
    clash_prefix: &'a str,
    alias_tags: Option<&'a AliasTags<'a>>,
    variables: Vec<Variable>,
    by_value: [HashMap<Vec<u8>, usize>; 4],
}

impl<'a> Captures<'a> {
    pub fn new(
        defined: &'a mut [Defined],
        scope: &'a [PrefixId],
        clash_prefix: &'a str,
        alias_tags: Option<&'a AliasTags<'a>>,
    ) -> Self {
        Self {
            defined,
            scope,
            clash_prefix,
            alias_tags,
            variables: Vec::new(),
            by_value: Default::default(),
        }
    }

    /// Replaces the values in `lines`, reusing the names in `old_checks` where lines correspond.
    pub fn capture(&mut self, lines: &mut [Cow<[u8]>], wanted: Wanted, old_checks: &[&[u8]]) {
        let earlier = self.variables.len();
        let mentions: Vec<Vec<(Value, usize)>> = lines
            .iter()
            .map(|line| {
                values(line, wanted).map(|value| (value.clone(), self.mention(&value))).collect()
            })
            .collect();
        let renamed = self.renamed(lines, &mentions, earlier, old_checks);
        let mut rewritten = Vec::new();
        for (index, mentions) in mentions.iter().enumerate().filter(|(_, found)| !found.is_empty())
        {
            let mut out = Splice::new(&lines[index]);
            for (value, variable) in mentions {
                self.write(value, *variable, &renamed, out.replace(value.range.clone()));
            }
            rewritten.push((index, out.finish().into_owned()));
        }
        rewritten.into_iter().for_each(|(index, line)| lines[index] = line.into());
    }

    /// Makes the block's new globals, attribute groups and metadata visible to later blocks.
    pub fn publish(self) {
        let Some(&prefix) = self.scope.last() else { return };
        for (class, by_value) in self.by_value.into_iter().enumerate().skip(1) {
            for (value, variable) in by_value {
                if !self
                    .scope
                    .iter()
                    .any(|&id| self.defined[id].names_by_value[class].contains_key(&value))
                {
                    let (defined, name) =
                        (&mut self.defined[prefix], &self.variables[variable].name);
                    defined.names.insert(name.clone());
                    defined.names_by_value[class].insert(value, name.clone());
                }
            }
        }
    }

    fn mention(&mut self, value: &Value) -> usize {
        let class = value.class as usize;
        if let Some(&index) = self.by_value[class].get(value.name) {
            let variable = &mut self.variables[index];
            variable.holds_lead &= variable.first_lead == value.lead.len();
            variable.holds_tail &= variable.first_tail == value.tail.len();
            return index;
        }
        let mut visible = self.scope.iter().rev().map(|&prefix| &self.defined[prefix]);
        let known = visible.find_map(|defined| defined.names_by_value[class].get(value.name));
        let is_local = value.class == Class::Local;
        self.variables.push(Variable {
            name: known.cloned().unwrap_or_else(|| self.name_for(value)),
            holds_lead: is_local,
            holds_tail: is_local,
            first_lead: value.lead.len(),
            first_tail: value.tail.len(),
            is_defined: known.is_some(),
        });
        self.by_value[class].insert(value.name.to_vec(), self.variables.len() - 1);
        self.variables.len() - 1
    }

    fn name_for(&self, value: &Value) -> Vec<u8> {
        let text = value.name.maybe("!");
        let stem = text.without_trailing(is_digit);
        let lead = match stem {
            b"" => value.stem,
            _ if stem != text && stem.eq_ignore_ascii_case(value.stem.as_bytes()) => {
                self.clash_prefix
            }
            _ => "",
        };
        let spelt =
            |&byte| if matches!(byte, b'.' | b'-') { b'_' } else { u8::to_ascii_uppercase(&byte) };
        lead.as_bytes().iter().chain(text).map(spelt).collect()
    }

    /// The names that the old checks call for in place of the natural ones.
    fn renamed(
        &self,
        lines: &[Cow<[u8]>],
        mentions: &[Vec<(Value, usize)>],
        earlier: usize,
        old_checks: &[&[u8]],
    ) -> HashMap<Vec<u8>, Vec<u8>> {
        if old_checks.is_empty() {
            return HashMap::default();
        }
        let globals = self.by_value[1..].iter().flat_map(|by_value| by_value.values().copied());
        let fixed: HashSet<&[u8]> =
            (0..earlier).chain(globals).map(|index| &self.variables[index].name[..]).collect();
        let is_fixed = |name: &[u8]| {
            fixed.contains(name)
                || self.scope.iter().any(|&id| self.defined[id].names.contains(name))
        };
        let new = lines.iter().zip(mentions).map(|(line, mentions)| {
            let holes = mentions
                .iter()
                .map(|(value, index)| (value.range.clone(), &self.variables[*index].name[..]));
            Template::new(line, holes)
        });
        stable_names::choose(
            old_checks.iter().map(|check| Template::of_check(check)),
            new,
            &is_fixed,
        )
    }

    fn write(
        &mut self,
        value: &Value,
        index: usize,
        renamed: &HashMap<Vec<u8>, Vec<u8>>,
        out: &mut Vec<u8>,
    ) {
        let variable = &mut self.variables[index];
        let name = renamed.get(&variable.name).unwrap_or(&variable.name);
        let split = |is_held, text| if is_held { (&b""[..], text) } else { (text, &b""[..]) };
        let (outer_lead, inner_lead) = split(variable.holds_lead, value.lead);
        let (outer_tail, inner_tail) = split(variable.holds_tail, value.tail);
        append!(out, outer_lead, "[[");
        if name.starts_with_str("TBAA")
            && name["TBAA".len()..].past1(is_digit) == Some(b"")
            && let Some(accessed) = self.alias_tags.and_then(|tags| tags.get(value.name))
        {
            append!(out, accessed, "_");
        }
        append!(out, name);
        if !std::mem::replace(&mut variable.is_defined, true) {
            let pattern = match value.class {
                Class::Local => ".*",
                Class::Metadata => "![0-9]+",
                _ if value.name.past(is_digit).is_empty() => "[0-9]+",
                _ => r#"[a-zA-Z0-9_$\"\\.-]*[a-zA-Z_$\"\\.-][a-zA-Z0-9_$\"\\.-]*"#,
            };
            append!(out, ":", inner_lead, pattern, inner_tail);
        }
        append!(out, "]]", outer_tail);
    }
}

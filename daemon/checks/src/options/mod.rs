//! The scripts' flags, from the command line and from `UTC_ARGS`.

pub(crate) mod catalog;
mod pattern;

use bstr::ByteSlice;
use catalog::Spec;
use pattern::Overrun;
pub(crate) use pattern::{Filters, Pattern};

use crate::generators::GENERATORS;

/// How many values a flag takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arity {
    None,
    Optional,
    One,
    Many,
}

/// A flag of one or more scripts.
#[derive(Clone, Copy, Debug)]
pub struct Flag {
    /// Without dashes.
    pub long: &'static str,
    pub short: Option<char>,
    pub arity: Arity,
    pub help: &'static str,
}

fn all_specs() -> impl Iterator<Item = &'static Spec> + Clone {
    catalog::COMMON.iter().chain(GENERATORS.iter().flat_map(|generator| generator.flags))
}

/// Every script's flags, each once, except `--verbose` and those that name a tool's path.
pub fn flags() -> Vec<Flag> {
    let mut flags: Vec<Flag> = Vec::new();
    for spec in all_specs().filter(|spec| !spec.is_superseded()) {
        if flags.iter().all(|flag| flag.long != spec.flag.long) {
            flags.push(spec.flag);
        }
    }
    flags
}

/// Which of a module's globals get checks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Globals {
    None,
    /// The metadata that checked lines refer to.
    Smart,
    All,
}

impl Globals {
    fn default_in(version: i32) -> Self {
        if version < 4 { Self::None } else { Self::Smart }
    }
}

/// The settings at some point of a test. [`catalog`] describes each.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub version: i32,
    pub filters: Filters,
    pub include_generated_funcs: bool,
    pub update_only: bool,
    pub force_update: bool,
    pub disabled: bool,
    pub no_unused_note: bool,
    pub function: Option<String>,
    pub tool: Option<String>,
    pub default_march: Option<String>,
    pub extra_scrub: bool,
    pub keep_x86_sp: bool,
    pub scrub_x86_rip: bool,
    pub keep_x86_mem_shuffle: bool,
    pub print_fixed_stack: bool,
    pub replace_value: Vec<Pattern>,
    pub ir_name_prefix: Option<String>,
    pub global_value: Vec<Pattern>,
    pub global_hex_value: Vec<Pattern>,
    pub preserve_names: bool,
    function_signature: bool,
    pub scrub_attributes: bool,
    pub check_attributes: bool,
    check_globals: Option<Globals>,
    pub check_inst_comments: bool,
    pub reset_variable_names: bool,
    pub unique: bool,
    pub sort: bool,
    pub mca_strict: bool,
    pub overrun: Overrun,
}

/// The format of a test that has no header yet.
const VERSION_OF_NEW_TESTS: i32 = 6;
pub(crate) const COMMAND_KEY: &str = "UTC_ARGS:";

impl Options {
    pub fn new(has_header: bool) -> Self {
        Self { version: if has_header { 1 } else { VERSION_OF_NEW_TESTS }, ..Self::default() }
    }

    pub fn globals(&self) -> Globals {
        self.check_globals.unwrap_or(Globals::default_in(self.version))
    }

    pub fn checks_signatures(&self) -> bool {
        self.function_signature || self.version >= 2
    }

    /// Whether `--function` leaves this function to be regenerated.
    pub fn selects(&self, function: &[u8]) -> bool {
        self.function.as_ref().is_none_or(|only| only.as_bytes() == function)
    }

    /// Applies command-line flags, passing over those that only other generators have.
    pub fn apply_flags(&mut self, own: &'static [Spec], words: &[String]) -> Result<(), String> {
        self.apply(own, words, true)
    }

    /// Applies the `UTC_ARGS` of a line, if it has any.
    pub fn apply_command(&mut self, own: &'static [Spec], line: &[u8]) -> Result<(), String> {
        let Some((_, command)) = line.rsplit_once_str(COMMAND_KEY) else { return Ok(()) };
        let words = split_words(&command.to_str_lossy()).ok_or("a quotation is not closed");
        let applied = words.map_err(String::from).and_then(|words| self.apply(own, &words, false));
        applied.map_err(|why| format!("in UTC_ARGS, {why}; correct it"))
    }

    fn apply(
        &mut self,
        own: &'static [Spec],
        words: &[String],
        allow_foreign: bool,
    ) -> Result<(), String> {
        let specs = own.iter().chain(catalog::COMMON);
        let mut words = words.iter().map(String::as_str).peekable();
        while let Some(word) = words.next() {
            let (name, attached) = word.split_once('=').map_or((word, None), |(n, v)| (n, Some(v)));
            let (spec, is_own) = match find(specs.clone(), name) {
                Ok(spec) => (spec, true),
                Err(_) if allow_foreign => (find(all_specs(), name)?, false),
                Err(why) => return Err(why),
            };
            let is_value = |word: &&str| !word.starts_with('-') || word.contains(' ');
            let values: Vec<&str> = match (attached, spec.flag.arity) {
                (Some(_), Arity::None) => return Err(format!("`{name}` takes no value")),
                (Some(value), _) => vec![value],
                (None, Arity::None) => Vec::new(),
                (None, Arity::One) => words.next().into_iter().collect(),
                (None, Arity::Optional) => words.next_if(is_value).into_iter().collect(),
                (None, Arity::Many) => std::iter::from_fn(|| words.next_if(is_value)).collect(),
            };
            if values.is_empty() && matches!(spec.flag.arity, Arity::One | Arity::Many) {
                return Err(format!("`{name}` needs a value"));
            }
            if is_own {
                (spec.apply)(self, &values)?;
            }
        }
        Ok(())
    }

    /// The end of a header that records these settings.
    pub fn header_suffix(&self, own: &[Spec]) -> String {
        let specs = own.iter().chain(catalog::COMMON);
        let words: Vec<String> = specs.filter_map(|spec| (spec.record)(self)).collect();
        if words.is_empty() { String::new() } else { format!(" {COMMAND_KEY} {}", words.join(" ")) }
    }
}

/// Command-line flags without those that only other generators have, and without their values.
pub(crate) fn without_foreign(own: &'static [Spec], words: &[String]) -> Vec<String> {
    let mut is_kept = true;
    let keeps = |word: &&String| {
        let name = word.split('=').next().unwrap_or_default();
        if find(all_specs(), name).is_ok() {
            is_kept = find(own.iter().chain(catalog::COMMON), name).is_ok();
        }
        is_kept
    };
    words.iter().filter(keeps).cloned().collect()
}

/// Splits at white space, with a shell's quoting and without its comments. Empty words are left out.
fn split_words(command: &str) -> Option<Vec<String>> {
    let (mut words, mut quote) = (vec![String::new()], None);
    let mut chars = command.chars().peekable();
    while let Some(char) = chars.next() {
        let word = words.last_mut()?;
        match (char, quote) {
            (_, Some(open)) if char == open => quote = None,
            ('"' | '\'', None) => quote = Some(char),
            ('\\', None) => word.push(chars.next()?),
            ('\\', Some('"')) => {
                word.push(chars.next_if(|next| matches!(next, '"' | '\\')).unwrap_or(char));
            }
            (' ' | '\t' | '\r', None) => words.push(String::new()),
            _ => word.push(char),
        }
    }
    words.retain(|word| !word.is_empty());
    quote.is_none().then_some(words)
}

/// The flag that `name` spells, in full or as the start of only one.
fn find(
    specs: impl Iterator<Item = &'static Spec> + Clone,
    name: &str,
) -> Result<&'static Spec, String> {
    let unknown = || format!("`{name}` is not a flag of this generator");
    let bare = name.strip_prefix('-').ok_or_else(unknown)?;
    let long = bare.trim_prefix('-');
    let is_exact = |spec: &&Spec| spec.flag.long == long || bare.chars().eq(spec.flag.short);
    if let Some(spec) = specs.clone().find(is_exact).filter(|_| !long.is_empty()) {
        return Ok(spec);
    }
    let mut begun = specs.filter(|spec| bare != long && spec.flag.long.starts_with(long));
    let first = begun.next().ok_or_else(unknown)?;
    match begun.find(|spec| spec.flag.long != first.flag.long) {
        Some(other) => {
            Err(format!("`{name}` could be --{} or --{}", first.flag.long, other.flag.long))
        }
        None => Ok(first),
    }
}

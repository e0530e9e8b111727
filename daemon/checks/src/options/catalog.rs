//! Every flag of the scripts: how it is spelt, what it sets, and how a header records it.

use super::pattern::{FilterKind, Pattern};
use super::{Arity, Flag, Globals, Options};

/// The newest format that LLVM 22.1's scripts know.
const NEWEST_VERSION: i32 = 7;

/// A flag and its meaning.
pub struct Spec {
    pub flag: Flag,
    pub apply: fn(&mut Options, &[&str]) -> Result<(), String>,
    /// The words that record the setting in a header, unless it has its default.
    pub record: fn(&Options) -> Option<String>,
}

impl Spec {
    /// Whether one of mirctl's own options, such as `--llvm-bin`, replaces it on the command line.
    pub fn is_superseded(&self) -> bool {
        self.flag.help.is_empty()
    }

    const fn new(
        long: &'static str,
        arity: Arity,
        help: &'static str,
        apply: fn(&mut Options, &[&str]) -> Result<(), String>,
    ) -> Self {
        Self { flag: Flag { long, short: None, arity, help }, apply, record: |_| None }
    }

    const fn superseded(long: &'static str, arity: Arity) -> Self {
        Self::new(long, arity, "", |_, _| Ok(()))
    }

    const fn short(mut self, letter: char) -> Self {
        self.flag.short = Some(letter);
        self
    }

    const fn recorded(mut self, record: fn(&Options) -> Option<String>) -> Self {
        self.record = record;
        self
    }
}

/// A flag that gives a boolean field a value, and is recorded when that is not the default.
macro_rules! switch {
    ($long:literal, $field:ident = $value:literal, $help:literal) => {
        Spec::new($long, Arity::None, $help, |options, _| {
            options.$field = $value;
            Ok(())
        })
        .recorded(|options| ($value && options.$field).then(|| concat!("--", $long).to_owned()))
    };
}

/// A flag that takes one word.
macro_rules! word {
    ($long:literal, $field:ident, $help:literal) => {
        Spec::new($long, Arity::One, $help, |options, values| {
            options.$field = Some(values.concat());
            Ok(())
        })
        .recorded(|options| Some(format!("--{} {}", $long, options.$field.as_ref()?)))
    };
}

/// A flag that takes a list of patterns, each matched between two fixed ones.
macro_rules! patterns {
    ($long:literal, $field:ident, $before:literal, $after:literal, $help:literal) => {
        Spec::new($long, Arity::Many, $help, |options, values| {
            let patterns =
                values.iter().map(|value| Pattern::new([$before, value, $after], &options.overrun));
            options.$field = patterns.collect::<Result<_, _>>()?;
            Ok(())
        })
        .recorded(|options| {
            let quoted = options.$field.iter().map(|pattern| format!(" \"{}\"", pattern.text));
            (!options.$field.is_empty())
                .then(|| format!("--{}{}", $long, quoted.collect::<String>()))
        })
    };
}

macro_rules! filter {
    ($long:literal, $kind:ident, $help:literal) => {
        Spec::new($long, Arity::One, $help, |options, values| {
            let pattern = Pattern::new(["", &values.concat(), ""], &options.overrun)?;
            options.filters.0.push((FilterKind::$kind, pattern));
            Ok(())
        })
    };
}

fn unrecorded(_: &Options) -> Option<String> {
    None
}

fn record_filters(options: &Options) -> Option<String> {
    let mut words: Vec<String> = Vec::new();
    for (kind, pattern) in &options.filters.0 {
        let name = match kind {
            FilterKind::Keep => "filter",
            FilterKind::Drop => "filter-out",
            FilterKind::DropAfter => "filter-out-after",
        };
        let word = format!("--{name} \"{}\"", pattern.text);
        if !words.contains(&word) {
            words.push(word);
        }
    }
    (!words.is_empty()).then(|| words.join(" "))
}

pub fn unknown_version(version: i32) -> String {
    format!("mirctl writes --version 1 to {NEWEST_VERSION}, not {version}")
}

fn set_version(options: &mut Options, values: &[&str]) -> Result<(), String> {
    let value = values.concat();
    options.version = value.parse().map_err(|_| format!("`{value}` is not a version number"))?;
    // The scripts take a version below 1 for 1, and some headers have one.
    if options.version > NEWEST_VERSION {
        return Err(unknown_version(options.version));
    }
    Ok(())
}

fn set_globals(options: &mut Options, values: &[&str]) -> Result<(), String> {
    options.check_globals = Some(match values {
        [] | ["all"] => Globals::All,
        ["smart"] => Globals::Smart,
        ["none"] => Globals::None,
        _ => return Err(format!("`{}` is not none, smart or all", values.concat())),
    });
    Ok(())
}

fn record_globals(options: &Options) -> Option<String> {
    let value = match options.globals() {
        same if same == Globals::default_in(options.version) => return None,
        Globals::All if options.version < 4 => "",
        Globals::All => " all",
        Globals::Smart => " smart",
        Globals::None => " none",
    };
    Some(format!("--check-globals{value}"))
}

/// The flags of every script, in the order in which a header lists them, after the script's own.
#[rustfmt::skip]
pub const COMMON: &[Spec] = &[
    filter!("filter", Keep, "Check only the output lines that match this pattern").recorded(record_filters),
    filter!("filter-out", Drop, "Do not check the output lines that match this pattern"),
    filter!("filter-out-after", DropAfter, "Check each function only up to the first line that matches"),
    switch!("include-generated-funcs", include_generated_funcs = true, "Also check functions that the tool adds, and put all checks at the end"),
    Spec::superseded("verbose", Arity::None).short('v'),
    switch!("update-only", update_only = true, "Skip tests that have no generated header").short('u').recorded(unrecorded),
    switch!("force-update", force_update = true, "Regenerate a test whose header names another script").recorded(unrecorded),
    switch!("enable", disabled = false, "Generate checks from here on"),
    switch!("disable", disabled = true, "Generate no checks until an --enable in the test"),
    patterns!("replace-value-regex", replace_value, "", "", "Write names that match one of these patterns as that pattern"),
    word!("prefix-filecheck-ir-name", ir_name_prefix, "Put this before variable names that could clash with numbered ones"),
    patterns!("global-value-regex", global_value, "^[@!]", " = ", "Check only the globals whose names match one of these patterns"),
    patterns!("global-hex-value-regex", global_hex_value, "^@", " = ", "Write the integers of matching globals in hexadecimal"),
    switch!("no-generate-body-for-unused-prefixes", no_unused_note = true, "Do not list unused prefixes at the end of the test"),
    Spec::new("version", Arity::One, "The version of the checks' format", set_version)
        .recorded(|options| (options.version != 1).then(|| format!("--version {}", options.version))),
];

pub const FUNCTION: Spec = word!("function", function, "Regenerate only this function's checks");
const TOOL: Spec = word!("tool", tool, "Generate checks from RUN lines that run this tool");
const DEFAULT_MARCH: Spec =
    word!("default-march", default_march, "The architecture of RUN lines that name no target");
pub const LLC_BINARY: Spec = Spec::superseded("llc-binary", Arity::One);
pub const OPT_BINARY: Spec = Spec::superseded("opt-binary", Arity::One);

#[rustfmt::skip]
pub const LLC: &[Spec] = &[
    LLC_BINARY,
    FUNCTION,
    switch!("extra_scrub", extra_scrub = true, "Recorded in the header; retl and retq are merged with or without it"),
    switch!("x86_scrub_sp", keep_x86_sp = false, "Match any x86 stack offset (the default)"),
    switch!("no_x86_scrub_sp", keep_x86_sp = true, "Check x86 stack offsets exactly"),
    switch!("x86_scrub_rip", scrub_x86_rip = true, "Match any symbol in an x86 RIP-relative operand"),
    switch!("no_x86_scrub_rip", scrub_x86_rip = false, "Check x86 RIP-relative operands exactly (the default)"),
    switch!("no_x86_scrub_mem_shuffle", keep_x86_mem_shuffle = true, "Check the operands of x86 shuffles that read memory"),
    TOOL,
    DEFAULT_MARCH,
];

#[rustfmt::skip]
pub const MIR: &[Spec] = &[
    LLC_BINARY,
    switch!("print-fixed-stack", print_fixed_stack = true, "Also check each MIR function's fixedStack"),
];

#[rustfmt::skip]
pub const OPT: &[Spec] = &[
    TOOL.recorded(|options| Some(format!("--tool {}", options.tool.as_ref().filter(|tool| *tool != "opt")?))),
    Spec::superseded("tool-binary", Arity::One),
    OPT_BINARY,
    FUNCTION,
    switch!("preserve-names", preserve_names = true, "Check IR value names exactly").short('p')
        .recorded(|options| options.preserve_names.then(|| "-p".to_owned())),
    switch!("function-signature", function_signature = true, "Check IR function signatures (the default from version 2)")
        .recorded(|options| (options.function_signature && options.version < 2).then(|| "--function-signature".to_owned())),
    switch!("scrub-attributes", scrub_attributes = true, "Do not check attribute groups at the ends of IR lines"),
    switch!("check-attributes", check_attributes = true, "Check each IR function's \"Function Attrs\" comment"),
    Spec::new("check-globals", Arity::Optional, "Which globals, attribute groups and metadata to check: none, smart or all", set_globals)
        .recorded(record_globals),
    switch!("check-inst-comments", check_inst_comments = true, "Check the comments among IR instructions"),
    switch!("reset-variable-names", reset_variable_names = true, "Name variables after the IR, not after the old checks").recorded(unrecorded),
];

#[rustfmt::skip]
pub const MC: &[Spec] = &[
    Spec::superseded("llvm-mc-binary", Arity::One),
    TOOL,
    DEFAULT_MARCH,
    switch!("unique", unique = true, "Remove repeated instructions from an MC test"),
    switch!("sort", sort = true, "Sort the instructions of an MC test"),
];

#[rustfmt::skip]
pub const MCA: &[Spec] = &[
    switch!("no-warnings", mca_strict = false, "Accept an MCA test whose prefixes are redundant (the default)").short('w'),
    switch!("Werror", mca_strict = true, "Refuse an MCA test whose prefixes are redundant"),
    Spec::superseded("llvm-mca-binary", Arity::One),
];

//! The generators, one for each of LLVM's scripts. Adding one takes a module and a line below.

mod analyze;
mod givaluetracking;
mod llc;
pub(crate) mod mc;
mod mca;
mod mir;
pub(crate) mod opt;

use bstr::ByteSlice;

use crate::directive::Kind;
use crate::draft::Draft;
use crate::options::Options;
use crate::options::catalog::Spec;
use crate::outline::Units;
use crate::plan::Outputs;
use crate::style::CheckStyle;
use crate::text::Scan;
use crate::{Diagnostic, GeneratingLine, Plan, RunLine, Source, header};

/// A new test gets the first one that suits it.
pub(crate) static GENERATORS: &[&Generator] = &[
    &givaluetracking::GENERATOR,
    &mir::GENERATOR,
    &llc::GENERATOR,
    &analyze::GENERATOR,
    &opt::GENERATOR,
    &mc::GENERATOR,
    &mca::GENERATOR,
];

/// Chooses the RUN lines that generate checks.
type Select = fn(&Source, &Options, &[RunLine]) -> Result<Vec<GeneratingLine>, Diagnostic>;

/// What sets one script apart from the others.
pub(crate) struct Generator {
    pub name: &'static str,
    /// The script whose bytes it writes.
    pub script: &'static str,
    /// The script's own flags, in the order in which a header lists them.
    pub flags: &'static [Spec],
    /// The directives it writes. Any other was written by hand.
    pub writes: &'static [Kind],
    pub style: CheckStyle,
    pub units: Units,
    /// Whether a function that is in no output deserves a warning.
    pub checks_every_function: bool,
    /// Whether it is the one for a new test with these RUN lines.
    pub suits: fn(&[RunLine]) -> bool,
    pub select: Select,
    pub render: fn(&Plan, &Outputs, &mut Draft) -> Result<(), Diagnostic>,
}

/// The names that `--generator` takes.
pub fn generator_names() -> impl Iterator<Item = &'static str> {
    GENERATORS.iter().map(|generator| generator.name)
}

/// Fails with a message unless `name` is one of [`generator_names`].
pub fn check_generator_name(name: &str) -> Result<(), String> {
    by_name(name).map(drop)
}

fn by_name(name: &str) -> Result<&'static Generator, String> {
    find(|generator| generator.name == name).ok_or_else(|| {
        let names = generator_names().collect::<Vec<_>>().join(", ");
        format!("there is no generator `{name}`; use one of {names}")
    })
}

pub(crate) fn nothing_to_run() -> Diagnostic {
    let message = "no RUN line generates checks; add one such as `RUN: llc < %s | FileCheck %s`";
    Diagnostic::error(None, message)
}

fn find(wanted: impl Fn(&Generator) -> bool) -> Option<&'static Generator> {
    GENERATORS.iter().copied().find(|generator| wanted(generator))
}

pub(crate) fn of_script(script: &[u8]) -> Option<&'static Generator> {
    find(|generator| script.contains_str(generator.script))
}

/// Whether a test's header names a script that mirctl has no generator for.
pub fn lacks_generator(text: &[u8]) -> bool {
    header::script(text.first_line().0).is_some_and(|script| of_script(script).is_none())
}

/// The generator for a test whose header names `script`.
pub(crate) fn choose(
    script: Option<&[u8]>,
    requested: Option<&str>,
    overrule_header: bool,
    run_lines: &[RunLine],
) -> Result<&'static Generator, Diagnostic> {
    let named = script.and_then(of_script);
    if let Some(script) = script.filter(|_| !overrule_header) {
        let script = script.to_str_lossy();
        let why = match named {
            Some(generator) if script.contains(&format!("utils/{}", generator.script)) => {
                return Ok(generator);
            }
            Some(_) => "without `utils/`, so the script skips it too; pass --force-update",
            None => "for which mirctl has no generator; run that script",
        };
        return Err(Diagnostic::error(Some(1), format!("the header names {script}, {why}")));
    }
    let Some(name) = requested else {
        let suited = || find(|generator| (generator.suits)(run_lines));
        return named.or_else(suited).ok_or_else(nothing_to_run);
    };
    by_name(name).map_err(|why| Diagnostic::error(None, why))
}

//! Recognises a new test that is waiting for its first generated checks.

use std::path::Path;
use std::sync::Arc;

use mirctl_checks::{RunLine, Source};
use mirctl_runline::{CommandList, Script, Truth, Word};
use regex::bytes::Regex;

use crate::files;
use crate::request::Folder;

/// Whether a generator can handle the file, and its FileCheck commands have nothing to check yet.
/// Such a test fails as it is, so no hand-written test is taken for one. Blocks.
pub fn awaits_first_checks(folder: &Folder, path: &Path) -> bool {
    let decide = || {
        let name = path.file_name()?.to_string_lossy();
        let bytes = files::read(path).ok()?.bytes;
        (!mirctl_checks::has_generated_header(&bytes)).then_some(())?;
        let source = Arc::new(Source::parse(&name, &bytes).ok()?);
        let script = Script::parse(source.text(), &folder.features, &folder.substitutions).ok()?;
        let is_wanted = script.expected_to_fail == Truth::Known(false)
            && !checks_of(&script)?.is_match(source.text());
        let run_lines =
            script.run_lines.into_iter().map(|run| RunLine { line: run.line, text: run.text });
        let request = folder.context.settings.plan_request();
        let plan = mirctl_checks::plan(source, &run_lines.collect::<Vec<_>>(), &request).ok()?;
        Some(is_wanted && !plan.lines().is_empty())
    };
    decide().unwrap_or(false)
}

/// A pattern for any directive that the script's FileCheck commands could read. `None` if there is
/// no such command, or if one has checks in its arguments or in another file.
fn checks_of(script: &Script) -> Option<Regex> {
    let lists = script.run_lines.iter().map(|run| CommandList::parse(&run.text).ok());
    let lists = lists.collect::<Option<Vec<_>>>()?;
    let commands = lists.iter().flat_map(CommandList::commands);
    let mut names = Vec::new();
    for command in commands.filter(|command| command.program() == Some("FileCheck")) {
        let words = || command.words.iter().filter_map(Word::text);
        let reads_test = command.words.iter().any(Word::is_test);
        (reads_test && !words().any(|word| word.contains("implicit-check-not"))).then_some(())?;
        // Taking every piece of an argument for a prefix can only find more checks.
        let pieces =
            words().flat_map(|word| word.split(['=', ','])).filter(|piece| !piece.is_empty());
        names.extend(pieces.chain(["CHECK"]).map(regex::escape));
    }
    let pattern = format!(r"(?-u:\b)(?:{})[-A-Z0-9{{}}, ]*:", names.join("|"));
    Regex::new(&pattern).ok().filter(|_| !names.is_empty())
}

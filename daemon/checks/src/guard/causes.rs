//! Says why a generator found nothing to check, and what to do about it.

use crate::diagnostic::quoted;
use crate::generators::Generator;
use crate::outline::{Units, defined_function, outline};
use crate::run_line::option_value;
use crate::text::is_name;

/// Why a RUN line gives no checks at all for a test.
pub fn nothing_found(generator: &Generator, run_line: &str, text: &[u8]) -> String {
    let mut defined = outline(text, generator.units).filter(|entry| entry.opens).peekable();
    let Some(first) = defined.peek().and_then(|entry| entry.unit) else {
        return match generator.units {
            Units::Functions => "the test defines no function, and checks are generated for functions; keep the test hand-written",
            _ => "the tool prints nothing to check; look at its output with `mirctl show`",
        }
        .to_owned();
    };
    if generator.name == "llc" && defined.all(|entry| defined_function(entry.text).is_none()) {
        return "checks for assembly go in IR functions, and the test has only MIR; \
                add a `define` for each function, or stop at MIR with -stop-after"
            .to_owned();
    }
    not_in_output(generator, run_line, first)
}

/// Why a RUN line gives no checks for a unit.
pub fn not_in_output(generator: &Generator, run_line: &str, unit: &[u8]) -> String {
    let value = |name| option_value(run_line, &[name]);
    let has = |word| run_line.split_whitespace().any(|found| found.trim_start_matches('-') == word);
    let stops = ["run-pass", "passes", "stop-after", "stop-before"]
        .into_iter()
        .any(|name| value(name).is_some());
    let reason = match generator.name {
        "mc" | "mca" => "the tool prints nothing for it; look at its output with `mirctl show`",
        _ if !unit.iter().all(|&byte| is_name(byte)) => {
            return format!(
                "checks cannot be generated for a name like {}, which needs quotes; rename it",
                quoted(unit)
            );
        }
        "llc" | "mir" if value("filetype").is_some_and(|kind| kind != "asm") => {
            "with this -filetype, llc prints no code to check; remove that option"
        }
        "llc" | "mir" | "opt"
            if value("o").is_some_and(|file| file == "/dev/null" || file.contains("%t")) =>
        {
            "the code goes to the file that -o names, not to FileCheck; write `-o -`"
        }
        "llc" if matches!(value("asm-verbose"), Some("0" | "false")) => {
            "functions are found by their comments, which -asm-verbose turns off; remove that option"
        }
        "llc" if value("run-pass").or(value("passes")).is_some() => {
            "this RUN line prints MIR; name update_mir_test_checks.py in a header"
        }
        "mir" if !stops => "this RUN line prints assembly, not MIR; add -stop-after or -run-pass",
        "opt" if has("disable-output") => {
            "with -disable-output, opt prints no IR; write -S in its place"
        }
        "opt" if !has("S") => "without -S, opt prints bitcode; add it",
        "analyze" | "givaluetracking" if !run_line.contains("2>&1") => {
            "the analysis goes to standard error; add `2>&1` before the pipe"
        }
        _ => {
            return format!(
                "the output has nothing for {} in a form that the {} generator reads; look at it with `mirctl show`",
                quoted(unit),
                generator.name
            );
        }
    };
    reason.to_owned()
}

//! Where the name of `llc`'s input shows in its output.
//!
//! The scripts give `llc` a test on standard input, and many RUN lines name the file. That changes
//! only the module's name. LLVM's code generator either copies the name, which can be seen in the
//! output, or encodes it, which it does only in the cases listed here.

use bstr::ByteSlice;

use crate::text::append;

/// What LLVM calls standard input.
const STDIN: &str = "<stdin>";
/// The lines that only state the name: the text before it, the text after it, and whether it has
/// its folders.
const HEADER_LINES: [(&str, &str, bool); 3] = [
    ("; ModuleID = '", "'", true),
    ("source_filename = \"", "\"", true),
    (".file\t\"", "\"", false),
];
/// Signs, in the input or the arguments, of code that encodes the name. NVPTX and AIX hash it into
/// the names of constructors, and z/OS writes it in EBCDIC.
const ENCODING_FEATURES: [&str; 4] = ["llvm.global_ctors", "llvm.global_dtors", "-aix", "-zos"];
/// Parts of the options that add code or data which may depend on the name.
const ENCODING_OPTIONS: [&str; 4] = ["codegen-data", "plugin", "profile", "prof-"];

/// Whether `llc` could use its input's name in a way that [`with_input_name`] cannot see. `test` has
/// its RUN lines, and `input` is what `llc` reads of it.
pub fn may_encode_input_name(arguments: &[&str], test: &[u8], input: &[u8]) -> bool {
    let encodes = |text: &[u8]| {
        text.contains_str(STDIN) || ENCODING_FEATURES.iter().any(|sign| text.contains_str(sign))
    };
    // `-passes` can name any IR pass, and some hash the name. `-run-pass` knows none of those.
    let is_legacy_pass = |name: &str| {
        let ends = |at: usize| matches!(test.get(at), Some(b' ' | b'\t' | b','));
        ["-run-pass=", "-run-pass "].iter().any(|option| {
            let wanted = format!("{option}{name}");
            test.find_iter(&wanted).any(|at| ends(at + wanted.len()))
        })
    };
    let is_risky = |argument: &&str| {
        let (option, value) = argument.split_once('=').unwrap_or((argument, ""));
        match option.strip_prefix('-').map(|name| name.trim_start_matches('-')) {
            Some("p" | "passes") => !is_legacy_pass(value) || value.is_empty(),
            Some(name) => name == "load" || ENCODING_OPTIONS.iter().any(|part| name.contains(part)),
            // A file of more arguments.
            None => option.starts_with('@'),
        }
    };
    encodes(input) || arguments.iter().any(|it| encodes(it.as_bytes()) || is_risky(it))
}

/// Turns what `llc` printed for standard input into what it prints for the file `path`. `None` if
/// the name shows outside the header lines, or if LLVM would print `path` with escapes.
pub fn with_input_name(output: &[u8], path: &str) -> Option<Vec<u8>> {
    let is_plain = |byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\');
    let (mut renamed, mut copied) = (Vec::with_capacity(output.len() + 2 * path.len()), 0);
    // Without its brackets, since a symbol's name may have had them replaced.
    for found in output.find_iter(STDIN.trim_matches(['<', '>'])) {
        let start = output[..found].rfind_byte(b'\n').map_or(0, |newline| newline + 1);
        let line = output[start..].lines().next()?.trim_ascii_start();
        let (.., has_folders) = HEADER_LINES
            .iter()
            .find(|(before, after, _)| line == [before, STDIN, after].concat().as_bytes())?;
        let name = if *has_folders { path } else { path.rsplit('/').next()? };
        name.bytes().all(is_plain).then_some(())?;
        append!(renamed, &output[copied..found - 1], name);
        copied = found - 1 + STDIN.len();
    }
    append!(renamed, &output[copied..]);
    Some(renamed)
}

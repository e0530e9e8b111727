//! lit's directives, feature expressions, substitutions and shell.
#![no_main]

use std::path::Path;

use mirctl_runline::{CommandList, Features, LocalConfig, Paths, Script};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    LocalConfig::parse(&String::from_utf8_lossy(data));
    let mut features = Features::default();
    features.set("asserts", true);
    features.set("target=x86_64-linux", true);
    let substitutions = [("%llc_dwarf".to_owned(), "llc -O0".to_owned())];
    let Ok(script) = Script::parse(data, &features, &substitutions) else { return };
    let paths = Paths {
        test: Path::new("a b.ll"),
        folder: Path::new("."),
        temporary: Path::new("t"),
        tools: Path::new("bin"),
    };
    for list in script.run_lines.iter().filter_map(|run| CommandList::parse(&run.text).ok()) {
        for command in list.commands() {
            assert!(!command.words.is_empty());
            command.all_words().for_each(|word| _ = word.resolve(&paths));
        }
    }
});

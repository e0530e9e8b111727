//! Each file in `tests/golden` is a small test as LLVM 22.1's script regenerates it.

use std::path::Path;

use mirctl_checks::{Change, has_generated_header, strip_comments};

use crate::support::{Test, test, text};

/// The test without its checks.
fn unchecked(golden: &str) -> String {
    let is_generated = |line: &str| {
        let Some(comment) = line.trim_start().strip_prefix([';', '#', '/']) else { return false };
        let name = comment.trim_start_matches(['/', ' ']).split_once(':').map(|(name, _)| name);
        let is_check = name.is_some_and(|name| !["NOTE", "RUN", "UTC_ARGS"].contains(&name));
        is_check || matches!(comment, "" | ".")
    };
    golden.split_inclusive('\n').filter(|line| !is_generated(line.trim_end())).collect()
}

fn check(generator: &str) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden");
    let names = folder
        .read_dir()
        .expect("the folder")
        .flatten()
        .map(|entry| text(entry.file_name().as_encoded_bytes()));
    let names: Vec<_> =
        names.filter(|name| name.split(['-', '.']).next() == Some(generator)).collect();
    assert!(!names.is_empty(), "{generator} has no golden file");
    for name in &names {
        let golden = std::fs::read_to_string(folder.join(name)).expect("a golden file");
        let bare = unchecked(&golden);
        assert!(has_generated_header(bare.as_bytes()) && bare != golden, "{name}");
        let (plan, outputs) = test(name, &bare).run();
        assert_eq!(plan.generator(), generator);
        let render =
            |test: Test| test.plan().expect("a plan").render(&outputs).expect("a new text");
        assert_eq!(text(render(test(name, &bare)).text), golden, "{name}");

        let again = render(test(name, &golden));
        assert_eq!((again.change, again.findings), (Change::None, Vec::new()), "{name}");
        let from_windows = format!("\u{feff}{}", bare.trim_end().replace('\n', "\r\n"));
        assert_eq!(
            text(render(test(name, from_windows)).text).trim_end(),
            golden.trim_end(),
            "{name}"
        );
        if name.ends_with(".ll") || name.ends_with(".mir") {
            let [before, after] =
                [&bare, &golden].map(|text| strip_comments(text.as_bytes()).map(|fed| fed.text));
            assert_eq!(before, after, "{name} would be compiled again after an update");
        }
        test(name, &golden).assert_passes();
    }
}

#[test]
fn every_generator_writes_the_scripts_bytes() {
    std::thread::scope(|scope| {
        mirctl_checks::generator_names().for_each(|generator| _ = scope.spawn(|| check(generator)));
    });
}

//! The daemon's modules depend one way, and each type's methods live in its own layer.

#![expect(clippy::unwrap_used, reason = "a test's helpers may panic too")]

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;
use walkdir::WalkDir;

/// Lowest first. A layer may use only those before it.
#[rustfmt::skip]
const LAYERS: [&str; 20] = [
    "key", "home", "files", "cache", "settings", "git", "toolchain", "reuse", "schedule", "run",
    "shell", "lit_config", "script", "verdict", "engine", "request", "pipeline", "watch", "service",
    "server",
];
const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src");

fn source_of(layer: &str) -> String {
    let folder = Path::new(SOURCES).join(layer);
    let root = if folder.is_dir() { folder } else { folder.with_extension("rs") };
    let files = WalkDir::new(root).into_iter().map(|entry| entry.unwrap().into_path());
    files.filter(|path| path.is_file()).map(|path| std::fs::read_to_string(path).unwrap()).collect()
}

fn found(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

#[test]
fn every_module_is_a_layer() {
    assert_eq!(found(r"(?m)^mod (\w+);", &source_of("lib")), LAYERS.map(String::from).into());
}

#[test]
fn a_layer_uses_only_lower_ones() {
    for (index, layer) in LAYERS.iter().enumerate() {
        for path in found(r"\bcrate::(\{[^}]*|\w+)", &source_of(layer)) {
            for used in found(r"(?:^|[{,])\s*(\w+)", &path) {
                assert!(LAYERS[..=index].contains(&&*used), "{layer} uses {used}");
            }
        }
    }
}

#[test]
fn no_layer_adds_methods_to_anothers_type() {
    for layer in LAYERS {
        let source = source_of(layer);
        let own = found(r"\b(?:struct|enum) (\w+)", &source);
        let extended = found(r"(?m)^impl(?:<[^>]*>)? (\w+)(?:<[^>]*>)? \{", &source);
        assert!(extended.is_subset(&own), "{layer} extends {:?}", extended.difference(&own));
    }
}

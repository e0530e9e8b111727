//! The README's transcript is what mirctl prints.

use regex::Regex;

use crate::support::*;

const README: &str = include_str!("../../README.md");
const FOLDER: &str = "llvm/test/CodeGen/AMDGPU";
const TESTS: [(&str, &str); 3] = [
    ("add-byte.ll", include_str!("readme/add-byte.ll")),
    ("mul-halves.ll", include_str!("readme/mul-halves.ll")),
    ("negate.ll", include_str!("readme/negate.ll")),
];
/// Where the README's checkout is.
const CHECKOUT: &str = "/src/llvm-project";

/// A transcript without what varies: times, LLVM's patch release, and which test finishes first.
fn masked(transcript: &str) -> Vec<String> {
    let varying = Regex::new(r"\b\d+\.\d+ s\b|\bLLVM 22\.1\.\d+").unwrap();
    let mut lines: Vec<_> =
        varying.replace_all(transcript, "...").lines().map(String::from).collect();
    let are_reports =
        |above: &String, below: &String| above.starts_with(FOLDER) && below.starts_with(FOLDER);
    lines.chunk_by_mut(are_reports).for_each(<[String]>::sort);
    lines
}

/// Every `mirctl` command really runs. Building LLVM would take an hour, so the edit and the build
/// are made by giving the installed compiler the default that the edit gives it.
#[test]
fn the_transcript_is_what_mirctl_prints() {
    let mut world = World::new();
    TESTS.iter().for_each(|(name, text)| world.write(&format!("{FOLDER}/{name}"), text));
    world.commit();
    let toolchain = OwnToolchain::install(&world.path("build"));
    world.env.remove("MIRCTL_LLVM_BIN");
    let checkout = world.tests.canonicalize().unwrap().display().to_string();

    let (shown, mut printed) = (code_block(README, "console\n"), String::new());
    for command in shown.lines().filter_map(|line| line.strip_prefix("$ ")) {
        printed += &format!("$ {command}\n");
        match command.split(' ').next().unwrap() {
            "$EDITOR" => {}
            "ninja" => toolchain.change_default("-amdgpu-sdwa-peephole=false"),
            _ => printed += &world.sh(&format!("exec 2>&1; {command}")).stdout,
        }
    }
    let printed = printed.replace(&checkout, CHECKOUT);
    assert!(masked(&printed) == masked(shown), "README.md should have:\n{printed}");
    world.mirctl(&format!("test {FOLDER}")).exits(0).says("3 pass");
}

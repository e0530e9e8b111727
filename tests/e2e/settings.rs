//! Finding the tools, and `mirctl.toml`.

use crate::support::*;

/// A checkout of LLVM `major`, with no setting that names the tools.
fn checkout(major: u32) -> World {
    let version =
        format!("if(NOT DEFINED LLVM_VERSION_MAJOR)\n  set(LLVM_VERSION_MAJOR {major})\nendif()\n");
    let mut world = World::with(&[
        ("llvm/test/a.ll", &fresh(2)),
        ("cmake/Modules/LLVMVersion.cmake", &version),
    ]);
    world.env.remove("MIRCTL_LLVM_BIN");
    let path = std::env::join_paths([llvm_bin().into_os_string()]).unwrap();
    world.env.insert("PATH", format!("{}:{}", path.display(), world.env["PATH"].display()).into());
    world
}

#[test]
fn tools_on_path_must_be_of_the_checkouts_version() {
    checkout(22).mirctl("check llvm").exits(0).says("LLVM 22");
    checkout(23).mirctl("check llvm").exits(2).says("this checkout is LLVM 23");
}

#[test]
fn a_flag_beats_the_environment_which_beats_the_file_which_beats_the_build() {
    let mut world = checkout(23);
    let bin_of = |name: &str| OwnToolchain::install(&world.path(name)).bin;
    let [_, _, variable, _] = ["build", "file", "variable", "flag"].map(bin_of);
    world.mirctl("check llvm").exits(0).says("build/bin");
    OwnToolchain::install(&world.path("build-debug"));
    world.mirctl("check llvm").exits(2).says("several builds").says("build-debug/bin");
    world.write("mirctl.toml", "llvm-bin = \"file/bin\"\n");
    world.mirctl("check llvm").exits(0).says("file/bin");
    world.env.insert("MIRCTL_LLVM_BIN", variable.into());
    world.mirctl("check llvm").exits(0).says("variable/bin");
    world.mirctl("check llvm --llvm-bin flag/bin").exits(0).says("flag/bin");
}

#[test]
fn one_daemon_serves_two_toolchains_in_one_request() {
    let mut world = World::new();
    world.env.remove("MIRCTL_LLVM_BIN");
    for (name, is_altered) in [("old", false), ("new", true)] {
        OwnToolchain::install(&world.path(&format!("{name}/tools"))).set_llc(is_altered);
        world.write(&format!("{name}/mirctl.toml"), "llvm-bin = \"tools/bin\"\n");
        world.write(&format!("{name}/test/a.ll"), fresh(2));
    }
    assert_eq!(
        world.statuses("check old/test new/test"),
        "new/test/a.ll stale, old/test/a.ll unchanged"
    );
}

#[test]
fn a_fork_can_define_substitutions() {
    let world = World::with(&[("a.ll", &stale_with("%llc_x64 < %s"))]);
    world.mirctl("update").exits(1).says("1 skipped").says("[substitutions]");
    world.write(
        "mirctl.toml",
        "\u{FEFF}[substitutions]\r\n\"%llc_x64\" = \"llc -mtriple=x86_64--\"",
    );
    world.mirctl("update").exits(0).says("1 updated");
    assert!(world.read("a.ll").contains("leal 2("));
}

#[test]
fn the_nearest_file_above_a_tests_real_folder_applies() {
    let test = stale_with("%llc_x64 < %s");
    let settings = "[substitutions]\n\"%llc_x64\" = \"llc -mtriple=x86_64--\"\n";
    let world = World::with(&[
        ("mirctl.toml", "not toml"),
        ("fork/mirctl.toml", settings),
        ("fork/deep/a.ll", &test),
    ]);
    std::os::unix::fs::symlink("fork/deep", world.path("link")).unwrap();
    assert_eq!(world.statuses("check fork link/a.ll"), "fork/deep/a.ll stale, link/a.ll stale");
}

#[test]
fn a_mistake_in_the_file_is_named_with_its_line() {
    let world =
        World::with(&[("a.ll", &stale(2)), ("mirctl.toml", "timeout = 5\nllvm_bin = \"x\"\n")]);
    world.mirctl("update").exits(2).says("mirctl.toml:2").says("llvm-bin");
    assert_eq!(world.read("a.ll"), stale(2));
}

//! What compiles again, and that a warm result is the cold one.

use crate::support::*;

const SECOND_RUN: &str = "; RUN: llc < %s -mtriple=x86_64-- -mattr=+avx | FileCheck %s\n";

#[test]
fn only_what_changed_compiles() {
    let world = World::with(&[("a.ll", &stale(2)), ("b.ll", &stale(3)), ("twin.ll", &stale(3))]);
    assert_eq!(world.compiled("update"), 2);
    assert_eq!(world.compiled("update"), 0);
    world.edit("a.ll", "retq", "nop\n; a comment");
    world.edit("b.ll", "CHECK", "X64");
    world.edit("b.ll", "FileCheck %s", "FileCheck %s --check-prefix=X64");
    assert_eq!(world.compiled("update"), 0);
    assert!(world.read("a.ll").contains("retq") && world.read("b.ll").contains("X64-NEXT"));
    world.edit("a.ll", RUN, &format!("{RUN}{SECOND_RUN}"));
    assert_eq!(world.compiled("update"), 1);
    world.edit("a.ll", "%x, 2", "%x, 9");
    assert_eq!(world.compiled("update"), 2);
    world.sh("touch *; mirctl daemon stop; mkdir moved; cp a.ll moved").exits(0);
    assert_eq!(world.compiled("update"), 0);
}

#[test]
fn an_edit_that_keeps_size_and_mtime_is_seen() {
    let world = World::with(&[("a.ll", &fresh(2))]);
    let modified = world.path("a.ll").metadata().unwrap().modified().unwrap();
    for (amount, pause) in (3..9).zip([0, 100].into_iter().cycle()) {
        world.write("a.ll", fresh(2));
        let file = std::fs::File::open(world.path("a.ll")).unwrap();
        file.set_modified(modified).unwrap();
        // Once with the file just written, and once with it quiet.
        std::thread::sleep(std::time::Duration::from_millis(pause));
        assert_eq!(world.statuses("check"), "a.ll unchanged");
        world.edit("a.ll", "%x, 2", &format!("%x, {amount}"));
        file.set_modified(modified).unwrap();
        world.mirctl("update").exits(0);
        assert_eq!(world.read("a.ll"), fresh(amount));
    }
}

#[test]
fn another_llc_or_library_is_seen_and_going_back_is_free() {
    for replace in [OwnToolchain::set_llc, OwnToolchain::set_library] {
        let mut world = World::with(&[("a.ll", &stale(2))]);
        let toolchain = world.use_own_toolchain();
        assert_eq!(world.compiled("update"), 1);
        replace(&toolchain, true);
        assert_eq!(world.compiled("update"), 1);
        assert_eq!(world.read("a.ll"), fresh(2).replace("leal", ALTERED));
        replace(&toolchain, false);
        assert_eq!(world.compiled("update"), 0);
        assert_eq!(world.read("a.ll"), fresh(2));
    }
}

#[test]
fn a_file_that_a_run_line_names_is_seen() {
    let test = stale_with("sed -f %S/Inputs/amount.sed %s | llc -mtriple=x86_64--");
    let world = World::with(&[("a.ll", &test)]);
    for amount in [5, 6, 5] {
        world.write("Inputs/amount.sed", format!("s/%x, 2/%x, {amount}/\n"));
        world.mirctl("update").exits(0);
        assert!(world.read("a.ll").contains(&format!("leal {amount}(")));
    }
}

#[test]
fn a_wrapper_script_runs_every_time() {
    let world = World::with(&[("plain.ll", &stale(2))]);
    world.sh("mkdir ../bin; printf '#!/bin/sh\\nexec \"%s/llc\" \"$@\"\\n' $MIRCTL_LLVM_BIN > ../bin/llc; chmod +x ../bin/llc").exits(0);
    let wrapped = "update plain.ll --llc-binary ../bin/llc";
    assert_eq!([world.compiled(wrapped), world.compiled(wrapped)], [1, 1]);
    assert_eq!(world.read("plain.ll"), fresh(2));
}

#[test]
fn the_cache_can_be_measured_and_cleared() {
    let world = World::with(&[("a.ll", &fresh(2))]);
    assert_eq!(world.compiled("check"), 1);
    world.mirctl("cache stats").exits(0).says("format 1").omits(" 0 entries");
    world.mirctl("cache gc").exits(0);
    assert_eq!(world.compiled("check"), 0);
    assert!(world.mirctl("cache clear").exits(0).stdout.starts_with("0 entries"));
    assert_eq!(world.compiled("check"), 1);
}

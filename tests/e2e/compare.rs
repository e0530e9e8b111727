//! `compare`.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::support::*;

/// Needs a stack frame and spills without optimisation, and neither with it.
const BRANCHY: &str = "
define i32 @\"pick|`one`\"(i32 %x, i1 %c) {
  br i1 %c, label %yes, label %no
yes:
  ret i32 %x
no:
  ret i32 7
}
";
const KERNEL: &str = "; RUN: llc < %s -mtriple=amdgcn-amd-amdhsa -mcpu=gfx900 -o %t.s
; RUN: FileCheck %s < %t.s
; CHECK: s_endpgm
define amdgpu_kernel void @copy(ptr addrspace(1) %to, i32 %x) {
  %slot = alloca i32, addrspace(5)
  store i32 %x, ptr addrspace(5) %slot
  %y = load i32, ptr addrspace(5) %slot
  store i32 %y, ptr addrspace(1) %to
  ret void
}
";

/// Makes `name` a compiler that is the real one with more options.
fn add_compiler(world: &World, name: &str, options: &str) {
    world.write(name, format!("#!/bin/sh\nexec {}/llc {options} \"$@\"\n", llvm_bin().display()));
    std::fs::set_permissions(world.path(name), PermissionsExt::from_mode(0o755)).unwrap();
}

fn page(world: &World, words: &str) -> Value {
    serde_json::from_str(&world.mirctl(&format!("{words} --format json")).stdout).unwrap()
}

#[test]
fn the_figures_are_those_that_llc_prints() {
    let world = World::with(&[("kernel.ll", KERNEL)]);
    add_compiler(&world, "plain", "-O0");
    let page = page(&world, "compare --base plain");
    // Optimised, it saves its scratch but loses occupancy, which matters more.
    assert_eq!(page["regressions"][0]["target"], "gfx900");
    let figures = &page["regressions"][0]["figures"];
    for (side, level) in [("base", "-O0"), ("new", "-O2")] {
        let llc = llvm_bin().join("llc").display().to_string();
        let command = format!("{llc} {level} -mtriple=amdgcn-amd-amdhsa -mcpu=gfx900 < kernel.ll");
        let assembly = world.sh(&command).exits(0).stdout;
        for (metric, label) in [
            ("vgprs", "NumVgprs:"),
            ("sgprs", "TotalNumSgprs:"),
            ("scratch_bytes", "ScratchSize:"),
            ("occupancy", "Occupancy:"),
            ("code_bytes", "codeLenInByte ="),
        ] {
            let line = format!("; {label} {}\n", figures[metric][side]);
            assert!(assembly.contains(&line), "no {line} in {assembly}");
            assert_eq!(page["totals"][metric][side], figures[metric][side]);
        }
        let instructions = assembly.lines().filter(|line| {
            ["\ts_", "\tv_", "\tds_", "\tglobal_", "\tbuffer_"]
                .iter()
                .any(|start| line.starts_with(start))
        });
        assert_eq!(figures["instructions"][side], instructions.count());
    }
}

#[test]
fn regressions_and_gains_are_listed_worst_first_in_every_format() {
    let test =
        format!("{RUN}{}{}{BRANCHY}", RUN.replace(" |", " -mattr=+avx |"), function("plus", 2));
    let long =
        "define i32 @long(i32 %x) {\n %a = add i32 %x, 1\n %b = add i32 %a, 1\n ret i32 %b\n}\n";
    let world = World::with(&[("a.ll", &format!("{test}{long}"))]);
    add_compiler(&world, "plain", "-O0");
    let worse = format!("compare --llc-binary ./plain --base {}", llvm_bin().display());
    let ran = world.mirctl(&worse).exits(0).says("regressions, worst first").omits("gains");
    let text = ran.says("spills 0 -> 1").says("(and 1 more RUN line)").stdout;
    assert!(text.find("pick|").unwrap() < text.find("long").unwrap(), "{text}");
    assert!(
        text.lines().last().unwrap().contains("6 functions in 2 RUN lines of 1 test"),
        "{text}"
    );
    world.mirctl(&format!("{worse} --top 1")).omits("long").says("more, which a larger --top");

    let markdown = world.mirctl("compare --base plain --format markdown").exits(0).stdout;
    assert!(markdown.contains("### Gains, best first"), "{markdown}");
    assert!(markdown.contains("| `` pick\\|`one` `` | `a.ll:1 [x86_64--]` (and"), "{markdown}");
    assert_eq!(page(&world, "compare --base plain")["totals"]["stack_bytes"]["new"], 0);
}

#[test]
fn the_previous_build_comes_from_the_cache() {
    let named = fresh(3).replace("< %s", "%s -o -");
    let mut world = World::with(&[("a.ll", &named), ("b.ll", &hand_written("retq"))]);
    let toolchain = world.use_own_toolchain();
    world.mirctl("compare").exits(2).says("no other build").says("--base");
    world.mirctl("check a.ll").exits(0);
    world.mirctl("test b.ll").exits(0);
    world.mirctl("daemon stop");
    toolchain.set_llc(true);
    let same = "2 functions in 2 RUN lines of 2 tests; 2 with other code but the same figures";
    world.mirctl("compare").exits(0).says("the previous build").says(same).says("2 compiled");
    world.mirctl("compare").exits(0).says(same).says("0 compiled, 4 cached");
    world.mirctl("compare --builds-ago 2").exits(2).says("a number up to 1");

    // The new compiler's result must never stand in for the one that is missing.
    world.write("a.ll", fresh(9));
    for _ in 0..2 {
        world.mirctl("compare").exits(1).says("1 not compared, as the cache has no result");
    }
}

#[test]
fn what_cannot_be_compared_is_said() {
    let mir = "; RUN: llc < %s -mtriple=x86_64-- -stop-after=finalize-isel\n";
    let world = World::with(&[("a.ll", &fresh(2)), ("mir.ll", &format!("{mir}{BRANCHY}"))]);
    add_compiler(&world, "broken", "-mcpu=i386");
    world.mirctl("compare --base broken").exits(0).says("1 not compared, as only the base");
    let reversed = format!("compare --llc-binary ./broken --base {}", llvm_bin().display());
    world
        .mirctl(&reversed)
        .exits(1)
        .says("the new compiler fails:\n  a.ll:2: llc ")
        .omits("mir.ll");
    world.write("a.ll", fresh(2).replace("x86_64--", "i686--"));
    add_compiler(&world, "older", "-mcpu=unheard-of");
    world.mirctl("compare --base older").exits(0).says("a.ll:2: 'unheard-of' is not a recognized");
    world.mirctl("compare --base nowhere").exits(2).says("nowhere: no such file");
}

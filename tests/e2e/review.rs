//! `--stat`, `--interactive`, `--fix-prefixes` and the merge driver.

use crate::support::*;

#[test]
fn the_summary_tells_renaming_from_real_change() {
    let shrunk = fresh(3).replace("retq", "incl %eax\n; CHECK-NEXT:    retq");
    let grown = fresh(4).replace("; CHECK-NEXT:    leal 4(%rdi), %eax\n", "");
    let world = World::with(&[
        ("renamed.ll", &fresh(2).replace("%eax", "%ecx")),
        ("shrunk.ll", &shrunk),
        ("grown.ll", &grown),
    ]);
    let text = world
        .mirctl("check --stat")
        .exits(1)
        .says("2 really changed, 1 only renamed")
        .says("plus [CHECK]: +1 leal")
        .says("-1 incl")
        .stdout;
    assert!(text.find("grown.ll:") < text.find("shrunk.ll:"), "{text}");
    let rows = world.rows("check --stat");
    assert_eq!(rows["renamed.ll"]["changes"][0]["kind"], "renamed");
    assert_eq!(rows["grown.ll"]["changes"][0]["added"]["leal"], 1);
    world.mirctl("check --diff").says("%ecx");
    world.mirctl("check --diff --hide-renaming").says("-; CHECK-NEXT:    incl").omits("%ecx");
    world.write("broken.ll", stale(2).replace("add", "bad"));
    let ran = world.mirctl("update --stat").exits(1).says("+1 leal").says("broken.ll:5: refused");
    assert!(ran.says("3 updated").stdout.starts_with("changed files: 3"));
}

#[test]
fn interactive_writes_only_what_is_accepted() {
    let world = World::with(&[("a.ll", &stale(2)), ("b.ll", &stale(3)), ("c.ll", &stale(4))]);
    world
        .feed("update --interactive", "a\nr\ns\n")
        .says("+; CHECK-NEXT:    leal 3")
        .says("mirctl update --interactive -- c.ll");
    assert_eq!(
        ["a.ll", "b.ll", "c.ll"].map(|name| world.read(name)),
        [fresh(2), stale(3), stale(4)]
    );
}

#[test]
fn a_prefix_conflict_is_refused_with_its_repair_and_then_repaired() {
    let runs =
        format!("{}{}", RUN.replace(" |", " -mattr=+sse2 |"), RUN.replace(" |", " -mattr=+avx |"));
    let body = "\ndefine float @twice(float %x) {\n; CHECK-LABEL: twice:\n; CHECK:       addss\n  %y = fadd float %x, %x\n  ret float %y\n}\n";
    let test = format!("{HEADER}{runs}{body}");
    let world = World::with(&[("a.ll", &test)]);
    world.mirctl("update").exits(1).says("twice").says("--fix-prefixes").says("AVX");
    assert_eq!(world.read("a.ll"), test);
    world.mirctl("update --fix-prefixes").exits(0).says("1 updated; 0 compiled");
    let text = world.read("a.ll");
    assert!(text.contains("; AVX-NEXT:    vaddss") && text.contains("-NEXT:    addss"), "{text}");
    assert_eq!(
        (world.statuses("check"), world.statuses("test")),
        ("a.ll unchanged".into(), "a.ll pass".into())
    );
}

#[test]
fn a_repair_takes_its_names_from_the_neighbours_as_they_are_now() {
    let runs = |sse: &str, avx: &str| {
        let line = |feature, prefix| {
            RUN.replace(
                "| FileCheck",
                &format!("-mattr=+{feature} | FileCheck --check-prefix={prefix}"),
            )
        };
        line("sse2", sse) + &line("avx", avx)
    };
    let body = "\ndefine float @twice(float %x) {\n; ALL-LABEL: twice:\n; ALL:       addss\n  %y = fadd float %x, %x\n  ret float %y\n}\n";
    let world = World::with(&[("a.ll", &[HEADER, &runs("ALL", "ALL"), body].concat())]);
    for word in ["VEX", "WIDE"] {
        ["b.ll", "c.ll"].iter().for_each(|name| world.write(name, runs("LEGACY", word)));
        world.mirctl("check a.ll").exits(1).says("--fix-prefixes").says(word);
        world.mirctl("check --fix-prefixes --diff a.ll").exits(1).says(&format!("+; {word}-LABEL"));
    }
    world.mirctl("update --fix-prefixes a.ll").exits(0).says("0 compiled");
    assert!(world.read("a.ll").contains("; WIDE-NEXT:    vaddss"));
    assert_eq!(world.statuses("test a.ll"), "a.ll pass");
}

/// Merges a branch that has `theirs` into one that has `ours`.
fn merge(ours: &str, theirs: &str) -> (World, Ran) {
    let world = World::with(&[("a.ll", &fresh(2)), (".gitattributes", "*.ll merge=mirctl\n")]);
    world.commit();
    world.sh("git config merge.mirctl.driver 'mirctl merge %O %A %B %P --marker-size %L'; git switch -qc theirs").exits(0);
    world.write("a.ll", theirs);
    world.sh("git commit -qam theirs; git switch -q main").exits(0);
    world.write("a.ll", ours);
    let ran = world.sh("git commit -qam ours; git merge --no-edit theirs");
    assert_eq!(world.daemon_pid(), None, "a merge runs nothing");
    (world, ran)
}

#[test]
fn the_merge_driver_settles_checks_and_says_that_they_are_not_current() {
    let (world, ran) = merge(&fresh(2).replace("leal", "addl"), &fresh(5));
    ran.exits(0).says("mirctl update a.ll");
    world.mirctl("update").exits(0);
    assert_eq!(world.read("a.ll"), fresh(5));
}

#[test]
fn the_merge_driver_leaves_a_real_conflict_marked() {
    let (world, ran) = merge(&fresh(4), &fresh(5));
    ran.exits(1).says("resolve its conflicts");
    let text = world.read("a.ll");
    assert!(["<<<<<<<", "%x, 4", "%x, 5"].iter().all(|part| text.contains(part)), "{text}");
    assert_eq!(text.matches("<<<<<<<").count(), 1);
    world.mirctl("update").exits(1).says("conflict");
}

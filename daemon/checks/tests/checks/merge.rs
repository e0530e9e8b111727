//! The merge driver.

use crate::support::{RUN, function, test, text, updated};

fn merge(base: &str, ours: &str, theirs: &str) -> (String, usize, bool) {
    let merged = mirctl_checks::merge(base.as_bytes(), ours.as_bytes(), theirs.as_bytes(), 9);
    (text(merged.text), merged.conflicts, merged.needs_update)
}

fn base() -> String {
    updated([RUN, &function("f", 1), &function("g", 2)].concat())
}

#[test]
fn generated_lines_never_conflict() {
    let base = base();
    let ours = base.replace("movl $1", "ours $1");
    let theirs =
        base.replace("movl", "theirs").replace("ret i32 1", "ret i32 5") + &function("h", 3);
    let (merged, conflicts, needs_update) = merge(&base, &ours, &theirs);
    assert_eq!((conflicts, needs_update), (0, true));
    assert_eq!(merged, theirs.replace("theirs $1", "ours $1"));
    assert_eq!(updated(merged), updated(theirs));
}

#[test]
fn real_conflicts_are_marked() {
    let base = base();
    let [ours, theirs] =
        ["7", "8"].map(|value| updated(base.replace("i32 1", &format!("i32 {value}"))));
    let marked = "<<<<<<<<< ours\n  ret i32 7\n=========\n  ret i32 8\n>>>>>>>>> theirs\n";
    assert_eq!(merge(&base, &ours, &theirs), (ours.replace("  ret i32 7\n", marked), 1, true));
}

#[test]
fn checks_that_people_wrote_are_merged_as_text() {
    let other = "; RUN: not llc -bad < %s 2>&1 | FileCheck %s --check-prefix=ERROR\n";
    let base = base().replace(RUN, &[RUN, other].concat());
    for line in ["; ERROR: WORD\n", "; CHECK-NOT: WORD\n", "; A remark on WORD.\n"] {
        let with =
            |word| base.replace("  ret i32 1", &(line.replace("WORD", word) + "  ret i32 1"));
        let (merged, conflicts, _) = merge(&with("base"), &with("left"), &with("right"));
        assert!(conflicts == 1 && merged.contains("left") && merged.contains("right"), "{merged}");
    }
    let switched_off = base.replacen("\ndefine", "; UTC_ARGS: --disable\ndefine", 1);
    let [ours, theirs] = ["$7", "$8"].map(|value| switched_off.replace("$1", value));
    assert_eq!(merge(&switched_off, &ours, &theirs).1, 1);
}

#[test]
fn the_checks_of_a_removed_run_line_go() {
    let extra = "; RUN: llc < %s -mtriple=aarch64 | FileCheck %s --check-prefix=ARM\n";
    let both = updated(base().replace(RUN, &[RUN, extra].concat()));
    let (merged, conflicts, _) = merge(&both, &updated(both.clone() + &function("h", 3)), &base());
    assert_eq!((updated(merged), conflicts), (updated(base() + &function("h", 3)), 0));
}

#[test]
fn checks_that_one_side_takes_over_are_not_doubled() {
    let base = base();
    let theirs = base.replacen("\ndefine", "; UTC_ARGS: --disable\n\ndefine", 1);
    assert_eq!(merge(&base, &base.replace("$1", "$7"), &theirs), (theirs, 0, true));
}

#[test]
fn checks_at_the_end_stay_at_the_end() {
    let update = |code| {
        test(
            "a.s",
            format!("# RUN: llvm-mca -mtriple=x86_64 -mcpu=atom < %s | FileCheck %s\n\n{code}"),
        )
        .updated()
    };
    let (merged, conflicts, _) =
        merge(&update("cltq\nnop\n"), &update("cqto\ncltq\nnop\n"), &update("cltq\nnop\ncltd\n"));
    assert_eq!((test("a.s", merged).updated(), conflicts), (update("cqto\ncltq\nnop\ncltd\n"), 0));
}

#[test]
fn other_files_get_a_plain_merge() {
    assert_eq!(
        merge("a\r\nb\r\nc", "A\r\nb\r\nc", "a\r\nb\r\nC"),
        ("A\r\nb\r\nC".into(), 0, false)
    );
    let marked = "<<<<<<<<< ours\n; CHECK: b\n=========\n; CHECK: c\n>>>>>>>>> theirs\n";
    assert_eq!(merge("; CHECK: a", "; CHECK: b", "; CHECK: c"), (marked.into(), 1, false));
}

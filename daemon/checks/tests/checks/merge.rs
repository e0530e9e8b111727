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

/// The text that results from resolving every conflict for one side.
fn resolved(merged: &str, for_ours: bool) -> String {
    let mut is_kept = true;
    let keep = |line: &&str| {
        is_kept = match line.get(..9) {
            Some("<<<<<<<<<") => for_ours,
            Some("=========") => !for_ours,
            Some(">>>>>>>>>") => true,
            _ => return is_kept,
        };
        false
    };
    merged.split_inclusive('\n').filter(keep).collect()
}

#[test]
fn each_side_of_a_conflict_keeps_its_checks() {
    let base = base();
    let renamed = |name: &str| base.replace("@g", name);
    for (ours, theirs) in [
        (base.clone() + &function("h", 3), base.clone() + &function("i", 4) + &function("j", 5)),
        (renamed("@left"), renamed("@right")),
        ([RUN, &function("f", 1)].concat(), renamed("@right")),
    ] {
        let [ours, theirs] = [ours, theirs].map(updated);
        let (merged, conflicts, _) = merge(&base, &ours, &theirs);
        assert_eq!(conflicts, 1, "{merged}");
        assert_eq!([resolved(&merged, true), resolved(&merged, false)], [ours, theirs]);
    }
}

#[test]
fn a_new_run_line_keeps_its_checks_where_both_sides_regenerated() {
    let base = base();
    let extra = "; RUN: llc < %s -mtriple=aarch64 | FileCheck %s --check-prefix=ARM\n";
    let theirs = updated(base.replace(RUN, &[RUN, extra].concat()));
    let (merged, conflicts, _) = merge(&base, &base.replace("movl", "ours"), &theirs);
    assert_eq!((merged.matches("ARM-LABEL").count(), conflicts), (2, 0), "{merged}");
    test("a.ll", merged.replace("ours", "movl")).assert_passes();
    assert_eq!(updated(merged), theirs);
}

#[test]
fn the_way_a_file_is_saved_is_kept() {
    let base = base();
    let ours = updated(base.replace("i32 1", "i32 7"));
    let formats: [fn(&str) -> String; 4] = [
        |text| text.replace('\n', "\r\n"),
        |text| format!("\u{feff}{text}"),
        |text| text.replace(RUN, &RUN.replace('\n', "\r\n")),
        |text| text.trim_end().to_owned(),
    ];
    let clean = updated(base.replace("i32 2", "i32 8"));
    let conflicting = updated(base.replace("i32 1", "i32 8"));
    for (theirs, formats) in [(&clean, &formats[..]), (&conflicting, &formats[..3])] {
        let (plain, conflicts, _) = merge(&base, &ours, theirs);
        for saved in formats {
            let wanted = (saved(&plain), conflicts, true);
            assert_eq!(merge(&saved(&base), &saved(&ours), &saved(theirs)), wanted);
            assert_eq!(merge(&base, &saved(&ours), theirs), wanted);
            assert_eq!(merge(&base, &ours, &saved(theirs)), wanted);
            assert_eq!(merge(&saved(&base), &ours, &saved(theirs)).0, plain);
        }
    }
}

#[test]
fn lines_that_look_like_markers_are_text() {
    let with = |first: &str, last: &str| {
        format!("{first}\n<<<<<<<<< ours\n=========\n>>>>>>>>> theirs\n{last}\n")
    };
    let merged = merge(&with("a", "z"), &with("A", "z"), &with("a", "Z"));
    assert_eq!(merged, (with("A", "Z"), 0, false));
    assert_eq!(merge(&with("a", "z"), &with("b", "z"), &with("c", "z")).1, 1);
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
fn only_the_checks_that_one_side_takes_over_go() {
    let base = base();
    let theirs = base.replace("define i32 @g", "; UTC_ARGS: --disable\ndefine i32 @g");
    let merged = merge(&base, &base.replace("movl", "ours"), &theirs);
    assert_eq!(merged, (theirs.replace("movl $1", "ours $1"), 0, true));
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

#[test]
fn the_guard_names_what_the_merge_leaves_unchecked() {
    let base = base();
    let ours = updated(base.clone() + &function("h", 3));
    let theirs = base.replace("CHECK", "X64").replace("%s\n", "%s --check-prefix=X64\n");
    let warnings = |theirs: &str| {
        mirctl_checks::merge(base.as_bytes(), ours.as_bytes(), theirs.as_bytes(), 7).warnings
    };
    assert_eq!(warnings(&theirs), ["no checks for `h` under the RUN line at 2"]);
    assert_eq!(warnings(&base.replace("$1", "$7")), [""; 0]);
}

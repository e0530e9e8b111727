//! `update` and `check`.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use crate::support::*;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/examples");

#[test]
fn the_examples_come_back_byte_for_byte() {
    let mut world = World::new();
    world.env.insert("EXAMPLES", EXAMPLES.into());
    world.sh(r#"cp -R "$EXAMPLES"/. .; sed -i -E '/-NEXT:|GFX10: s_/d' */*"#).exits(0);
    world.mirctl("check").exits(1).says("9 stale");
    world.mirctl("update").exits(0).says("9 updated; 0 compiled").says("LLVM 22");
    world.sh(r#"diff -r "$EXAMPLES" ."#).exits(0);
    world.mirctl("check").exits(0).says("9 unchanged");
    world.mirctl("test").exits(0).says("9 pass");
}

#[test]
fn check_writes_nothing_and_its_diff_applies() {
    let world = World::with(&[("a b.ll", &stale(2))]);
    let diff = world.mirctl("check --diff").exits(1).says("a b.ll: stale").stdout;
    assert_eq!(world.read("a b.ll"), stale(2));
    world.mirctl("check --patch ../fix.patch").exits(1);
    assert_eq!(world.read("../fix.patch"), diff);
    world.sh("git apply ../fix.patch").exits(0);
    assert_eq!(world.read("a b.ll"), fresh(2));
    world.write("c,d.ll", stale(3));
    world.mirctl("check --format github").exits(1).says("::error file=c%2Cd.ll,line=5");
}

#[test]
fn a_folder_means_its_generated_tests_and_a_named_file_is_a_new_test() {
    let new = format!("{RUN}{}", function("plus", 2));
    let hand = hand_written("leal");
    let files = [
        ("a.ll", &*stale(2)),
        ("a.ll.orig", &stale(2)),
        ("Inputs/b.ll", &stale(2)),
        ("hand.ll", &hand),
        ("new.ll", &new),
    ];
    let world = World::with(&files);
    assert_eq!(world.statuses("update ."), "a.ll updated");
    world.write("list", "new.ll\r\nhand.ll\r\nmissing.ll\r\n");
    assert_eq!(
        world.statuses("update @list"),
        "hand.ll refused, missing.ll refused, new.ll updated"
    );
    assert_eq!(world.read("hand.ll"), hand);
    assert!(world.read("new.ll").contains("UTC_ARGS: --version 6"));
    world.mirctl("update --force hand.ll").exits(0);
    assert!(world.read("hand.ll").contains("; CHECK-NEXT:    leal 2("));
    world.mirctl("update missing.ll").exits(2).says("no such file");
}

#[test]
fn the_scripts_flags_reach_the_generator_and_the_header() {
    let world = World::with(&[("a.ll", &stale(2)), ("b.ll", &stale(3))]);
    world.mirctl("update --filter leal a.ll").exits(0);
    let text = world.read("a.ll");
    assert!(text.contains("UTC_ARGS: --filter \"leal\"") && !text.contains("retq"), "{text}");
    assert_eq!(world.statuses("check"), "a.ll unchanged, b.ll stale");
}

#[test]
fn changed_takes_only_what_git_shows() {
    let world = World::with(&[("old.ll", &stale(2)), ("edited.ll", &fresh(3))]);
    world.commit();
    world.write("edited.ll", stale(4));
    world.write("new.ll", stale(5));
    world.write("notes.txt", "not a test");
    assert_eq!(world.statuses("check --changed"), "edited.ll stale, new.ll stale");
    world.commit();
    assert_eq!(world.statuses("check --changed"), "");
    assert_eq!(world.statuses("update --changed=HEAD~1"), "edited.ll updated, new.ll updated");
    world.mirctl("check --changed=--output=x").exits(2);
}

#[test]
fn an_error_points_at_the_line_on_disk_and_can_be_reproduced() {
    let broken = fresh(2).replace("ret i32 %sum", "ret i32 %nothing");
    let world = World::with(&[("it's $bad.ll", &broken), ("good.ll", &stale(2))]);
    let ran = world.mirctl("update").exits(1).says("it's $bad.ll:11: refused").says("%nothing");
    assert_eq!((world.read("it's $bad.ll"), world.read("good.ll")), (broken, fresh(2)));
    let command =
        ran.stdout.lines().skip_while(|line| !line.contains("to reproduce")).nth(1).unwrap();
    world.sh(command).exits(1).says("use of undefined value '%nothing'");
}

#[test]
fn a_crash_is_reported_each_time_and_the_file_stays() {
    let crashing = format!("{HEADER}{RUN}{CRASHING}\n");
    let world = World::with(&[("a.ll", &crashing)]);
    world.mirctl("update").exits(1).says("llc crashed").says("Cannot select");
    assert_eq!(world.compiled("update"), 1);
    world.feed("update --stdin-path a.ll", &crashing).exits(1).says("llc crashed");
    assert_eq!(world.read("a.ll"), crashing);
}

#[test]
fn what_the_build_lacks_skips_the_file_unless_forced() {
    let needs_asserts = stale(2).replace(RUN, &format!("{RUN}; REQUIRES: asserts\n"));
    let world = World::with(&[
        ("asserts.ll", &needs_asserts),
        ("target.ll", &stale_with("llc < %s -mtriple=dxil-- | llc -mtriple=x86_64--")),
    ]);
    let ran = world.mirctl("update").exits(0).says("2 skipped").says("REQUIRES: asserts");
    ran.says("lacks the target");
    assert_eq!(world.statuses("update --force asserts.ll"), "asserts.ll updated");
}

#[test]
fn an_llc_test_that_only_stops_at_mir_keeps_its_checks() {
    let test = stale_with("llc < %s -mtriple=x86_64-- -stop-after=finalize-isel")
        + "; CHECK: name: plus\n";
    let world = World::with(&[("a.ll", &test)]);
    world.mirctl("update").exits(1).says("refused").says("update_mir_test_checks.py");
    assert_eq!(world.read("a.ll"), test);
    // With no function in it, the script gets through.
    world.write("a.ll", test.replace(&function("plus", 2), ""));
    assert_eq!(world.statuses("update"), "a.ll unchanged");
}

#[test]
fn files_as_people_save_them_give_the_clean_result() {
    let saved = [
        ("bom.ll", format!("\u{FEFF}{}", stale(2))),
        ("crlf.ll", stale(2).replace('\n', "\r\n")),
        ("-no newline.ll", stale(2).trim_end().to_owned()),
    ];
    let world = World::new();
    saved.iter().for_each(|(name, text)| world.write(name, text));
    world.mirctl("update").exits(0).says("3 updated; 1 compiled");
    saved.iter().for_each(|(name, _)| assert_eq!(world.read(name), fresh(2), "{name}"));
}

#[test]
fn a_file_that_the_tools_would_misread_is_refused_with_the_cause() {
    let world = World::with(&[("cr.ll", &stale(2).replace('\n', "\r"))]);
    let wide = format!("\u{FEFF}{}", stale(2))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect::<Vec<_>>();
    world.write("wide.ll", wide);
    for command in ["update cr.ll wide.ll", "test"] {
        world.mirctl(command).exits(1).says("lone carriage return").says("UTF-16");
    }
}

#[test]
fn a_write_keeps_the_mode_follows_a_link_and_is_not_repeated() {
    let world = World::with(&[("../real.ll", &stale(2))]);
    std::fs::set_permissions(world.path("../real.ll"), PermissionsExt::from_mode(0o750)).unwrap();
    std::os::unix::fs::symlink("../real.ll", world.path("link.ll")).unwrap();
    world.mirctl("update link.ll").exits(0);
    let written = world.path("link.ll").metadata().unwrap();
    assert!(world.path("link.ll").is_symlink());
    assert_eq!((world.read("../real.ll"), written.mode() & 0o777), (fresh(2), 0o750));
    world.mirctl("update --force link.ll").exits(0);
    assert_eq!(world.path("link.ll").metadata().unwrap().ino(), written.ino());
}

#[test]
fn an_edit_during_the_compile_is_not_overwritten() {
    let world = World::with(&[("a.ll", &slow())]);
    let update = world.spawn("update");
    eventually("llc runs", || world.running_tools());
    world.write("a.ll", stale(7));
    Ran::of(update).exits(0);
    assert_eq!(world.read("a.ll"), fresh(7));
}

#[test]
fn the_filter_gives_the_new_text_or_else_the_old() {
    let world = World::new();
    assert_eq!(world.feed("update --stdin-path a.ll", &stale(2)).exits(0).stdout, fresh(2));
    let broken = stale(2).replace("add", "bad");
    assert_eq!(
        world.feed("update --stdin-path a.ll", &broken).exits(1).says("a.ll:5").stdout,
        broken
    );
    assert_eq!(
        world.feed("update --stdin-path a.ll --llvm-bin nowhere", &stale(2)).exits(2).stdout,
        stale(2)
    );
    assert!(world.file_names().is_empty());
}

#[test]
fn completions_and_man_pages_cover_the_commands() {
    let world = World::new();
    world.sh("mirctl completions bash > done.bash; bash -n done.bash; mirctl man .").exits(0);
    assert!(world.read("done.bash").contains("--fix-prefixes"));
    assert!(world.read("mirctl-update.1").contains(r"fix\-prefixes"));
}

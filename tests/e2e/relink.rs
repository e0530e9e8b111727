//! After a relink, only the runs that executed what changed are made again.

use crate::support::*;

const SECTIONS: &str = "-O2 -fPIC -ffunction-sections -fdata-sections";
const CLANG: &str = "clang++-22";
const EVERY: &str = "every";
const MOVED_LINES: (&str, &str) = ("// lines", "\n\n\n");
const CONSTANT: (&str, &str) = ("N * 37", "N * 41");

/// An edit of each kind: its text before and after, the case whose output it changes, and the case
/// that must run again.
const EDITS: [(&str, &str, &str, &str); 15] = [
    (MOVED_LINES.0, MOVED_LINES.1, "", ""),
    ("// lines", "int unused(int N) { return firstByte(\"even\") * 0.5 + N; }\n", "", ""),
    (CONSTANT.0, CONSTANT.1, "constant", "constant"),
    ("4, 9, 16", "4, 8, 16", "table", "table"),
    ("\"seven\"", "\"Seven\"", "literal", "literal"),
    (
        "case 3: case 8: return thrice(6) + 2;\n  case 2:",
        "case 8: return thrice(6) + 2;\n  case 3: case 2:",
        "jump",
        "jump",
    ),
    ("2.75", "4.75", "floating", "floating"),
    ("Counter = 50", "Counter = 51", "initial", "initial"),
    ("7, 11, 13", "7, 12, 13", "pointer", "pointer"),
    ("/* override */", "int size(int N) override { return N + 200; }", "override", "override"),
    ("twice(N) + 1", "thrice(N) + 1", "callee", "callee"),
    ("return false", "return true", "hook", "hook"),
    ("plus(60, 1)", "plus(60, 2)", "seeded", EVERY),
    ("Width(21)", "Width(22)", "option", EVERY),
    ("Depth = 40", "Depth = 41", "thread", EVERY),
];

/// The cases that failed, and those that were compiled.
fn test(tool: &SmallLlc, flags: &str) -> (String, String) {
    let rows = tool.world.rows(&format!("test .{flags}"));
    let cases = |is_wanted: fn(&serde_json::Value) -> bool| {
        let names = CASES.into_iter().filter(|case| is_wanted(&rows[&format!("{case}.ll")]));
        Some(Vec::from_iter(names).join(" "))
            .filter(|it| *it != CASES.join(" "))
            .unwrap_or(EVERY.into())
    };
    (cases(|row| row["status"] != "pass"), cases(|row| row["compiled"] != 0))
}

fn warmed(compiler: &str, flags: &str, options: &[&str]) -> SmallLlc {
    let tool = SmallLlc::new(compiler, flags, options);
    assert_eq!(test(&tool, ""), ("".into(), EVERY.into()));
    tool
}

fn follows_each_kind_of_edit(compiler: &str, flags: &str, options: &[&str]) {
    let tool = warmed(compiler, flags, options);
    for (from, to, changed, rerun) in EDITS {
        tool.rebuild(from, to);
        let found = test(&tool, "");
        let why = || {
            tool.world.mirctl("explain hook.ll").stdout + &tool.world.mirctl("daemon status").stdout
        };
        assert_eq!(found, (changed.into(), rerun.into()), "after {to:?}\n{}", why());
    }
}

#[test]
fn clang_and_lld() {
    follows_each_kind_of_edit(
        CLANG,
        SECTIONS,
        &["-DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld -rdynamic"],
    );
}

#[test]
fn gcc_and_gnu_ld() {
    follows_each_kind_of_edit("g++", SECTIONS, &["-DCMAKE_EXE_LINKER_FLAGS=-Wl,--gc-sections"]);
}

#[test]
fn gcc_and_mold_at_a_fixed_address() {
    let flags = "-O2 -g -fno-pie -ffunction-sections -fdata-sections";
    follows_each_kind_of_edit("g++", flags, &["-DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=mold -no-pie"]);
}

#[test]
fn shared_libraries() {
    follows_each_kind_of_edit("g++", SECTIONS, &["-DBUILD_SHARED_LIBS=ON"]);
}

#[test]
fn without_a_section_for_each_function_more_runs_but_nothing_is_missed() {
    let tool = warmed(CLANG, "-O0 -g", &[]);
    tool.rebuild(MOVED_LINES.0, MOVED_LINES.1);
    assert_eq!(test(&tool, ""), ("".into(), "".into()));
    for (from, to, changed, _) in EDITS {
        tool.rebuild(from, to);
        assert_eq!(test(&tool, "").0, changed, "after {to:?}");
    }
}

#[test]
fn no_mutant_of_an_object_gets_a_result_that_a_fresh_run_would_not() {
    let tool = warmed("g++", SECTIONS, &[]);
    let expected = CASES.map(|case| tool.output(case));
    let path = tool.build.join("CMakeFiles/Cases.dir/cases.cpp.o");
    let original = std::fs::read(&path).unwrap();
    // Code and data lie between the header and the compiler's name.
    let end = bstr::ByteSlice::find(&original[..], "GCC: (").unwrap();
    let (mut random, mut counts) = (fastrand::Rng::with_seed(15), [0, 0]);
    for _ in 0..40 {
        let mut mutant = original.clone();
        let at = random.usize(64..end);
        mutant[at] ^= 1 << random.u8(..8);
        // Ninja would compile an object again if it were newer than its record of it.
        let written = path.metadata().unwrap().modified().unwrap();
        std::fs::write(&path, mutant).unwrap();
        std::fs::File::open(&path).unwrap().set_modified(written).unwrap();
        _ = std::fs::remove_file(tool.build.join("libCases.a"));
        if !tool.ninja("llc") {
            continue;
        }
        let rows = tool.world.rows("test . --timeout 1");
        for (case, expected) in CASES.iter().zip(&expected) {
            let row = &rows[&format!("{case}.ll")];
            let is_reused = row["compiled"] == 0 && row["status"] == "pass";
            assert!(!is_reused || tool.output(case) == *expected, "{case}, with byte {at} changed");
            counts[usize::from(is_reused)] += 1;
        }
    }
    assert!(counts[0] > 10 && counts[1] > 300, "run again, reused: {counts:?}");
}

#[test]
fn explain_names_what_changed_and_a_restart_forgets_nothing() {
    let tool = warmed(CLANG, SECTIONS, &[]);
    let world = &tool.world;
    world.mirctl("daemon status").says("llc: reuse across relinks");
    world.mirctl("daemon stop").exits(0);
    tool.rebuild("7, 11, 13", "7, 12, 13");
    world.mirctl("explain pointer.ll").says("`Primes` changed");
    world.mirctl("explain table.ll").says("reused: the tool changed, but no function");
    assert_eq!(test(&tool, "").1, "pointer");
    world.mirctl("explain pointer.ll").says("it was compiled because `Primes` changed");
    // An edited check needs the reused output itself, and not only the verdict.
    world.edit("table.ll", "<9>", "<10>");
    assert_eq!(test(&tool, ""), ("pointer table".into(), "".into()));
}

#[test]
fn the_unedited_result_outlasts_many_experiments() {
    let tool = warmed("g++", SECTIONS, &[]);
    for factor in 100..110 {
        tool.rebuild(CONSTANT.0, &format!("N * {factor}"));
        assert_eq!(test(&tool, "").1, "constant");
        tool.rebuild(MOVED_LINES.0, &"\n".repeat(factor));
        assert_eq!(test(&tool, ""), ("".into(), "".into()), "after {factor}");
    }
}

#[test]
fn what_cannot_be_shown_equal_runs_again() {
    let tool = warmed(CLANG, SECTIONS, &[]);
    let world = &tool.world;
    world.mirctl("cache clear").exits(0);
    assert_eq!(test(&tool, "").1, EVERY);
    tool.rebuild(MOVED_LINES.0, MOVED_LINES.1);
    assert_eq!(test(&tool, "").1, "");
    assert_eq!(test(&tool, " --reuse off").1, EVERY);

    tool.rebuild(CONSTANT.0, CONSTANT.1);
    tool.write_sources("", "");
    assert!(tool.ninja("Cases"));
    assert_eq!(test(&tool, ""), ("constant".into(), EVERY.into()));
    world
        .mirctl("daemon status")
        .says("no reuse across relinks")
        .says("cases.cpp.o: it is newer than the link");

    tool.rebuild("2.75", "4.75");
    world.sh("strip '../my build/bin/llc'").exits(0);
    assert_eq!(test(&tool, ""), ("floating".into(), EVERY.into()));
    world.mirctl("explain hook.ll").says("stripped of its symbols");

    let optimised = warmed("g++", "-O2 -flto", &[]);
    optimised.world.mirctl("daemon status").says("link-time optimisation");
}

#[test]
fn a_run_that_throws_or_fails_an_assertion_is_not_reused() {
    let tool = warmed("g++", SECTIONS, &[]);
    let catching = |kind| {
        format!(
            "try {{ try {{ throw N; }} catch ({kind}) {{ return 9; }} }} catch (...) {{ return 8; }}"
        )
    };
    for (kind, failed) in [("int", ""), ("long", "table")] {
        tool.rebuild("return Squares[N];", &catching(kind));
        assert_eq!(test(&tool, ""), (failed.into(), "table".into()));
    }
    for lines in ["", "\n\n"] {
        tool.rebuild("assert(N > 0)", &format!("{lines}assert(N > 5)"));
        let line = 7 + lines.len();
        tool.world.mirctl("test callee.ll").exits(1).says(&format!("cases.cpp:{line}:"));
    }
}

#[test]
fn a_short_command_waits_for_no_large_build_and_is_recorded_afterwards() {
    let tool = SmallLlc::new("g++", SECTIONS, &[]);
    let (world, ballast) = (&tool.world, "extern const char Ballast[40 << 20] = {1};\n");
    let compiles = |test: &str| world.rows(&format!("test {test}"))[test]["compiled"] == 1;
    tool.rebuild(MOVED_LINES.0, ballast);
    assert!(compiles("hook.ll"));
    eventually("the build is read", || {
        world.mirctl("daemon status").stdout.contains("llc: reuse across relinks")
    });
    assert_eq!(world.mirctl("reach isLegal hook.ll").exits(0).stdout, "hook.ll\n");

    assert_eq!(test(&tool, "").0, "");
    tool.rebuild(MOVED_LINES.0, &format!("\n\n{ballast}"));
    assert!(compiles("table.ll"));
    world.mirctl("explain table.ll").says("quicker than comparing the builds");
    assert_eq!(test(&tool, ""), ("".into(), "".into()));
}

#[test]
fn reach_records_the_results_that_were_cached_without_their_code() {
    let tool = SmallLlc::new("g++", SECTIONS, &[]);
    assert_eq!(test(&tool, " --reuse off").1, EVERY);
    assert_eq!(tool.world.mirctl("reach thrice").exits(0).stdout, "jump.ll\n");
    tool.rebuild(MOVED_LINES.0, MOVED_LINES.1);
    assert_eq!(test(&tool, ""), ("".into(), "".into()));
}

#[test]
fn a_watch_records_and_reuses_in_confinement() {
    let tool = SmallLlc::new(CLANG, SECTIONS, &[]);
    tool.world.sh("mirctl watch .; mirctl status --wait").exits(0);
    tool.rebuild(CONSTANT.0, CONSTANT.1);
    tool.world.mirctl("status --wait").exits(1).says("constant.ll").says("12 pass, 1 fail");
    tool.world.mirctl("explain hook.ll").says("reused");
}

#[test]
fn reach_lists_the_tests_that_execute_a_function() {
    let tool = warmed(CLANG, SECTIONS, &[]);
    let world = &tool.world;
    let reach = |words: &str| world.mirctl(&format!("reach {words}"));
    assert_eq!(reach("thrice").exits(0).stdout, "jump.ll\n");
    assert_eq!(reach("Base::size .").exits(0).stdout, "override.ll\n");
    assert_eq!(reach("Primes").exits(0).stdout, "pointer.ll\n");
    // A static initialiser calls it, so it is in every run. The shortest test comes first.
    assert!(reach("twice table.ll hook.ll").exits(0).stdout.starts_with("hook.ll\ntable.ll"));
    reach("thrice hook.ll").exits(1).says("no test executes");
    reach("absent").exits(2).says("inlined");
    reach("--changed").exits(2).says("no earlier build");

    let new = "int unused() { return twice(1); }\nint constant(int N) { return N * 41; }\nint old(int N) {";
    tool.rebuild("int constant(int N) {", new);
    let said = reach("--changed").exits(0).stdout;
    assert_eq!(
        Vec::from_iter(said.lines().map(str::trim_start)),
        ["0  small::old", "0  small::unused", "1  small::constant"]
    );
    // Its record is the earlier build's, which numbers the functions differently.
    assert_eq!(reach("thrice").exits(0).stdout, "jump.ll\n");
}

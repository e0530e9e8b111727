//! `--fix-prefixes`.

use crate::support::{FIX, HEADER, RUN, Test, VECTOR, function, test, updated};

fn repaired(name: &str, old: &str) -> String {
    Test { flags: &[FIX], ..test(name, old) }.settled()
}

/// Each row has a command, and its FileCheck arguments before and after the repair.
#[track_caller]
fn check(name: &str, body: &str, rows: &[[&str; 3]]) {
    let marker = match name {
        "a.ll" => ";",
        "mca.s" => "#",
        _ => "//",
    };
    let run_lines = |column: usize| -> String {
        rows.iter()
            .map(|row| format!("{marker} RUN: {} | FileCheck {}\n", row[0], row[column]))
            .collect()
    };
    let new = repaired(name, &(run_lines(1) + body));
    assert_eq!(new, test(name, run_lines(2) + body).updated());
    assert_eq!((test(name, &new).report(), repaired(name, &new)), (String::new(), new));
}

#[test]
fn runs_that_agree_share_a_new_prefix() {
    check(
        "a.ll",
        &(function("same", 1) + VECTOR),
        &[
            ["llc < %s -mtriple=x86_64 -mattr=+sse2", "%s", "--check-prefixes=CHECK,SSE2 %s"],
            [
                "llc < %s -mtriple=x86_64 -mattr=+avx",
                "%s -check-prefix CHECK",
                "%s -check-prefixes=CHECK,AVX",
            ],
            ["llc < %s -mtriple=x86_64 -mattr=+avx -O3", "%s", "--check-prefixes=CHECK,AVX %s"],
        ],
    );
}

#[test]
fn names_tell_generations_and_selectors_apart() {
    let body = "define amdgpu_ps float @f(float %x) {\n  %y = fsub float -0.0, %x\n  store volatile float %y, ptr addrspace(1) null\n  ret float %y\n}\n";
    check(
        "a.ll",
        body,
        &[
            ["llc < %s -mtriple=amdgcn -mcpu=gfx900", "%s", "--check-prefix=GFX9 %s"],
            ["llc < %s -mtriple=amdgcn -mcpu=gfx1010", "%s", "--check-prefix=GFX10-SDAG %s"],
            [
                "llc < %s -mtriple=amdgcn -mcpu=gfx1010 -global-isel",
                "%s",
                "--check-prefix=GFX10-GISEL %s",
            ],
        ],
    );
}

#[test]
fn a_name_that_the_test_has_is_not_taken() {
    check(
        "a.ll",
        &format!("; On AVX: three operands.{VECTOR}"),
        &[
            [
                "llc < %s -mtriple=x86_64",
                "%s --check-prefix=A --check-prefix=B",
                "%s --check-prefix=DEFAULT",
            ],
            [
                "llc < %s -mtriple=x86_64 -mattr=+avx",
                "%s \\\n; RUN: --check-prefixes=A,B",
                "%s \\\n; RUN: --check-prefix=X64-AVX",
            ],
        ],
    );
}

#[test]
fn instructions_get_prefixes_too() {
    check(
        "a.s",
        "\ns_nop 1\n\ns_mov_b32 s1, s2\n",
        &[
            [
                "llvm-mc -triple=amdgcn -mcpu=gfx900 -show-encoding %s",
                "%s",
                "--check-prefixes=CHECK,GFX9 %s",
            ],
            [
                "llvm-mc -triple=amdgcn -mcpu=gfx1010 -show-encoding %s",
                "%s",
                "--check-prefixes=CHECK,GFX10 %s",
            ],
        ],
    );
}

#[test]
fn reports_get_prefixes_too() {
    check(
        "mca.s",
        "\nimull %eax, %ebx\n",
        &[
            ["llvm-mca -mtriple=x86_64 -mcpu=atom < %s", "%s", "--check-prefixes=CHECK,ATOM %s"],
            [
                "llvm-mca -mtriple=x86_64 -mcpu=btver2 < %s",
                "%s",
                "--check-prefixes=CHECK,BTVER2 %s",
            ],
        ],
    );
}

#[test]
fn unused_prefixes_and_orphan_checks_go() {
    let clean =
        updated([HEADER, RUN, &function("f", 1)].concat().replace("%s\n", "%s --check-prefix=A\n"));
    let spare = updated(clean.replace("prefix=A", "prefixes=A,SPARE"));
    let old = spare.replace("  ret i32", ";\n; GONE-LABEL: f:\n; GONE:       retq\n  ret i32");
    assert_eq!(repaired("a.ll", &old), clean);
}

#[test]
fn checks_that_something_needs_stay() {
    let run = RUN.replace("%s\n", "%s --check-prefixes=A,B\n");
    let current = updated([HEADER, &run, &function("f", 1)].concat());
    for old in [
        current.replace("  ret i32", "; B-NOT: push\n  ret i32"),
        current.replace("  ret i32 1", "  ret i32 1 ; B: .size"),
        current.clone() + "; B-COUNT-2: .L\n",
        current.replace(&run, &format!("{run}; RUN: true | FileCheck %s --check-prefix=B\n")),
        current.replace(&run, "; DEFINE: %{both} = --check-prefixes=A,B\n; RUN: llc < %s -mtriple=x86_64 | FileCheck %s %{both}\n"),
        current.clone() + &function("\"?odd\"", 2).replace("  ret i32", "; B: retq\n  ret i32"),
    ] {
        let [plain, fixed] = [&[][..], &[FIX]].map(|flags| Test { flags, ..test("a.ll", &old) }.render().text);
        assert!(plain == fixed, "{old}");
    }
}

#[test]
fn a_refusal_shows_the_repair() {
    let with_avx = [RUN, &RUN.replace("--", "-- -mattr=+avx")].concat();
    let old = test("a.ll", updated([RUN, VECTOR].concat()).replace(RUN, &with_avx));
    let (plan, outputs) = old.run();
    let advice = plan.remedies(&outputs).remove(0).advice + "\n";
    let fixed = Test { flags: &[FIX], ..old }.settled();
    let edited = fixed.lines().nth(2).unwrap();
    assert_eq!(advice, format!("pass --fix-prefixes, which writes\n  3: {edited}\n"));
}

#[test]
fn only_what_a_generator_wrote_is_removed() {
    let current = updated([RUN, &function("f", 1)].concat());
    let inside = |lines: &str| current.replace("  ret i32", &format!("{lines}  ret i32"));
    let other_run = |option| format!("; RUN: echo f: retq | FileCheck %s {option}\n");
    for old in [
        inside("; FIXME-LABEL: f:\n; FIXME-NEXT:    retq\n; FIXME: one instruction would do\n"),
        inside("; TODO-CHECK-LABEL: f:\n; TODO-CHECK:       retq\n"),
        inside("; IDEAL-NEXT: xorl\n; IDEAL: and nothing else\n"),
        current.clone() + "; GONE-LABEL: f:\n; GONE:       retq\n",
        inside("; OWN-LABEL: f:\n; OWN:       retq\n") + &other_run("--check-prefix=\"OWN\""),
        inside("; OWN-LABEL: f:\n; OWN:       retq\n") + &other_run("'--check-prefixes'  'OWN'"),
    ] {
        assert_eq!(repaired("a.ll", &old), old);
    }
    let remark = "; GONE: this was slow\n";
    assert_eq!(
        repaired("a.ll", &inside(&format!("; GONE-LABEL: f:\n; GONE:       retq\n{remark}"))),
        inside(remark)
    );
}

#[test]
fn a_quoted_prefix_is_read_and_edited() {
    check(
        "a.ll",
        &(function("same", 1) + VECTOR),
        &[
            [
                "llc < %s -mtriple=x86_64 -mattr=+sse2",
                "%s --check-prefix=\"A\"",
                "%s --check-prefixes=A,SSE2",
            ],
            [
                "llc < %s -mtriple=x86_64 -mattr=+avx",
                "%s -check-prefix 'A'",
                "%s -check-prefixes=A,AVX",
            ],
        ],
    );
}

#[test]
fn no_run_line_gets_two_blocks_for_one_function() {
    let llc = "llc < %s -mtriple=x86_64";
    let body = function("f", 1);
    check(
        "a.ll",
        &body,
        &[
            [llc, "%s --check-prefixes=A,ALL", "%s --check-prefix=ALL"],
            [llc, "%s --check-prefix=ALL", "%s --check-prefix=ALL"],
        ],
    );
    let crossing = ["A", "A,B", "B,C", "C,B"]
        .map(|list| format!("; RUN: {llc} | FileCheck %s --check-prefixes={list}\n"));
    assert_eq!(test("a.ll", repaired("a.ll", &(crossing.concat() + &body))).report(), "");
}

/// RUN lines for `llc`, each from its options and its prefixes.
fn run_lines(rows: &[(&str, &str)]) -> String {
    let line = |(options, prefixes): &(&str, &str)| {
        format!("; RUN: llc < %s {options} | FileCheck %s --check-prefixes={prefixes}\n")
    };
    rows.iter().map(line).collect()
}

/// The prefixes of each RUN line.
fn prefix_lists(text: &str) -> Vec<&str> {
    let run_lines = text.lines().filter(|line| line.starts_with("; RUN:"));
    run_lines.filter_map(|line| line.rsplit('=').next()).collect()
}

/// Functions whose code differs with AVX, then some whose code does not.
fn functions(vectors: u32, scalars: u32) -> String {
    let vectors = (0..vectors).map(|at| VECTOR.replace("@vector", &format!("@vector{at}")));
    vectors.chain((0..scalars).map(|at| function(&format!("scalar{at}"), at))).collect()
}

/// A current test with two lines for SSE, and more RUN lines added below those.
fn with_added_lines(body: &str, added: &[(&str, &str)]) -> String {
    let old = run_lines(&[
        ("-mtriple=x86_64 -mattr=+sse2", "SSE"),
        ("-mtriple=x86_64 -mattr=+sse3", "SSE"),
    ]);
    updated(old.clone() + body).replace(&old, &(old.clone() + &run_lines(added)))
}

const AVX: &str = "-mtriple=x86_64 -mattr=+avx";

#[test]
fn a_line_that_mostly_disagrees_leaves_the_prefix() {
    let old = with_added_lines(&functions(4, 1), &[(AVX, "SSE")]);
    let new = repaired("a.ll", &old);
    assert_eq!(prefix_lists(&new), ["SSE", "SSE", "AVX"]);
    let mut rest = new.lines();
    let mut kept = old.lines().filter(|line| !line.contains(AVX));
    assert!(kept.all(|line| rest.any(|it| it == line)), "only lines are added:\n{new}");
    assert_eq!(repaired("a.ll", &new), new);
}

#[test]
fn a_line_that_mostly_agrees_stays() {
    let old = with_added_lines(&functions(1, 4), &[(AVX, "SSE")]);
    assert_eq!(
        prefix_lists(&repaired("a.ll", &old)),
        ["SSE,SSE2_SSE3", "SSE,SSE2_SSE3", "SSE,AVX"]
    );
}

#[test]
fn lines_leave_together_and_share_what_they_agree_on() {
    let wide = VECTOR.replace("4 x", "8 x");
    let added = [(&format!("{AVX} -O3")[..], "SSE"), (&format!("{AVX},+avx2"), "SSE")];
    let new = repaired("a.ll", &with_added_lines(&(functions(4, 0) + &wide), &added));
    assert_eq!(prefix_lists(&new), ["SSE", "SSE", "AVX,AVX-O3", "AVX,AVX-AVX2"]);
}

#[test]
fn a_line_leaves_the_narrower_prefixes_too_and_keeps_the_wider() {
    let old = run_lines(&[
        ("-mtriple=x86_64 -mattr=+sse2", "ALL,SSE,SSE2"),
        ("-mtriple=x86_64 -mattr=+sse4.1", "ALL,SSE,SSE4"),
        ("-mtriple=x86_64 -mattr=+avx512f", "ALL,WIDE"),
    ]);
    let product = VECTOR.replace("add", "mul").replace("@vector", "@product");
    let current = updated([&old[..], &functions(4, 4), &product].concat());
    let added = run_lines(&[(AVX, "ALL,SSE,SSE4")]);
    let new = repaired("a.ll", &current.replace(&old, &(old.clone() + &added)));
    assert_eq!(prefix_lists(&new), ["ALL,SSE,SSE2", "ALL,SSE,SSE4", "ALL,WIDE", "ALL,AVX"]);
}

#[test]
fn no_line_leaves_a_hand_written_check_behind() {
    let old = with_added_lines(&functions(4, 0), &[(AVX, "SSE")]) + "; SSE-NOT: push\n";
    let new = repaired("a.ll", &old);
    assert_eq!(prefix_lists(&new), ["SSE,SSE2_SSE3", "SSE,SSE2_SSE3", "SSE,AVX"]);
}

/// The prefixes that AMDGPU lines with these options get, in a folder with these RUN lines.
fn named_beside(neighbours: &[&[(&str, &str)]], options: &[&str]) -> String {
    let for_amdgpu = |text: String| text.replace("< %s", "< %s -mtriple=amdgcn");
    let neighbours: Vec<_> = neighbours.iter().map(|rows| for_amdgpu(run_lines(rows))).collect();
    let rows: Vec<_> = options.iter().map(|options| (*options, "OLD")).collect();
    let body = "define half @f(half %x, half %y, ptr %p) {\n  %c = fcmp olt half %x, %y\n  \
                %z = select i1 %c, half %x, half 2.0\n  store half %z, ptr %p\n  ret half %z\n}\n";
    let old = for_amdgpu(run_lines(&rows)) + body;
    prefix_lists(&Test { flags: &[FIX], neighbours: &neighbours, ..test("a.ll", old) }.settled())
        .join(" ")
}

#[test]
fn names_come_from_the_neighbours() {
    let [real, fake] = ["+", "-"].map(|sign| format!("-mcpu=gfx1100 -mattr={sign}real-true16"));
    let halves =
        &[("-mcpu=tonga", "VI"), (&real[..], "GFX11,GFX11-TRUE16"), (&fake, "GFX11,GFX11-FAKE16")]
            [..];
    let options = ["-mcpu=tonga", &real, &fake];
    assert_eq!(named_beside(&[halves; 2], &options), "VI GFX11-TRUE16 GFX11-FAKE16");
    // One test is no convention.
    assert_eq!(named_beside(&[halves], &options), "TONGA GFX11-REAL-TRUE16 GFX11-NOREAL-TRUE16");

    let [narrow, wide] = [32, 64].map(|size| format!("-mcpu=gfx1010 -mattr=+wavefrontsize{size}"));
    let waves = &[(&narrow[..], "W32"), (&wide, "CHECK-W64")][..];
    assert_eq!(named_beside(&[waves; 2], &[&narrow, &wide]), "W32 W64");
}

#[test]
fn a_word_that_fits_another_line_too_is_not_used() {
    let [first, second] = ["-mcpu=gfx1010", "-mcpu=gfx1030"];
    let [one, other] = [first, second].map(|cpu| [("-mcpu=tonga", "VI"), (cpu, "NAVI")]);
    let neighbours = [&one[..], &one, &other, &other];
    assert_eq!(named_beside(&neighbours, &["-mcpu=tonga", first]), "VI NAVI");
    let wide = format!("{second} -mattr=+wavefrontsize64");
    assert_eq!(named_beside(&neighbours, &[first, &wide]), "GFX1010 GFX1030");
}

#[test]
fn a_word_for_a_processor_is_not_used_for_its_feature() {
    let wide = "-mcpu=gfx1010 -mattr=+wavefrontsize64";
    let neighbour = &[("-mcpu=tonga", "VI"), (wide, "GFX10")][..];
    let named = named_beside(&[neighbour; 2], &["-mcpu=gfx1010", wide]);
    assert_eq!(named, "DEFAULT WAVEFRONTSIZE64");
}

#[test]
fn a_name_that_is_taken_gives_way_to_a_more_exact_one() {
    let body =
        "define void @f(ptr addrspace(1) %p) {\n  store i8 1, ptr addrspace(1) %p\n  ret void\n}\n";
    let old = run_lines(&[("-mtriple=amdgcn -mcpu=tonga", "GFX10")]);
    let added = run_lines(&[("-mtriple=amdgcn -mcpu=gfx1030", "GFX10")]);
    let both = updated([&old, body].concat()).replace(&old, &(old.clone() + &added));
    assert_eq!(prefix_lists(&repaired("a.ll", &both)), ["GFX10", "GFX1030"]);
}

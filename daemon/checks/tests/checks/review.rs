//! Summaries of a change.

use mirctl_checks::review::{self, ChangeKind::*};

use crate::support::{HEADER, RUN, function, text, updated};

/// A function whose checks are these lines, split at `/`.
fn checked(name: &str, prefix: &str, lines: &str) -> String {
    let checks: String =
        lines.split(" / ").map(|line| format!("; {prefix}-NEXT: {line}\n")).collect();
    format!("define void @{name}() {{\n; {prefix}-LABEL: {name}:\n{checks}  ret void\n}}\n")
}

fn with_checks(lines: &str) -> Vec<u8> {
    [HEADER, RUN, &checked("f", "CHECK", lines)].concat().into()
}

#[test]
fn changes_are_classified() {
    #[rustfmt::skip]
    let rows = [
        (Renamed, "movl %edi, %ecx / addl %esi, %ecx / movb %cl, (%rdx)", "movl %edi, %r8d / addl %esi, %r8d / movb %r8b, (%rdx)"),
        (Renamed, "xorl %ecx, %ecx / pushq %rcx", "xorl %edx, %edx / pushq %rdx"),
        (Renamed, "pshufd {{.*#+}} xmm1 = xmm0[1,0] / paddd %xmm1, %xmm0", "pshufd {{.*#+}} xmm2 = xmm0[1,0] / paddd %xmm2, %xmm0"),
        (Renamed, "s_load_b64 s[2:3], s[0:1] / v_mov_b32 v0, s3", "s_load_b64 s[4:5], s[0:1] / v_mov_b32 v0, s5"),
        (Renamed, "mov w8, #1 / .LBB0_1: / str x8, [x0]", "mov w9, #1 / .LBB0_1: / str x9, [x0]"),
        (Renamed, "[[COPY:%[0-9]+]]:_(s32) = COPY $vgpr0 / $vgpr0 = COPY [[COPY]](s32)", "[[COPY1:%[0-9]+]]:_(s32) = COPY $vgpr0 / $vgpr0 = COPY [[COPY1]](s32)"),
        (Renamed, "[[A:%.*]] = add i8 1, 2 / ret i8 [[A]]", "[[B:%.*]] = add i8 1, 2 / ret i8 [[B]]"),
        (Reordered, "movl %edi, %eax / shll $2, %esi", "shll $2, %esi / movl %edi, %eax"),
        (Reordered, "mov w8, w0 / mov w9, w1", "mov w9, w1 / mov w8, w0"),
        (Real, "movl %edi, %eax", "movl %esi, %eax"),
        (Real, "subl %edx, %edi", "subl %edx, %esi"),
        (Real, "movl $1, %eax", "movl $2, %eax"),
        (Real, "sub w0, w0, w1", "sub w0, w1, w0"),
        (Real, "mov w8, #1 / str w8, [x0]", "mov w8, #1 / str w9, [x0]"),
        (Real, "vpxor %xmm0, %xmm1, %xmm2", "vpxor %ymm0, %ymm1, %ymm2"),
        (Real, "s_load_b64 s[2:3], s[0:1] / v_mov_b32 v0, s3", "s_load_b64 s[4:5], s[0:1] / v_mov_b32 v0, s4"),
    ];
    for (kind, old, new) in rows {
        let changes = review::stat(&with_checks(old), &with_checks(new));
        assert_eq!(changes.iter().map(|change| change.kind).collect::<Vec<_>>(), [kind], "{new}");
    }
}

#[test]
fn opcodes_are_counted_in_every_format() {
    for (lines, added) in [
        (
            "# %bb.0: / .LBB0_1: / loop: / .p2align 4 / retq / orl %eax, %eax / retq",
            "retq 2, orl 1",
        ),
        (
            "liveins: $x0 / dead renamable $x1 = nsw ADDXrr $x0, $x0 / RET_ReallyLR",
            "ADDXrr 1, RET_ReallyLR 1",
        ),
        (
            "[[ENTRY:.*:]] / [[A:%.*]] = tail call i8 @G() / store i8 [[A]], ptr null",
            "call 1, store 1",
        ),
        ("Cost Model: Found costs of 1 for: %a = fadd float %b, %b", "fadd 1"),
    ] {
        let [change] = &review::stat(&with_checks("nop"), &with_checks(lines))[..] else {
            panic!("{lines}")
        };
        let counts: Vec<_> =
            change.added.iter().map(|(opcode, count)| format!("{opcode} {count}")).collect();
        assert_eq!(counts.join(", "), added);
        assert_eq!(
            (&*change.function, &*change.prefix, &change.removed[..]),
            ("f", "CHECK", &[("nop".into(), 1)][..])
        );
    }
}

#[test]
fn checks_that_only_move_to_another_prefix_are_no_change() {
    let runs = ["A", "B"]
        .map(|own| RUN.replace("%s\n", &format!("%s --check-prefixes=CHECK,{own}\n")))
        .concat();
    let old = [HEADER, &runs, &checked("f", "CHECK", "nop")].concat();
    let split = checked("f", "A", "nop").replace("  ret", "; B-LABEL: f:\n; B-NEXT: pause\n  ret");
    let changes = review::stat(old.as_bytes(), [HEADER, &runs, &split].concat().as_bytes());
    assert_eq!(changes.iter().map(|change| &change.prefix).collect::<Vec<_>>(), ["B"]);
}

#[test]
fn renaming_can_be_hidden() {
    let test = |f, g| [HEADER, RUN, &checked("f", "CHECK", f), &checked("g", "CHECK", g)].concat();
    let (old, new) = (test("mov w8, w0", "nop"), test("mov w9, w0", "nop / nop"));
    assert_eq!(
        text(review::without_renaming(old.as_bytes(), new.as_bytes())),
        test("mov w8, w0", "nop / nop")
    );
}

#[test]
fn one_function_can_be_taken_from_the_new_text() {
    let current = updated([RUN, &function("f", 1), &function("g", 2)].concat());
    let old = current.replace("$1,", "$8,").replace("$2,", "$9,");
    let only = |old: &str, line| {
        review::only_function(old.as_bytes(), current.as_bytes(), line)
            .map(|(name, new)| (name, text(new)))
    };
    assert_eq!(only(&old, 4), Some(("f".into(), old.replace("$8,", "$1,"))));
    assert_eq!(only(&old, 18), Some(("g".into(), old.replace("$9,", "$2,"))));
    let windows = old.replace('\n', "\r\n");
    assert_eq!(only(&windows, 4), Some(("f".into(), windows.replace("$8,", "$1,"))));
    assert_eq!([0, 2, 11, 99].map(|line| only(&old, line)), [None, None, None, None]);
}

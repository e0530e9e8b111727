//! The figures that are read from assembly, against what `llc` itself reports.

use mirctl_checks::review::{Metric, compare};

use crate::support::*;

/// A function with a frame, which has more values across a call than there are saved registers.
fn crowded() -> String {
    let each = |line: &str| (0..40).map(|n| line.replace('N', &n.to_string())).collect::<String>();
    format!(
        "declare void @use(ptr inreg)\ndefine void @f(ptr %p) nounwind {{\n%room = alloca [200 x i8]\n{}\
         call void @use(ptr inreg %room)\n{}ret void\n}}\n",
        each("%vN = load volatile i32, ptr %p\n"),
        each("store volatile i32 %vN, ptr %p\n")
    )
}

/// The number before `words` in `llc`'s remarks.
fn remark(remarks: &str, words: &str) -> u64 {
    let before = remarks.split_once(words).expect(remarks).0;
    before.split_whitespace().last().and_then(|number| number.parse().ok()).expect(remarks)
}

#[test]
fn instructions_and_stack_size_agree_with_the_remarks_of_each_target() {
    for triple in
        ["x86_64", "i686", "aarch64", "armv7", "thumbv7", "riscv64", "mips", "loongarch64"]
    {
        let remarks = "-pass-remarks-analysis='prologepilog|asm-printer'";
        let ran =
            shell(&format!("llc -mtriple={triple} {remarks} < %s"), crowded().as_bytes(), b"");
        let (totals, remarks) = (compare(&ran.stdout, &ran.stdout).totals, text(&ran.stderr));
        let figure = |metric| totals[&metric].new;
        assert_eq!(figure(Metric::StackBytes), remark(&remarks, " stack bytes"), "{triple}");
        // The remark leaves out the delay slots of the call and the return.
        let delay_slots = if triple == "mips" { 2 } else { 0 };
        let instructions = remark(&remarks, " instructions in") + delay_slots;
        assert_eq!(figure(Metric::Instructions), instructions, "{triple}");
        assert!(figure(Metric::Spills) > 10 && figure(Metric::Reloads) > 10, "{triple}");
    }
}

#[test]
fn functions_are_matched_by_name() {
    let assembly = |names: [&str; 2]| {
        let module = names.map(|name| function(name, 1)).concat();
        shell("llc -mtriple=x86_64 < %s", module.as_bytes(), b"").stdout
    };
    let comparison = compare(&assembly(["old", "kept"]), &assembly(["kept", "new"]));
    assert_eq!((comparison.totals[&Metric::Instructions].functions, comparison.unmatched), (1, 2));
    assert_eq!(comparison.changed, []);
}

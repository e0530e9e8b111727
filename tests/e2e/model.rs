//! After any sequence of changes, a daemon that saw them all answers as a new one does.

use fastrand::Rng;

use crate::support::*;

/// Hand-written tests that pass or fail with the files in `Inputs`, by way of `%t`.
const USES_OF_INPUTS: [&str; 6] = [
    "llvm-mc -triple=x86_64 -I %S/Inputs/near -I %S/Inputs/far %s -o %t && grep nop %t",
    "cp %S/Inputs/far/part.s %t && stat -c %%a %t | grep 755",
    "cp -r %S/Inputs %t && llvm-mc -triple=x86_64 -I %t/near -I %t/far %s | grep nop",
    "cat %S/Inputs/*/*.s > %t && count 1 < %t",
    "mkdir %t && cd %t && cp %S/Inputs/near/part.s a && mv a b && sed -i s/ret/nop/ b && grep nop b",
    "not llvm-mc -triple=x86_64 < %S/Inputs/near/part.s",
];
const CHANGES_TO_INPUTS: [&str; 7] = [
    "echo nop > part.s",
    "echo ret > part.s",
    "rm -f part.s",
    "chmod 755 part.s",
    "chmod 644 part.s",
    "ln -sf ../../amount.sed part.s",
    "rm -r \"$PWD\"",
];

fn results(world: &World) -> Vec<String> {
    let rows = ["check --diff", "test"].into_iter().flat_map(|command| world.rows(command));
    rows.map(|(path, row)| {
        format!("{path} {} {} {}", row["status"], row["diff"], row["diagnostics"])
    })
    .collect()
}

#[test]
fn a_warm_result_equals_a_cold_one() {
    let (mut warm, mut cold) = (World::with(&[("amount.sed", "")]), World::new());
    let toolchain = warm.use_own_toolchain();
    for tool in ["llvm-mc", "count"] {
        std::os::unix::fs::symlink(llvm_bin().join(tool), toolchain.bin.join(tool)).unwrap();
    }
    cold.tests = warm.tests.clone();
    cold.env.insert("MIRCTL_LLVM_BIN", toolchain.bin.clone().into());
    for (index, command) in USES_OF_INPUTS.iter().enumerate() {
        warm.write(&format!("{index}.s"), format!("# RUN: {command}\n.include \"part.s\"\n"));
    }
    let mut rng = Rng::with_seed(knob("MIRCTL_SEED", 1));
    for round in 0..knob("MIRCTL_FAULT_ROUNDS", 12) / 2 {
        for _ in 0..8 {
            let folder = rng.choice(["Inputs/near", "Inputs/far"]).unwrap();
            let change = rng.choice(CHANGES_TO_INPUTS).unwrap();
            warm.sh(&format!(
                "mkdir -p {folder}; cd {folder}; [ ! -h part.s ] || rm part.s; {change}"
            ));
            let [name, other] = [(); 2].map(|()| format!("{}.ll", rng.u8(..4)));
            let amount = rng.u64(2..5);
            match rng.u8(..11) {
                0 => warm.write(&name, stale(amount)),
                1 => warm.write_by_rename(&name, &fresh(amount)),
                2 => {
                    warm.write(&name, stale_with("sed -f %S/amount.sed %s | llc -mtriple=x86_64--"))
                }
                3 => warm.write(&name, hand_written(&format!("leal {amount}"))),
                4 => warm.write("amount.sed", format!("s/%x, 2/%x, {amount}/")),
                5 => _ = std::fs::rename(warm.path(&name), warm.path(&other)),
                6 => toolchain.set_llc(rng.bool()),
                7 => toolchain.set_library(rng.bool()),
                8 => _ = warm.mirctl("daemon stop"),
                9 => _ = warm.mirctl("update"),
                _ => _ = results(&warm),
            }
        }
        cold.sh("mirctl daemon stop; rm -r $MIRCTL_HOME").exits(0);
        assert_eq!(results(&warm), results(&cold), "round {round}");
    }
}

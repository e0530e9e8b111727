//! After any sequence of changes, a daemon that saw them all answers as a new one does.

use fastrand::Rng;

use crate::support::*;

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
    cold.tests = warm.tests.clone();
    cold.env.insert("MIRCTL_LLVM_BIN", toolchain.bin.clone().into());
    let mut rng = Rng::with_seed(knob("MIRCTL_SEED", 1));
    for round in 0..knob("MIRCTL_FAULT_ROUNDS", 12) / 2 {
        for _ in 0..8 {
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

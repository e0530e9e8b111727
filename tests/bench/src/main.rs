//! Times mirctl beside LLVM's scripts and lit. See `docs/performance.md`.

#![allow(clippy::print_stdout, reason = "this is a command-line tool")]

mod batch;
mod bench;
mod checkout;
mod edits;
mod folders;
mod remote;
mod scale;
mod table;
mod tests;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use crate::bench::Bench;
use crate::tests::{LlvmTest, is_back_end};

#[derive(Clone, Parser)]
pub struct Arguments {
    /// The `llvm` folder of an LLVM checkout. It is only read
    llvm: PathBuf,
    /// What to measure
    #[arg(value_enum, default_value = "mixed")]
    cases: Vec<Case>,
    /// Chooses the tests
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many tests to draw [default: 250; 300 for `lit`, 200 for `clang`, 40 for edits, 20 for `mc`]
    #[arg(long)]
    count: Option<usize>,
    /// How often each side runs
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    pairs: u8,
    /// Processes for each side
    #[arg(short, long, default_value_t = 2)]
    jobs: u32,
    #[arg(long, default_value = "target/release/mirctl")]
    mirctl: PathBuf,
    #[arg(long, env = "MIRCTL_LLVM_BIN", default_value = "/usr/lib/llvm-22/bin")]
    llvm_bin: PathBuf,
    /// A `lit.cfg.py` that runs a copy of the tests with the tools in $LLVM_BIN
    #[arg(long)]
    lit_config: Option<PathBuf>,
    /// Work in this folder and keep it, with its copy of the tests and its cache
    #[arg(long)]
    keep: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Case {
    /// AMDGPU and X86 tests: cold, warm, restarted, and from a shared cache
    Mixed,
    /// The same tests, one in seven stale, beside `lit --update-tests`
    Stale,
    X86,
    /// AMDGPU assembly tests
    Amdgpu,
    Mir,
    Opt,
    Analyze,
    Mca,
    Mc,
    /// Hand-written tests, beside lit
    Lit,
    /// A function added to one test: command line, filter and editor
    Edit,
    /// The five largest llc tests and MIR tests
    Largest,
    /// Both whole folders: memory, a warm check, and saves under a watch
    Folders,
    /// A checkout with scripts of its own: one in seven tests stale, and one edited test
    Scripts,
    /// The tests of `../clang`: cold, warm, and after an edit to a header
    Clang,
    /// Made-up input of growing size
    Scale,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let cases = arguments.cases.clone();
    let bench = Bench::set_up(arguments)?;
    table::heading();
    for case in cases {
        let cold = |name, count, wanted: &dyn Fn(&LlvmTest) -> bool| {
            batch::cold_and_warm(&bench, name, &bench.sample(count, wanted)).map(drop)
        };
        let mixed = || bench.sample(250, |test| is_back_end(test) && test.script.is_some());
        match case {
            Case::Mixed => batch::mixed(&bench, &mixed())?,
            Case::Stale => batch::partly_stale(&bench, &mixed())?,
            Case::X86 => {
                cold("X86", 250, &|test| test.is_in("CodeGen/X86") && test.script.is_some())?
            }
            Case::Amdgpu => cold("AMDGPU assembly", 250, &|test| {
                test.is_in("CodeGen/AMDGPU") && test.is_by("llc_")
            })?,
            Case::Mir => cold("MIR", 250, &|test| is_back_end(test) && test.is_by("mir_"))?,
            Case::Opt => cold("opt", 250, &|test| test.is_by(""))?,
            Case::Analyze => cold("analysis", 250, &|test| test.is_by("analyze_"))?,
            Case::Mca => cold("MCA", 250, &|test| test.is_by("mca_"))?,
            // The script needs minutes for each of the larger ones.
            Case::Mc => cold("MC", 20, &|test| test.is_by("mc_") && test.size < 40_000)?,
            Case::Lit => batch::hand_written(&bench)?,
            Case::Edit => edits::added_function(&bench)?,
            Case::Largest => batch::largest(&bench)?,
            Case::Folders => folders::measure(&bench)?,
            Case::Scripts => checkout::unknown_scripts(&bench)?,
            Case::Clang => checkout::clang(&bench)?,
            Case::Scale => scale::measure(&bench)?,
        }
    }
    Ok(())
}

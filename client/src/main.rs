//! The `mirctl` command: arguments and terminal output over the daemon's gRPC interface.

mod build_tree;
mod cli;
mod commands;
mod connection;
mod git;
mod lsp;
mod paths;
mod report;
mod script_flags;
mod serve;
mod settings;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::Parser;

/// How a command that could run has ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    AllWell,
    Findings,
    /// Some test needs one of LLVM's tools which is not built.
    ToolMissing,
}

impl Outcome {
    pub fn findings_if(found: bool) -> Outcome {
        if found { Outcome::Findings } else { Outcome::AllWell }
    }
}

fn main() -> ExitCode {
    match commands::run(cli::Cli::parse().command) {
        Ok(Outcome::AllWell) => ExitCode::SUCCESS,
        Ok(Outcome::Findings) => ExitCode::from(1),
        Ok(Outcome::ToolMissing) => ExitCode::from(2),
        Err(error)
            if error
                .downcast_ref()
                .is_some_and(|io: &std::io::Error| io.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            _ = writeln!(
                std::io::stderr(),
                "mirctl: {}",
                report::printable(&connection::describe(&error))
            );
            ExitCode::from(2)
        }
    }
}

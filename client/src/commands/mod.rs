//! One module for each family of commands.

mod batch;
mod compare;
mod filter;
mod inspect;
mod interactive;
mod merge;
pub mod reach;
mod upkeep;
mod watch;

use std::io::{Write, stdout};

use clap::CommandFactory;
use mirctl_proto::Mode;

use crate::Outcome;
use crate::cli::{Cli, Command, DaemonCommand, UpdateArgs};

pub fn run(command: Command) -> anyhow::Result<Outcome> {
    match command {
        Command::Update(UpdateArgs { stdin_path: Some(path), check, .. }) => {
            block_on(filter::filter(&path, &check))
        }
        Command::Update(UpdateArgs { interactive: true, check, .. }) => {
            block_on(interactive::review(&check))
        }
        Command::Update(args) => block_on(batch::regenerate(&args.check, Mode::Update)),
        Command::Check(args) => block_on(batch::regenerate(&args, Mode::Check)),
        Command::Test(args) => block_on(batch::test(&args)),
        Command::Compare(args) => block_on(compare::compare(&args)),
        Command::Watch(args) => block_on(watch::watch(&args)),
        Command::Unwatch { folders } => block_on(watch::unwatch(&folders)),
        Command::Status(args) => block_on(watch::status(&args)),
        Command::Explain(args) => block_on(inspect::explain(&args)),
        Command::Show(args) => block_on(inspect::show(&args)),
        Command::Grep(args) => block_on(inspect::grep(&args)),
        Command::Reach(args) => block_on(reach::reach(&args)),
        Command::Merge(args) => merge::merge(&args),
        Command::Daemon(DaemonCommand::Start) => block_on(upkeep::start()),
        Command::Daemon(DaemonCommand::Stop) => block_on(upkeep::stop()),
        Command::Daemon(DaemonCommand::Status) => block_on(upkeep::status()),
        Command::Daemon(DaemonCommand::Run(args)) => upkeep::run(&args),
        Command::Cache(command) => block_on(upkeep::cache(command)),
        Command::Serve(args) => crate::serve::run(args).map(|()| Outcome::AllWell),
        Command::Lsp(args) => block_on(crate::lsp::serve(args.tools.settings()?)),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "mirctl", &mut script);
            stdout().write_all(&script)?;
            Ok(Outcome::AllWell)
        }
        Command::Man { folder } => {
            std::fs::create_dir_all(&folder)?;
            clap_mangen::generate_to(Cli::command(), &folder)?;
            Ok(Outcome::AllWell)
        }
    }
}

fn block_on(work: impl Future<Output = anyhow::Result<Outcome>>) -> anyhow::Result<Outcome> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

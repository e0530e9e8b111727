//! The flags of LLVM's scripts. The generators define them, and their order matters.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command};
use mirctl_checks::Arity;

/// Stands for the value of a flag that was given none. No argument can hold it.
const NO_VALUE: &str = "\0";

#[derive(Default)]
pub struct ScriptFlags {
    pub words: Vec<String>,
    /// Tests that a flag with an optional value, or with many, took for its own.
    pub swallowed_paths: Vec<PathBuf>,
}

impl clap::Args for ScriptFlags {
    fn augment_args(command: Command) -> Command {
        command.args(mirctl_checks::flags().iter().map(|flag| {
            let arg = Arg::new(flag.long)
                .long(flag.long)
                .short(flag.short)
                .help(flag.help)
                .action(ArgAction::Append);
            let arg = arg.help_heading("Flags of LLVM's scripts");
            match flag.arity {
                Arity::None => arg.num_args(0).default_missing_value(NO_VALUE),
                Arity::Optional => {
                    arg.num_args(0..=1).default_missing_value(NO_VALUE).value_name("VALUE")
                }
                Arity::One => arg.value_name("VALUE"),
                Arity::Many => arg.num_args(1..).value_name("VALUE"),
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for ScriptFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = ScriptFlags::default();
        let mut placed = Vec::new();
        for flag in mirctl_checks::flags() {
            let mut positions = matches.indices_of(flag.long).into_iter().flatten();
            for occurrence in matches.get_occurrences::<String>(flag.long).into_iter().flatten() {
                let mut values: Vec<_> = occurrence.collect();
                let position = positions.nth(values.len().saturating_sub(1));
                let least = usize::from(!matches!(flag.arity, Arity::Optional));
                while values.len() > least
                    && let Some(path) = values.pop_if(|value| is_path(value))
                {
                    flags.swallowed_paths.push(path.into());
                }
                values.retain(|value| *value != NO_VALUE);
                let words = match &values[..] {
                    [value] => vec![format!("--{}={value}", flag.long)],
                    _ => [format!("--{}", flag.long)]
                        .into_iter()
                        .chain(values.into_iter().cloned())
                        .collect(),
                };
                placed.push((position, words));
            }
        }
        placed.sort();
        flags.words = placed.into_iter().flat_map(|(_, words)| words).collect();
        Ok(flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

/// Without this, a swallowed path would leave none, and the whole current folder would be updated.
fn is_path(value: &str) -> bool {
    std::path::Path::new(value.trim_prefix('@')).exists()
}

//! `reach`.

use std::io::{BufWriter, Write, stderr, stdout};
use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use mirctl_proto::{ReachReply, ReachRequest};

use crate::Outcome;
use crate::connection::{self, request};
use crate::paths::{self, Namer};
use crate::report::printable;
use crate::settings::ToolArgs;

/// How many functions or tests a note names.
const NAMED: usize = 3;

#[derive(Args)]
pub struct ReachArgs {
    /// A function or table of the compiler, such as `SIFoldOperandsImpl::foldOperand`
    #[arg(value_name = "FUNCTION", required_unless_present = "changed")]
    function: Option<PathBuf>,
    /// Tests, folders of tests, or @FILE for a file that lists them [default: .]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// List what differs from the previous build, with how many tests execute each; takes no FUNCTION
    #[arg(long)]
    changed: bool,
    #[command(flatten)]
    tools: ToolArgs,
}

pub async fn reach(args: &ReachArgs) -> anyhow::Result<Outcome> {
    let words = Vec::from_iter(args.function.iter().chain(&args.paths).cloned());
    let (function, paths) = words.split_at(usize::from(!args.changed));
    let function = function.first().map(|name| name.to_string_lossy().into_owned());
    let paths = paths::expand(paths)?;
    let message = ReachRequest {
        settings: Some(args.tools.settings()?),
        paths: paths::encode(&paths)?,
        function,
    };
    let reply = connection::call(async |mut client| {
        Ok(client.reach(request(message.clone())).await?.into_inner().message().await?)
    });
    let ReachReply { mut parts, tests, unrecorded, searched } =
        reply.await?.context("the daemon gave no answer")?;

    let (namer, mut out) = (Namer::like(&paths), BufWriter::new(stdout().lock()));
    let name = |test: &Vec<u8>| namer.name(test).to_string_lossy().into_owned();
    let mut notes = Vec::new();
    if args.changed {
        parts.sort_by_key(|part| part.tests);
        parts
            .iter()
            .try_for_each(|part| writeln!(out, "{:6}  {}", part.tests, printable(&part.name)))?;
        let unreached = parts.iter().filter(|part| part.tests == 0).count();
        notes.push(format!(
            "{} changed since the previous build, {unreached} of them executed by no test",
            parts.len()
        ));
        notes.push(format!("{} of {searched} tests execute a change", tests.len()));
    } else {
        tests.iter().try_for_each(|test| writeln!(out, "{}", printable(&name(test))))?;
        let names = some_of(parts.into_iter().map(|part| part.name));
        notes.push(match tests.len() {
            0 => format!("no test executes {names}, of {searched} searched"),
            count => format!("{count} of {searched} tests execute {names}"),
        });
    }
    out.flush()?;
    notes.push("where a function is inlined, it counts as its caller".to_owned());
    if !unrecorded.is_empty() {
        notes.push(format!(
            "not known for {}: a run crashed, came from a shared cache or could not be recorded",
            some_of(unrecorded.iter().map(name))
        ));
    }
    _ = writeln!(stderr(), "{}", printable(&notes.join("\n")));
    Ok(Outcome::findings_if(!args.changed && tests.is_empty()))
}

fn some_of(mut names: impl ExactSizeIterator<Item = String>) -> String {
    let first = Vec::from_iter(names.by_ref().take(NAMED)).join(", ");
    if names.len() == 0 { first } else { format!("{first} and {} more", names.len()) }
}

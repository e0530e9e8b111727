//! `merge`: a git merge driver. It runs no tool and needs no daemon.

use std::io::{Write, stderr};
use std::path::Path;

use anyhow::Context;

use crate::Outcome;
use crate::cli::MergeArgs;
use crate::report::printable;

pub fn merge(args: &MergeArgs) -> anyhow::Result<Outcome> {
    let read = |path: &Path| {
        std::fs::read(path).with_context(|| format!("{}: cannot read it", path.display()))
    };
    let merged = mirctl_checks::merge(
        &read(&args.base)?,
        &read(&args.ours)?,
        &read(&args.theirs)?,
        args.marker_size.into(),
    );
    std::fs::write(&args.ours, &merged.text)
        .with_context(|| format!("{}: cannot write it", args.ours.display()))?;
    let name = args.name.as_ref().unwrap_or(&args.ours);
    for warning in &merged.warnings {
        _ = writeln!(stderr(), "{}", printable(&format!("{}: {warning}", name.display())));
    }
    if merged.needs_update {
        let first = if merged.conflicts > 0 { "resolve its conflicts, then " } else { "" };
        let command = format!("mirctl update {}", mirctl_daemon::quote(name));
        let message = format!(
            "{}: its checks are not current; {first}run `{command}` after the next build",
            name.display()
        );
        _ = writeln!(stderr(), "{}", printable(&message));
    }
    Ok(Outcome::findings_if(merged.conflicts > 0))
}

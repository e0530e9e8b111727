//! Shows a long report in the user's pager.

use std::ffi::OsString;
use std::io::{self, Write, stdout};
use std::process::{Command, Stdio};

use bstr::ByteSlice;
use clap::Args;
use terminal_size::{Height, Width, terminal_size_of};

use super::ignoring_closed_pipe;

/// For `less`: keep colours, leave the text on the screen, and quit on Ctrl-C as mirctl does.
const LESS_OPTIONS: &str = "FRXK";
/// The shell's exit codes for a command that it could not start.
const NOT_STARTED: [i32; 2] = [126, 127];

#[derive(Args, Clone, Copy)]
pub struct Pager {
    /// Print long reports directly, not through $MIRCTL_PAGER, $PAGER or less
    #[arg(long)]
    no_pager: bool,
}

impl Pager {
    /// Writes to standard output, through the pager if that is a terminal which the text overflows.
    pub fn show(self, text: &[u8]) -> io::Result<()> {
        let is_long = |(Width(columns), Height(rows))| {
            let heights = text.lines().map(|line| line.len().div_ceil(usize::from(columns)).max(1));
            heights.take(rows.into()).sum::<usize>() >= rows.into()
        };
        let is_paged = !self.no_pager
            && terminal_size_of(stdout()).is_some_and(is_long)
            && command().is_some_and(|command| page(command, text).unwrap_or(false));
        if is_paged {
            return Ok(());
        }
        ignoring_closed_pipe(stdout().write_all(text).and_then(|()| stdout().flush()))
    }
}

/// The user's shell command for paging. An empty one turns paging off.
fn command() -> Option<OsString> {
    let chosen = ["MIRCTL_PAGER", "PAGER"].into_iter().find_map(std::env::var_os);
    chosen.or_else(|| which::which("less").ok().map(|_| "less".into())).filter(|it| !it.is_empty())
}

/// Says whether the pager ran.
fn page(command: OsString, text: &[u8]) -> io::Result<bool> {
    let less = std::env::var_os("LESS").unwrap_or(LESS_OPTIONS.into());
    let mut shell = Command::new("/bin/sh");
    let mut pager = shell.arg("-c").arg(command).env("LESS", less).stdin(Stdio::piped()).spawn()?;
    // The user may quit before the end.
    _ = pager.stdin.take().map(|mut input| input.write_all(text));
    Ok(!pager.wait()?.code().is_some_and(|code| NOT_STARTED.contains(&code)))
}

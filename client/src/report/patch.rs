//! `--diff` and `--patch`: a unified diff that `git apply` takes in the current folder.

use std::io::{self, IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anstyle::{AnsiColor, Style};
use bstr::ByteSlice;
use mirctl_proto::Report;

use crate::paths::Namer;

/// The patch for standard output, in colour if that is a terminal.
pub fn patch(reports: &[Report]) -> io::Result<Vec<u8>> {
    let stdout = io::stdout();
    let is_coloured = stdout.is_terminal()
        && anstream::AutoStream::choice(&stdout) != anstream::ColorChoice::Never;
    let mut text = Vec::new();
    write_patch(&mut text, reports, is_coloured)?;
    Ok(text)
}

pub fn write_patch(out: &mut dyn Write, reports: &[Report], is_coloured: bool) -> io::Result<()> {
    let namer = Namer::like(&[]);
    for report in reports.iter().filter(|report| !report.diff.is_empty()) {
        let name = namer.name(&report.path);
        writeln!(out, "--- {}\n+++ {}", label("a", name), label("b", name))?;
        if !is_coloured {
            out.write_all(&report.diff)?;
            continue;
        }
        for line in report.diff.lines() {
            let style = match line.first() {
                Some(b'+') => AnsiColor::Green.on_default(),
                Some(b'-') => AnsiColor::Red.on_default(),
                Some(b'@') => AnsiColor::Cyan.on_default(),
                _ => Style::new(),
            };
            writeln!(out, "{style}{}{style:#}", super::printable(&line.to_str_lossy()))?;
        }
    }
    Ok(())
}

/// A file name for a patch's header, quoted as git does.
fn label(side: &str, name: &Path) -> String {
    let bytes = name.trim_prefix("/").as_os_str().as_bytes();
    let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) && !b"\"\\".contains(&byte);
    let spell = |&byte: &u8| {
        if is_plain(byte) { char::from(byte).to_string() } else { format!("\\{byte:03o}") }
    };
    let spelt: String = bytes.iter().map(spell).collect();
    match spelt.len() == bytes.len() {
        true if spelt.contains(' ') => format!("{side}/{spelt}\t"),
        true => format!("{side}/{spelt}"),
        false => format!("\"{side}/{spelt}\""),
    }
}

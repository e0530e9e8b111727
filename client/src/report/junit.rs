//! `--junit`.

use std::io::{self, Write};

use mirctl_proto::{FileStatus, Report};

use super::{located, printable};
use crate::paths::Namer;

fn escape(text: &str) -> String {
    let text = printable(text).replace(['\u{FFFE}', '\u{FFFF}'], "\u{FFFD}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn element(report: &Report) -> Option<&'static str> {
    match report.status() {
        FileStatus::Skipped | FileStatus::Unsupported => Some("skipped"),
        status => status.is_finding().then_some("failure"),
    }
}

pub fn write_junit(out: &mut dyn Write, reports: &[Report], namer: &Namer) -> io::Result<()> {
    let count = |name| reports.iter().filter(|report| element(report) == Some(name)).count();
    let (tests, failures, skipped) = (reports.len(), count("failure"), count("skipped"));
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(
        out,
        r#"<testsuites><testsuite name="mirctl" tests="{tests}" failures="{failures}" errors="0" skipped="{skipped}">"#
    )?;
    for report in reports {
        let path = namer.name(&report.path);
        let folder = escape(&path.parent().unwrap_or(path).to_string_lossy());
        let name = escape(&path.file_name().unwrap_or_default().to_string_lossy());
        write!(out, r#"<testcase classname="{folder}" name="{name}">"#)?;
        if let Some(element) = element(report) {
            let text: Vec<_> = report
                .diagnostics
                .iter()
                .map(|diagnostic| located(&report.path, diagnostic, "", namer))
                .collect();
            let text = escape(&text.join("\n"));
            write!(
                out,
                r#"<{element} message="{}">{text}</{element}>"#,
                text.lines().next().unwrap_or_default()
            )?;
        }
        writeln!(out, "</testcase>")?;
    }
    writeln!(out, "</testsuite></testsuites>")
}

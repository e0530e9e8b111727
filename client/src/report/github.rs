//! `--format github`: workflow commands that GitHub Actions shows on the changed lines.

use mirctl_proto::{FileStatus, Report};

use super::printable;
use crate::paths::Namer;

pub fn annotations(report: &Report) -> String {
    let name = Namer::like(&[]).name(&report.path);
    let escape = |text: &str| printable(text).replace('%', "%25").replace('\n', "%0A");
    let file = escape(&name.to_string_lossy()).replace(':', "%3A").replace(',', "%2C");
    let annotate = |level, line: Option<u32>, message: &str| {
        format!(
            "::{level} file={file},line={},title=mirctl::{}\n",
            line.unwrap_or(1),
            escape(message)
        )
    };
    let stale = (report.status() == FileStatus::Stale).then(|| {
        annotate(
            "error",
            None,
            &format!("its checks are stale; run `mirctl update {}`", mirctl_daemon::quote(name)),
        )
    });
    let others =
        report.diagnostics.iter().filter(|_| report.status() != FileStatus::Unsupported).map(
            |diagnostic| {
                annotate(
                    if diagnostic.is_error { "error" } else { "warning" },
                    diagnostic.line,
                    &diagnostic.message,
                )
            },
        );
    stale.into_iter().chain(others).collect()
}

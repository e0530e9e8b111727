//! Reports for people and for programs.

mod causes;
mod changes;
pub mod comparison;
mod github;
mod json;
mod junit;
mod opcodes;
mod pager;
mod patch;
mod stat;

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::io::{self, IsTerminal, Write, stderr, stdout};
use std::time::{Duration, Instant};

use causes::Causes;
pub use changes::{Changes, MANY_PENDING};
use indicatif::{ProgressBar, ProgressStyle};
pub use junit::write_junit;
use mirctl_proto::{Diagnostic, FileStatus, ProcessEvent, Report, Summary};
pub use pager::Pager;
pub use patch::{patch, write_patch};
pub use stat::stat;

use crate::Outcome;
use crate::cli::{Format, OutputArgs};
use crate::paths::Namer;

/// A quicker command shows no progress bar.
const PROGRESS_AFTER: Duration = Duration::from_millis(100);

pub struct Reporter {
    pub namer: Namer,
    /// Whether each stale or updated file gets a line.
    pub lists_changed: bool,
    /// Whether files go unannounced for now.
    pub is_silent: bool,
    pub explains_unsupported: bool,
    /// Whether the summary counts tool runs and time.
    pub shows_runs: bool,
    /// The summary when there was nothing to do.
    pub if_no_tests: &'static str,
    output: OutputArgs,
    /// Then words for people go to standard error.
    is_stdout_data: bool,
    begun: Instant,
    bar: OnceCell<ProgressBar>,
    causes: RefCell<Causes>,
    /// How long each slow test had run when it was last named.
    named_as_slow: RefCell<HashMap<Vec<u8>, f64>>,
}

/// Text from a test or a tool, made unable to drive a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| c.is_control() && c != '\n' && c != '\t';
    if text.contains(is_unsafe) { text.replace(is_unsafe, "\u{FFFD}").into() } else { text.into() }
}

/// `1 test`, `2 tests`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A reader that has seen enough, such as `head`, does not change the exit status.
pub fn ignoring_closed_pipe(result: io::Result<()>) -> io::Result<()> {
    result.or_else(
        |error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) },
    )
}

/// Prints what is wrong with a request as a whole.
pub fn warn(warnings: &[String]) {
    for warning in warnings {
        _ = writeln!(stderr(), "mirctl: warning: {}", printable(warning));
    }
}

/// `path:line`.
fn place(path: &[u8], line: Option<u32>, namer: &Namer) -> String {
    let line = line.map(|line| format!(":{line}")).unwrap_or_default();
    format!("{}{line}", namer.name(path).display())
}

/// `path:line: label: message`.
pub fn located(path: &[u8], diagnostic: &Diagnostic, label: &str, namer: &Namer) -> String {
    let label = if label.is_empty() { String::new() } else { format!("{label}: ") };
    format!(
        "{}: {label}{}",
        place(path, diagnostic.line, namer),
        namer.rename_in(&diagnostic.message, path)
    )
}

/// Says how many of the stale tests pass with their old checks, if any do.
fn passing_line(summary: &Summary) -> String {
    let is_written = summary.counts.iter().any(|count| count.status() == FileStatus::Updated);
    let what = match summary.passing_as_they_are {
        0 => return String::new(),
        count if is_written => format!("{count} of the updated tests passed before"),
        1 => "1 of the stale tests still passes".to_owned(),
        count => format!("{count} of the stale tests still pass"),
    };
    format!("{what}; --failing leaves such tests alone\n")
}

impl Reporter {
    pub fn new(output: OutputArgs, namer: Namer, is_stdout_data: bool) -> Reporter {
        Reporter {
            namer,
            lists_changed: true,
            is_silent: false,
            explains_unsupported: false,
            shows_runs: true,
            if_no_tests: "no tests found",
            output,
            is_stdout_data: is_stdout_data || output.format == Format::Json,
            begun: Instant::now(),
            bar: OnceCell::new(),
            causes: RefCell::default(),
            named_as_slow: RefCell::default(),
        }
    }

    /// Prints words for people.
    pub fn print(&self, text: &str) {
        let text = printable(text);
        let write = || {
            _ = if self.is_stdout_data {
                write!(stderr(), "{text}")
            } else {
                write!(stdout(), "{text}")
            }
        };
        self.above_bar(write);
    }

    /// Says what there is to say of a file as soon as it is finished. If its cause has been told
    /// already, it waits for the summary.
    pub fn announce(&self, report: &Report) {
        let OutputArgs { format, verbose, quiet } = self.output;
        if format != Format::Text || self.is_silent {
            return;
        }
        if quiet {
            self.print(&self.brief_line(report));
        } else if verbose || self.causes.borrow_mut().is_news(report) {
            self.print(&self.lines(report, verbose));
        }
    }

    /// Prints a change of status, for as long as someone reads.
    pub fn follow(&self, report: &Report) -> io::Result<()> {
        let OutputArgs { format, verbose, quiet } = self.output;
        let text = match format {
            Format::Text if quiet || !verbose && !self.causes.borrow_mut().is_news(report) => {
                printable(&self.brief_line(report)).into_owned()
            }
            Format::Text => printable(&self.lines(report, true)).into_owned(),
            Format::Json => json::row(report, &self.namer),
            Format::Github => github::annotations(report),
        };
        stdout().write_all(text.as_bytes())
    }

    /// Lets each cause be told again.
    pub fn forget_causes(&self) {
        self.causes.take();
    }

    /// One line for a file that needs attention or was left out, and nothing for another.
    fn brief_line(&self, report: &Report) -> String {
        let error = report.diagnostics.iter().find(|diagnostic| diagnostic.is_error);
        let reason = error.or(report.diagnostics.first().filter(|_| report.cause.is_some()));
        if reason.is_none() && !report.status().is_finding() {
            return String::new();
        }
        let place = place(&report.path, reason.and_then(|reason| reason.line), &self.namer);
        let first_line = reason.and_then(|reason| reason.message.lines().next());
        let said = first_line.map(|line| format!(": {line}")).unwrap_or_default();
        format!("{place}: {}{said}\n", report.status().word())
    }

    fn lines(&self, report: &Report, is_verbose: bool) -> String {
        let (status, word) = (report.status(), report.status().word());
        let is_listed = match status {
            FileStatus::Unchanged | FileStatus::Pass | FileStatus::Xfail => is_verbose,
            FileStatus::Unsupported if !is_verbose && !self.explains_unsupported => {
                return String::new();
            }
            FileStatus::Stale | FileStatus::Updated => self.lists_changed,
            _ => true,
        };
        let is_explained =
            matches!(status, FileStatus::Skipped | FileStatus::Unsupported | FileStatus::Held);
        let is_reason = |diagnostic: &Diagnostic| diagnostic.is_error || is_explained;
        let mut text = String::new();
        if is_listed && !report.diagnostics.iter().any(is_reason) {
            text = format!("{}: {word}\n", self.namer.name(&report.path).display());
        }
        for diagnostic in &report.diagnostics {
            text += &located(
                &report.path,
                diagnostic,
                if is_reason(diagnostic) { &word } else { "warning" },
                &self.namer,
            );
            text.push('\n');
        }
        if self.output.verbose && !report.dump.is_empty() {
            text += "  FileCheck's input:\n";
            text.extend(report.dump.lines().map(|line| format!("    {line}\n")));
        }
        text
    }

    /// Updates the progress bar, and names each slow test: once, and again whenever its time doubles.
    pub fn progress(&self, event: &ProcessEvent) {
        let ProcessEvent { done, total, failures, slow, .. } = event;
        if self.output.quiet {
            return;
        }
        if done < total && self.begun.elapsed() > PROGRESS_AFTER && stderr().is_terminal() {
            let bar = self.bar.get_or_init(|| {
                let style =
                    ProgressStyle::with_template("{wide_bar} {pos}/{len} files, {msg}{elapsed}");
                let bar =
                    ProgressBar::new((*total).into()).with_style(style.expect("a valid template"));
                bar.with_elapsed(self.begun.elapsed())
            });
            bar.set_position((*done).into());
            bar.set_message(if *failures > 0 {
                format!("{failures} failed, ")
            } else {
                String::new()
            });
        }
        for test in slow {
            let mut named_at = self.named_as_slow.borrow_mut();
            if named_at.get(&test.path).is_some_and(|seconds| test.seconds < 2.0 * seconds) {
                continue;
            }
            named_at.insert(test.path.clone(), test.seconds);
            let usual = test.usual_seconds.map(|it| format!("; it used to take {it:.2} s"));
            let line = format!(
                "{}: still running after {:.0} s{}",
                self.namer.name(&test.path).display(),
                test.seconds,
                usual.unwrap_or_default()
            );
            self.above_bar(|| _ = writeln!(stderr(), "{}", printable(&line)));
        }
    }

    fn above_bar(&self, write: impl Fn()) {
        self.bar.get().map_or_else(&write, |bar| bar.suspend(&write));
    }

    pub fn clear_progress(&self) {
        self.bar.get().inspect(|bar| bar.finish_and_clear());
    }

    /// Prints the reports that are for programs, and the summary line.
    pub fn finish(&self, reports: &[Report], summary: &Summary) -> Outcome {
        let rows: String = match self.output.format {
            Format::Text => String::new(),
            Format::Json => reports.iter().map(|report| json::row(report, &self.namer)).collect(),
            Format::Github => reports.iter().map(github::annotations).collect(),
        };
        _ = stdout().write_all(rows.as_bytes());
        self.print(&self.causes.borrow().recap(reports, &self.namer));
        warn(&summary.warnings);
        let has_findings = summary.counts.iter().any(|count| count.status().is_finding());
        let outcome = match summary.lacking_tools {
            0 => Outcome::findings_if(
                has_findings || summary.beyond_mirctl + summary.still_failing > 0,
            ),
            _ => Outcome::ToolMissing,
        };
        if !self.output.quiet || outcome != Outcome::AllWell {
            self.print(&(passing_line(summary) + &self.summary_line(summary)));
        }
        outcome
    }

    fn summary_line(&self, summary: &Summary) -> String {
        let counts: Vec<_> = summary
            .counts
            .iter()
            .map(|count| format!("{} {}", count.files, count.status().word()))
            .collect();
        if counts.is_empty() {
            return format!("{}\n", self.if_no_tests);
        }
        let mut line = counts.join(", ");
        if summary.omitted_with_warnings > 0 {
            line += &format!(" ({} with warnings, which -v shows)", summary.omitted_with_warnings);
        }
        if summary.still_failing > 0 {
            line += &format!("; {} updated but still failing", summary.still_failing);
        }
        if summary.by_scripts > 0 {
            line += &format!("; {} by the checkout's scripts", summary.by_scripts);
        }
        if self.shows_runs {
            let seconds = self.begun.elapsed().as_secs_f64();
            line += &format!("; {} compiled, {} cached", summary.compiled, summary.cached);
            if let remote @ 1.. = summary.remote_hits.min(summary.cached) {
                line += &format!(" ({} local, {remote} remote)", summary.cached - remote);
            }
            line += &format!("; {seconds:.2} s");
            if self.output.verbose {
                line += &format!(" (tools used {:.3} s of CPU)", summary.tool_seconds);
            }
        }
        summary.toolchains.iter().for_each(|toolchain| line += &format!("; {toolchain}"));
        line + "\n"
    }
}

//! `update --interactive`.

use std::io::{Write, stderr, stdin};
use std::slice;

use mirctl_daemon::quote;
use mirctl_proto::{Diff, FileStatus, Mode, ProcessRequest};

use super::batch;
use crate::cli::CheckArgs;
use crate::{Outcome, report};

const KEYS: &str = "\
For each change, type a letter and Enter:
  a  accept: write the new checks now
  r  reject: leave the test as it is
  s  skip: leave it for now, and get a command to come back to it
  q  quit: skip this test and all the rest
  ?  show these keys
";

#[derive(PartialEq)]
enum Answer {
    Accept,
    Reject,
    Skip,
    Quit,
}

pub async fn review(args: &CheckArgs) -> anyhow::Result<Outcome> {
    let (request, mut reporter) = batch::regeneration(args, Mode::Check, true)?;
    reporter.lists_changed = false;
    let mut results = batch::process(request.clone(), &reporter).await?;
    let mut stale: Vec<_> =
        results.reports.iter_mut().filter(|report| report.status() == FileStatus::Stale).collect();
    let (count, mut undecided, mut has_quit) = (stale.len(), String::new(), false);
    for (number, report) in (1..).zip(&mut stale) {
        let name = reporter.namer.name(&report.path).to_owned();
        let mut answer = Answer::Quit;
        if !has_quit {
            if number == 1 {
                write!(stderr(), "{KEYS}")?;
            }
            args.pager.show(&report::patch(slice::from_ref(report))?)?;
            if args.stat {
                reporter.print(&report::stat(slice::from_ref(report), &reporter.namer));
            }
            answer =
                ask(&format!("({number}/{count}) {}", report::printable(&name.to_string_lossy())))?;
        }
        has_quit = answer == Answer::Quit;
        match answer {
            Answer::Reject => {}
            Answer::Skip | Answer::Quit => undecided += &format!(" {}", quote(&name)),
            Answer::Accept => {
                let write = ProcessRequest {
                    mode: Mode::Update.into(),
                    paths: vec![report.path.clone()],
                    accept_change: Some(report.change_id.clone()),
                    diff: Diff::None.into(),
                    ..request.clone()
                };
                let mut written = batch::process(write, &reporter).await?;
                results.summary.still_failing += written.summary.still_failing;
                match written.reports.pop() {
                    Some(written) if written.status() == FileStatus::Updated => **report = written,
                    _ => reporter.print(&format!(
                        "{}: not written, since it or its tools changed after it was shown\n",
                        name.display()
                    )),
                }
            }
        }
    }
    if !undecided.is_empty() {
        reporter.print(&format!(
            "to review what you skipped: mirctl update --interactive --{undecided}\n"
        ));
    }
    // It would mix the tests that were written with those that were not.
    results.summary.passing_as_they_are = 0;
    results.count_updates(&[FileStatus::Stale]);
    Ok(reporter.finish(&results.reports, &results.summary))
}

fn ask(about: &str) -> std::io::Result<Answer> {
    loop {
        write!(stderr(), "{about}: [a]ccept, [r]eject, [s]kip, [q]uit or [?] help: ")?;
        let Some(line) = stdin().lines().next().transpose()? else { return Ok(Answer::Quit) };
        return Ok(match line.trim().to_lowercase().as_str() {
            "a" | "accept" | "y" | "yes" => Answer::Accept,
            "r" | "reject" | "n" | "no" => Answer::Reject,
            "s" | "skip" => Answer::Skip,
            "q" | "quit" => Answer::Quit,
            _ => {
                write!(stderr(), "{KEYS}")?;
                continue;
            }
        });
    }
}

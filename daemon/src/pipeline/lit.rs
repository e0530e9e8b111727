//! Runs one test as lit would.

use bytes::Bytes;
use futures::future::join_all;
use mirctl_checks::Diagnostic;
use mirctl_runline::{Command, CommandList, Redirect, RunLine, Script, TOOLS, Truth, Word};

use super::job::{EarlyExit, Job, Purpose, TestText};
use super::requirements::UnmetRequirement;
use crate::run::{RunError, Runner, Style, TEMPORARY_FOLDER, TestFile, Trace};
use crate::shell::{Failure, PastedInput, Reproduction, Shell};
use crate::toolchain::ToolEntry;
use crate::verdict::{Report, Status};

/// A test whose RUN lines are ready to run.
pub struct Prepared {
    pub file: TestFile,
    pub lines: Vec<(RunLine, CommandList)>,
    style: Style,
    pub expected_to_fail: bool,
    /// No line looks as if it leaves anything behind for a later one.
    pub looks_independent: bool,
}

/// The first RUN line of a test that failed.
struct FailedLine {
    diagnostic: Diagnostic,
    dump: Option<Bytes>,
    is_crash: bool,
}

pub async fn run(
    job: Job<'_>,
    input: TestText<'_>,
    trace: &mut Trace,
) -> Result<Report, EarlyExit> {
    let test = job.quota().compute_on(input.bytes.len(), || prepare(job, input)).await?;
    let side_by_side = test.looks_independent && input.purpose != Purpose::TestInOrder;
    let failure = test.run_all(job, side_by_side, trace).await?;
    let is_unfinished = failure.as_ref().is_some_and(|failure| failure.is_crash);
    let dump = failure.as_ref().filter(|_| !test.expected_to_fail).and_then(|it| it.dump.clone());
    let (status, diagnostic) = match (failure, test.expected_to_fail) {
        (None, false) => (Status::Pass, None),
        (Some(_), true) => (Status::Xfail, None),
        (Some(failure), false) => (Status::Fail, Some(failure.diagnostic)),
        (None, true) => (
            Status::Xpass,
            Some(Diagnostic::error(None, "it passes but is marked XFAIL; remove the mark")),
        ),
    };
    Ok(Report { is_unfinished, dump, ..input.report(status, diagnostic.into_iter().collect()) })
}

pub fn prepare(job: Job, input: TestText) -> Result<Prepared, EarlyExit> {
    let folder = job.folder;
    let unsupported = |UnmetRequirement { line, message }| {
        Err(EarlyExit::Answer(Status::Unsupported, Diagnostic::warning(line, message)))
    };
    if let Some(unmet) = UnmetRequirement::of_folder(folder) {
        return unsupported(unmet);
    }
    if let Some(obstacle) = &folder.obstacle {
        return Err(EarlyExit::unable(None, obstacle.clone()));
    }
    mirctl_checks::check_readable(input.bytes)?;
    let text = input.bytes.slice_ref(mirctl_checks::without_byte_order_mark(input.bytes));
    let is_on_disk = input.is_on_disk && text.len() == input.bytes.len();
    let script = Script::parse_with(&text, &folder.features, folder.lit_substitutions())
        .map_err(|error| Diagnostic::error(Some(error.line), error.message))?;
    if script.run_lines.is_empty() {
        return Err(EarlyExit::unable(None, "it has no RUN line; add one".to_owned()));
    }
    let file = TestFile::new(input.path.to_owned(), text, is_on_disk, None);
    if let Some(unmet) = UnmetRequirement::of_script(&script, &file)? {
        return unsupported(unmet);
    }
    let expected_to_fail = match script.expected_to_fail {
        Truth::Known(expected) => expected,
        Truth::Unknown(feature) => return Err(EarlyExit::undecided(None, &feature)),
    };
    let lines = script
        .run_lines
        .into_iter()
        .map(|run| parse(run, folder.lit.is_some()))
        .collect::<Result<Vec<_>, _>>()?;
    let commands = || lines.iter().flat_map(|(_, list)| list.commands());
    let style = style_for(lines.iter().map(|(_, list)| list));
    let looks_independent = commands().all(looks_stateless);
    Ok(Prepared { file, lines, style, expected_to_fail, looks_independent })
}

/// How these RUN lines show their tools the test.
pub fn style_for<'a>(lines: impl Iterator<Item = &'a CommandList>) -> Style {
    let mut words = lines.flat_map(CommandList::commands).flat_map(|command| command.all_words());
    Style::Lit { path_matters: words.any(|word| word.mentions_test() && !word.is_test()) }
}

fn parse(mut run: RunLine, knows_substitutions: bool) -> Result<(RunLine, CommandList), EarlyExit> {
    if let Some(feature) = &run.undecided {
        return Err(EarlyExit::undecided(Some(run.line), feature));
    }
    let list = CommandList::parse(&run.text)
        .map_err(|message| Diagnostic::error(Some(run.line), message))?;
    if let Some(name) = list.undefined_substitution().filter(|_| !knows_substitutions) {
        return Err(EarlyExit::undefined(run.line, name));
    }
    run.text = run.text.replace(TOOLS, "");
    Ok((run, list))
}

/// Whether a command's words show no file that it writes, and no change to the shell.
pub fn looks_stateless(command: &Command) -> bool {
    let writes_file =
        |it: &Redirect| matches!(it, Redirect::Write { file, .. } if !is_stream(file));
    let names_output = |pair: &[Word]| pair[0].text() == Some("-o") && !is_stream(&pair[1]);
    command.program().is_some_and(|name| name == "echo" || !ToolEntry::of(name).writes_files)
        && !command.all_words().any(Word::mentions_temporary)
        && !command.redirects.iter().any(writes_file)
        && !command.words.windows(2).any(names_output)
}

fn is_stream(word: &Word) -> bool {
    matches!(word.text(), Some("-" | "/dev/null"))
}

impl Prepared {
    pub fn shell<'a>(&'a self, job: Job<'a>) -> Shell<'a> {
        self.shell_with(job, job.runner())
    }

    /// A shell whose tools are `runner`'s, in place of the folder's.
    pub fn shell_with<'a>(&'a self, job: Job<'a>, runner: Runner<'a>) -> Shell<'a> {
        let environment = job.folder.environment(self.style).clone();
        let mut shell = Shell::new(runner, &self.file, self.style, environment);
        shell.may_crash = self.expected_to_fail;
        shell
    }

    pub async fn run_line(
        shell: &mut Shell<'_>,
        (run, list): &(RunLine, CommandList),
    ) -> Result<(Bytes, Option<Failure>), EarlyExit> {
        let outcome = shell.run(run.line, &run.text, list, &Bytes::new()).await;
        outcome
            .map(|outcome| (outcome.stdout, outcome.failure))
            .map_err(|error| EarlyExit::Error(Some(run.line), error))
    }

    /// Gives the first failure. If a line that ran side by side with the others is seen to leave a
    /// file that a later one could read, they run again in order.
    async fn run_all(
        &self,
        job: Job<'_>,
        side_by_side: bool,
        trace: &mut Trace,
    ) -> Result<Option<FailedLine>, EarlyExit> {
        if side_by_side {
            let results =
                join_all(self.lines.chunks(1).map(|line| self.run_in_order(job, line))).await;
            let has_written = results.iter().rev().skip(1).any(|(_, trace)| trace.has_written);
            if !has_written {
                return trace.gather(results).into_iter().find_map(Result::transpose).transpose();
            }
        }
        let (failure, more) = self.run_in_order(job, &self.lines).await;
        trace.merge(more);
        failure
    }

    /// Runs lines in one private folder, up to the first that fails.
    async fn run_in_order(
        &self,
        job: Job<'_>,
        lines: &[(RunLine, CommandList)],
    ) -> (Result<Option<FailedLine>, EarlyExit>, Trace) {
        let mut shell = self.shell(job);
        if let Err(error) = shell.prepare_for("", lines.iter().map(|(_, list)| list)) {
            return (Err(EarlyExit::Error(None, error.into())), shell.trace);
        }
        let mut result = Ok(None);
        for (index, line) in lines.iter().enumerate() {
            result = match Prepared::run_line(&mut shell, line).await {
                Ok((_, None)) => continue,
                Ok((_, Some(failure))) => Ok(Some(self.describe(job, &lines[..=index], &failure))),
                Err(exit) => Err(exit),
            };
            break;
        }
        if let Some(folder) = &job.settings().keep_temporaries {
            let name = job.settings().relative_path(&self.file.path);
            let target = folder.join(name).with_file_name(TEMPORARY_FOLDER);
            let copy = || shell.private_folder().copy_temporaries(&target);
            if let Err(error) = job.quota().compute(copy).await {
                let message = format!("cannot keep its files in {}: {error}", target.display());
                result = Err(EarlyExit::Error(None, RunError::Failed(message)));
            }
        }
        (result, shell.trace)
    }

    /// Describes the failure of the last of `lines`.
    fn describe(
        &self,
        job: Job,
        lines: &[(RunLine, CommandList)],
        failure: &Failure,
    ) -> FailedLine {
        let reproduction = Reproduction {
            lines: lines.iter().map(|(_, list)| list).collect(),
            input: PastedInput::Nothing,
            test: &self.file,
            context: &job.folder.context,
            environment: job.folder.environment(self.style),
        };
        let commands = reproduction.command();
        let (RunLine { line, text, .. }, _) = &lines[lines.len() - 1];
        let message = format!(
            "{}\n  RUN line at line {line}: {text}\n  to reproduce:{commands}",
            failure.describe()
        );
        let diagnostic = Diagnostic::error(Some(failure.line.unwrap_or(*line)), message);
        let dump = failure.dump().map(|dump| Bytes::copy_from_slice(dump.as_bytes()));
        FailedLine { diagnostic, dump, is_crash: failure.is_crash }
    }
}

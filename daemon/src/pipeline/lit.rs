//! Runs one test as lit would.

use bytes::Bytes;
use futures::future::join_all;
use mirctl_checks::Diagnostic;
use mirctl_runline::{CommandList, Redirect, RunLine, Script, Truth, Word};

use super::Status;
use super::evaluate::Input;
use super::support::Lack;
use super::verdict::{Early, Finding};
use crate::exec::{Failure, Runner, Shell, Style, Subject, pasteable};
use crate::request::LOCAL_RULES_FEATURE;
use crate::toolchain::Kind;

/// Builtins of lit's shell that this one lacks.
const MISSING_BUILTINS: [&str; 4] = ["popd", "pushd", "ulimit", "umask"];

pub struct Prepared {
    pub subject: Subject,
    pub lines: Vec<(RunLine, CommandList)>,
    style: Style,
    expected_to_fail: bool,
    /// No line can leave anything behind for a later one.
    is_parallel: bool,
}

pub async fn run(runner: &Runner<'_>, input: Input<'_>) -> Result<Finding, Early> {
    let test =
        runner.request.engine.compute_on(input.bytes.len(), || prepare(runner, input)).await?;
    let chains: Vec<_> =
        test.lines.chunks(if test.is_parallel { 1 } else { test.lines.len() }).collect();
    let results = join_all(chains.iter().map(|chain| test.run_chain(runner, chain))).await;
    let failure = results.into_iter().find_map(Result::transpose).transpose()?;
    let (status, diagnostic) = match (failure, test.expected_to_fail) {
        (None, false) => (Status::Pass, None),
        (Some(_), true) => (Status::Xfail, None),
        (Some(failure), false) => (Status::Fail, Some(failure)),
        (None, true) => (
            Status::Xpass,
            Some(Diagnostic::error(None, "it passes but is marked XFAIL; remove the mark")),
        ),
    };
    Ok(Finding { status, diagnostics: diagnostic.into_iter().collect(), new_text: None })
}

pub fn prepare(runner: &Runner, input: Input) -> Result<Prepared, Early> {
    let folder = runner.folder;
    let unsupported = |Lack { line, message }| {
        Err(Early::Finding(Status::Unsupported, Diagnostic::warning(line, message)))
    };
    if let Some(lack) = Lack::of_folder(folder) {
        return unsupported(lack);
    }
    if let Some(config) = &folder.unread_rules {
        let advice = format!(
            "if they let it run here, set `{LOCAL_RULES_FEATURE} = true` under [features] in mirctl.toml"
        );
        return Err(Early::skip(
            None,
            format!("{} has rules that only lit can follow; {advice}", config.display()),
        ));
    }
    mirctl_checks::check_readable(input.bytes)?;
    let text = input.bytes.slice_ref(mirctl_checks::without_byte_order_mark(input.bytes));
    let is_on_disk = input.is_on_disk && text.len() == input.bytes.len();
    let script = Script::parse(&text, &folder.features, &folder.substitutions)
        .map_err(|error| Diagnostic::error(Some(error.line), error.message))?;
    if script.run_lines.is_empty() {
        return Err(Early::skip(None, "it has no RUN line; add one".to_owned()));
    }
    let subject = Subject::new(input.path.to_owned(), text, is_on_disk, None);
    if let Some(lack) = Lack::of_script(&script, &subject)? {
        return unsupported(lack);
    }
    let expected_to_fail = match script.expected_to_fail {
        Truth::Known(expected) => expected,
        Truth::Unknown(feature) => return Err(Early::undecided(None, &feature)),
    };
    let lines = script.run_lines.into_iter().map(parse).collect::<Result<Vec<_>, _>>()?;
    let commands = || lines.iter().flat_map(|(_, list)| list.commands());
    let path_matters = commands()
        .flat_map(|command| command.all_words())
        .any(|word| word.mentions_test() && !word.is_test());
    let is_parallel = commands().all(|command| {
        let writes_file = |redirect: &Redirect| matches!(redirect, Redirect::Write { file, .. } if !is_stream(file));
        let names_output = |pair: &[Word]| pair[0].text() == Some("-o") && !is_stream(&pair[1]);
        program(&command.words).is_some_and(|name| matches!(name, "grep" | "sed" | "echo") || Kind::of(name).is_llvm() && name != "split-file")
            && !command.all_words().any(Word::mentions_temporary)
            && !command.redirects.iter().any(writes_file)
            && !command.words.windows(2).any(names_output)
    });
    Ok(Prepared {
        subject,
        lines,
        style: Style::Lit { path_matters },
        expected_to_fail,
        is_parallel,
    })
}

fn parse(run: RunLine) -> Result<(RunLine, CommandList), Early> {
    if let Some(feature) = &run.undecided {
        return Err(Early::undecided(Some(run.line), feature));
    }
    let list = CommandList::parse(&run.text)
        .map_err(|message| Diagnostic::error(Some(run.line), message))?;
    if let Some(name) = list.undefined_substitution() {
        return Err(Early::undefined(run.line, name));
    }
    if let Some(name) = list
        .commands()
        .filter_map(|command| program(&command.words))
        .find(|name| MISSING_BUILTINS.contains(name))
    {
        return Err(Early::skip(
            Some(run.line),
            format!("mirctl's shell has no `{name}`; run this test with lit"),
        ));
    }
    Ok((run, list))
}

fn program(words: &[Word]) -> Option<&str> {
    words.iter().map(Word::text).find(|word| !matches!(word, Some("not" | "--crash")))?
}

fn is_stream(word: &Word) -> bool {
    matches!(word.text(), Some("-" | "/dev/null"))
}

impl Prepared {
    pub fn shell<'a>(&'a self, runner: &'a Runner<'a>) -> Shell<'a> {
        let mut shell = Shell::new(runner, &self.subject, self.style);
        shell.may_crash = self.expected_to_fail;
        shell
    }

    pub async fn run_line(
        shell: &mut Shell<'_>,
        (run, list): &(RunLine, CommandList),
    ) -> Result<(Bytes, Option<Failure>), Early> {
        let outcome = shell.run(run.line, &run.text, list, &Bytes::new()).await;
        outcome
            .map(|outcome| (outcome.stdout, outcome.failure))
            .map_err(|halt| Early::Halt(Some(run.line), halt))
    }

    /// Runs lines in order, in one private folder, up to the first that fails.
    async fn run_chain(
        &self,
        runner: &Runner<'_>,
        chain: &[(RunLine, CommandList)],
    ) -> Result<Option<Diagnostic>, Early> {
        let mut shell = self.shell(runner);
        for (index, line) in chain.iter().enumerate() {
            let (_, Some(failure)) = Prepared::run_line(&mut shell, line).await? else { continue };
            let so_far = chain[..=index]
                .iter()
                .map(|(_, list)| pasteable(list, &self.subject, &runner.folder.toolchain, None));
            let commands: String = so_far.map(|command| format!("\n    {command}")).collect();
            let (at, text) = (line.0.line, &line.0.text);
            let message = format!(
                "{}\n  RUN line at line {at}: {text}\n  to reproduce:{commands}",
                failure.describe()
            );
            return Ok(Some(Diagnostic::error(Some(failure.line.unwrap_or(at)), message)));
        }
        Ok(None)
    }
}

//! `explain`, `show` and `grep`.

use std::io::{BufWriter, Write, stderr, stdout};
use std::path::PathBuf;
use std::slice;

use anyhow::ensure;
use mirctl_proto::{Diagnostic, ExplainRequest, OutputsRequest, RunOutput, encode_path};

use crate::Outcome;
use crate::cli::{ExplainArgs, GrepArgs, OutputQuery, ShowArgs};
use crate::connection::{self, request};
use crate::paths::{self, Namer};
use crate::report::{self, printable};

pub async fn explain(args: &ExplainArgs) -> anyhow::Result<Outcome> {
    let message = ExplainRequest {
        settings: Some(args.tools.settings()?),
        path: encode_path(&paths::absolute(&args.file)?),
    };
    let explanation = connection::call(async |mut client| {
        Ok(client.explain(request(message.clone())).await?.into_inner())
    })
    .await?;
    let mut text = String::new();
    for run in &explanation.runs {
        let verdict = if run.cached { "hit" } else { "miss" };
        text += &format!(
            "{}:{}: {}\n  {verdict}: {}\n",
            args.file.display(),
            run.line,
            run.command,
            run.reasons.join("; ")
        );
    }
    if let Some(author) = &explanation.author {
        text += &format!("{}: its checks come from {author}\n", args.file.display());
    }
    write!(stdout(), "{}", printable(&text))?;
    print_diagnostics(
        &message.path,
        &explanation.diagnostics,
        &Namer::like(slice::from_ref(&args.file)),
    );
    Ok(Outcome::AllWell)
}

pub async fn show(args: &ShowArgs) -> anyhow::Result<Outcome> {
    ensure!(!args.file.is_dir(), "{} is a folder; name one test", args.file.display());
    let (outputs, _) = fetch(slice::from_ref(&args.file), &args.query, None).await?;
    let mut out = stdout().lock();
    for output in &outputs {
        if outputs.len() > 1 {
            writeln!(
                out,
                "==> RUN {} (line {}): {}",
                output.run,
                output.line,
                printable(&output.command)
            )?;
        }
        output.excerpts.iter().try_for_each(|excerpt| out.write_all(&excerpt.text))?;
    }
    if outputs.is_empty() {
        let about = args
            .query
            .function
            .as_ref()
            .map(|name| format!(" for a function `{name}`"))
            .unwrap_or_default();
        _ = writeln!(stderr(), "{}: there is no output{about}", args.file.display());
    }
    Ok(Outcome::findings_if(
        outputs.is_empty() || outputs.iter().any(|output| output.excerpts.is_empty()),
    ))
}

pub async fn grep(args: &GrepArgs) -> anyhow::Result<Outcome> {
    let pattern = if args.word {
        format!(r"(?-u:\b{{start-half}})(?:{})(?-u:\b{{end-half}})", args.pattern)
    } else {
        args.pattern.clone()
    };
    let (mut outputs, namer) =
        fetch(&paths::expand(&args.paths)?, &args.query, Some(pattern)).await?;
    outputs.retain(|output| !output.excerpts.is_empty());
    let mut out = BufWriter::new(stdout().lock());
    for of_test in outputs.chunk_by(|a, b| a.path == b.path) {
        let name = namer.name(&of_test[0].path).to_string_lossy();
        if args.files_with_matches {
            writeln!(out, "{}", printable(&name))?;
            continue;
        }
        for (output, excerpt) in of_test
            .iter()
            .flat_map(|output| output.excerpts.iter().map(move |excerpt| (output, excerpt)))
        {
            let function =
                excerpt.function.as_ref().map(|name| format!(" {name}:")).unwrap_or_default();
            let text = String::from_utf8_lossy(&excerpt.text);
            let line =
                format!("{name}:{}: RUN {}:{function} {}", output.line, output.run, text.trim());
            writeln!(out, "{}", printable(&line))?;
        }
    }
    out.flush()?;
    Ok(Outcome::findings_if(outputs.is_empty()))
}

/// The outputs, in order of test and RUN line. Says why any are missing.
async fn fetch(
    paths: &[PathBuf],
    query: &OutputQuery,
    pattern: Option<String>,
) -> anyhow::Result<(Vec<RunOutput>, Namer)> {
    let namer = Namer::like(paths);
    // In a search of a folder, tests that this build cannot run are no news.
    let only_errors = paths.iter().any(|path| path.is_dir());
    let message = OutputsRequest {
        settings: Some(query.remote.add_to(query.tools.settings()?)?),
        paths: paths::encode(paths)?,
        run: query.run,
        function: query.function.clone(),
        pattern,
    };
    let mut outputs = connection::call(async |mut client| {
        let (mut stream, mut outputs) =
            (client.outputs(request(message.clone())).await?.into_inner(), Vec::new());
        while let Some(output) = stream.message().await? {
            report::warn(&output.warnings);
            outputs.extend(output.warnings.is_empty().then_some(output));
        }
        Ok(outputs)
    })
    .await?;
    outputs.sort_by(|a, b| (&a.path, a.run).cmp(&(&b.path, b.run)));
    for output in &mut outputs {
        output.diagnostics.retain(|diagnostic| diagnostic.is_error || !only_errors);
        print_diagnostics(&output.path, &output.diagnostics, &namer);
    }
    Ok((outputs, namer))
}

fn print_diagnostics(path: &[u8], diagnostics: &[Diagnostic], namer: &Namer) {
    for diagnostic in diagnostics {
        _ = writeln!(stderr(), "{}", printable(&report::located(path, diagnostic, "", namer)));
    }
}

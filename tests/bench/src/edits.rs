//! One function added to one test, through each interface.

use std::io::BufReader;
use std::process::{Child, ChildStdout, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use lsp_server::{Message, Notification, Request};
use serde_json::{Value, json};

use crate::bench::{Bench, time};
use crate::table::{median, note, row, seconds};
use crate::tests::{LlvmTest, is_back_end};

pub fn takes_a_function(test: &LlvmTest) -> bool {
    is_back_end(test) && test.is_by("llc_") && test.path.extension().is_some_and(|end| end == "ll")
}

/// The test with a function that no cache has seen.
pub fn with_new_function(bench: &Bench, test: &LlvmTest) -> Result<String> {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let name = format!("added_{}_{}", std::process::id(), NEXT.fetch_add(1, Relaxed));
    let text = String::from_utf8(bench.original(test)?)?;
    let end = text.find(";; NOTE: These prefixes are unused").unwrap_or(text.len());
    Ok(format!("{}\ndefine void @{name}() {{\n  ret void\n}}\n{}", &text[..end], &text[end..]))
}

pub fn added_function(bench: &Bench) -> Result<()> {
    let tests = bench.sample(40, takes_a_function);
    bench.time_mirctl(&["check"], &tests)?;
    let mut editor = Editor::start(bench)?;
    let (mut typed, mut filtered, mut formatted, mut floors) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for test in tests.iter().flat_map(|test| (0..bench.arguments.pairs).map(move |_| *test)) {
        let text = with_new_function(bench, test)?;
        bench.write(test, text.as_bytes())?;
        let peer = time(bench.script("update_llc_test_checks.py").arg(&test.path))?;
        let expected = bench.read(test)?;
        bench.write(test, text.as_bytes())?;
        let answer = bench.time_mirctl(&["update"], &[test])?;
        if answer.rows[0]["status"] == "updated" {
            ensure!(
                bench.read(test)? == expected,
                "{}: mirctl and the script disagree",
                test.path.display()
            );
            typed.push((peer, answer.seconds));
            floors.push(answer.tool_seconds);

            bench.write(test, with_new_function(bench, test)?.as_bytes())?;
            let input = std::fs::File::open(bench.tree.join(&test.path))?;
            filtered.push((
                peer,
                time(bench.mirctl(&["update", "--stdin-path"]).arg(&test.path).stdin(input))?,
            ));
            let (uri, text) = (
                format!("file://{}", bench.tree.join(&test.path).display()),
                with_new_function(bench, test)?,
            );
            formatted.push((peer, seconds(|| editor.format(&uri, &text))?));
        }
        bench.restore(&[test])?;
    }
    row(&format!("a function added, median of {} files: update", tests.len()), &typed);
    note(&format!("the tools used {:.4} s of CPU", median(floors)));
    row("  update --stdin-path", &filtered);
    row("  formatting in an editor, with no compile ahead", &formatted);
    drop(editor.server.stdin.take());
    editor.server.wait()?;
    Ok(())
}

struct Editor {
    server: Child,
    replies: BufReader<ChildStdout>,
}

impl Editor {
    fn start(bench: &Bench) -> Result<Editor> {
        let mut server =
            bench.mirctl(&["lsp"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let replies = BufReader::new(server.stdout.take().context("no output")?);
        let mut editor = Editor { server, replies };
        editor.time_mirctl("initialize", json!({ "capabilities": {} }))?;
        editor.send(Notification::new("initialized".to_owned(), json!({})))?;
        Ok(editor)
    }

    fn send(&mut self, message: impl Into<Message>) -> Result<()> {
        Ok(message.into().write(self.server.stdin.as_mut().context("no input")?)?)
    }

    fn time_mirctl(&mut self, method: &str, params: Value) -> Result<()> {
        self.send(Request::new(0.into(), method.to_owned(), params))?;
        while !matches!(
            Message::read(&mut self.replies)?.context("the server ended")?,
            Message::Response(_)
        ) {}
        Ok(())
    }

    fn format(&mut self, uri: &str, text: &str) -> Result<()> {
        let document = json!({ "textDocument": { "uri": uri, "version": 1 } });
        let mut change = document.clone();
        change["contentChanges"] = json!([{ "text": text }]);
        self.send(Notification::new("textDocument/didChange".to_owned(), change))?;
        self.time_mirctl("textDocument/formatting", document.clone())?;
        self.send(Notification::new("textDocument/didClose".to_owned(), document))
    }
}

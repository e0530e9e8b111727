//! What the editor server offers: edits, code actions and diagnostics.

use std::rc::Rc;
use std::time::Duration;

use lsp_types as lsp;
use lsp_types::{DiagnosticSeverity, Position, Range, TextEdit};
use mirctl_proto::{BufferReply, BufferRequest, FileStatus};
use serde_json::{Value, json};

use super::{Buffer, Server};
use crate::connection;

const MOST_STALE_MARKS: usize = 100;

impl Server {
    /// Has the daemon regenerate the buffer, or run it if it is hand-written and that is asked for.
    pub async fn process(
        &self,
        buffer: &Buffer,
        test_hand_written: bool,
    ) -> anyhow::Result<BufferReply> {
        let Some(path) =
            buffer.path().filter(|_| buffer.is_generated() || buffer.text.contains("RUN:"))
        else {
            return Ok(BufferReply::default());
        };
        let (settings, text) = (Some(self.settings.clone()), buffer.text.clone().into_bytes());
        connection::process_buffer(BufferRequest { settings, path, text, test_hand_written }).await
    }

    /// The new text of a stale buffer. If it cannot be made, the buffer's diagnostics say why.
    async fn regenerate(&self, buffer: &Buffer) -> Option<Vec<u8>> {
        let reply = self.process(buffer, false).await.ok()?;
        (reply.report?.status() == FileStatus::Stale).then_some(reply.text)
    }

    pub async fn edits(&self, buffer: &Buffer) -> Vec<TextEdit> {
        self.regenerate(buffer).await.map(|text| buffer.edits_to(&text)).unwrap_or_default()
    }

    /// The code actions at `line`, which counts from 1.
    pub async fn actions(&self, buffer: &Buffer, line: usize) -> Vec<Value> {
        let Some(new) = self.regenerate(buffer).await else { return Vec::new() };
        let of_function = mirctl_checks::review::only_function(buffer.text.as_bytes(), &new, line)
            .map(|(name, text)| (format!("Regenerate the checks of {name}"), text));
        let choices =
            [("Regenerate the checks of this file".to_owned(), new)].into_iter().chain(of_function);
        let action = |(title, text): (String, Vec<u8>)| {
            let edits = Some(buffer.edits_to(&text)).filter(|edits| !edits.is_empty())?;
            let (kind, edit) = (lsp::CodeActionKind::QUICKFIX, self.workspace_edit(buffer, edits));
            Some(json!({ "title": title, "kind": kind, "edit": edit }))
        };
        choices.filter_map(action).collect()
    }

    /// A `WorkspaceEdit`. It names the buffer's version if the editor supports that, so that the
    /// editor can reject it after a keystroke that the server has yet to see.
    pub fn workspace_edit(&self, buffer: &Buffer, edits: Vec<TextEdit>) -> Value {
        if !self.client.document_changes {
            return json!({ "changes": { &buffer.uri: edits } });
        }
        let document = json!({ "uri": buffer.uri, "version": buffer.version });
        json!({ "documentChanges": [{ "textDocument": document, "edits": edits }] })
    }

    /// Publishes the buffer's diagnostics after `pause`. A later save finds these runs in the
    /// cache.
    pub async fn diagnose(self: Rc<Self>, buffer: Rc<Buffer>, pause: Duration) {
        tokio::time::sleep(pause).await;
        let diagnostics = match self.process(&buffer, true).await {
            Ok(reply) => diagnostics(&buffer, reply),
            Err(error) => vec![mark(0, DiagnosticSeverity::ERROR, connection::describe(&error))],
        };
        self.publish(&buffer, diagnostics);
    }
}

fn diagnostics(buffer: &Buffer, reply: BufferReply) -> Vec<lsp::Diagnostic> {
    let report = reply.report.unwrap_or_default();
    let edits = if report.status() == FileStatus::Stale {
        buffer.edits_to(&reply.text)
    } else {
        Vec::new()
    };
    let stale = edits.iter().take(MOST_STALE_MARKS).map(|edit| {
        mark(
            edit.range.start.line,
            DiagnosticSeverity::WARNING,
            "these checks are stale; regenerate them".to_owned(),
        )
    });
    let findings = report.diagnostics.into_iter().map(|found| {
        let severity =
            if found.is_error { DiagnosticSeverity::ERROR } else { DiagnosticSeverity::WARNING };
        mark(found.line.unwrap_or(1).saturating_sub(1), severity, found.message)
    });
    findings.chain(stale).collect()
}

fn mark(line: u32, severity: DiagnosticSeverity, message: String) -> lsp::Diagnostic {
    let range = Range::new(Position::new(line, 0), Position::new(line + 1, 0));
    lsp::Diagnostic {
        range,
        severity: Some(severity),
        source: Some("mirctl".to_owned()),
        message,
        ..Default::default()
    }
}

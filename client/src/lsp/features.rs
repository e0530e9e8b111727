//! What the editor server offers: edits, code actions and diagnostics.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use lsp_types as lsp;
use lsp_types::{DiagnosticSeverity, Position, Range, TextEdit};
use mirctl_proto::{BufferReply, BufferRequest, FileStatus};
use tokio::sync::oneshot;

use super::{Buffer, Server};
use crate::connection;

/// Leaves room, within the promised 400 ms, to send the edits.
const LONGEST_SAVE: Duration = Duration::from_millis(340);
const MOST_STALE_MARKS: usize = 100;

impl Server {
    async fn ask(&self, buffer: &Buffer, test_hand_written: bool) -> anyhow::Result<BufferReply> {
        let Some(path) =
            buffer.path().filter(|_| buffer.is_generated() || buffer.text.contains("RUN:"))
        else {
            return Ok(BufferReply::default());
        };
        let (settings, text) = (Some(self.settings.clone()), buffer.text.clone().into_bytes());
        connection::process_buffer(BufferRequest { settings, path, text, test_hand_written }).await
    }

    /// The new text of a stale buffer. Why there is none shows as a diagnostic.
    async fn regenerate(&self, buffer: &Buffer) -> Option<Vec<u8>> {
        let reply = self.ask(buffer, false).await.ok()?;
        (reply.report?.status() == FileStatus::Stale).then_some(reply.text)
    }

    pub async fn edits(&self, buffer: &Buffer) -> Vec<TextEdit> {
        self.regenerate(buffer).await.map(|text| buffer.edits_to(&text)).unwrap_or_default()
    }

    /// Gives the edits if they are ready in time. Otherwise they follow, unless the buffer changes first.
    pub async fn before_save(self: &Rc<Self>, buffer: Rc<Buffer>) -> Vec<TextEdit> {
        if !buffer.is_generated() {
            return Vec::new();
        }
        let (in_time, ready) = oneshot::channel();
        let (server, saved) = (self.clone(), buffer.clone());
        let work = async move {
            match in_time.send(server.edits(&saved).await) {
                Err(late) if !late.is_empty() => server.apply(server.workspace_edit(&saved, late)),
                _ => {}
            }
        };
        self.attach(&buffer, tokio::task::spawn_local(work));
        let edits = tokio::time::timeout(LONGEST_SAVE, ready).await.ok().and_then(Result::ok);
        edits.filter(|_| self.is_current(&buffer)).unwrap_or_default()
    }

    /// `line` counts from 1.
    pub async fn actions(&self, buffer: &Buffer, line: usize) -> Vec<lsp::CodeAction> {
        let Some(new) = self.regenerate(buffer).await else { return Vec::new() };
        let of_function = mirctl_checks::review::only_function(buffer.text.as_bytes(), &new, line)
            .map(|(name, text)| (format!("Regenerate the checks of {name}"), text));
        let choices =
            [("Regenerate the checks of this file".to_owned(), new)].into_iter().chain(of_function);
        let action = |(title, text): (String, Vec<u8>)| {
            let edits = Some(buffer.edits_to(&text)).filter(|edits| !edits.is_empty())?;
            let edit = Some(self.workspace_edit(buffer, edits));
            Some(lsp::CodeAction {
                title,
                kind: Some(lsp::CodeActionKind::QUICKFIX),
                edit,
                ..Default::default()
            })
        };
        choices.filter_map(action).collect()
    }

    /// Names the version where the editor can check it, so that a keystroke on its way is safe too.
    fn workspace_edit(&self, buffer: &Buffer, edits: Vec<TextEdit>) -> lsp::WorkspaceEdit {
        let support =
            self.client.workspace.as_ref().and_then(|workspace| workspace.workspace_edit.as_ref());
        if support.is_some_and(|support| support.document_changes == Some(false)) {
            return lsp::WorkspaceEdit::new(HashMap::from_iter([(buffer.uri.clone(), edits)]));
        }
        let text_document =
            lsp::OptionalVersionedTextDocumentIdentifier::new(buffer.uri.clone(), buffer.version);
        let edit = lsp::TextDocumentEdit {
            text_document,
            edits: edits.into_iter().map(lsp::OneOf::Left).collect(),
        };
        lsp::WorkspaceEdit {
            document_changes: Some(lsp::DocumentChanges::Edits(vec![edit])),
            ..Default::default()
        }
    }

    /// Also compiles ahead, so that a save finds its runs in the cache.
    pub async fn diagnose(self: Rc<Self>, buffer: Rc<Buffer>, pause: Duration) {
        tokio::time::sleep(pause).await;
        let diagnostics = match self.ask(&buffer, true).await {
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

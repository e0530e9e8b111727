//! Regenerates a buffer that is being saved. A save waits only briefly, so edits can come too late
//! for it: they are then applied afterwards, and the user is told either way.

use std::rc::Rc;
use std::time::Duration;

use lsp_server::Notification;
use lsp_types::notification::{Notification as _, ShowMessage};
use lsp_types::request::{ApplyWorkspaceEdit, Request as _};
use lsp_types::{MessageType, ShowMessageParams, TextEdit};
use mirctl_proto::{FileStatus, decode_path};
use serde_json::json;
use tokio::sync::oneshot;

use super::{Buffer, Server};

/// How long a save is held. It leaves time to send the edits within the documented 400 ms.
const LONGEST_SAVE: Duration = Duration::from_millis(340);

/// How a save ended whose checks were not ready in time.
#[derive(Clone, Copy)]
enum LateOutcome {
    /// The buffer changed or was closed first.
    Abandoned,
    Failed,
    NotApplied,
    Applied,
}

/// Tells the user of `outcome` when it is dropped, which also happens if its task is aborted.
struct LateNotice {
    server: Rc<Server>,
    buffer: Rc<Buffer>,
    outcome: Option<LateOutcome>,
}

impl Drop for LateNotice {
    fn drop(&mut self) {
        let Some(outcome) = self.outcome.filter(|_| !self.server.is_shut_down.get()) else {
            return;
        };
        let (typ, words) = match outcome {
            LateOutcome::Abandoned => {
                (MessageType::WARNING, "before its checks were regenerated; save it again")
            }
            LateOutcome::Failed => {
                (MessageType::WARNING, "with its old checks; its diagnostics say why")
            }
            LateOutcome::NotApplied => {
                (MessageType::WARNING, "with stale checks; they are ready now, so save it again")
            }
            LateOutcome::Applied => {
                (MessageType::INFO, "before its checks were ready; save again to keep the new ones")
            }
        };
        let path = self.buffer.path().unwrap_or_default();
        let name = decode_path(&path).file_name().unwrap_or_default().display();
        let params = ShowMessageParams { typ, message: format!("{name} was saved {words}") };
        self.server.send(Notification::new(ShowMessage::METHOD.to_owned(), params));
    }
}

impl Server {
    /// The answer to `willSaveWaitUntil`: the edits, if they are ready in time.
    pub async fn before_save(self: &Rc<Self>, buffer: Rc<Buffer>) -> Vec<TextEdit> {
        let edits = tokio::time::timeout(LONGEST_SAVE, self.start_save(buffer.clone())).await;
        self.if_current(&buffer, |_| edits.ok()?.ok()).flatten().unwrap_or_default()
    }

    /// Starts to regenerate a generated test. If nobody waits for the edits any more when they are
    /// ready, the editor is asked to apply them.
    pub fn start_save(self: &Rc<Self>, buffer: Rc<Buffer>) -> oneshot::Receiver<Vec<TextEdit>> {
        let (in_time, receiver) = oneshot::channel();
        if buffer.is_generated() {
            let outcome = Some(LateOutcome::Abandoned);
            let notice = LateNotice { server: self.clone(), buffer: buffer.clone(), outcome };
            self.attach(&buffer, self.clone().finish_save(notice, in_time));
        }
        receiver
    }

    async fn finish_save(
        self: Rc<Self>,
        mut notice: LateNotice,
        in_time: oneshot::Sender<Vec<TextEdit>>,
    ) {
        let buffer = notice.buffer.clone();
        let reply = self.process(&buffer, false).await.ok();
        let status = reply.as_ref().and_then(|reply| Some(reply.report.as_ref()?.status()));
        let new_text = reply.filter(|_| status == Some(FileStatus::Stale)).map(|reply| reply.text);
        let edits = new_text.map(|text| buffer.edits_to(&text)).unwrap_or_default();
        notice.outcome = match in_time.send(edits) {
            Ok(()) => None,
            Err(edits) if edits.is_empty() => {
                let is_current = matches!(status, Some(FileStatus::Unchanged | FileStatus::Stale));
                (!is_current).then_some(LateOutcome::Failed)
            }
            Err(_) if !self.client.apply_edit => Some(LateOutcome::NotApplied),
            Err(edits) => {
                // Applying the edits changes the buffer, which ends the task that is attached to
                // it.
                notice.outcome = Some(LateOutcome::NotApplied);
                tokio::task::spawn_local(self.apply_late(notice, edits));
                return;
            }
        };
    }

    async fn apply_late(self: Rc<Self>, mut notice: LateNotice, edits: Vec<TextEdit>) {
        let edit = self.if_current(&notice.buffer, |_| self.workspace_edit(&notice.buffer, edits));
        let Some(edit) = edit else { return };
        let params = json!({ "label": "Regenerate checks", "edit": edit });
        let result = self.ask_editor(ApplyWorkspaceEdit::METHOD, params).await;
        if result.is_some_and(|result| result["applied"] == true) {
            notice.outcome = Some(LateOutcome::Applied);
        }
    }
}

//! `mirctl lsp`: keeps an editor's buffers, and asks the daemon about them.

mod buffer;
mod features;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use buffer::Buffer;
use lsp_server::{Connection, ErrorCode, Message, Notification, Request, RequestId, Response};
use lsp_types as lsp;
use lsp_types::notification::{self, Notification as _};
use lsp_types::request::{self, Request as _};
use mirctl_proto::Settings;
use serde_json::{Value, from_value, json};
use tokio::task::{LocalSet, spawn_local};
use tokio_util::task::AbortOnDropHandle;

use crate::Outcome;

/// How long typing must pause before the buffer is compiled ahead.
const PAUSE: Duration = Duration::from_millis(200);

struct Server {
    connection: Connection,
    settings: Settings,
    client: lsp::ClientCapabilities,
    documents: RefCell<HashMap<String, Document>>,
    /// Requests that have yet to be answered.
    pending: RefCell<HashMap<RequestId, AbortOnDropHandle<()>>>,
    last_request: Cell<i32>,
}

struct Document {
    buffer: Rc<Buffer>,
    /// Work on this version. Dropping it kills its tool runs.
    tasks: Vec<AbortOnDropHandle<()>>,
}

pub async fn serve(settings: Settings) -> anyhow::Result<Outcome> {
    let (connection, threads) = Connection::stdio();
    let capabilities = json!({
        "textDocumentSync": { "openClose": true, "change": 1, "willSaveWaitUntil": true, "save": true },
        "documentFormattingProvider": true,
        "codeActionProvider": true,
    });
    let client =
        from_value(connection.initialize(capabilities)?["capabilities"].take()).unwrap_or_default();
    let (forward, mut messages) = tokio::sync::mpsc::unbounded_channel();
    let incoming = connection.receiver.clone();
    std::thread::spawn(move || {
        incoming.iter().try_for_each(|message| forward.send(message)).is_ok()
    });

    let server = Rc::new(Server {
        connection,
        settings,
        client,
        documents: RefCell::default(),
        pending: RefCell::default(),
        last_request: Cell::new(0),
    });
    let work = async move {
        // The connection's reader ends after `exit`.
        while let Some(message) = messages.recv().await {
            match message {
                Message::Request(request) => server.accept(request),
                Message::Notification(notification) => _ = server.note(notification),
                Message::Response(_) => {}
            }
        }
    };
    LocalSet::new().run_until(work).await;
    threads.join()?;
    Ok(Outcome::AllWell)
}

impl Server {
    fn send(&self, message: impl Into<Message>) {
        _ = self.connection.sender.send(message.into());
    }

    fn note(
        self: &Rc<Self>,
        Notification { method, params }: Notification,
    ) -> serde_json::Result<()> {
        match method.as_str() {
            notification::DidOpenTextDocument::METHOD => {
                let opened = from_value::<lsp::DidOpenTextDocumentParams>(params)?.text_document;
                self.set(
                    Buffer { uri: opened.uri, version: opened.version, text: opened.text },
                    Duration::ZERO,
                );
            }
            notification::DidChangeTextDocument::METHOD => {
                let lsp::DidChangeTextDocumentParams {
                    text_document: changed,
                    mut content_changes,
                } = from_value(params)?;
                if let Some(whole) = content_changes.pop() {
                    self.set(
                        Buffer { uri: changed.uri, version: changed.version, text: whole.text },
                        PAUSE,
                    );
                }
            }
            // The compiler may have been rebuilt since the last look.
            notification::DidSaveTextDocument::METHOD => {
                if let Some(buffer) = self.buffer(&params) {
                    self.attach(
                        &buffer,
                        spawn_local(self.clone().diagnose(buffer.clone(), Duration::ZERO)),
                    );
                }
            }
            notification::DidCloseTextDocument::METHOD => {
                if let Some(buffer) = self.buffer(&params) {
                    self.documents.borrow_mut().remove(buffer.uri.as_str());
                    self.publish(&buffer, Vec::new());
                }
            }
            notification::Cancel::METHOD => {
                let id: RequestId = from_value(params["id"].clone())?;
                if self.pending.borrow_mut().remove(&id).is_some() {
                    self.send(Response::new_err(
                        id,
                        ErrorCode::RequestCanceled as i32,
                        "cancelled".to_owned(),
                    ));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn accept(self: &Rc<Self>, request: Request) {
        let (server, id) = (self.clone(), request.id.clone());
        // Taken now, since a change may arrive before the task first runs.
        let buffer = self.buffer(&request.params);
        let task = spawn_local(async move {
            let response = match server.answer(&request, buffer).await {
                Ok(result) => Response::new_ok(request.id.clone(), result),
                Err((code, message)) => Response::new_err(request.id.clone(), code as i32, message),
            };
            server.send(response);
            server.pending.borrow_mut().remove(&request.id);
        });
        self.pending.borrow_mut().insert(id, AbortOnDropHandle::new(task));
    }

    async fn answer(
        self: &Rc<Self>,
        request: &Request,
        buffer: Option<Rc<Buffer>>,
    ) -> Result<Value, (ErrorCode, String)> {
        let (result, buffer) = match (request.method.as_str(), buffer) {
            (request::WillSaveWaitUntil::METHOD, Some(buffer)) => {
                return Ok(json!(self.before_save(buffer).await));
            }
            (request::Formatting::METHOD, Some(buffer)) => {
                (json!(self.edits(&buffer).await), buffer)
            }
            (request::CodeActionRequest::METHOD, Some(buffer)) => {
                let line = request.params["range"]["start"]["line"].as_u64().unwrap_or_default();
                (json!(self.actions(&buffer, line as usize + 1).await), buffer)
            }
            (
                request::Shutdown::METHOD
                | request::WillSaveWaitUntil::METHOD
                | request::Formatting::METHOD
                | request::CodeActionRequest::METHOD,
                _,
            ) => return Ok(Value::Null),
            (method, _) => {
                return Err((ErrorCode::MethodNotFound, format!("mirctl does not offer {method}")));
            }
        };
        self.is_current(&buffer)
            .then_some(result)
            .ok_or((ErrorCode::ContentModified, "the buffer has changed".to_owned()))
    }

    fn buffer(&self, params: &Value) -> Option<Rc<Buffer>> {
        Some(self.documents.borrow().get(params["textDocument"]["uri"].as_str()?)?.buffer.clone())
    }

    fn is_current(&self, buffer: &Rc<Buffer>) -> bool {
        self.documents
            .borrow()
            .get(buffer.uri.as_str())
            .is_some_and(|document| Rc::ptr_eq(&document.buffer, buffer))
    }

    fn set(self: &Rc<Self>, buffer: Buffer, pause: Duration) {
        let buffer = Rc::new(buffer);
        let tasks =
            vec![AbortOnDropHandle::new(spawn_local(self.clone().diagnose(buffer.clone(), pause)))];
        self.documents
            .borrow_mut()
            .insert(buffer.uri.as_str().to_owned(), Document { buffer, tasks });
    }

    /// Lets a task live only as long as this version of the buffer.
    fn attach(&self, buffer: &Rc<Buffer>, task: tokio::task::JoinHandle<()>) {
        let task = AbortOnDropHandle::new(task);
        if self.is_current(buffer)
            && let Some(document) = self.documents.borrow_mut().get_mut(buffer.uri.as_str())
        {
            document.tasks.retain(|task| !task.is_finished());
            document.tasks.push(task);
        }
    }

    fn publish(&self, buffer: &Buffer, diagnostics: Vec<lsp::Diagnostic>) {
        let params = lsp::PublishDiagnosticsParams::new(
            buffer.uri.clone(),
            diagnostics,
            Some(buffer.version),
        );
        self.send(Notification::new(notification::PublishDiagnostics::METHOD.to_owned(), params));
    }

    fn apply(&self, edit: lsp::WorkspaceEdit) {
        self.last_request.update(|last| last + 1);
        let params =
            lsp::ApplyWorkspaceEditParams { label: Some("Regenerate checks".to_owned()), edit };
        self.send(Request::new(
            self.last_request.get().into(),
            request::ApplyWorkspaceEdit::METHOD.to_owned(),
            params,
        ));
    }
}

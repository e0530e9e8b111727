//! `mirctl lsp`: keeps an editor's buffers, and asks the daemon about them.
//!
//! Messages that hold a URI are read and written as plain JSON. Editors leave characters such as
//! `[` unescaped, which `lsp_types::Uri` rejects, and they expect their own spelling back.

mod buffer;
mod features;
mod save;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io::{Write, stderr};
use std::rc::Rc;
use std::time::Duration;

use buffer::Buffer;
use lsp_server::{Connection, ErrorCode, Message, Notification, Request, RequestId, Response};
use lsp_types as lsp;
use lsp_types::notification::{self, Notification as _};
use lsp_types::request::{self, Request as _};
use mirctl_proto::Settings;
use serde_json::{Value, from_value, json};
use tokio::sync::oneshot;
use tokio::task::{LocalSet, spawn_local};
use tokio_util::task::AbortOnDropHandle;

use crate::Outcome;

/// How long typing must pause before the buffer is compiled.
const TYPING_PAUSE: Duration = Duration::from_millis(200);

struct Server {
    connection: Connection,
    settings: Settings,
    client: ClientCapabilities,
    /// The open documents, by URI.
    documents: RefCell<HashMap<String, Document>>,
    /// The editor's requests that have yet to be answered.
    incoming: RefCell<HashMap<RequestId, IncomingRequest>>,
    /// Where the editor's answer to each of our requests goes.
    outgoing: RefCell<HashMap<RequestId, oneshot::Sender<Response>>>,
    last_request: Cell<i32>,
    is_shut_down: Cell<bool>,
}

/// What the editor has declared that it supports.
struct ClientCapabilities {
    apply_edit: bool,
    document_changes: bool,
}

struct Document {
    buffer: Rc<Buffer>,
    /// Work on this version. Dropping it kills its tool runs.
    tasks: Vec<AbortOnDropHandle<()>>,
    /// A request to format this version that got no edits, since it is unfinished or was cancelled.
    unanswered_formatting: Option<RequestId>,
}

struct IncomingRequest {
    /// The document whose change or closing cancels the request.
    uri: Option<String>,
    _task: AbortOnDropHandle<()>,
}

/// Serves until `exit` or the end of input. As the protocol asks, that is a failure without
/// `shutdown`.
pub async fn serve(settings: Settings) -> anyhow::Result<Outcome> {
    let (connection, threads) = Connection::stdio();
    let capabilities = json!({
        "textDocumentSync": { "openClose": true, "change": 1, "willSaveWaitUntil": true, "save": true },
        "documentFormattingProvider": true,
        "codeActionProvider": true,
    });
    let parameters = match connection.initialize(capabilities) {
        Ok(parameters) => parameters,
        Err(error) => {
            let reason = error.to_string();
            _ = writeln!(stderr(), "mirctl: {}", crate::report::printable(&reason));
            return Ok(Outcome::findings_if(true));
        }
    };
    let workspace = &parameters["capabilities"]["workspace"];
    let client = ClientCapabilities {
        apply_edit: workspace["applyEdit"] == true,
        document_changes: workspace["workspaceEdit"]["documentChanges"] == true,
    };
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
        incoming: RefCell::default(),
        outgoing: RefCell::default(),
        last_request: Cell::new(0),
        is_shut_down: Cell::new(false),
    });
    let work = async move {
        // The connection's reader ends after `exit`.
        while let Some(message) = messages.recv().await {
            match message {
                Message::Request(request) => server.on_request(request),
                Message::Notification(_) if server.is_shut_down.get() => {}
                Message::Notification(notification) => _ = server.on_notification(notification),
                Message::Response(response) => {
                    let waiting = server.outgoing.borrow_mut().remove(&response.id);
                    _ = waiting.map(|waiting| waiting.send(response));
                }
            }
        }
        server.is_shut_down.replace(true)
    };
    let was_shut_down = LocalSet::new().run_until(work).await;
    threads.join()?;
    Ok(Outcome::findings_if(!was_shut_down))
}

impl Server {
    fn send(&self, message: impl Into<Message>) {
        _ = self.connection.sender.send(message.into());
    }

    /// `None` if the notification is malformed, or is about a document that is not open.
    fn on_notification(
        self: &Rc<Self>,
        Notification { method, params }: Notification,
    ) -> Option<()> {
        let document = &params["textDocument"];
        match method.as_str() {
            notification::DidOpenTextDocument::METHOD => {
                self.set_buffer(Buffer::new(document, &document["text"])?, Duration::ZERO);
            }
            notification::DidChangeTextDocument::METHOD => {
                let whole = params["contentChanges"].as_array()?.last()?;
                self.set_buffer(Buffer::new(document, &whole["text"])?, TYPING_PAUSE);
            }
            notification::DidSaveTextDocument::METHOD => {
                let buffer = self.buffer(&params)?;
                // The compiler may have been rebuilt since the buffer last changed.
                self.attach(&buffer, self.clone().diagnose(buffer.clone(), Duration::ZERO));
                // An editor that formats before it saves has stopped waiting for the edits.
                let formatting = self.set_unanswered_formatting(&buffer, None)?;
                self.cancel(formatting, ErrorCode::RequestCanceled, "the buffer has been saved");
                self.start_save(buffer);
            }
            notification::DidCloseTextDocument::METHOD => {
                let buffer = self.buffer(&params)?;
                self.remove_document(&buffer.uri);
                self.publish(&buffer, Vec::new());
            }
            notification::Cancel::METHOD => {
                let id = from_value(params["id"].clone()).ok()?;
                self.cancel(id, ErrorCode::RequestCanceled, "cancelled");
            }
            _ => {}
        }
        Some(())
    }

    fn on_request(self: &Rc<Self>, request: Request) {
        let (server, id) = (self.clone(), request.id.clone());
        if self.is_shut_down.get() {
            let message = "the server has been shut down".to_owned();
            return self.send(Response::new_err(id, ErrorCode::InvalidRequest as i32, message));
        }
        // Taken now, since a change may arrive before the task first runs.
        let buffer = self.buffer(&request.params);
        let mut uri = buffer.as_ref().map(|buffer| buffer.uri.clone());
        match (request.method.as_str(), &buffer) {
            (request::Shutdown::METHOD, _) => {
                self.is_shut_down.set(true);
                let open: Vec<String> = self.documents.borrow().keys().cloned().collect();
                open.iter().for_each(|uri| self.remove_document(uri));
                return self.send(Response::new_ok(id, Value::Null));
            }
            (request::Formatting::METHOD, Some(buffer)) => {
                self.set_unanswered_formatting(buffer, Some(id.clone()));
            }
            // It ends by itself, and an error would make some editors abandon the save.
            (request::WillSaveWaitUntil::METHOD, _) => uri = None,
            _ => {}
        }
        let task = spawn_local(async move {
            server.send(server.answer(&request, buffer).await);
            server.incoming.borrow_mut().remove(&request.id);
        });
        let request = IncomingRequest { uri, _task: AbortOnDropHandle::new(task) };
        self.incoming.borrow_mut().insert(id, request);
    }

    async fn answer(self: &Rc<Self>, request: &Request, buffer: Option<Rc<Buffer>>) -> Response {
        let result = match (request.method.as_str(), buffer) {
            (request::WillSaveWaitUntil::METHOD, Some(buffer)) => {
                json!(self.before_save(buffer).await)
            }
            (request::Formatting::METHOD, Some(buffer)) => {
                let edits = self.edits(&buffer).await;
                self.set_unanswered_formatting(&buffer, None);
                json!(edits)
            }
            (request::CodeActionRequest::METHOD, Some(buffer)) => {
                let line = request.params["range"]["start"]["line"].as_u64().unwrap_or_default();
                json!(self.actions(&buffer, line as usize + 1).await)
            }
            (
                request::WillSaveWaitUntil::METHOD
                | request::Formatting::METHOD
                | request::CodeActionRequest::METHOD,
                None,
            ) => Value::Null,
            (method, _) => {
                let (code, message) =
                    (ErrorCode::MethodNotFound, format!("mirctl does not offer {method}"));
                return Response::new_err(request.id.clone(), code as i32, message);
            }
        };
        Response::new_ok(request.id.clone(), result)
    }

    /// Answers a request with an error and kills its tool runs, unless it has been answered.
    fn cancel(&self, id: RequestId, code: ErrorCode, reason: &str) {
        if self.incoming.borrow_mut().remove(&id).is_some() {
            self.send(Response::new_err(id, code as i32, reason.to_owned()));
        }
    }

    fn buffer(&self, params: &Value) -> Option<Rc<Buffer>> {
        Some(self.documents.borrow().get(params["textDocument"]["uri"].as_str()?)?.buffer.clone())
    }

    /// Calls `change` on the buffer's document, if the buffer is still its current version.
    fn if_current<T>(
        &self,
        buffer: &Rc<Buffer>,
        change: impl FnOnce(&mut Document) -> T,
    ) -> Option<T> {
        let mut documents = self.documents.borrow_mut();
        let document = documents.get_mut(&buffer.uri)?;
        Rc::ptr_eq(&document.buffer, buffer).then(|| change(document))
    }

    /// Returns the request that was recorded before.
    fn set_unanswered_formatting(
        &self,
        buffer: &Rc<Buffer>,
        id: Option<RequestId>,
    ) -> Option<RequestId> {
        self.if_current(buffer, |document| {
            std::mem::replace(&mut document.unanswered_formatting, id)
        })?
    }

    /// Makes `buffer` the current version of its document, and diagnoses it after `pause`.
    fn set_buffer(self: &Rc<Self>, buffer: Buffer, pause: Duration) {
        let buffer = Rc::new(buffer);
        self.remove_document(&buffer.uri);
        let document =
            Document { buffer: buffer.clone(), tasks: Vec::new(), unanswered_formatting: None };
        self.documents.borrow_mut().insert(buffer.uri.clone(), document);
        self.attach(&buffer, self.clone().diagnose(buffer.clone(), pause));
    }

    /// Forgets a document, and ends all work on it.
    fn remove_document(&self, uri: &str) {
        self.documents.borrow_mut().remove(uri);
        let outdated: Vec<RequestId> = (self.incoming.borrow().iter())
            .filter(|(_, request)| request.uri.as_deref() == Some(uri))
            .map(|(id, _)| id.clone())
            .collect();
        for id in outdated {
            self.cancel(id, ErrorCode::ContentModified, "the buffer has changed");
        }
    }

    /// Runs `work` for only as long as this version of the buffer is current.
    fn attach(&self, buffer: &Rc<Buffer>, work: impl Future<Output = ()> + 'static) {
        let task = AbortOnDropHandle::new(spawn_local(work));
        self.if_current(buffer, |document| {
            document.tasks.retain(|task| !task.is_finished());
            document.tasks.push(task);
        });
    }

    fn publish(&self, buffer: &Buffer, diagnostics: Vec<lsp::Diagnostic>) {
        let params =
            json!({ "uri": buffer.uri, "version": buffer.version, "diagnostics": diagnostics });
        self.send(Notification::new(notification::PublishDiagnostics::METHOD.to_owned(), params));
    }

    /// Sends the editor a request, and waits for its result.
    async fn ask_editor(&self, method: &str, params: Value) -> Option<Value> {
        self.last_request.update(|last| last + 1);
        let (id, (sender, response)) =
            (RequestId::from(self.last_request.get()), oneshot::channel());
        self.outgoing.borrow_mut().insert(id.clone(), sender);
        self.send(Request::new(id, method.to_owned(), params));
        Some(json!(response.await.ok()?)["result"].take())
    }
}

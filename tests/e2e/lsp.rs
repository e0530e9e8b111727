//! `lsp`, spoken to directly.

use std::io::BufReader;
use std::process::Child;
use std::sync::mpsc::{Receiver, channel};

use lsp_server::{Message, Notification, Request, Response};
use serde_json::{Value, json};

use crate::support::*;

struct Editor {
    server: Child,
    replies: Receiver<Value>,
    uri: String,
    lines: Vec<String>,
    version: i32,
    world: World,
}

impl Editor {
    fn open(text: &str) -> Editor {
        let workspace = json!({ "applyEdit": true, "workspaceEdit": { "documentChanges": true } });
        Editor::open_in(World::new(), "a.ll", json!({ "workspace": workspace }), text)
    }

    fn open_in(world: World, name: &str, capabilities: Value, text: &str) -> Editor {
        let mut server = world.spawn("lsp");
        let (mut output, (forward, replies)) =
            (BufReader::new(server.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            while let Ok(Some(message)) = Message::read(&mut output) {
                _ = forward.send(json!(message));
            }
        });
        let uri = format!("file://{}", world.path(name).display()).replace(' ', "%20");
        let mut editor = Editor { server, replies, uri, lines: lines(text), version: 1, world };
        editor.ask("initialize", json!({ "capabilities": capabilities }));
        editor.tell("initialized", json!({}));
        let document =
            json!({ "uri": editor.uri, "languageId": "llvm", "version": 1, "text": text });
        editor.tell("textDocument/didOpen", json!({ "textDocument": document }));
        editor
    }

    fn send(&mut self, message: impl Into<Message>) {
        message.into().write(self.server.stdin.as_mut().unwrap()).unwrap();
    }

    fn tell(&mut self, method: &str, params: Value) {
        self.send(Notification::new(method.to_owned(), params));
    }

    fn next(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        std::iter::repeat_with(|| self.replies.recv_timeout(PATIENCE).unwrap())
            .find(wanted)
            .unwrap()
    }

    fn request(&mut self, method: &str, mut params: Value) {
        params["textDocument"] = json!({ "uri": self.uri });
        self.send(Request::new(0.into(), method.to_owned(), params));
    }

    fn response(&mut self) -> Value {
        self.next(|message| message["id"] == 0)
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.request(method, params);
        self.response()["result"].take()
    }

    fn tell_of_document(&mut self, method: &str) {
        self.tell(method, json!({ "textDocument": { "uri": self.uri } }));
    }

    /// Saves a buffer whose checks are not ready in time.
    fn save_early(&mut self) {
        assert_eq!(self.ask("textDocument/willSaveWaitUntil", json!({ "reason": 1 })), json!([]));
    }

    /// Waits for the server to ask for an edit, answers it, and gives the edit.
    fn late_edit(&mut self, is_applied: bool) -> Value {
        let mut request = self.next(|message| message["method"] == "workspace/applyEdit");
        let id = serde_json::from_value(request["id"].take()).unwrap();
        self.send(Response::new_ok(id, json!({ "applied": is_applied })));
        request["params"]["edit"].take()
    }

    /// The next message for the user. No edit may come before it.
    fn notice(&mut self) -> String {
        let methods = [json!("window/showMessage"), json!("workspace/applyEdit")];
        let shown = self.next(|message| methods.contains(&message["method"]));
        shown["params"]["message"].as_str().unwrap().to_owned()
    }

    fn retype(&mut self, text: &str) {
        (self.lines, self.version) = (lines(text), self.version + 1);
        let document = json!({ "uri": self.uri, "version": self.version });
        self.tell(
            "textDocument/didChange",
            json!({ "textDocument": document, "contentChanges": [{ "text": text }] }),
        );
    }

    /// The line, from 1, and the message of each diagnostic on the current text.
    fn diagnostics(&mut self) -> String {
        let version = self.version;
        let published = self.next(|message| message["params"]["version"] == version);
        let describe = |found: &Value| {
            format!(
                "{}: {}\n",
                found["range"]["start"]["line"].as_u64().unwrap() + 1,
                found["message"]
            )
        };
        published["params"]["diagnostics"].as_array().unwrap().iter().map(describe).collect()
    }

    fn with_edits(&self, edits: &Value) -> String {
        let mut lines = self.lines.clone();
        for edit in edits.as_array().unwrap().iter().rev() {
            let [start, end] =
                ["start", "end"].map(|side| edit["range"][side]["line"].as_u64().unwrap() as usize);
            lines.splice(start..end, [edit["newText"].as_str().unwrap().to_owned()]);
        }
        lines.concat()
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        drop(self.server.stdin.take());
        _ = self.server.wait();
    }
}

fn lines(text: &str) -> Vec<String> {
    text.split_inclusive('\n').map(str::to_owned).collect()
}

#[test]
fn formatting_makes_the_smallest_edit_to_an_unsaved_buffer() {
    let mut editor = Editor::open(&fresh(2).replace("%x, 2", "%x, 3"));
    let edits = editor.ask("textDocument/formatting", json!({}));
    assert_eq!(editor.with_edits(&edits), fresh(3));
    assert_eq!(edits[0]["newText"], "; CHECK-NEXT:    leal 3(%rdi), %eax\n");
}

#[test]
fn diagnostics_follow_the_buffer() {
    let mut editor = Editor::open(&fresh(2));
    assert_eq!(editor.diagnostics(), "");
    for (text, expected) in [
        (fresh(2).replace("%x, 2", "%x, 3"), "8: \"these checks are stale"),
        (fresh(2).replace("= add", "= bad"), "10: \"llc failed"),
        (fresh(3).replace("CHECK-NEXT:    retq", "CHECK-NOT: imul"), "CHECK-NOT"),
        (hand_written("imul"), "2: \"FileCheck failed"),
        (stale_with("sh -c cat | llc -mtriple=x86_64--"), "2: \"held back"),
    ] {
        editor.retype(&text);
        let found = editor.diagnostics();
        assert!(found.contains(expected), "{found}");
    }
}

#[test]
fn code_actions_regenerate_the_file_or_one_function() {
    let other = function("other", 3);
    let mut editor = Editor::open(&(stale(2) + &other));
    let actions = editor.ask(
        "textDocument/codeAction",
        json!({ "range": { "start": { "line": 4, "character": 0 } } }),
    );
    let result =
        |index: usize| editor.with_edits(&actions[index]["edit"]["documentChanges"][0]["edits"]);
    assert!(result(0).contains("leal 3("));
    assert_eq!(actions[1]["title"], "Regenerate the checks of plus");
    assert_eq!(result(1), fresh(2) + &other);
}

#[test]
fn an_editor_gets_only_the_edits_that_it_supports_under_its_own_uri() {
    let unversioned = json!({ "workspace": { "workspaceEdit": { "documentChanges": false } } });
    for capabilities in [json!({}), json!({ "workspace": { "workspaceEdit": {} } }), unversioned] {
        let mut editor = Editor::open_in(World::new(), "a[1].ll", capabilities, &stale(2));
        assert!(editor.diagnostics().contains("stale"));
        let actions = editor.ask("textDocument/codeAction", json!({}));
        assert_eq!(actions[0]["edit"].get("documentChanges"), None);
        assert_eq!(editor.with_edits(&actions[0]["edit"]["changes"][&editor.uri]), fresh(2));
    }
}

#[test]
fn the_exit_status_says_whether_shutdown_came_first() {
    for (shuts_down, exits, status) in [(true, true, 0), (false, true, 1), (false, false, 1)] {
        let mut editor = Editor::open("");
        if shuts_down {
            editor.ask("shutdown", json!({}));
            editor.request("textDocument/formatting", json!({}));
            assert_eq!(editor.response()["error"]["code"], -32600);
        }
        if exits {
            editor.tell("exit", Value::Null);
        }
        assert_eq!(editor.server.wait().unwrap().code(), Some(status));
    }
    World::new().mirctl("lsp").exits(1);
}

#[test]
fn a_late_result_is_applied_afterwards_and_only_to_the_text_that_was_saved() {
    let mut editor = Editor::open(&slow());
    editor.save_early();
    editor.retype(&(slow() + &function("last", 5)));
    assert!(editor.notice().starts_with("a.ll was saved before its checks were regenerated"));
    editor.save_early();
    let change = &editor.late_edit(true)["documentChanges"][0];
    assert_eq!(change["textDocument"]["version"], 2);
    assert!(editor.with_edits(&change["edits"]).contains("; CHECK-LABEL: last:"));
    assert!(editor.notice().ends_with("save again to keep the new ones"));
}

#[test]
fn a_save_that_gave_up_on_formatting_gets_its_checks_later() {
    let mut editor = Editor::open(&slow());
    editor.request("textDocument/formatting", json!({}));
    editor.tell("$/cancelRequest", json!({ "id": 0 }));
    editor.tell_of_document("textDocument/didSave");
    let edits = &editor.late_edit(false)["documentChanges"][0]["edits"];
    assert!(editor.with_edits(edits).contains("; CHECK-LABEL: f2:"));
    assert!(editor.notice().contains("was saved with stale checks"));
}

#[test]
fn an_editor_that_applies_no_edits_is_told_to_save_again() {
    let mut editor = Editor::open_in(World::new(), "a.ll", json!({}), &slow());
    editor.save_early();
    assert!(editor.notice().ends_with("they are ready now, so save it again"));
    let edits = editor.ask("textDocument/formatting", json!({}));
    assert!(editor.with_edits(&edits).contains("; CHECK-LABEL: f2:"));
}

#[test]
fn an_endless_run_ends_with_its_buffer_or_its_editor() {
    let endless = "# NOTE: Assertions have been autogenerated by utils/update_mca_test_checks.py\n\
        # RUN: llvm-mca -mtriple=x86_64 -mcpu=btver2 -iterations=2000000000 < %s | FileCheck %s\n\
        addl %eax, %ebx\n";
    let endings: [fn(&mut Editor); 4] = [
        |editor| editor.retype(""),
        |editor| editor.tell_of_document("textDocument/didClose"),
        |editor| drop(editor.server.stdin.take()),
        |editor| editor.server.kill().unwrap(),
    ];
    for end in endings {
        let mut editor = Editor::open_in(World::new(), "a.s", json!({}), endless);
        editor.save_early();
        editor.request("textDocument/formatting", json!({}));
        eventually("the tool runs", || editor.world.running_tools());
        end(&mut editor);
        eventually("the tool has ended", || !editor.world.running_tools());
    }
}

#[test]
fn a_server_that_outlives_an_upgrade_uses_the_new_daemon() {
    let mut world = World::new();
    world.sh("mkdir ../bin; objcopy -R .note.gnu.build-id \"$(command -v mirctl)\" ../bin/mirctl; cp \"$(command -v mirctl)\" ../next").exits(0);
    world.env.insert("PATH", format!("{}/bin:/usr/bin:/bin", world.root.path().display()).into());
    let mut editor = Editor::open_in(world, "a.ll", json!({}), &stale(2));
    editor.diagnostics();
    editor.world.sh("mv ../next ../bin/mirctl; mirctl daemon start").exits(0);
    let formatted = |editor: &mut Editor| {
        let edits = editor.ask("textDocument/formatting", json!({}));
        editor.with_edits(&edits)
    };
    let daemon = editor.world.daemon_pid();
    assert_eq!(formatted(&mut editor), fresh(2));
    assert_eq!(editor.world.daemon_pid(), daemon);
    editor.world.mirctl("daemon stop").exits(0);
    assert_eq!(formatted(&mut editor), fresh(2));
}

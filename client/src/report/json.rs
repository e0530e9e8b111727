//! `--format json`: one object a line for each file.

use std::borrow::Cow;
use std::collections::BTreeMap;

use mirctl_proto::Report;
use serde::Serialize;

use super::opcodes::by_opcode;
use crate::paths::Namer;

#[derive(Serialize)]
struct Row<'a> {
    path: Cow<'a, str>,
    status: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    script: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    passes_as_it_is: bool,
    compiled: u32,
    cached: u32,
    diagnostics: Vec<Diagnostic<'a>>,
    #[serde(skip_serializing_if = "str::is_empty")]
    diff: Cow<'a, str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    dump: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    changes: Vec<Change<'a>>,
}

#[derive(Serialize)]
struct Diagnostic<'a> {
    line: Option<u32>,
    severity: &'a str,
    message: &'a str,
}

#[derive(Serialize)]
struct Change<'a> {
    function: &'a str,
    prefix: &'a str,
    kind: String,
    added: BTreeMap<&'a str, u32>,
    removed: BTreeMap<&'a str, u32>,
}

pub fn row(report: &Report, namer: &Namer) -> String {
    let diagnostics = report.diagnostics.iter().map(|diagnostic| Diagnostic {
        line: diagnostic.line,
        severity: if diagnostic.is_error { "error" } else { "warning" },
        message: &diagnostic.message,
    });
    let changes = report.changes.iter().map(|change| Change {
        function: &change.function,
        prefix: &change.prefix,
        kind: change.kind().as_str_name().trim_start_matches("KIND_").to_ascii_lowercase(),
        added: by_opcode(&change.added),
        removed: by_opcode(&change.removed),
    });
    let row = Row {
        path: namer.name(&report.path).to_string_lossy(),
        status: report.status().word(),
        script: report.script.as_deref(),
        passes_as_it_is: report.passes_as_it_is,
        compiled: report.compiled,
        cached: report.cached,
        diagnostics: diagnostics.collect(),
        diff: String::from_utf8_lossy(&report.diff),
        dump: &report.dump,
        changes: changes.collect(),
    };
    serde_json::to_string(&row).expect("every key is a string") + "\n"
}

//! A comparison as one JSON object.

use std::collections::BTreeMap;

use mirctl_proto::Metric;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Comparison, Entry, Total};
use crate::report::opcodes::by_opcode;

#[derive(Serialize)]
struct Page<'a> {
    base: &'a str,
    new: &'a str,
    tests: usize,
    run_lines: usize,
    functions: u32,
    neutral: u32,
    unmatched: u32,
    totals: BTreeMap<String, Value>,
    regressions: Vec<Function<'a>>,
    gains: Vec<Function<'a>>,
    not_compared: Vec<Value>,
}

#[derive(Serialize)]
struct Function<'a> {
    path: &'a str,
    line: u32,
    target: &'a str,
    function: &'a str,
    figures: BTreeMap<String, Pair>,
    added: BTreeMap<&'a str, u32>,
    removed: BTreeMap<&'a str, u32>,
}

#[derive(Serialize)]
struct Pair {
    base: u64,
    new: u64,
}

fn name(metric: Metric) -> String {
    metric.as_str_name().trim_start_matches("METRIC_").to_ascii_lowercase()
}

fn function<'a>(Entry { path, run, function, .. }: &'a Entry) -> Function<'a> {
    let figures = function.figures.iter();
    Function {
        path,
        line: run.line,
        target: &run.target,
        function: &function.name,
        figures: figures
            .map(|it| (name(it.metric()), Pair { base: it.base, new: it.new }))
            .collect(),
        added: by_opcode(&function.added),
        removed: by_opcode(&function.removed),
    }
}

pub fn json(comparison: &Comparison) -> String {
    let totals = comparison.totals.iter().map(|(&metric, Total { sum, worse, better })| {
        let total = json!({
            "base": sum.base, "new": sum.new, "functions": sum.functions,
            "worse": worse, "better": better,
        });
        (name(metric), total)
    });
    let gaps = comparison.gaps.values().flatten().map(|(path, gap)| {
        let reason = gap.kind().as_str_name().trim_start_matches("KIND_").to_ascii_lowercase();
        json!({ "path": path, "line": gap.line, "reason": reason, "message": gap.message })
    });
    let page = Page {
        base: &comparison.base,
        new: &comparison.new,
        tests: comparison.tests,
        run_lines: comparison.runs,
        functions: comparison.functions(),
        neutral: comparison.neutral,
        unmatched: comparison.unmatched,
        totals: totals.collect(),
        regressions: comparison.regressions.iter().map(function).collect(),
        gains: comparison.gains.iter().map(function).collect(),
        not_compared: gaps.collect(),
    };
    serde_json::to_string(&page).expect("every key is a string") + "\n"
}

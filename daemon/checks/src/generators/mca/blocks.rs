//! Lines up the paragraphs that several runs of `llvm-mca` print.
//!
//! The algorithm is that of `_align_matching_blocks` in LLVM's `update_mca_test_checks.py`.

use bstr::ByteSlice;
use foldhash::HashMap;

use crate::text::{Scan, append};

/// The paragraphs of an output. Several blank lines in a row can make an empty one.
pub fn paragraphs(output: &[u8]) -> Vec<Vec<u8>> {
    let mut text = Vec::with_capacity(output.len());
    output.lines().for_each(|line| append!(text, if line.is_white() { b"" } else { line }, "\n"));
    text.pop();
    text.split_str("\n\n")
        .map(|block| block.past(|byte| byte == b'\n').trim_end().to_vec())
        .collect()
}

/// For each run, its paragraphs with empty ones put in so that equal paragraphs share an index.
pub fn aligned(runs: &[Vec<Vec<u8>>]) -> Vec<Vec<&[u8]>> {
    let mut texts: Vec<&[u8]> = vec![b""];
    let mut ids = HashMap::from_iter([(texts[0], EMPTY)]);
    let (mut columns, mut farthest) = (Vec::new(), Vec::new());
    for paragraphs in runs {
        let column = paragraphs.iter().map(|text| {
            *ids.entry(text).or_insert_with(|| {
                texts.push(text);
                texts.len() - 1
            })
        });
        columns.push(column.collect());
        farthest.resize(texts.len(), 0);
        while shift_one(&mut columns, &mut farthest) {}
    }
    // As in the script, columns are padded to the length that the longest had before.
    let length = runs.iter().map(Vec::len).max().unwrap_or(0);
    let padded = |mut column: Vec<usize>| {
        column.resize(column.len().max(length), EMPTY);
        column.into_iter().map(|id| texts[id]).collect()
    };
    columns.into_iter().map(padded).collect()
}

const EMPTY: usize = 0;

/// Moves the first paragraph that another run has further down, unless it has moved already.
fn shift_one(columns: &mut [Vec<usize>], farthest: &mut [usize]) -> bool {
    let mut last_seen_in = vec![usize::MAX; farthest.len()];
    for (number, column) in columns.iter().enumerate() {
        for (index, &id) in column.iter().enumerate() {
            if id != EMPTY && std::mem::replace(&mut last_seen_in[id], number) != number {
                farthest[id] = farthest[id].max(index);
            }
        }
    }
    columns.iter_mut().any(|column| {
        let early =
            (1..column.len()).find(|&at| column[at - 1] != EMPTY && at < farthest[column[at]]);
        early
            .inspect(|&at| drop(column.splice(at..at, vec![EMPTY; farthest[column[at]] - at])))
            .is_some()
    })
}

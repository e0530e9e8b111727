//! Finds whole functions in any tool's output, without knowing its target or its format.

use std::ops::Range;

use bstr::ByteSlice;

use crate::outline::{defined_function, leading_name};
use crate::text::{Scan, is_blank};

/// How the text of a function ends.
#[derive(Clone, Copy, PartialEq)]
enum End {
    /// At `-- End function`.
    Comment,
    /// At `.size`, in assembly without comments.
    Size,
    Brace,
    Document,
    MachineDump,
    /// Where the next function begins.
    Next,
}

impl End {
    fn is_at(self, line: &[u8]) -> bool {
        match self {
            Self::Comment => line.ends_with(b"-- End function"),
            Self::Size => line.past(is_blank).starts_with(b".size"),
            Self::Brace => line == b"}",
            Self::Document => line == b"...",
            Self::MachineDump => line.starts_with(b"# End machine code for function"),
            Self::Next => false,
        }
    }
}

fn beginning<'a>(line: &'a [u8], previous: &[u8]) -> Option<(&'a [u8], End)> {
    if line.starts_with(b"define") {
        return Some((defined_function(line)?, End::Brace));
    } else if let Some(name) = line.after("name:").filter(|_| previous == b"---") {
        return Some((leading_name(name.past(is_blank)), End::Document));
    } else if let Some(name) = line.after("# Machine code for function ") {
        return Some((name.rsplit_once_str(": ")?.0, End::MachineDump));
    } else if line.starts_with(b"Printing analysis ") {
        return Some((leading_name(line.split_once_str(" for function ")?.1), End::Next));
    } else if let Some(typed) = line.past(is_blank).after(".type") {
        let (name, kind) = typed.trim().rsplit_once_str(",")?;
        return kind.ends_with(b"function").then(|| (leading_name(name), End::Size));
    }
    Some((line.split_once_str("-- Begin function ")?.1, End::Comment))
}

/// The name and the bytes of each function in assembly, MIR, IR or an analysis, in order.
pub fn functions_in_output(output: &[u8]) -> Vec<(String, Range<usize>)> {
    functions(output, |_| true)
}

/// The name and the bytes of each function in assembly, in order.
pub fn functions_in_assembly(output: &[u8]) -> Vec<(String, Range<usize>)> {
    functions(output, |end| matches!(end, End::Comment | End::Size))
}

fn functions(output: &[u8], is_wanted: fn(End) -> bool) -> Vec<(String, Range<usize>)> {
    let mut functions: Vec<(String, Range<usize>)> = Vec::new();
    let (mut open, mut previous, mut offset) = (None, &b""[..], 0);
    for whole in output.lines_with_terminator() {
        let line = whole.trim_ascii_end();
        if matches!(open, None | Some(End::Next | End::Size))
            && let Some((name, end)) = beginning(line, previous)
            && is_wanted(end)
        {
            functions.push((name.to_str_lossy().into_owned(), offset..offset));
            open = Some(end);
        }
        (previous, offset) = (line, offset + whole.len());
        if let (Some(end), Some((_, range))) = (open, functions.last_mut()) {
            range.end = offset;
            open = open.filter(|_| !end.is_at(line));
        }
    }
    functions
}

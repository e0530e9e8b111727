//! What is changed in a line of IR before its values become variables, and after.

use std::borrow::Cow;

use bstr::ByteSlice;

use crate::options::Pattern;
use crate::output::scrub::without_comments;
use crate::splice::Splice;
use crate::text::{Scan, append, is_digit, is_space, is_word};

/// Drops the comments that start with `comment`, and respells what FileCheck would misread.
pub fn prepare<'a>(line: &'a [u8], comment: &str, in_hexadecimal: &[Pattern]) -> Cow<'a, [u8]> {
    let mut line = without_comments(line, comment);
    if memchr::memchr_iter(b'%', &line).any(|at| line.get(at + 1) == Some(&b'.')) {
        line = line.replace("%.", "%dot").into();
    }
    // An array of arrays starts as a variable does.
    if memchr::memchr_iter(b'[', &line).any(|at| line.get(at + 1) == Some(&b'[')) {
        line = line.replace("[[", r"{{\[\[}}").into();
    }
    if in_hexadecimal.iter().any(|pattern| pattern.is_in(&line)) {
        line = integers_in_hexadecimal(&line).into_owned().into();
    }
    line
}

fn integers_in_hexadecimal(line: &[u8]) -> Cow<'_, [u8]> {
    let mut out = Splice::new(line);
    for at in memchr::memchr_iter(b'i', line).filter(|&at| at == 0 || !is_word(line[at - 1])) {
        let typed =
            line[at + 1..].past1(is_digit).and_then(|rest| rest.after(" ")?.span1(is_digit));
        if let Some((digits, rest)) = typed
            && let Ok(value) = digits.to_str_lossy().parse::<u128>()
        {
            let end = line.len() - rest.len();
            append!(out.replace(end - digits.len()..end), format!("[[#{value:#x}]]"));
        }
    }
    out.finish()
}

/// A signature with a wildcard for each run of metadata attachments other than `!dbg`.
pub fn without_attachments(signature: &[u8]) -> Vec<u8> {
    fn past_attachment(text: &[u8]) -> Option<&[u8]> {
        let (kind, rest) = text.after("!")?.span1(is_word)?;
        let node = rest.past1(is_space).and_then(|node| node.after("!")?.past1(is_digit));
        (kind != b"dbg" && !is_digit(kind[0])).then(|| node.unwrap_or(rest).past(is_space))
    }
    let (mut out, mut rest) = (Vec::new(), signature);
    while let Some((&first, tail)) = rest.split_first() {
        let past =
            std::iter::successors(past_attachment(rest), |rest| past_attachment(rest)).last();
        match past {
            Some(_) => append!(out, "{{.*}}"),
            None => out.push(first),
        }
        rest = past.unwrap_or(tail);
    }
    out
}

/// A top-level definition with wildcards for a producer's version and for folders.
pub fn without_build_details(line: &[u8]) -> Vec<u8> {
    let line = without_version(line).unwrap_or_else(|| line.to_vec());
    without_folders(&line).unwrap_or(line)
}

/// `"Vendor clang version 22.1 (url)"` becomes `"{{.*}}clang version {{.*}}"`.
fn without_version(line: &[u8]) -> Option<Vec<u8>> {
    const VERSION: &str = " version ";
    let text_start = line.find_byte(b'"')? + 1;
    let versions = line.rfind_iter(VERSION).filter(|&at| at > text_start).filter_map(|at| {
        let producer = line[..at].without_trailing(is_word).len();
        let rest = line[at + VERSION.len()..].past1(|byte| is_digit(byte) || byte == b'.')?;
        (producer < at).then_some((producer..at + VERSION.len(), rest))
    });
    let after_vendor = |start: usize| start > text_start + 1 && line[start - 1] == b' ';
    let after_quote = |start: usize| line[start - 1] == b'"';
    let (kept, rest) = versions
        .filter(|(kept, _)| after_vendor(kept.start) || after_quote(kept.start))
        .min_by_key(|(kept, _)| if after_vendor(kept.start) { 0 } else { kept.start })?;
    let start = if after_vendor(kept.start) { text_start } else { kept.start };
    let rest = rest.past(|byte| byte != b'"' && byte != b' ');
    let origin = rest.after(" (").and_then(|origin| origin.past1(|byte| byte != b')')?.after(")"));
    Some([&line[..start], b"{{.*}}", &line[kept], b"{{.*}}", origin.unwrap_or(rest)].concat())
}

fn without_folders(line: &[u8]) -> Option<Vec<u8>> {
    let (_, fields) = line.split_once_str("!DIFile(filename: \"")?;
    let (path, directory) = fields.split_once_str("\", directory: \"")?;
    let file = match path.rfind_byte(b'/') {
        Some(0) => return None,
        slash => &path[slash.map_or(0, |at| at + 1)..],
    };
    let (quoted, rest) = directory.rsplit_once_str("\"")?;
    let parts = [line.up_to(fields), b"{{.*}}", file, b"\", directory: {{.*}}", rest];
    (!file.is_empty() && !quoted.is_empty()).then(|| parts.concat())
}

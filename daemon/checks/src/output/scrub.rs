//! Makes the white space of printed functions uniform, and hides details that do not matter.

use std::rc::Rc;

use bstr::ByteSlice;

use super::dialects::Scrub;
use super::x86;
use crate::options::Options;
use crate::text::{Scan, append, is_blank, is_digit, is_space};

/// Appends `text` with each run of blanks as one space.
#[inline]
fn squeeze(text: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + text.len(), 0);
    let room = &mut out[start..];
    let (mut length, mut after_blank) = (0, false);
    for &byte in text {
        let blank = is_blank(byte);
        room[length] = if blank { b' ' } else { byte };
        length += usize::from(!(blank && after_blank));
        after_blank = blank;
    }
    out.truncate(start + length);
}

/// Rewrites each line, keeping the newlines. `rewrite` gets the offset at which its line starts.
fn by_line(body: &[u8], mut rewrite: impl FnMut(&[u8], &mut Vec<u8>, usize)) -> Vec<u8> {
    let mut out = Vec::with_capacity(body.len());
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', body).chain([body.len()]) {
        let line_start = out.len();
        rewrite(&body[start..end], &mut out, line_start);
        out.truncate(out.without_trailing(is_blank).len());
        out.extend(body.get(end));
        start = end + 1;
    }
    out
}

/// Scrubs a function's assembly.
pub fn assembly(body: &[u8], scrub: Scrub, options: &Options) -> Vec<u8> {
    let mut unread = body.len();
    let mut scrubbed = by_line(body, |line, out, start| {
        let is_ended = unread > line.len();
        unread = unread.saturating_sub(line.len() + 1);
        match line {
            // Inline assembly can print a line of blanks, which `-EMPTY` would not match.
            [.., b' ' | b'\t'] if is_ended && line.is_white() => append!(out, "  {{^ $}}"),
            [b'\t', rest @ ..] => {
                append!(out, "  ");
                squeeze(rest, out);
            }
            [b' ', rest @ ..] => {
                out.push(b' ');
                squeeze(rest, out);
            }
            _ => squeeze(line, out),
        }
        match scrub {
            Scrub::X86 => x86::scrub_line(out, start, options),
            Scrub::PowerPc => out.truncate(start + without_loop_comment(&out[start..]).len()),
            Scrub::Nothing | Scrub::LeadingKill => {}
        }
    });
    if matches!(scrub, Scrub::X86 | Scrub::LeadingKill)
        && let Some((first, _)) = scrubbed.cut(b'\n')
        && let Some(comment) = first.past(is_blank).past1(|byte| byte == b'#')
        && comment.starts_with(b" kill:")
    {
        scrubbed.drain(..=first.len());
    }
    scrubbed
}

fn without_loop_comment(line: &[u8]) -> &[u8] {
    let comment = memchr::memchr_iter(b'#', line)
        .find(|&at| line[at..].after_any(&["# =>This Inner Loop Header:", "# in Loop:"]).is_some());
    let line = comment.map_or(line, |at| &line[..=at]).without_trailing(is_blank);
    line.strip_suffix(b"#").filter(|code| !code.is_white()).unwrap_or(line)
}

/// Scrubs IR or an analysis's report. Indentation stays, except before a one-letter word.
pub fn indented(body: &[u8], drop_attributes: bool) -> Vec<u8> {
    let expand = |text: &[u8], out: &mut Vec<u8>, start: usize| {
        for &byte in text {
            match byte {
                b'\t' => out.resize(out.len() + 2 - (out.len() - start) % 2, b' '),
                _ => out.push(byte),
            }
        }
    };
    let mut is_first = true;
    by_line(body, |mut line, out, start| {
        if std::mem::take(&mut is_first) && !line.is_empty() {
            expand(&line[..1], out, start);
            line = &line[1..];
        }
        let (indent, code) = line.span(is_blank);
        if !matches!(code, [first, b' ' | b'\t', ..] if !is_space(*first)) {
            expand(indent, out, start);
        }
        squeeze(code, out);
        while drop_attributes && let Some(kept) = without_attribute_group(&out[start..]) {
            out.truncate(start + kept.len());
        }
    })
}

fn without_attribute_group(line: &[u8]) -> Option<&[u8]> {
    let line = line.without_trailing(is_blank);
    let numberless = line.without_trailing(is_digit);
    numberless.strip_suffix(b"#").filter(|_| numberless.len() < line.len())
}

/// `text` without comments that start with `opener`, and the white space before them.
pub fn without_comments<'a>(text: &'a [u8], opener: &str) -> std::borrow::Cow<'a, [u8]> {
    if memchr::memchr(b';', text).is_none() {
        return text.into();
    }
    let (mut out, mut rest) = (Vec::new(), text);
    while let Some((code, comment)) = rest.split_once_str(opener) {
        append!(out, code.without_trailing(is_space));
        rest = &comment[comment.first_line().0.len()..];
    }
    append!(out, rest);
    out.into()
}

/// A scrubbed body, and the part of it that is checked.
#[derive(Clone)]
pub struct Scrubbed {
    pub whole: Rc<[u8]>,
    pub checked: Rc<[u8]>,
}

impl Scrubbed {
    /// Of a function whose name starts with `stress`, only the last line is checked.
    pub fn new(function: &[u8], text: Vec<u8>) -> Self {
        let whole = Rc::<[u8]>::from(text);
        let is_stress = function.starts_with(b"stress");
        Self { checked: if is_stress { whole.last_line().1.into() } else { whole.clone() }, whole }
    }
}

impl PartialEq for Scrubbed {
    fn eq(&self, other: &Self) -> bool {
        self.checked == other.checked
    }
}

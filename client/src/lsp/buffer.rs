//! One version of an editor's text, and the smallest edits that turn it into another.

use std::time::Duration;

use lsp_types::{Position, Range, TextEdit};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use similar::{Algorithm, DiffTag, TextDiff};

/// The time limit of the diff. After it the edits are still right, but may be larger than they need
/// be.
const DIFF_TIME: Duration = Duration::from_millis(50);

pub struct Buffer {
    /// As the editor spelt it.
    pub uri: String,
    pub version: i64,
    pub text: String,
}

impl Buffer {
    /// Takes a message's `textDocument` and its whole text.
    pub fn new(document: &Value, text: &Value) -> Option<Buffer> {
        Some(Buffer {
            uri: document["uri"].as_str()?.to_owned(),
            version: document["version"].as_i64()?,
            text: text.as_str()?.to_owned(),
        })
    }

    /// The buffer's file, if it has one. Characters that a URI should escape are taken as they are.
    pub fn path(&self) -> Option<Vec<u8>> {
        let (scheme, rest) = self.uri.split_once(':')?;
        let host_and_path = rest.trim_prefix("//");
        let path = &host_and_path[host_and_path.find('/')?..];
        scheme.eq_ignore_ascii_case("file").then(|| percent_decode_str(path).collect())
    }

    pub fn is_generated(&self) -> bool {
        mirctl_checks::has_generated_header(self.text.as_bytes())
    }

    /// The whole-line edits that turn the text into `new`. They keep the buffer's line ends.
    pub fn edits_to(&self, new: &[u8]) -> Vec<TextEdit> {
        let mut new = String::from_utf8_lossy(new);
        if self.text.split_inclusive('\n').next().is_some_and(|first| first.ends_with("\r\n")) {
            new = new.replace("\r\n", "\n").replace('\n', "\r\n").into();
        }
        let diff = TextDiff::configure()
            .algorithm(Algorithm::Patience)
            .timeout(DIFF_TIME)
            .diff_lines(self.text.as_str(), &new);
        let old = Vec::from_iter(diff.iter_old_slices());
        let new = Vec::from_iter(diff.iter_new_slices());
        let start_of = |line: usize| match old.last() {
            Some(last) if line == old.len() && !last.ends_with(['\n', '\r']) => {
                Position::new(line as u32 - 1, last.encode_utf16().count() as u32)
            }
            _ => Position::new(line as u32, 0),
        };
        // Old lines are counted here, since an insertion's `old_index` can lie past the deletion
        // that follows it.
        let (mut edits, mut line) = (Vec::<TextEdit>::new(), 0);
        for operation in diff.ops() {
            let range = Range::new(start_of(line), start_of(line + operation.old_range().len()));
            line += operation.old_range().len();
            if operation.tag() == DiffTag::Equal {
                continue;
            }
            let text = new[operation.new_range()].concat();
            match edits.last_mut().filter(|last| last.range.end == range.start) {
                Some(last) => {
                    last.range.end = range.end;
                    last.new_text += &text;
                }
                None => edits.push(TextEdit::new(range, text)),
            }
        }
        edits
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn buffer(text: &str) -> Buffer {
        Buffer { uri: "file:///a.ll".into(), version: 1, text: text.to_owned() }
    }

    fn applied(text: &str, edits: &[TextEdit]) -> String {
        let offset = |at: Position| {
            let start: usize =
                text.split_inclusive('\n').take(at.line as usize).map(str::len).sum();
            start
                + text[start..]
                    .chars()
                    .take(at.character as usize)
                    .map(char::len_utf8)
                    .sum::<usize>()
        };
        edits.iter().rev().fold(text.to_owned(), |mut text, edit| {
            text.replace_range(offset(edit.range.start)..offset(edit.range.end), &edit.new_text);
            text
        })
    }

    #[test]
    fn a_windows_buffer_keeps_its_line_ends() {
        let edits = buffer("a\r\nb\r\nc\r\n").edits_to(b"a\nx\nc\n");
        assert_eq!(
            edits,
            [TextEdit::new(Range::new(Position::new(1, 0), Position::new(2, 0)), "x\r\n".into())]
        );
    }

    #[test]
    fn a_uri_gives_its_path_however_little_of_it_is_escaped() {
        for (uri, path) in [
            ("file:///a%20b/%5B1%5D%FF.ll", Some(&b"/a b/[1]\xff.ll"[..])),
            ("file:///a b/[1]{é}|100%.ll", Some("/a b/[1]{é}|100%.ll".as_bytes())),
            ("FILE://localhost/a.ll", Some(b"/a.ll")),
            ("file:/a.ll", Some(b"/a.ll")),
            ("untitled:/a.ll", None),
        ] {
            assert_eq!(Buffer { uri: uri.into(), ..buffer("") }.path().as_deref(), path, "{uri}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Default::default() })]

        #[test]
        fn edits_give_the_new_text(old in "([abé]?\n){0,12}[aé]?", new in "([abé]?\n){0,12}") {
            prop_assert_eq!(applied(&old, &buffer(&old).edits_to(new.as_bytes())), new);
        }
    }
}

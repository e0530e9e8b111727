//! Byte-level scanning, shared by every parser.

use bstr::ByteSlice;

pub fn is_blank(byte: u8) -> bool {
    byte == b' ' || byte == b'\t'
}

pub fn is_space(byte: u8) -> bool {
    byte == b' ' || (b'\t'..=b'\r').contains(&byte)
}

pub fn is_digit(byte: u8) -> bool {
    byte.is_ascii_digit()
}

/// A letter, digit or underscore. Anything outside ASCII counts as a letter.
pub fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// A byte of an unquoted IR name.
pub fn is_name(byte: u8) -> bool {
    is_word(byte) || matches!(byte, b'.' | b'$' | b'-')
}

/// Steps over the start or the end of a slice. Those that can fail chain with `?`.
pub trait Scan {
    fn bytes_of(&self) -> &[u8];

    /// What follows `literal`, which must be there.
    #[inline]
    fn after(&self, literal: impl AsRef<[u8]>) -> Option<&[u8]> {
        self.bytes_of().strip_prefix(literal.as_ref())
    }

    /// What follows the first of `literals` that is there.
    #[inline]
    fn after_any(&self, literals: &[&str]) -> Option<&[u8]> {
        literals.iter().find_map(|literal| self.after(literal))
    }

    /// Drops `literal` if it is there.
    #[inline]
    fn maybe(&self, literal: impl AsRef<[u8]>) -> &[u8] {
        self.after(literal).unwrap_or(self.bytes_of())
    }

    /// The leading bytes of a class, and the rest.
    #[inline]
    fn span(&self, class: impl Fn(u8) -> bool) -> (&[u8], &[u8]) {
        let bytes = self.bytes_of();
        bytes.split_at(bytes.iter().position(|&byte| !class(byte)).unwrap_or(bytes.len()))
    }

    /// As `span`, when there is at least one such byte.
    #[inline]
    fn span1(&self, class: impl Fn(u8) -> bool) -> Option<(&[u8], &[u8])> {
        Some(self.span(class)).filter(|(head, _)| !head.is_empty())
    }

    #[inline]
    fn past(&self, class: impl Fn(u8) -> bool) -> &[u8] {
        self.span(class).1
    }

    #[inline]
    fn past1(&self, class: impl Fn(u8) -> bool) -> Option<&[u8]> {
        Some(self.span1(class)?.1)
    }

    /// Drops leading white space, Unicode's too: a pasted check may have a no-break space.
    #[inline]
    fn past_white(&self) -> &[u8] {
        match self.past(is_space) {
            rest @ [0x80..=0xff, ..] => rest.trim_start(),
            rest => rest,
        }
    }

    /// Drops the trailing bytes of a class.
    #[inline]
    fn without_trailing(&self, class: impl Fn(u8) -> bool) -> &[u8] {
        let bytes = self.bytes_of();
        &bytes[..bytes.iter().rposition(|&byte| !class(byte)).map_or(0, |last| last + 1)]
    }

    /// The part before `rest`, which is a tail of this slice.
    #[inline]
    fn up_to(&self, rest: &[u8]) -> &[u8] {
        let bytes = self.bytes_of();
        &bytes[..bytes.len() - rest.len()]
    }

    /// What lies on either side of the first `byte`.
    #[inline]
    fn cut(&self, byte: u8) -> Option<(&[u8], &[u8])> {
        let bytes = self.bytes_of();
        memchr::memchr(byte, bytes).map(|at| (&bytes[..at], &bytes[at + 1..]))
    }

    /// The first line without its end, and the rest.
    #[inline]
    fn first_line(&self) -> (&[u8], &[u8]) {
        self.cut(b'\n').unwrap_or((self.bytes_of(), &[]))
    }

    /// What precedes the last line, and that line without its end.
    fn last_line(&self) -> (&[u8], &[u8]) {
        let bytes = self.bytes_of();
        let bytes = bytes.trim_suffix(b"\n");
        bytes.split_at(memchr::memrchr(b'\n', bytes).map_or(0, |at| at + 1))
    }

    #[inline]
    fn is_white(&self) -> bool {
        self.past(is_space).is_empty()
    }

    /// The number of leading spaces.
    fn indent(&self) -> usize {
        self.span(|byte| byte == b' ').0.len()
    }
}

impl Scan for [u8] {
    #[inline]
    fn bytes_of(&self) -> &[u8] {
        self
    }
}

/// The lines of a test as the scripts read them: without trailing white space.
pub fn trimmed_lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.lines().map(|line| match line.last() {
        Some(last) if last.is_ascii_graphic() => line,
        _ => line.trim_end(),
    })
}

/// A line that a search stopped at.
pub struct LineMatch<'a> {
    /// The whole lines that were passed over.
    pub before: &'a [u8],
    pub line: &'a [u8],
    pub rest: &'a [u8],
}

/// The first line for which `wanted(line, rest)` holds.
#[inline]
pub fn find_line<'a>(
    text: &'a [u8],
    mut wanted: impl FnMut(&'a [u8], &'a [u8]) -> bool,
) -> Option<LineMatch<'a>> {
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', text).chain([text.len()]) {
        let (line, rest) = (&text[start..end], text.get(end + 1..).unwrap_or_default());
        if start < text.len() && wanted(line, rest) {
            return Some(LineMatch { before: &text[..start], line, rest });
        }
        start = end + 1;
    }
    None
}

/// The 0-based line and the offset of the first `needle` in each line that has one.
pub fn lines_with<'a>(text: &'a [u8], needle: &'a str) -> impl Iterator<Item = (usize, usize)> {
    let (mut index, mut counted) = (0, None);
    memchr::memmem::find_iter(text, needle).filter_map(move |at| {
        let earlier = counted.replace(at);
        let newlines = memchr::memchr_iter(b'\n', &text[earlier.unwrap_or(0)..at]).count();
        index += newlines;
        (newlines > 0 || earlier.is_none()).then_some((index, at))
    })
}

/// Appends each part to a byte vector.
macro_rules! append {
    ($buffer:expr, $($part:expr),+ $(,)?) => {{
        let buffer: &mut Vec<u8> = $buffer.as_mut();
        $(buffer.extend_from_slice(AsRef::<[u8]>::as_ref(&$part));)+
    }};
}
pub(crate) use append;

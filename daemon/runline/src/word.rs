//! One argument of a command, with lit's path substitutions still symbolic.

use std::ffi::{OsStr, OsString};
use std::path::Path;

/// Which of lit's paths a substitution stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
enum PathKind {
    Test,
    Folder,
    Temporary,
    /// `%T`.
    TemporaryFolder,
    /// `%:t`, which has no leading slash.
    RelativeTemporary,
    FileName,
    Tools,
}

#[derive(Clone, Debug, PartialEq)]
enum Part {
    Text(String),
    Path(PathKind),
}

/// What `%s`, `%S` (or `%p`), `%t` and [`crate::TOOLS`] stand for.
pub struct Paths<'a> {
    pub test: &'a Path,
    pub folder: &'a Path,
    pub temporary: &'a Path,
    pub tools: &'a Path,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Word {
    parts: Vec<Part>,
    /// It has an unquoted `*` or `?`.
    pub is_glob: bool,
    /// A `%name` in it that lit does not define by itself.
    pub undefined: Option<String>,
}

const CONSTANTS: [(&str, &str); 5] = [
    ("%", "%"),
    ("{pathsep}", ":"),
    ("{fs-sep}", "/"),
    ("{fs-src-root}", "/"),
    ("{fs-tmp-root}", "/"),
];
const NAMED: [(&str, PathKind); 6] = [
    ("basename_t", PathKind::FileName),
    ("{s:basename}", PathKind::FileName),
    ("{t:stem}", PathKind::FileName),
    (":t", PathKind::RelativeTemporary),
    ("/et", PathKind::Temporary),
    ("{tools}", PathKind::Tools),
];

impl Word {
    /// `spans` are the word's pieces in order, each with whether it was quoted.
    pub(crate) fn new(spans: &[(String, bool)]) -> Word {
        let mut word = Word::default();
        for (span, quoted) in spans {
            word.is_glob |= !quoted && span.contains(['*', '?']);
            let mut rest = span.as_str();
            while let Some((before, after)) = rest.split_once('%') {
                word.push_text(before);
                rest = word.push_substitution(after, *quoted);
            }
            word.push_text(rest);
        }
        word
    }

    fn push_text(&mut self, text: &str) {
        match self.parts.last_mut() {
            _ if text.is_empty() => {}
            Some(Part::Text(last)) => last.push_str(text),
            _ => self.parts.push(Part::Text(text.to_owned())),
        }
    }

    /// Takes the substitution that `text`, which follows a `%`, starts with. Returns the rest.
    fn push_substitution<'a>(&mut self, text: &'a str, quoted: bool) -> &'a str {
        if let Some((value, rest)) =
            CONSTANTS.iter().find_map(|(name, value)| Some((value, text.strip_prefix(name)?)))
        {
            self.push_text(value);
            return rest;
        }
        if let Some((kind, rest)) = path_substitution(text) {
            self.parts.push(Part::Path(kind));
            return rest;
        }
        // Quoted text such as '%eax' is usually a pattern, unless it opens the word like "%python".
        let is_name = text.starts_with('{')
            || text.starts_with(|c: char| c.is_ascii_alphabetic())
                && (!quoted || text.starts_with(['s', 'p']));
        if is_name && self.undefined.is_none() {
            let is_inner = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
            let end = match text.strip_prefix('{') {
                Some(_) => text.find('}').map(|end| end + 1),
                None => text.find(|c| !is_inner(c)),
            };
            self.undefined = Some(format!("%{}", &text[..end.unwrap_or(text.len())]));
        }
        self.push_text("%");
        text
    }

    /// The word, if it holds no path.
    pub fn text(&self) -> Option<&str> {
        match self.parts.as_slice() {
            [] => Some(""),
            [Part::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// Whether the word is exactly `%s`.
    pub fn is_test(&self) -> bool {
        self.parts == [Part::Path(PathKind::Test)]
    }

    /// Whether the word ends in `%s`, as `%s` and `--input=%s` do.
    pub fn ends_with_test(&self) -> bool {
        self.parts.last() == Some(&Part::Path(PathKind::Test))
    }

    pub(crate) fn has_equals_sign(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Text(text) if text.contains('=')))
    }

    /// Whether `%s` is any part of the word.
    pub fn mentions_test(&self) -> bool {
        self.parts.contains(&Part::Path(PathKind::Test))
    }

    /// Whether `%t` is any part of the word.
    pub fn mentions_temporary(&self) -> bool {
        let kinds = [PathKind::Temporary, PathKind::TemporaryFolder, PathKind::RelativeTemporary];
        kinds.into_iter().any(|kind| self.parts.contains(&Part::Path(kind)))
    }

    /// Turns the path of one of the build's tools into its name. Says whether it was one.
    pub(crate) fn shorten_tool(&mut self) -> bool {
        let [Part::Path(PathKind::Tools), Part::Text(path)] = &self.parts[..] else { return false };
        self.parts = vec![Part::Text(path.trim_start_matches('/').to_owned())];
        true
    }

    pub fn resolve(&self, paths: &Paths) -> OsString {
        self.parts
            .iter()
            .map(|part| match part {
                Part::Text(text) => OsStr::new(text),
                Part::Path(PathKind::Test) => paths.test.as_os_str(),
                Part::Path(PathKind::Folder) => paths.folder.as_os_str(),
                Part::Path(PathKind::Temporary) => paths.temporary.as_os_str(),
                Part::Path(PathKind::TemporaryFolder) => {
                    paths.temporary.parent().unwrap_or(paths.temporary).as_os_str()
                }
                Part::Path(PathKind::RelativeTemporary) => {
                    paths.temporary.trim_prefix("/").as_os_str()
                }
                Part::Path(PathKind::Tools) => paths.tools.as_os_str(),
                Part::Path(PathKind::FileName) => paths.test.file_name().unwrap_or_default(),
            })
            .collect()
    }
}

/// Reads `s`, `/s`, `{s:real}` and the like.
fn path_substitution(text: &str) -> Option<(PathKind, &str)> {
    if let Some(found) =
        NAMED.iter().find_map(|(name, kind)| Some((*kind, text.strip_prefix(name)?)))
    {
        return Some(found);
    }
    let braced = text.strip_prefix('{');
    let bare = braced.unwrap_or(text);
    let (letter, rest) = bare.trim_prefix('/').split_at_checked(1)?;
    let kind = match letter {
        "s" => PathKind::Test,
        "S" | "p" => PathKind::Folder,
        "t" => PathKind::Temporary,
        "T" => PathKind::TemporaryFolder,
        _ => return None,
    };
    if braced.is_some() {
        let rest =
            rest.strip_prefix(":real}").or_else(|| rest.strip_prefix(":regex_replacement}"))?;
        return Some((kind, rest));
    }
    // `%tout` is a temporary file, but `%python`, `%shlibext` and `%target_triple` are other names.
    let is_longer_name = match kind {
        PathKind::Temporary => rest.starts_with("arget") || rest.starts_with("riple"),
        _ => rest.starts_with(|c: char| c.is_ascii_alphabetic()),
    };
    (!is_longer_name).then_some((kind, rest))
}

//! The shell language of lit's RUN lines: pipes, redirects, `&&`, `||` and `;`, with no variables.

use std::iter::Peekable;
use std::str::Chars;

use crate::Word;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stream {
    Output,
    Error,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Redirect {
    Input(Word),
    Write {
        stream: Stream,
        file: Word,
        append: bool,
    },
    /// `2>&1` and `>&2`: the stream goes where the other one goes.
    Join(Stream),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Command {
    /// Never empty.
    pub words: Vec<Word>,
    pub redirects: Vec<Redirect>,
}

/// When a pipeline runs, given the status so far.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Connector {
    Always,
    OnSuccess,
    OnFailure,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pipeline {
    pub connector: Connector,
    pub commands: Vec<Command>,
}

/// A whole RUN line.
#[derive(Clone, Debug, PartialEq)]
pub struct CommandList {
    pub pipelines: Vec<Pipeline>,
}

impl Command {
    /// Its arguments and the files it redirects.
    pub fn all_words(&self) -> impl Iterator<Item = &Word> {
        self.words.iter().chain(self.redirects.iter().filter_map(|redirect| match redirect {
            Redirect::Input(file) | Redirect::Write { file, .. } => Some(file),
            Redirect::Join(_) => None,
        }))
    }
}

impl CommandList {
    pub fn parse(text: &str) -> Result<CommandList, String> {
        let mut lexer = Lexer { chars: text.chars().peekable() };
        let mut pipelines = Vec::new();
        let mut pipeline = Pipeline { connector: Connector::Always, commands: Vec::new() };
        let mut command = Command::default();
        loop {
            let operator = match lexer.token()? {
                Some(Token::Word(word)) => {
                    command.words.push(word);
                    continue;
                }
                Some(Token::Operator(operator)) if operator.contains(['<', '>']) => {
                    let Some(Token::Word(target)) = lexer.token()? else {
                        return Err(format!("`{operator}` has no file after it; name one"));
                    };
                    command.redirects.extend(redirects(&operator, target)?);
                    continue;
                }
                Some(Token::Operator(operator)) => Some(operator),
                None => None,
            };
            if command.words.is_empty() {
                return match operator {
                    None if pipeline.commands.is_empty()
                        && pipeline.connector == Connector::Always =>
                    {
                        Ok(CommandList { pipelines })
                    }
                    _ => {
                        Err("a command is missing beside an operator; complete the RUN line"
                            .to_owned())
                    }
                };
            }
            command.shorten_tools();
            pipeline.commands.push(std::mem::take(&mut command));
            let connector = match operator.as_deref() {
                Some("|") => continue,
                Some("&&") => Connector::OnSuccess,
                Some("||") => Connector::OnFailure,
                Some(";") | None => Connector::Always,
                Some(other) => return Err(unsupported(other)),
            };
            pipelines.push(std::mem::replace(
                &mut pipeline,
                Pipeline { connector, commands: Vec::new() },
            ));
        }
    }

    pub fn commands(&self) -> impl Iterator<Item = &Command> {
        self.pipelines.iter().flat_map(|pipeline| &pipeline.commands)
    }

    pub fn mentions_temporary(&self) -> bool {
        self.commands().flat_map(Command::all_words).any(Word::mentions_temporary)
    }

    /// The first `%name` that lit does not define by itself.
    pub fn undefined_substitution(&self) -> Option<&str> {
        self.commands().flat_map(Command::all_words).find_map(|word| word.undefined.as_deref())
    }
}

fn unsupported(operator: &str) -> String {
    format!("lit's shell has no `{operator}`; rewrite the RUN line without it")
}

fn redirects(operator: &str, target: Word) -> Result<Vec<Redirect>, String> {
    let write = |stream, file| Redirect::Write { stream, file, append: operator.ends_with(">>") };
    Ok(match (operator, target.text()) {
        ("<" | "0<", _) => vec![Redirect::Input(target)],
        (">" | ">>" | "1>" | "1>>", _) => vec![write(Stream::Output, target)],
        ("2>" | "2>>", _) => vec![write(Stream::Error, target)],
        ("2>&", Some("1")) => vec![Redirect::Join(Stream::Error)],
        (">&" | "1>&", Some("2")) => vec![Redirect::Join(Stream::Output)],
        ("&>" | ">&", _) => vec![write(Stream::Output, target), Redirect::Join(Stream::Error)],
        _ => return Err(unsupported(operator)),
    })
}

enum Token {
    Word(Word),
    Operator(String),
}

struct Lexer<'a> {
    chars: Peekable<Chars<'a>>,
}

impl Lexer<'_> {
    fn token(&mut self) -> Result<Option<Token>, String> {
        while self.chars.next_if(|c| c.is_whitespace()).is_some() {}
        let mut spans: Vec<(String, bool)> = Vec::new();
        while let Some(c) = self.chars.next_if(|&c| !c.is_whitespace() && !"|&;<>".contains(c)) {
            match (c, spans.last_mut()) {
                ('\'' | '"', _) => spans.push((self.quoted(c)?, true)),
                // lit keeps a backslash that opens a word.
                ('\\', Some(_)) => spans.push((self.chars.next().into_iter().collect(), true)),
                (_, Some((span, false))) => span.push(c),
                _ => spans.push((c.to_string(), false)),
            }
        }
        let redirect_follows = matches!(self.chars.peek(), Some('<' | '>'));
        Ok(match spans.as_slice() {
            [] => self.operator().map(Token::Operator),
            [(descriptor, false)]
                if redirect_follows && descriptor.bytes().all(|b| b.is_ascii_digit()) =>
            {
                self.operator().map(|operator| Token::Operator(format!("{descriptor}{operator}")))
            }
            _ => Some(Token::Word(Word::new(&spans))),
        })
    }

    fn operator(&mut self) -> Option<String> {
        let first = self.chars.next()?;
        let seconds = match first {
            '|' => "|",
            '&' | '>' => "&>",
            '<' => "<&",
            _ => "",
        };
        Some(
            [Some(first), self.chars.next_if(|&c| seconds.contains(c))]
                .into_iter()
                .flatten()
                .collect(),
        )
    }

    fn quoted(&mut self, quote: char) -> Result<String, String> {
        let mut text = String::new();
        while let Some(c) = self.chars.next() {
            match c {
                _ if c == quote => return Ok(text),
                '\\' if quote == '"' => {
                    text.push(self.chars.next_if(|&c| "\"\\$".contains(c)).unwrap_or(c))
                }
                _ => text.push(c),
            }
        }
        Err(format!("a {quote} is never closed; close it"))
    }
}

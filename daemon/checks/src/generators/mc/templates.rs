//! Instruction templates: a comment that starts `//  INSTS=` and lists tokens with their values.

use bstr::ByteSlice;

use crate::rewrite::lines_without_note;
use crate::text::{Scan, is_space};
use crate::{Diagnostic, Source, limits};

struct Token<'a> {
    name: &'a [u8],
    values: Vec<&'a [u8]>,
}

pub fn are_in(source: &Source) -> bool {
    parse(source).is_ok_and(|tokens| !tokens.is_empty())
}

/// Every instruction that the test's templates describe, if it has any.
pub fn expand(source: &Source) -> Result<Option<Vec<Vec<u8>>>, Diagnostic> {
    let tokens = parse(source)?;
    let Some(root) = tokens.first() else { return Ok(None) };
    let (mut instructions, mut pending, mut bytes) = (Vec::new(), vec![root.name.to_vec()], 0);
    while let Some(text) = pending.pop() {
        let Some(token) = tokens.iter().find(|token| text.contains_str(token.name)) else {
            instructions.push(text);
            continue;
        };
        for value in token.values.iter().rev() {
            bytes += size_of::<Vec<u8>>() + text.len() + value.len();
            if bytes > limits::TEMPLATE_BYTES {
                let message = "the instruction templates expand too far; \
                               look for a token that contains itself, or split the test";
                return Err(Diagnostic::error(None, message));
            }
            pending.push(text.replacen(token.name, value, 1));
        }
    }
    Ok(Some(instructions))
}

fn parse(source: &Source) -> Result<Vec<Token<'_>>, Diagnostic> {
    let lines = lines_without_note(source.text()).map(|line| {
        (line.index + 1, line.text.span(|byte| byte != b'#').0.without_trailing(is_space))
    });
    let (mut tokens, mut is_listing) = (Vec::<Token>::new(), false);
    for (number, line) in lines.skip_while(|(_, line)| line != b"//  INSTS=") {
        let Some(comment) = line.after("//") else { break };
        let (indent, text) = comment.split_at(comment.indent());
        let error =
            |message: &str| Err(Diagnostic::error(Some(source.line_on_disk(number)), message));
        match (
            tokens.last_mut().filter(|_| is_listing),
            text.strip_suffix(b"=").map(<[u8]>::trim_ascii),
        ) {
            _ if text.is_empty() => {}
            (Some(token), _) if indent.len() == 6 => token.values.push(text),
            (Some(_), _) => {
                return error("a token's value is misplaced; put six spaces after `//`");
            }
            (None, Some(name)) if indent.len() == 2 => {
                if tokens.iter().any(|token| token.name == name) {
                    return error("this token is defined twice; remove one definition");
                }
                tokens.push(Token { name, values: Vec::new() });
            }
            (None, _) => return error("a token's definition should be here; write `//  NAME=`"),
        }
        is_listing = !text.is_empty();
    }
    Ok(tokens)
}

//! Answers a RUN line's `llc %s` from the run that regenerates its checks, which reads standard input.
//!
//! So a generated test is compiled once, whether `update` or `test` comes first.

use bytes::Bytes;
use mirctl_checks::{has_generated_header, may_encode_input_name, with_input_name};

use super::invocation::{last_value, path_of_copy};
use super::{Argument, Call, Output, Style};
use crate::schedule::Quota;

/// A call as a generator would make it.
pub struct StdinForm<'a> {
    pub call: Call<'a>,
    /// What the RUN line's own call would have named its input, unless it read standard input too.
    input_name: Option<String>,
}

impl<'a> StdinForm<'a> {
    /// `None` if no generator makes such a call, or if `llc` might tell the two apart unseen.
    pub async fn of(call: &Call<'a>, quota: &Quota) -> Option<StdinForm<'a>> {
        let applies = call.name == "llc"
            && call.style == Style::Lit { path_matters: false }
            && !call.uses_stderr
            && has_generated_header(&call.test.text);
        applies.then_some(())?;
        quota.compute_on(call.input_bytes(), || StdinForm::of_llc(call)).await
    }

    fn of_llc(call: &Call<'a>) -> Option<StdinForm<'a>> {
        let test = call.test;
        let (naming, mut arguments): (Vec<_>, Vec<_>) =
            call.arguments.iter().cloned().partition(|argument| argument.ends_with_test);
        let words: Vec<&str> =
            arguments.iter().map(|it| it.text.to_str()).collect::<Option<_>>()?;
        let is_mir = test.path.extension().is_some_and(|extension| extension == "mir");
        let language = last_value(&words, "x");
        let input_name = match &naming[..] {
            [] if is_mir && language == Some("mir") && call.stdin == test.text => None,
            [name] if name.text == test.path && call.stdin.is_empty() => {
                let input = test.strip(&test.text);
                // Without `-o`, a named input gives the output its name.
                let is_same = last_value(&words, "o") == Some("-")
                    && (!is_mir || language.is_none_or(|language| language == "mir"))
                    && input.lines.is_some()
                    && !may_encode_input_name(&words, &test.text, &input.text);
                is_same.then_some(())?;
                Some(path_of_copy(test, call.style).to_str()?.to_owned())
            }
            _ => return None,
        };
        if is_mir {
            let argument = |text: &str| Argument { text: text.into(), ends_with_test: false };
            arguments.extend(["-x", "mir"].map(argument));
        }
        let call = Call { arguments, stdin: test.text.clone(), ..call.clone() };
        Some(StdinForm { call, input_name })
    }

    /// What the RUN line's own call prints, given this form's output. `None` if it must be made.
    pub fn translate(&self, output: &Output) -> Option<Bytes> {
        let Some(name) = &self.input_name else { return Some(output.stdout.clone()) };
        output.changes.is_empty().then_some(())?;
        with_input_name(&output.stdout, name).map(Bytes::from)
    }
}

//! A test's directives, evaluated for one build.

use crate::directive::{self, Directive, Keyword};
use crate::expand::Expander;
use crate::{Error, Features, Pattern, Truth};

/// How much text all RUN lines of a test may expand to.
const MAX_SCRIPT_BYTES: usize = 16 << 20;

/// A RUN line with its continuations joined, and its definitions and `%if` expanded.
#[derive(Clone, Debug, PartialEq)]
pub struct RunLine {
    /// Its first line in the test, from 1.
    pub line: usize,
    pub text: String,
    /// A feature that its `%if` asked for and only a `lit.cfg` decides. It was taken as absent.
    pub undecided: Option<String>,
    /// The `%if` condition, false for this build, that hid its FileCheck command.
    pub unmet: Option<String>,
}

/// Whether `REQUIRES` and `UNSUPPORTED` let a test run.
#[derive(Clone, Debug, PartialEq)]
pub enum Availability {
    Runs,
    Unsupported { line: usize, directive: String },
    Undecided { line: usize, feature: String },
}

/// What a project and its lit configuration substitute, in that order.
#[derive(Clone, Copy)]
pub struct Substitutions<'a> {
    /// Pairs of name and text.
    pub defined: &'a [(String, String)],
    pub patterns: &'a [Pattern],
    /// How often all are applied, if they keep changing a line.
    pub passes: usize,
}

#[derive(Debug)]
pub struct Script {
    pub run_lines: Vec<RunLine>,
    pub availability: Availability,
    pub expected_to_fail: Truth,
}

impl Script {
    /// `substitutions` are the ones a project configures, as pairs of name and text.
    pub fn parse(
        text: &[u8],
        features: &Features,
        substitutions: &[(String, String)],
    ) -> Result<Script, Error> {
        Script::parse_with(
            text,
            features,
            Substitutions { defined: substitutions, patterns: &[], passes: 1 },
        )
    }

    pub fn parse_with(
        text: &[u8],
        features: &Features,
        substitutions: Substitutions,
    ) -> Result<Script, Error> {
        let mut expander = Expander::new(features, substitutions);
        let mut script = Script {
            run_lines: Vec::new(),
            availability: Availability::Runs,
            expected_to_fail: Truth::Known(false),
        };
        let mut size = 0;
        for directive in directive::scan(text)? {
            let outcome = match directive.keyword {
                Keyword::Run => expander.expand(&directive.value).and_then(|expansion| {
                    size += expansion.text.len();
                    script.run_lines.push(RunLine {
                        line: directive.line,
                        text: expansion.text,
                        undecided: expansion.undecided,
                        unmet: expansion.unmet,
                    });
                    (size <= MAX_SCRIPT_BYTES).then_some(()).ok_or_else(|| {
                        format!(
                            "the RUN lines come to more than {} MiB; split the test",
                            MAX_SCRIPT_BYTES >> 20
                        )
                    })
                }),
                Keyword::Define => expander.define(&directive.value, false),
                Keyword::Redefine => expander.define(&directive.value, true),
                _ => script.constrain(&directive, features),
            };
            outcome.map_err(|message| directive.error(message))?;
        }
        Ok(script)
    }

    fn constrain(&mut self, directive: &Directive, features: &Features) -> Result<(), String> {
        let line = directive.line;
        for item in directive.value.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            if directive.keyword == Keyword::ExpectedFailure {
                let truth =
                    if item == "*" { Truth::Known(true) } else { features.evaluate(item)? };
                self.expected_to_fail = self.expected_to_fail.clone().or(truth);
                continue;
            }
            let required = directive.keyword == Keyword::Requires;
            match (features.evaluate(item)?, &self.availability) {
                (_, Availability::Unsupported { .. }) => {}
                (Truth::Known(value), _) if value == required => {}
                (Truth::Known(_), _) => {
                    let keyword = if required { "REQUIRES" } else { "UNSUPPORTED" };
                    self.availability =
                        Availability::Unsupported { line, directive: format!("{keyword}: {item}") };
                }
                (Truth::Unknown(feature), _) => {
                    self.availability = Availability::Undecided { line, feature }
                }
            }
        }
        Ok(())
    }
}

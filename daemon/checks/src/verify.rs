//! Chooses the commands that show whether a new text passes, with as few new runs as possible.

use bstr::ByteSlice;

use crate::{Plan, RunLine, Stdin, header, strip_comments};

/// A command that must succeed with the new text as `%s`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerifyStep {
    /// The line on disk of its RUN line.
    pub line: usize,
    pub command: String,
    /// The index of the generating line whose output this FileCheck command reads. Without one, it
    /// is a whole RUN line. Those run in order and share `%t`, as under lit.
    pub input: Option<usize>,
}

/// The steps for `new`, which `plan` wrote. `runs` gives the index of each of its lines' outputs.
pub fn steps(plan: &Plan, runs: &[usize], new: &[u8], is_converted: bool) -> Vec<VerifyStep> {
    let step = |run: &RunLine, command: &str, input| VerifyStep {
        line: plan.source.line_on_disk(run.line),
        command: command.to_owned(),
        input,
    };
    // Every line moves in a test that gains a header, and other RUN lines may check line numbers.
    let mut lines_matter = is_converted || !header::has_generated_header(plan.source.text());
    lines_matter |= plan.run_lines.len() > plan.lines.len() && new.contains_str("@LINE");
    // lit may give the tool the test's path, and in MIR a misplaced comment is a syntax error.
    let output_may_differ = new.contains_str("<stdin>")
        || plan.source.has_extension("mir") && strip_comments(new).is_none();
    let (mut steps, mut whole_lines, mut needed) = (Vec::new(), Vec::new(), 0);
    for run in &plan.run_lines {
        let is_affected = match plan.index_of(run) {
            // Instructions were assembled one by one.
            Some(index)
                if output_may_differ || matches!(plan.lines[index].stdin, Stdin::EachOf(_)) =>
            {
                true
            }
            Some(index) => {
                steps.push(step(run, &plan.lines[index].filecheck, Some(runs[index])));
                false
            }
            None => {
                let is_rewritten = |name: &String| plan.prefixes.id(name.as_bytes()).is_some();
                run.prefixes().iter().flatten().any(|name| lines_matter || is_rewritten(name))
            }
        };
        if is_affected || run.may_prepare() {
            whole_lines.push(step(run, &run.text, None));
        }
        if is_affected {
            needed = whole_lines.len();
        }
    }
    steps.extend(whole_lines.drain(..needed));
    steps
}

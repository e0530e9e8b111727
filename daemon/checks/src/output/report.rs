//! What analyses print about each function.

use bstr::ByteSlice;

use super::Function;
use super::scrub::{self, Scrubbed};
use crate::Plan;
use crate::plan::Outputs;
use crate::table::{Body, Table};
use crate::text::{Scan, is_digit, is_name, is_space, is_word};

/// An analysis of one function.
#[derive(PartialEq)]
pub struct Report(pub Scrubbed);

impl Body for Report {
    fn reconcile(&self, other: &Self) -> Option<Self> {
        let (ours, theirs) = (&self.0.whole, &other.0.whole);
        let agree = scrub::without_comments(ours, ";") == scrub::without_comments(theirs, ";");
        agree.then(|| Self(Scrubbed { whole: ours.clone(), checked: theirs.clone() }))
    }

    fn is_label_only(&self) -> bool {
        self.0.checked.is_empty()
    }
}

/// Reads every run's reports. `parse` gives `None` for output of some other kind.
pub fn tabulate(
    plan: &Plan,
    outputs: &Outputs,
    parse: fn(&[u8]) -> Option<Vec<Function<'_>>>,
) -> Table<Report> {
    let mut table = Table::new(&plan.prefixes);
    for (run, prefixes) in plan.prefixes.of_run.iter().enumerate() {
        let Some(functions) = parse(outputs.of(run)) else { continue };
        for Function { name, body } in functions {
            let text = scrub::indented(&plan.options.filters.apply(body), false);
            table.record(prefixes, name, Report(Scrubbed::new(name, text)));
        }
        table.close(prefixes);
    }
    table
}

fn quoted(text: &[u8], class: fn(u8) -> bool) -> Option<(&[u8], &[u8])> {
    let (name, rest) = text.past(is_space).after("'")?.span1(class)?;
    Some((name, rest.after("'")?))
}

/// The text from the next line that is not blank.
fn from_next_line(text: &[u8]) -> Option<&[u8]> {
    Some(&text[text.span(is_space).0.rfind_byte(b'\n')? + 1..])
}

/// The reports of `print<...>` passes, or else the debug output of loop passes.
pub fn analyses(output: &[u8]) -> Option<Vec<Function<'_>>> {
    const ANALYSIS: &str = "Printing analysis ";
    if !output.contains_str(ANALYSIS) {
        return loop_logs(output);
    }
    let reports = output.split_str(ANALYSIS).filter_map(|report| {
        let (_, rest) = quoted(report, |byte| is_word(byte) || is_space(byte) || byte == b'-')?;
        let rest = rest.past1(is_space)?.after("for")?.past1(is_space)?.after("function")?;
        let (name, rest) = quoted(rest, is_name)?;
        Some(Function { name, body: from_next_line(rest.after(":")?)? })
    });
    Some(reports.collect())
}

fn loop_logs(output: &[u8]) -> Option<Vec<Function<'_>>> {
    const LOOP: &str = ": Checking a loop in ";
    let heads = output.find_iter(LOOP).filter_map(|at| {
        let pass = ["LV", "LDist", "HashRecognize"]
            .into_iter()
            .find(|pass| output[..at].ends_with_str(pass))?;
        Some(at - pass.len()..at + LOOP.len())
    });
    let heads: Vec<_> = heads.collect();
    let ends = heads.iter().skip(1).map(|head| head.start).chain([output.len()]);
    let logs = heads.iter().zip(ends).filter_map(|(head, end)| {
        let (name, rest) = quoted(&output[head.end..end], is_name)?;
        Some(Function { name, body: from_next_line(&rest[rest.find_byte(b'\n')?..])? })
    });
    (!heads.is_empty()).then(|| logs.collect())
}

/// The reports of `print<gisel-value-tracking>`. Each body starts with the end of the name's line.
pub fn known_bits(output: &[u8]) -> Option<Vec<Function<'_>>> {
    fn past_register(text: &[u8]) -> Option<&[u8]> {
        let class = text.past(is_space).after("%")?.past1(is_word)?.after(":")?;
        let bits = class
            .past1(|byte| is_word(byte) || byte == b'-')?
            .past(is_space)
            .after("KnownBits:")?;
        let rest =
            bits.past1(|byte| b"01?".contains(&byte))?.after(" SignBits:")?.past1(is_digit)?;
        matches!(rest.first(), None | Some(b'\n')).then_some(rest)
    }
    let reports = output.find_iter("name:").filter_map(|at| {
        let named = output[at + "name:".len()..].past(is_space).after("@")?;
        let (name, body) = named.span1(|byte| is_word(byte) || byte == b'-')?;
        let rest = std::iter::successors(past_register(body), |rest| past_register(rest)).last()?;
        Some(Function { name, body: body.up_to(rest) })
    });
    Some(reports.collect())
}

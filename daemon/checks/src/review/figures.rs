//! Measures each function in `llc`'s assembly.

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::instruction::opcode;
use super::stack::stack_bytes;
use crate::output::locate::functions_in_assembly;
use crate::text::{Scan, is_blank};

/// Something that is measured of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Metric {
    Instructions,
    Spills,
    Reloads,
    StackBytes,
    Vgprs,
    Agprs,
    Sgprs,
    ScratchBytes,
    Occupancy,
    CodeBytes,
}

/// The comments in which the AMDGPU back end gives its figures, below a function.
const AMDGPU_COMMENTS: [(&str, Metric); 7] = [
    ("; NumVgprs: ", Metric::Vgprs),
    ("; NumAgprs: ", Metric::Agprs),
    ("; TotalNumSgprs: ", Metric::Sgprs),
    // Its name up to LLVM 19.
    ("; NumSgprs: ", Metric::Sgprs),
    ("; ScratchSize: ", Metric::ScratchBytes),
    ("; Occupancy: ", Metric::Occupancy),
    ("; codeLenInByte = ", Metric::CodeBytes),
];

pub struct MeasuredFunction<'a> {
    pub name: String,
    /// Each from its opcode on.
    pub instructions: Vec<&'a [u8]>,
    /// A figure that `llc` prints as an expression, for the assembler to work out, is left out.
    pub figures: Vec<(Metric, u64)>,
}

pub fn measure(assembly: &[u8]) -> Vec<MeasuredFunction<'_>> {
    let mut functions = functions_in_assembly(assembly).into_iter().peekable();
    let mut measured = Vec::new();
    while let Some((name, range)) = functions.next() {
        let next = functions.peek().map_or(assembly.len(), |(_, next)| next.start);
        let (below, body) = (&assembly[range.end..next], &assembly[range]);
        let instructions = instructions(body);
        let mut figures = vec![
            (Metric::Instructions, instructions.len() as u64),
            (Metric::Spills, count_comments(body, "Spill")),
            (Metric::Reloads, count_comments(body, "Reload")),
        ];
        match below.find("; codeLenInByte") {
            Some(start) => figures.extend(below[start..].lines().filter_map(amdgpu_figure)),
            None => figures.push((Metric::StackBytes, stack_bytes(body))),
        }
        figures.sort();
        measured.push(MeasuredFunction { name, instructions, figures });
    }
    measured
}

fn instructions(body: &[u8]) -> Vec<&[u8]> {
    // Labels start at the margin, and the header of an old AMDGPU kernel has `name = value` lines.
    let mut is_in_header = false;
    let indented = body.lines().filter_map(|line| line.past1(is_blank)).filter(|line| {
        is_in_header = match *line {
            b".amd_kernel_code_t" => true,
            b".end_amd_kernel_code_t" => false,
            _ => is_in_header,
        };
        !is_in_header
    });
    // PTX puts a predicate, such as `@%p1`, before the opcode.
    let unguarded = indented.map(|line| match line.after_any(&["@%", "@!%"]) {
        Some(rest) => rest.past(|byte| !is_blank(byte)).past(is_blank),
        None => line,
    });
    unguarded.filter(|line| opcode(line).is_some()).collect()
}

/// Counts comments such as `4-byte Spill` and `8-byte Folded Spill`.
fn count_comments(body: &[u8], what: &str) -> u64 {
    let after_sizes = body.find_iter("-byte ").map(|at| &body[at + "-byte ".len()..]);
    after_sizes.filter(|rest| rest.maybe("Folded ").starts_with(what.as_bytes())).count() as u64
}

fn amdgpu_figure(line: &[u8]) -> Option<(Metric, u64)> {
    AMDGPU_COMMENTS.iter().find_map(|(label, metric)| {
        Some((*metric, line.after(label)?.trim().to_str().ok()?.parse().ok()?))
    })
}

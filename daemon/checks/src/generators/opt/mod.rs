//! `update_test_checks.py`: checks for the IR that `opt` prints.

mod captures;
mod equal_lines;
mod function;
mod globals;
mod old_checks;
mod stable_names;
mod tidy;
mod values;

use bstr::ByteSlice;
use captures::{Captures, Defined};
use function::IrFunction;
use globals::{AFTER_FUNCTIONS, BEFORE_FUNCTIONS, Definitions};
use values::Wanted;

use super::Generator;
use crate::directive::Kind;
use crate::draft::{Draft, put};
use crate::options::{Globals, catalog};
use crate::outline::Units;
use crate::output::ir::{self, AliasTags};
use crate::plan::Outputs;
use crate::prefixes::PrefixId;
use crate::rewrite::ir::{Copying, Slot};
use crate::rewrite::{self, Reader};
use crate::style::CheckStyle;
use crate::table::{self, Body, Missing, Pick, Table};
use crate::text::Scan;
use crate::{Diagnostic, Plan};

pub static GENERATOR: Generator = Generator {
    name: "opt",
    script: "update_test_checks.py",
    flags: catalog::OPT,
    writes: &[Kind::Plain, Kind::Label, Kind::Same, Kind::Next, Kind::Empty],
    style: CheckStyle::Padded,
    units: Units::Functions,
    checks_every_function: false,
    suits: |run_lines| run_lines.iter().any(|run| run.piped("opt").is_some()),
    select: |_, options, run_lines| {
        let tool = options.tool.as_deref().unwrap_or("opt");
        Ok(run_lines.iter().filter_map(|run| run.piped(tool)).collect())
    },
    render,
};

struct IrWriter<'a> {
    plan: &'a Plan,
    old_checks: old_checks::OldChecks<'a>,
    definitions: Definitions<'a>,
    /// Indexed by run.
    alias_tags: Vec<Option<AliasTags<'a>>>,
    /// Indexed by prefix, as is `used`.
    defined: Vec<Defined>,
    used: Vec<bool>,
}

fn render(plan: &Plan, outputs: &Outputs, draft: &mut Draft) -> Result<(), Diagnostic> {
    let options = &plan.options;
    let mut writer = IrWriter {
        plan,
        old_checks: if options.reset_variable_names {
            Default::default()
        } else {
            old_checks::read(plan)
        },
        definitions: Definitions::default(),
        alias_tags: Vec::new(),
        defined: (0..plan.prefixes.count()).map(|_| Defined::default()).collect(),
        used: vec![false; plan.prefixes.count()],
    };
    let mut table = Table::new(&plan.prefixes);
    let runs = table::numbered(&plan.prefixes.of_run);
    for &(run, prefixes) in &runs {
        let output = outputs.of(run);
        for definition in ir::definitions(output) {
            let (mut name, mut function) =
                (definition.name.to_vec(), IrFunction::new(&definition, options));
            options
                .replace_value
                .iter()
                .for_each(|pattern| function.replace_values(&mut name, pattern));
            table.record(prefixes, &name, function);
        }
        table.close(prefixes);
        writer.definitions.record(prefixes, output);
        writer.alias_tags.push((options.version >= 6).then(|| ir::alias_tags(output)).flatten());
    }

    let mut reader = Reader::new(plan, draft).having_read_ahead()?;
    if options.include_generated_funcs {
        rewrite::ir::without_checks(plan, &mut reader, draft)?;
        writer.write_globals(BEFORE_FUNCTIONS, &reader, draft);
        rewrite::ir::append_checks(&table, &runs, ";", draft, |name, pick, draft| {
            writer.write_function(name, pick, false, &reader, draft);
        });
    } else {
        let write = |slot: Slot, reader: &Reader, draft: &mut Draft| match slot {
            Slot::AboveFunctions => writer.write_globals(BEFORE_FUNCTIONS, reader, draft),
            Slot::Function(name) => {
                for pick in table.pick(name, &runs, Missing::Disqualifies, draft) {
                    writer.write_function(
                        name,
                        &pick,
                        reader.options.preserve_names,
                        reader,
                        draft,
                    );
                }
            }
        };
        rewrite::ir::with_checks_inline(plan, &mut reader, Copying::Tidied, draft, write)?;
    }
    writer.write_globals(AFTER_FUNCTIONS, &reader, draft);
    reader.note_unused(0..plan.prefixes.count(), &writer.used, draft);
    Ok(())
}

impl IrWriter<'_> {
    fn captures<'s>(&'s mut self, scope: &'s [PrefixId]) -> Captures<'s> {
        // A prefix takes the tags of its first run, or of the last with just the same prefixes.
        let of_run = &self.plan.prefixes.of_run;
        let first =
            of_run.iter().find(|run| scope.last().is_some_and(|prefix| run.contains(prefix)));
        let run = of_run.iter().rposition(|run| Some(run) == first);
        let alias_tags = run.and_then(|run| self.alias_tags[run].as_ref());
        let clash_prefix = self.plan.options.ir_name_prefix.as_deref().unwrap_or_default();
        Captures::new(&mut self.defined, scope, clash_prefix, alias_tags)
    }

    fn write_function(
        &mut self,
        name: &[u8],
        pick: &Pick<IrFunction>,
        preserve_names: bool,
        reader: &Reader,
        draft: &mut Draft,
    ) {
        let (plan, function) = (self.plan, pick.body);
        let in_hexadecimal = &reader.accumulated.global_hex_value;
        let mut signature = [tidy::prepare(&function.signature, ";", &[])];
        if plan.options.globals() == Globals::None {
            signature[0] = tidy::without_attachments(&signature[0]).into();
        }
        let comment = if reader.options.check_inst_comments { "; preds = " } else { ";" };
        let printed = || function.text.checked.lines();
        let mut lines: Vec<_> =
            printed().map(|line| tidy::prepare(line, comment, in_hexadecimal)).collect();
        if !preserve_names {
            let old_checks = self.old_checks.get(&(name, pick.prefix)).cloned().unwrap_or_default();
            let wanted =
                if plan.options.version >= 5 { Wanted::ValuesAndBlocks } else { Wanted::Values };
            let mut captures = self.captures(pick.scope);
            captures.capture(&mut signature, wanted, &[]);
            if !function.is_label_only() {
                captures.capture(&mut lines, wanted, &old_checks);
                captures.publish();
            }
        }

        self.used[pick.prefix] = true;
        let lead = format!("; {}", plan.prefixes.name(pick.prefix));
        if !function.attributes.is_empty() {
            put!(draft, lead, ": Function Attrs: ", function.attributes);
        }
        let (define, result) = match (reader.options.checks_signatures(), plan.options.version > 1)
        {
            (true, true) => ("define ", function.result),
            (true, false) => ("define {{[^@]+}}", &b""[..]),
            (false, _) => ("", &b""[..]),
        };
        // A label cannot hold variables.
        let [signature] = signature;
        let has_variables = signature.contains_str("[[");
        let in_label =
            if has_variables { usize::from(plan.options.version >= 3) } else { signature.len() };
        put!(draft, lead, "-LABEL: ", define, result, "@", name, &signature[..in_label]);
        if has_variables {
            put!(draft, lead, "-SAME: ", &signature[in_label..]);
        }

        let mut follows_gap = false;
        for (line, printed) in lines.iter().zip(printed()) {
            if printed.is_white() && plan.options.version >= 7 {
                draft.body_check(&lead, Kind::Empty, b"");
            } else if line.is_white() {
                follows_gap = true;
            } else if std::mem::take(&mut follows_gap) {
                draft.anchor_check(&lead, line);
            } else {
                draft.body_check(&lead, plan.body_kind(), line);
            }
        }
        if !function.is_label_only() {
            put!(draft, ";");
        }
    }
}

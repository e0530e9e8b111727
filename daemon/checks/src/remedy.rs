//! What may get a refused test through. The caller tries each remedy before it offers one.

use bstr::ByteSlice;
use bytes::Bytes;
use foldhash::HashSet;

use crate::convert::Conversion;
use crate::diagnostic::quoted;
use crate::directive::Occurrence;
use crate::edit::Editor;
use crate::generators::mc;
use crate::output::dialects::Dialect;
use crate::prefixes::{without_option, written_options};
use crate::run_line::triple_option;
use crate::{GeneratingLine, Plan, Stdin, repair};

/// A change to the command or to the test.
pub struct Remedy {
    /// The plan once the advice is followed. It needs the same outputs.
    pub plan: Plan,
    /// Why FileCheck rejects the new checks, if this remedy makes it accept them.
    pub cause: String,
    /// An instruction, such as "pass --fix-prefixes".
    pub advice: String,
    /// Whether `--convert` may follow it without asking, as it drops no assertion.
    pub is_harmless: bool,
}

/// FileCheck options that generated checks may not suit: their names, and why.
const OPTIONS: [(&[&str], &str); 3] = [
    (
        &["enable-var-scope"],
        "FileCheck forgets the variables for globals, attributes and metadata at each label",
    ),
    (
        &["match-full-lines", "strict-whitespace"],
        "generated checks keep neither the white space nor the whole of each line",
    ),
    (&[IMPLICIT_NOT], "the output has forbidden text outside the lines that get checks"),
];
const IMPLICIT_NOT: &str = "implicit-check-not";

/// Flags that help some generators: those generators, the flag, and what it cures.
const FLAGS: [(&[&str], &str, &str); 4] = [
    (
        &["opt"],
        "--prefix-filecheck-ir-name=VAL_",
        "a named value such as `%tmp1` and a numbered one such as `%1` get the same variable",
    ),
    (
        &["opt"],
        "--preserve-names",
        "FileCheck's variables do not fit these values, as when `%a.b` and `%a_b` get the same one",
    ),
    (
        &["llc", "opt"],
        "--include-generated-funcs",
        "the tool prints other functions than the test has, or in another order",
    ),
    (&["llc", "opt", "analyze"], "--filter-out=<0x", "the output has addresses"),
];

impl Plan {
    /// The remedies that may apply to this test, the least intrusive first.
    pub fn remedies(&self, outputs: &[Vec<Bytes>]) -> Vec<Remedy> {
        let Ok(outputs) = self.read(outputs) else { return Vec::new() };
        let mut remedies = Vec::new();
        let repaired = (!self.fixes_prefixes).then(|| repair::repaired(self, &outputs)).flatten();
        let edits = repaired.map_or(String::new(), |repaired| self.changed_lines(&repaired));
        if !edits.is_empty() {
            remedies.push(Remedy {
                plan: Self { fixes_prefixes: true, ..self.clone() },
                cause:
                    "a prefix would have no checks, or two prefixes of one RUN line would check the same function"
                        .to_owned(),
                advice: format!("pass --fix-prefixes, which writes{edits}"),
                is_harmless: true,
            });
        }
        if !self.converts && Conversion::of(self, &outputs).is_ok_and(|it| it.removes_checks()) {
            remedies.push(Remedy {
                plan: Self { fixes_prefixes: true, converts: true, ..self.clone() },
                cause: "hand-written checks with the same prefixes would stay beside them".to_owned(),
                advice: "pass --convert, which replaces the hand-written checks and lists what is no longer asserted".to_owned(),
                is_harmless: false,
            });
        }
        remedies
            .extend(OPTIONS.iter().filter_map(|(names, cause)| self.without_options(names, cause)));
        // Checks at the end of a MIR file would be outside its YAML blocks.
        let is_mir = self.source.has_extension("mir");
        let flags = FLAGS
            .iter()
            .filter(|(generators, ..)| !is_mir && generators.contains(&self.generator.name));
        remedies.extend(flags.filter_map(|(_, flag, cause)| self.with_flag(flag, cause)));
        remedies
    }

    /// The lines that only an edited plan has, each on a line of its own after its number.
    fn changed_lines(&self, edited: &Self) -> String {
        let old: HashSet<&[u8]> = self.source.text().lines().collect();
        let changed =
            (1..).zip(edited.source.text().lines()).filter(|(_, line)| !old.contains(line));
        let show = |(number, line): (usize, &[u8])| {
            format!("\n  {}: {}", edited.source.line_on_disk(number), line.to_str_lossy())
        };
        changed.map(show).collect()
    }

    fn without_options(&self, names: &[&str], cause: &str) -> Option<Remedy> {
        let takes_value = names == [IMPLICIT_NOT];
        let is_used = |name: &&str| {
            let has = |line: &GeneratingLine| {
                written_options(line.filecheck.as_bytes(), &[name], takes_value).next().is_some()
            };
            self.lines.iter().any(has)
        };
        let used: Vec<&str> = names.iter().copied().filter(is_used).collect();
        used.first()?;
        let mut editor = Editor::new(self);
        for run in 0..self.lines.len() {
            editor.rewrite(run, |arguments| {
                used.iter().fold(arguments.to_vec(), |text, name| {
                    without_option(&text, &[name], takes_value)
                })
            });
        }
        let advice = format!("remove --{} from the RUN lines", used.join(" and --"));
        Some(Remedy {
            plan: editor.finish(),
            cause: cause.to_owned(),
            advice,
            is_harmless: !takes_value,
        })
    }

    fn with_flag(&self, flag: &str, cause: &str) -> Option<Remedy> {
        let (mut plan, words) = (self.clone(), [flag.to_owned()]);
        plan.options.apply_flags(plan.generator.flags, &words).ok()?;
        for part in &mut plan.parts {
            part.options.apply_flags(part.generator.flags, &words).ok()?;
        }
        let advice =
            if flag.contains('<') { format!("pass '{flag}'") } else { format!("pass {flag}") };
        Some(Remedy { plan, cause: cause.to_owned(), advice, is_harmless: true })
    }

    /// Why a generating line may fail on `input` though it works under lit, and what to do.
    pub fn advice_on_failure(&self, line: &GeneratingLine, input: &[u8]) -> Option<String> {
        if matches!(line.stdin, Stdin::EachOf(_)) {
            return Some(mc::isolation_advice(&self.source, input));
        }
        self.is_partly_prepared(line).then(|| {
            "earlier RUN lines that have FileCheck or an unknown substitution are not run first; \
             if this line needs what one of them writes to %t, write that in a RUN line of its own"
                .to_owned()
        })
    }

    /// The likely reason why an MC test fails with its new checks, and what to do.
    pub fn advice_on_rejection(&self) -> Option<String> {
        let Stdin::EachOf(inputs) = &self.lines.first()?.stdin else { return None };
        let has_check = |line: &&Vec<u8>| {
            Occurrence::find(line, |name| self.prefixes.id(name).is_some()).is_some()
        };
        if let Some(line) = inputs.iter().find(has_check) {
            return Some(format!(
                "hand-written checks such as the one in {} would stay beside them; remove those",
                quoted(line)
            ));
        }
        let directive = inputs.iter().find(|line| mc::is_assembler_directive(line))?;
        Some(mc::isolation_advice(&self.source, directive))
    }

    /// The triple of a generating line, if LLVM has no back end of that name, as after a typing error.
    pub fn unknown_triple<'a>(&self, line: &'a GeneratingLine) -> Option<&'a str> {
        triple_option(line.invocation()).filter(|triple| !Dialect::is_known(triple))
    }
}

//! How to find the functions in each target's assembly.

use bstr::ByteSlice;

use super::Function;
use super::asm::{self, END_COMMENT, FunctionSyntax, Head, Skip, Trim};
use super::asm::{announced_label, end_label, is_directive, is_end_comment, is_label};
use crate::text::{Scan, find_line, is_blank, is_digit, is_space, is_word};

/// What is hidden from a target's checks, beyond runs of blanks.
#[derive(Clone, Copy, PartialEq)]
pub enum Scrub {
    Nothing,
    /// A `# kill:` comment on the first line.
    LeadingKill,
    /// Loop comments and empty comments.
    PowerPc,
    X86,
}

/// How to read a target's assembly.
pub struct Dialect {
    /// `None` for SPIR-V, which has no labels.
    syntax: Option<FunctionSyntax>,
    pub scrub: Scrub,
    /// What follows a function's name in its `-LABEL` check.
    pub label_suffix: &'static str,
}

impl Dialect {
    /// The dialect with the longest spelling that starts the triple.
    fn of(triple: &str) -> Option<&'static Self> {
        starting(TRIPLES, triple).max_by_key(|(start, _)| start.len()).map(|(_, dialect)| dialect)
    }

    /// The functions in the output for a triple, and the dialect that found them. The script's
    /// dialect is tried first, so that its bytes stay wherever it finds any function.
    pub fn read<'a>(triples: &[&str], output: &'a [u8]) -> (&'static Self, Vec<Function<'a>>) {
        let of_script = triples.first().and_then(|triple| Self::of(triple));
        let related = triples.iter().flat_map(|triple| starting(OTHER_SPELLINGS, triple));
        let of_others = triples.iter().skip(1).filter_map(|triple| Self::of(triple));
        let dialects = of_script.into_iter().chain(related.map(|(_, dialect)| dialect));
        let mut found =
            dialects.chain(of_others).map(|dialect| (dialect, dialect.functions(output)));
        found
            .find(|(_, functions)| !functions.is_empty())
            .unwrap_or_else(|| (&ANY_TARGET, ANY_TARGET.functions(output)))
    }

    /// Whether the triple starts with an architecture that LLVM 22 has a back end for.
    pub fn is_known(triple: &str) -> bool {
        starting(TRIPLES, triple).chain(starting(OTHER_SPELLINGS, triple)).next().is_some()
    }

    pub fn functions<'a>(&self, output: &'a [u8]) -> Vec<Function<'a>> {
        match &self.syntax {
            Some(syntax) => syntax.functions(output),
            None => asm::spirv_function(output).into_iter().collect(),
        }
    }

    const fn new(
        head: Head,
        skip: &'static [Skip],
        end: fn(&[u8], &[u8], &[u8]) -> bool,
        trim: Trim,
    ) -> Self {
        Self {
            syntax: Some(FunctionSyntax { head, skip, end, trim }),
            scrub: Scrub::Nothing,
            label_suffix: ":",
        }
    }

    const fn scrubbing(mut self, scrub: Scrub) -> Self {
        self.scrub = scrub;
        self
    }
}

/// Dialects, each with the starts of the triples that have it.
type Spellings = &'static [(&'static [&'static str], &'static Dialect)];

/// The spellings that start a triple, each with its dialect.
fn starting(table: Spellings, triple: &str) -> impl Iterator<Item = (&str, &'static Dialect)> {
    let spelt =
        table.iter().flat_map(|(starts, dialect)| starts.iter().map(|start| (*start, *dialect)));
    spelt.filter(|(start, _)| triple.starts_with(start))
}

/// What `llc` accepts and the script does not know, or takes for another object format.
#[rustfmt::skip]
static OTHER_SPELLINGS: Spellings = &[
    (&["amd64", "i486", "i586", "i786", "i886", "i986"], &X86),
    (&["aarch64", "arm64"], &AARCH64_DARWIN),
    (&["xscale"], &ARM),
    (&["ppc", "ppu"], &POWERPC),
    (&["systemz"], &SYSTEMZ),
    (&["arc", "dxil", "xcore"], &ANY_TARGET),
];

/// The triples that the script knows.
#[rustfmt::skip]
static TRIPLES: Spellings = &[
    (&["x86", "i386", "i686"], &X86),
    (&["amdgcn", "amdgpu", "r600"], &AMDGPU),
    (&["aarch64", "arm64", "arm64ec"], &AARCH64),
    (&["aarch64-apple-darwin", "aarch64-apple-ios", "aarch64-apple-macosx", "arm64_32", "arm64e"], &AARCH64_DARWIN),
    (&["arm64-apple-darwin", "arm64-apple-ios", "arm64-apple-macosx"], &AARCH64_DARWIN),
    (&["arm", "thumb"], &ARM),
    (&["armv7-apple-darwin", "armv7k-apple-watchos", "thumbv7k-apple-watchos"], &ARM_DARWIN),
    (&["armv7-apple-ios", "thumbv7-apple-ios"], &apple_arm(&[], ends_apple_arm, Trim::Nothing)),
    (&["thumbv7-apple-darwin"], &apple_arm(&[], ends_apple_arm, Trim::Newline)),
    (&["thumbv7s-apple-darwin"], &apple_arm(&[], |_, line, _| line.past(is_blank) == b".data_region", Trim::Newline)),
    (&["thumb-macho", "thumbv5-macho"], &apple_arm(&[Skip::FrameStartAndSpace], |_, line, _| line.past(is_blank) == b".cfi_endproc", Trim::Newline)),
    (&["avr", "msp430"], &labelled::<b';'>(&[], Trim::Newline)),
    (&["bpf"], &labelled::<b'#'>(&[Skip::FrameStart], Trim::WhiteSpace)),
    (&["csky"], &unquoted(&[Skip::BeginLabel, Skip::ToFirstBlock], Trim::WhiteSpace).scrubbing(Scrub::LeadingKill)),
    (&["hexagon"], &labelled::<b'/'>(&[], Trim::Newline)),
    (&["lanai"], &labelled::<b'!'>(&[Skip::FrameStart], Trim::WhiteSpace)),
    (&["loongarch32", "loongarch64"], &labelled::<b'#'>(&[Skip::BeginLabel, Skip::ToFirstBlock], Trim::WhiteSpace)),
    (&["m68k"], &labelled::<b';'>(&[Skip::LocalAlias], Trim::WhiteSpace)),
    (&["mips"], &MIPS),
    (&["nvptx"], &NVPTX),
    (&["powerpc", "ppc32", "ppc64"], &POWERPC),
    (&["riscv32", "riscv64"], &labelled::<b'#'>(&[Skip::LocalAlias, Skip::BeginLabel, Skip::ToFirstBlock], Trim::WhiteSpace)),
    (&["s390x"], &SYSTEMZ),
    (&["sparc"], &labelled::<b'!'>(&[], Trim::WhiteSpace)),
    (&["spirv"], &Dialect { syntax: None, scrub: Scrub::Nothing, label_suffix: "" }),
    (&["ve"], &unquoted(&[Skip::LocalAlias, Skip::BeginLabel, Skip::ToFirstBlock], Trim::WhiteSpace)),
    (&["wasm32", "wasm64"], &WASM),
    (&["xtensa"], &unquoted(&[], Trim::Newline)),
];

/// From `name: # @name` to `.Lfunc_end0:`, where `MARKER` starts a comment.
const fn labelled<const MARKER: u8>(skip: &'static [Skip], trim: Trim) -> Dialect {
    let head: Head = |line, text| announced_label(line, text, MARKER);
    Dialect::new(head, skip, is_end_label, trim)
}

/// As [`labelled`], for targets where the script passes over names that the comment quotes.
const fn unquoted(skip: &'static [Skip], trim: Trim) -> Dialect {
    let head: Head =
        |line, text| announced_label(line, text, b'#').filter(|_| !line.ends_with(b"\""));
    Dialect::new(head, skip, is_end_label, trim)
}

fn is_end_label(_: &[u8], line: &[u8], _: &[u8]) -> bool {
    end_label(line) == Some(b"")
}

static SYSTEMZ: Dialect = labelled::<b'#'>(&[Skip::FrameStart], Trim::Newline);

/// Goes by the comments that LLVM puts around a function on every target and object format.
static ANY_TARGET: Dialect = Dialect::new(
    |line, text| {
        let name = line.split_once_str("-- Begin function ")?.1;
        let is_label = |line: &[u8]| {
            let symbol = line.cut(b':').map_or(&[][..], |(symbol, _)| symbol);
            matches!(
                symbol.strip_suffix(name),
                Some(b"" | b"_" | b"." | b".L" | b"L" | b"L_" | b"l_")
            )
        };
        Some((name, below_label(text, is_label)?))
    },
    &[Skip::LocalAlias, Skip::BeginLabel, Skip::Unwinding],
    |_, line, _| {
        line.ends_with(END_COMMENT.as_bytes())
            || end_label(line).is_some()
            || is_directive(line, &[".cfi_endproc", ".cc_bottom"])
    },
    Trim::WhiteSpace,
);

static X86: Dialect = Dialect::new(
    |line, text| {
        announced_label(line, text, b'#').or_else(|| {
            let (label, comment) = line.cut(b':')?;
            let comment = comment.past(is_blank).past1(|byte| byte == b'#')?;
            let name = comment.past1(is_blank)?.after("-- Begin function ")?;
            (name == label || name == label.maybe("_")).then(|| (name, text.first_line().1))
        })
    },
    &[Skip::BeginLabel, Skip::LocalAlias, Skip::Unwinding, Skip::AtFirstBlock],
    |_, line, rest| {
        let is_sized_label =
            line.without_trailing(is_blank).strip_suffix(b":").is_some_and(|label| {
                !label.contains(&b':') && rest.past(is_space).starts_with(b".size")
            });
        is_sized_label
            || is_directive(line, &[".cfi_endproc", ".globl", ".comm", ".section", ".subsection"])
            || is_end_comment(line, b'#')
    },
    Trim::WhiteSpace,
)
.scrubbing(Scrub::X86);

static AMDGPU: Dialect = Dialect::new(
    |line, text| {
        let typed = line.strip_suffix(b",@function")?.split_once_str(".type")?.1.past1(is_space)?;
        let unprefixed = |symbol| <[u8]>::after_any(symbol, &["_", ".L"]).unwrap_or(symbol);
        let below = text.first_line().1;
        let kernel = below.past(is_space).after(".amdgpu_hsa_kernel ");
        let (label, body) = kernel.map_or(below, |kernel| kernel.first_line().1).first_line();
        let is_name =
            |name: &&[u8]| is_label(label, b';', name) || is_label(unprefixed(label), b';', name);
        Some(([unprefixed(typed), typed].into_iter().find(is_name)?, body))
    },
    &[],
    |_, line, _| {
        let code = line.past(is_blank);
        code.starts_with(b".") && (code.starts_with(b".section") || end_label(code) == Some(b""))
    },
    Trim::BlankLinesAndNewline,
);

static AARCH64: Dialect = Dialect::new(
    |line, text| {
        line.maybe("_").first().filter(|first| first.is_ascii_alphabetic())?;
        let name = line.cut(b':')?.0;
        // The machine outliner says what kind of function it made.
        let line =
            line.strip_suffix(b" Function").or(line.strip_suffix(b" Tail Call")).unwrap_or(line);
        is_label(line, b'/', name).then(|| (name, text.first_line().1))
    },
    &[Skip::FrameStart],
    |_, line, _| {
        line.past(is_blank).starts_with(b".Lfunc_end") && end_label(line.past(is_blank)).is_some()
            || is_end_comment(line, b'/')
    },
    Trim::BlankLines,
)
.scrubbing(Scrub::LeadingKill);

static AARCH64_DARWIN: Dialect = Dialect::new(
    |line, text| announced_label(line.after("_")?, text, b';'),
    &[Skip::FrameStartAndSpace],
    |_, line, _| is_end_comment(line, b';'),
    Trim::FrameEnd,
)
.scrubbing(Scrub::LeadingKill);

static ARM: Dialect = Dialect::new(
    |line, text| {
        let name = line.span1(|byte| byte.is_ascii() && is_word(byte) || byte == b'$')?.0;
        is_label(line, b'@', name).then(|| (name, text.first_line().1))
    },
    &[Skip::LocalAlias, Skip::ArmStart],
    |_, line, _| line.starts_with(b".") && end_label(line).is_some(),
    Trim::Nothing,
)
.scrubbing(Scrub::LeadingKill);

fn ends_apple_arm(_: &[u8], line: &[u8], _: &[u8]) -> bool {
    is_end_comment(line, b'@')
}

const fn apple_arm(
    skip: &'static [Skip],
    end: fn(&[u8], &[u8], &[u8]) -> bool,
    trim: Trim,
) -> Dialect {
    let head: Head = |line, text| {
        let line = line.after("_")?;
        let name = line.cut(b':')?.0;
        is_label(line, b'@', name).then(|| (name, text.first_line().1))
    };
    Dialect::new(head, skip, end, trim).scrubbing(Scrub::LeadingKill)
}

/// The text below the label that follows a `Begin function` comment.
fn below_label(text: &[u8], is_label: impl Fn(&[u8]) -> bool) -> Option<&[u8]> {
    let is_next = |line: &[u8]| line.contains_str("Begin function ");
    let found = find_line(text.first_line().1, |line, _| is_label(line) || is_next(line))?;
    is_label(found.line).then_some(found.rest)
}

static ARM_DARWIN: Dialect = Dialect::new(
    |line, text| {
        let symbol = line.past(is_blank).after(".globl")?.past(is_blank).after("_")?;
        let (name, comment) = symbol.span1(|byte| !is_blank(byte))?;
        comment.past(is_blank).after("@ -- Begin function ").filter(|named| *named == name)?;
        let is_label = |line: &[u8]| {
            line.after("_")
                .and_then(|label| label.cut(b':'))
                .is_some_and(|(label, _)| label == name)
        };
        Some((name, below_label(text, is_label)?))
    },
    &[],
    ends_apple_arm,
    Trim::Nothing,
)
.scrubbing(Scrub::LeadingKill);

static MIPS: Dialect = Dialect::new(
    |line, text| announced_label(line, text, b'#'),
    &[Skip::MipsPrologue],
    // The script finds no function where the end has no label, as on Windows.
    |_, line, rest| {
        let next = rest.first_line().0;
        is_directive(line, &[".end"]) && next.after_any(&["$func_end", ".Lfunc_end"]).is_some()
    },
    Trim::Directives(&[".set"]),
);

static POWERPC: Dialect = Dialect::new(
    |line, text| {
        let name = line.split_once_str("Begin function ")?.1;
        if name.find_byteset(".:").is_some() {
            return None;
        }
        let is_entry = |line: &[u8]| {
            is_label(line, b'#', name)
                || line.after_any(&["_", "."]).is_some_and(|line| is_label(line, b'#', name))
        };
        Some((name, below_label(text, is_entry)?))
    },
    &[Skip::ToComment],
    |name, line, _| {
        let on_aix = line.after("L..").and_then(|label| label.after(name)?.past1(is_digit));
        on_aix == Some(b":") || end_label(line) == Some(b"")
    },
    Trim::Directives(&[".long", ".quad", ".byte", ".vbyte"]),
)
.scrubbing(Scrub::PowerPc);

static WASM: Dialect = Dialect::new(
    |line, text| announced_label(line, text, b'#'),
    &[],
    |_, line, _| line.past(is_blank).starts_with(b"end_function") || end_label(line) == Some(b""),
    Trim::BlankLinesAndNewline,
);

static NVPTX: Dialect = Dialect {
    label_suffix: "(",
    ..Dialect::new(
        |_, text| {
            let keywords = [".func", ".visible", ".weak", ".entry", ".noreturn", ".extern"];
            let keyword = |text| <[u8]>::after_any(text, &keywords)?.past1(is_space);
            let mut rest = keyword(text)?;
            while let Some(next) = keyword(rest) {
                rest = next;
            }
            if let Some(result) = rest.after("(") {
                rest = result.cut(b')')?.1.past(is_space);
            }
            let (name, rest) = rest.span1(|byte| byte != b'(' && byte != b'\n')?;
            let rest = rest.after("(")?.cut(b')')?.1;
            let comment = rest.past(is_space).after("//");
            Some((name, comment.map(|comment| comment.first_line().1).or(rest.after("\n"))?))
        },
        &[],
        |_, line, _| is_end_comment(line, b'/'),
        Trim::BlankLinesAndNewline,
    )
};

/// The first block's DAG in the output of `-debug-only=isel`.
pub static ISEL: Dialect = Dialect::new(
    |line, text| {
        let block = line.split_once_str("Selected selection DAG: %bb.0 '")?.1;
        Some((block.cut(b':')?.0, text.first_line().1))
    },
    &[],
    |_, line, _| line.starts_with(b"Total amount of phi nodes to update:"),
    Trim::Newline,
);

//! All that mirctl knows of each tool, by the name that RUN lines give it.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// One of LLVM's tools, whose runs count as compiles.
    Compiler,
    /// One of LLVM's testing utilities.
    Utility,
    /// A plain system filter.
    Filter,
    /// Could depend on anything, such as the time, so it is never cached and never run unattended.
    Unknown,
}

/// What is known of one tool.
#[derive(Clone, Copy, Debug)]
pub struct ToolEntry {
    pub kind: Kind,
    /// It reads IR or MIR, so comment lines can be left out. Its `main` also starts by registering
    /// every back end, where other tools do so only for some inputs.
    pub reads_ir: bool,
    /// It opens no file, so its runs are cached even where they cannot be observed.
    pub has_no_other_input: bool,
    /// It writes files that its arguments do not name as outputs.
    pub writes_files: bool,
    /// It reads C or C++, with headers from beside its input and from its own `lib/clang`.
    pub reads_c: bool,
    /// With no `-mcpu`, it takes this machine's processor.
    defaults_to_host: bool,
}

/// The tools whose `--version` can describe a build, in order of preference.
pub const MAIN_TOOLS: [&str; 4] = ["llc", "opt", "llvm-mc", "llvm-mca"];

const UNKNOWN: ToolEntry = ToolEntry {
    kind: Kind::Unknown,
    reads_ir: false,
    has_no_other_input: false,
    writes_files: true,
    reads_c: false,
    defaults_to_host: false,
};
const COMPILER: ToolEntry = ToolEntry { kind: Kind::Compiler, writes_files: false, ..UNKNOWN };
const UTILITY: ToolEntry = ToolEntry { kind: Kind::Utility, ..COMPILER };
const FILTER: ToolEntry = ToolEntry { kind: Kind::Filter, ..COMPILER };

#[rustfmt::skip]
const TABLE: [(&[&str], ToolEntry); 10] = [
    (&["clang"], ToolEntry { reads_c: true, ..COMPILER }),
    (&["llc", "opt"], ToolEntry { reads_ir: true, ..COMPILER }),
    (&["FileCheck"], UTILITY),
    (&["llvm-mca"], ToolEntry { defaults_to_host: true, ..COMPILER }),
    (&[
        "llvm-as", "llvm-bcanalyzer", "llvm-cxxfilt", "llvm-debuginfo-analyzer", "llvm-diff",
        "llvm-dis", "llvm-dwarfdump", "llvm-extract", "llvm-link", "llvm-lto", "llvm-lto2",
        "llvm-mc", "llvm-nm", "llvm-objcopy", "llvm-objdump", "llvm-profdata", "llvm-readelf",
        "llvm-readobj", "llvm-size", "llvm-strings", "obj2yaml", "yaml2obj",
    ], COMPILER),
    (&["count"], ToolEntry { has_no_other_input: true, ..UTILITY }),
    (&["split-file"], ToolEntry { writes_files: true, ..UTILITY }),
    (&["cat", "cmp", "cut", "diff", "grep", "head", "od", "sed", "sort", "tail", "uniq", "wc"], FILTER),
    (&["false", "printf", "tr", "true"], ToolEntry { has_no_other_input: true, ..FILTER }),
    (&["cp", "mkdir", "mv", "rm"], ToolEntry { writes_files: true, ..FILTER }),
];

impl ToolEntry {
    pub fn of(name: &str) -> ToolEntry {
        TABLE.iter().find(|(names, _)| names.contains(&name)).map_or(UNKNOWN, |(_, entry)| *entry)
    }

    pub fn is_llvm(&self) -> bool {
        matches!(self.kind, Kind::Compiler | Kind::Utility)
    }

    /// Whether a run asks the processor what it is. That takes no system call, so it cannot be
    /// observed. `has` says whether some argument holds a text.
    pub fn uses_host_cpu(&self, has: impl Fn(&str) -> bool) -> bool {
        self.kind == Kind::Compiler
            && (has("native") || has("-version") || self.defaults_to_host && !has("-mcpu"))
    }
}

/// Whether a tool's runs record the code that they execute. For the others, reading the build takes
/// longer than making their few short runs again.
pub fn records_code(name: &str) -> bool {
    MAIN_TOOLS.contains(&name) || name == "clang"
}

/// Whether a program is one that an LLVM build makes, even if it has no entry.
pub fn is_built_with_llvm(name: &str) -> bool {
    ToolEntry::of(name).is_llvm() || name.starts_with("llvm-")
}

/// The names that LLVM's lit configuration turns into paths wherever they stand in a RUN line.
pub fn substituted_tools() -> impl Iterator<Item = &'static str> {
    let compilers = TABLE.iter().filter(|(_, entry)| entry.kind == Kind::Compiler);
    compilers.flat_map(|(names, _)| names.iter().copied()).chain(["FileCheck"])
}

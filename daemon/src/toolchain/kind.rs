//! The commands whose output follows from their arguments, input and named files alone.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// One of LLVM's tools, whose runs count as compiles.
    Compiler,
    /// One of LLVM's testing utilities.
    Utility,
    /// A plain system filter.
    Filter,
    /// Could read or do anything, so it is never cached and never run unasked.
    Unknown,
}

impl Kind {
    pub fn of(name: &str) -> Kind {
        match name.strip_prefix("llvm-") {
            Some(
                "as" | "bcanalyzer" | "cxxfilt" | "debuginfo-analyzer" | "diff" | "dis"
                | "dwarfdump" | "extract" | "link" | "lto" | "lto2" | "mc" | "mca" | "nm"
                | "objcopy" | "objdump" | "profdata" | "readelf" | "readobj" | "size" | "strings",
            ) => Kind::Compiler,
            Some(_) => Kind::Unknown,
            None => match name {
                "llc" | "obj2yaml" | "opt" | "yaml2obj" => Kind::Compiler,
                "FileCheck" | "count" | "split-file" => Kind::Utility,
                "cat" | "cmp" | "cp" | "cut" | "diff" | "false" | "grep" | "head" | "mkdir"
                | "mv" | "od" | "printf" | "rm" | "sed" | "sort" | "tail" | "tr" | "true"
                | "uniq" | "wc" => Kind::Filter,
                _ => Kind::Unknown,
            },
        }
    }

    pub fn is_llvm(self) -> bool {
        matches!(self, Kind::Compiler | Kind::Utility)
    }
}

//! What is special about clang: its substitutions, its own headers, and how it is shown a copy.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::Toolchain;

/// The driver's modes, by their substitutions.
const DRIVERS: [(&str, &str); 5] = [
    ("%clang", ""),
    ("%clangxx", " --driver-mode=g++"),
    ("%clang_cl", " --driver-mode=cl"),
    ("%clang_cpp", " --driver-mode=cpp"),
    ("%clang_dxc", " --driver-mode=dxc"),
];

/// Options with which an output file holds the times or inodes of its sources. A later run compares
/// those with the real ones, so such a file cannot come from a cache.
pub const STAMPING_OPTIONS: [&str; 6] = [
    "--precompile",
    "-emit-header-unit",
    "-emit-module",
    "-emit-pch",
    "-fmodules",
    "-fopenmp-targets",
];

/// Arguments with which clang takes `copy` for the text of `test`. It then finds the test's
/// neighbours, and prints the test's own path. `None` where no preprocessor would read the test.
pub fn with_remapped_file(
    mut arguments: Vec<OsString>,
    test: &Path,
    copy: &Path,
) -> Option<Vec<OsString>> {
    let is_source =
        test.extension().is_none_or(|it| !["ll", "mir", "s"].iter().any(|end| it == *end));
    if !is_source || test.as_os_str().as_encoded_bytes().contains(&b';') {
        return None;
    }
    let pair = [test.as_os_str(), copy.as_os_str()].join(";".as_ref());
    let mut options = vec!["-remap-file".into(), pair];
    // A precompiled header must then hold the text, or its reader would look at the file on disk.
    let stamps =
        |it: &OsString| STAMPING_OPTIONS.iter().any(|name| it.to_string_lossy().starts_with(name));
    options.extend(arguments.iter().any(stamps).then(|| "-fmodules-embed-all-files".into()));
    match arguments.first()?.to_str() {
        Some("-cc1as") => return None,
        Some("-cc1") => _ = arguments.splice(1..1, options),
        _ => _ = arguments.splice(..0, options.into_iter().flat_map(|it| ["-Xclang".into(), it])),
    }
    Some(arguments)
}

impl Toolchain {
    /// A confined stand-in for the command that asks clang where its headers are. The driver would
    /// search the whole system first.
    pub fn confined_stand_in(&self, command: &str) -> Option<String> {
        (command == "clang -print-file-name=include")
            .then(|| format!("echo {}", self.clang_headers()))
    }

    /// The folder of clang's own headers, as a word of a RUN line.
    fn clang_headers(&self) -> String {
        let folder = self.clang_headers.get_or_init(|| self.find_clang_headers());
        format!("'{}'", folder.to_string_lossy().replace('%', "%%").replace('\'', r#"'"'"'"#))
    }

    /// Adds clang's substitutions to `defined`, apart from those that it has. Blocks.
    pub fn with_clang_substitutions(
        &self,
        mut defined: Vec<(String, String)>,
    ) -> Vec<(String, String)> {
        let headers = self.clang_headers();
        let front_end = format!("clang -cc1 -internal-isystem {headers} -nostdsysteminc");
        let analyzer = format!("{front_end} -analyze -setup-static-analyzer");
        let drivers = DRIVERS.map(|(name, mode)| (name, format!("clang{mode}")));
        let front_ends = [("%clang_cc1", front_end), ("%clang_analyze_cc1", analyzer)];
        for (name, command) in drivers.into_iter().chain(front_ends) {
            if defined.iter().all(|(known, _)| known != name) {
                // With the blank, a longer name that only a `lit.cfg` defines stays undefined.
                defined
                    .extend([' ', '\t'].map(|it| (format!("{name}{it}"), format!("{command} "))));
            }
        }
        defined
    }

    fn find_clang_headers(&self) -> PathBuf {
        let bin = self.finder.find("clang").and_then(|clang| clang.canonicalize().ok());
        let bin = bin.map_or_else(|| self.finder.bin.clone(), |clang| clang.with_file_name(""));
        let major = self.build.major().unwrap_or_default();
        let prefix = bin.parent().unwrap_or(&bin);
        let [usual, other] =
            ["lib", "lib64"].map(|it| prefix.join(format!("{it}/clang/{major}/include")));
        if !usual.is_dir() && other.is_dir() { other } else { usual }
    }
}

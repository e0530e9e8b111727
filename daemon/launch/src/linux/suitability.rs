//! Which tools and runs a fork server would not serve faithfully.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use elf::ElfStream;
use elf::endian::AnyEndian;
use mirctl_probe::Program;

use crate::Run;

const SANITIZER_SYMBOLS: [&str; 6] =
    ["__asan_", "__hwasan_", "__lsan_", "__msan_", "__tsan_", "__ubsan_"];
const ALLOCATOR_LIBRARIES: [&str; 4] = ["malloc", "scudo", "hoard", "libasan"];

/// Why this run needs plain spawn, whatever its tool.
pub(super) fn objection(run: &Run) -> Option<&'static str> {
    if !run.forkable {
        return Some("no run asked for a fork server");
    }
    let steers_loader = run.env.iter().any(|(name, value)| match name.as_bytes() {
        // A relative entry depends on the working folder.
        b"LD_LIBRARY_PATH" => std::env::split_paths(value).any(|folder| folder.is_relative()),
        name => [&b"LD_"[..], b"MALLOC_", b"GLIBC_TUNABLES"].iter().any(|it| name.starts_with(it)),
    });
    if steers_loader {
        return Some("its environment steers the loader or malloc");
    }
    if run.ulimits.limits_memory() {
        return Some("its memory is limited");
    }
    // The server binds every symbol at once, which a plug-in may not survive.
    let loads_plugin = run
        .argv
        .iter()
        .map(|argument| argument.as_bytes())
        .any(|argument| argument.starts_with(b"-load") || argument.starts_with(b"--load"));
    loads_plugin.then_some("it loads a plug-in")
}

/// What it takes to start a tool as a fork server.
pub(super) struct StartPlan {
    pub loader: PathBuf,
    /// The functions with which the tool's `main` registers its back ends.
    pub target_initializers: Vec<OsString>,
}

/// Fails with the reason why the tool cannot have a fork server.
pub(super) fn start_plan(program: &Program) -> Result<StartPlan, String> {
    let file = File::open(&program.executable).map_err(|error| error.to_string())?;
    rustix::fs::access(&program.executable, rustix::fs::Access::EXEC_OK)
        .map_err(|_| "it is not executable")?;
    let mut elf =
        ElfStream::<AnyEndian, _>::open_stream(&file).map_err(|_| "it is not an ELF program")?;
    let loader = program.loader.clone().ok_or("it is linked statically")?;
    if !loader.file_name().is_some_and(|name| name.as_bytes().starts_with(b"ld-linux")) {
        return Err("it does not use glibc".into());
    }

    let mut has_allocator = (program.libraries.iter())
        .any(|(name, _)| ALLOCATOR_LIBRARIES.iter().any(|allocator| name.contains(allocator)));
    let mut target_initializers = Vec::new();
    if let Ok(Some((symbols, names))) = elf.dynamic_symbol_table() {
        for symbol in symbols {
            let name = names.get(symbol.st_name as usize).unwrap_or_default();
            if SANITIZER_SYMBOLS.iter().any(|prefix| name.starts_with(prefix)) {
                return Err("it is a sanitizer build".into());
            }
            has_allocator |= name == "malloc" && !symbol.is_undefined();
            if symbol.is_undefined()
                && name.starts_with("LLVMInitialize")
                && name.ends_with("Target")
            {
                target_initializers.push(name.into());
            }
        }
    }
    if has_allocator {
        return Err("it brings its own malloc".into());
    }
    Ok(StartPlan { loader, target_initializers })
}

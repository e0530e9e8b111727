//! A copy of the real toolchain that a test may replace parts of.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use bstr::ByteSlice;

/// How the altered library spells `leal`.
pub const ALTERED: &str = "LEAL";
const LIBRARY: &str = "libLLVM.so.22.1";

pub fn llvm_bin() -> PathBuf {
    std::env::var_os("MIRCTL_LLVM_BIN").map_or("/usr/lib/llvm-22/bin".into(), PathBuf::from)
}

/// Replaces a file as a linker does.
fn link(path: &Path, bytes: &[u8]) {
    let temporary = path.with_added_extension(std::process::id().to_string());
    std::fs::write(&temporary, bytes).unwrap();
    std::fs::set_permissions(&temporary, std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .unwrap();
    std::fs::rename(temporary, path).unwrap();
}

static REAL_LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let listing = std::process::Command::new("ldd").arg(llvm_bin().join("llc")).output().unwrap();
    let listing = String::from_utf8(listing.stdout).unwrap();
    listing.split_whitespace().rfind(|word| word.ends_with(LIBRARY)).unwrap().into()
});

/// The real library with one mnemonic respelt, which stands for a change to the back end.
static ALTERED_LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(LIBRARY);
    let real = std::fs::read(&*REAL_LIBRARY).unwrap();
    link(&path, &real.replace("leal\t\0", format!("{ALTERED}\t\0")));
    path
});

pub struct OwnToolchain {
    pub bin: PathBuf,
}

impl OwnToolchain {
    pub fn install(folder: &Path) -> OwnToolchain {
        for inner in ["bin", "lib", "alt"] {
            std::fs::create_dir_all(folder.join(inner)).unwrap();
        }
        std::os::unix::fs::symlink(llvm_bin().join("FileCheck"), folder.join("bin/FileCheck"))
            .unwrap();
        std::os::unix::fs::symlink(&*ALTERED_LIBRARY, folder.join("alt").join(LIBRARY)).unwrap();
        let toolchain = OwnToolchain { bin: folder.join("bin") };
        toolchain.set_llc(false);
        toolchain.set_library(false);
        toolchain
    }

    /// The altered llc has the same size, and loads the altered library.
    pub fn set_llc(&self, is_altered: bool) {
        let real = std::fs::read(llvm_bin().join("llc")).unwrap();
        let search = if is_altered { "$ORIGIN/../alt" } else { "$ORIGIN/../lib" };
        link(&self.bin.join("llc"), &real.replace("$ORIGIN/../lib", search));
    }

    /// Leaves llc itself as it is.
    pub fn set_library(&self, is_altered: bool) {
        let target = if is_altered { ALTERED_LIBRARY.clone() } else { REAL_LIBRARY.clone() };
        let temporary = self.bin.join("../next");
        std::os::unix::fs::symlink(target, &temporary).unwrap();
        std::fs::rename(temporary, self.bin.join("../lib").join(LIBRARY)).unwrap();
    }

    /// Gives one of LLVM's options another default, as an edit to its `cl::init` would. The new
    /// library sets the option while it is loaded, and leaves all else to the real one.
    pub fn change_default(&self, option: &str) {
        let source = format!(
            "void LLVMParseCommandLineOptions(int, const char **, const char *);
             __attribute__((constructor)) static void change_default(void) {{
               const char *words[] = {{\"llc\", \"{option}\"}};
               LLVMParseCommandLineOptions(2, words, \"\");
             }}"
        );
        let folder = self.bin.join("../lib");
        std::fs::write(folder.join("default.c"), source).unwrap();
        std::fs::write(folder.join("versions"), "LLVM_22.1 {};").unwrap();
        // The real library needs a second name, so an empty one has that name during the link.
        let script = r#"gcc -shared -x c /dev/null -o libreal.so
            gcc -shared -fPIC default.c -o next -L. -Wl,--no-as-needed -lreal \
                -Wl,--version-script=versions,-rpath,'$ORIGIN'
            ln -sf "$1" libreal.so
            mv next "$2""#;
        let mut link = std::process::Command::new("sh");
        link.args(["-ec", script, "sh"]).arg(&*REAL_LIBRARY).arg(LIBRARY).current_dir(folder);
        assert!(link.status().unwrap().success());
    }
}

//! Which files a confined run may use. The monitor and Landlock are given the same lists.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd,
    Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use mirctl_probe::Program;

const NULL_DEVICE: &str = "/dev/null";

/// What the loader, the C library and LLVM read to learn about the machine.
static SYSTEM_FILES: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let paths = [
        "/dev/random",
        "/dev/urandom",
        "/dev/zero",
        "/etc/ld.so.cache",
        "/etc/ld.so.preload",
        "/etc/localtime",
        "/proc/cpuinfo",
        "/proc/filesystems",
        "/proc/meminfo",
        "/proc/stat",
        "/proc/sys/vm",
        "/sys/devices/system/cpu",
        "/sys/kernel/mm/transparent_hugepage",
        "/usr/lib/locale",
        "/usr/share/locale",
        "/usr/share/locale/locale.alias",
        "/usr/share/locale-langpack",
        "/usr/lib/aarch64-linux-gnu/gconv",
        "/usr/lib/x86_64-linux-gnu/gconv",
        "/usr/lib/gconv",
        "/usr/lib64/gconv",
    ];
    existing(paths)
});

/// Every path is free of symbolic links.
pub(super) struct Rules {
    folder: PathBuf,
    readable: Vec<PathBuf>,
    /// The tool and its libraries.
    code: Vec<PathBuf>,
}

fn existing(paths: impl IntoIterator<Item: AsRef<Path>>) -> Vec<PathBuf> {
    paths.into_iter().filter_map(|path| path.as_ref().canonicalize().ok()).collect()
}

impl Rules {
    pub fn new(folder: &Path, readable: &[PathBuf], program: Option<&Program>) -> io::Result<Self> {
        let code = program.into_iter().flat_map(Program::files);
        Ok(Self {
            folder: folder.canonicalize()?,
            readable: existing(readable),
            code: existing(code),
        })
    }

    fn read_only(&self) -> impl Iterator<Item = &PathBuf> {
        self.readable.iter().chain(&*SYSTEM_FILES)
    }

    pub fn may_read(&self, path: &Path) -> bool {
        self.may_write(path)
            || self.may_load(path)
            || self.read_only().any(|root| path.starts_with(root))
    }

    pub fn may_write(&self, path: &Path) -> bool {
        path.starts_with(&self.folder) || path == Path::new(NULL_DEVICE)
    }

    /// Whether the run may create, remove or rename this, or set its attributes.
    pub fn may_change(&self, path: &Path) -> bool {
        path.starts_with(&self.folder) && path != self.folder
    }

    pub fn may_load(&self, path: &Path) -> bool {
        self.code.iter().any(|file| file == path)
    }

    pub fn ruleset(&self) -> io::Result<OwnedFd> {
        let read = AccessFs::ReadFile | AccessFs::ReadDir;
        let write = AccessFs::WriteFile | AccessFs::Truncate;
        let arrange = AccessFs::MakeReg
            | AccessFs::MakeDir
            | AccessFs::MakeSym
            | AccessFs::RemoveFile
            | AccessFs::RemoveDir
            | AccessFs::Refer;
        let grants = [
            (&*self.folder, read | write | arrange),
            (Path::new(NULL_DEVICE), read | write | AccessFs::IoctlDev),
            // The run's own entry does not exist yet. The monitor keeps it out of the others.
            (Path::new("/proc"), read),
        ];
        let grants = grants
            .into_iter()
            .chain(self.read_only().map(|path| (&**path, read)))
            .chain(self.code.iter().map(|path| (&**path, read | AccessFs::Execute)));
        restrict_to(grants)
            .map_err(io::Error::other)?
            .ok_or_else(|| io::Error::other("Landlock is not available"))
    }
}

fn restrict_to<'a>(
    grants: impl Iterator<Item = (&'a Path, BitFlags<AccessFs>)>,
) -> Result<Option<OwnedFd>, RulesetError> {
    let mut ruleset = empty_ruleset()?;
    for (path, access) in grants {
        if let Ok(file) = PathFd::new(path) {
            ruleset = ruleset.add_rule(PathBeneath::new(file, access))?;
        }
    }
    Ok(ruleset.into())
}

/// Denies everything. What only later kernels can deny, the monitor denies on all.
pub(super) fn empty_ruleset() -> Result<RulesetCreated, RulesetError> {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(ABI::V2))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(ABI::V6))?
        .handle_access(AccessNet::from_all(ABI::V6))?
        .scope(Scope::from_all(ABI::V6))?
        .create()
}

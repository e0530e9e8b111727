//! Describes a tool on disk, as the daemon would.

use std::path::{Path, PathBuf};
use std::process::Command;

use mirctl_launch::Program;

pub fn inspect(executable: &Path, forkable: bool) -> Program {
    let listing = Command::new("ldd").arg(executable).env_remove("LD_LIBRARY_PATH").output();
    let listing = listing.expect("ldd is installed").stdout;
    let libraries = String::from_utf8_lossy(&listing)
        .lines()
        .filter_map(|line| Some(PathBuf::from(&line[line.find('/')?..line.rfind(" (0x")?])))
        .collect();
    Program { executable: executable.to_owned(), identity: [0; 32], libraries, forkable }
}

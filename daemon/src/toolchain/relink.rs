//! Waits for a tool that a linker is replacing.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use mirctl_probe::Resolver;

use crate::files::Stamp;

/// How long after the last change around a tool a link may still be under way.
const PAUSE_OF_KNOWN_TOOL: Duration = Duration::from_secs(15);
/// The same for a tool that has never been seen, and may simply not be built.
const PAUSE_OF_NEW_TOOL: Duration = Duration::from_secs(2);
/// The whole wait is at most this many pauses, however busy the build is.
const MAX_PAUSES: u32 = 8;
const POLL: Duration = Duration::from_millis(50);

/// Repeats `open` until it succeeds, for as long as the tool at `path`, its folder or the build's
/// libraries have changed lately. Blocks.
pub fn retry_during_link<T>(
    path: &Path,
    is_known: bool,
    open: impl Fn() -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let (begun, pause) =
        (Instant::now(), if is_known { PAUSE_OF_KNOWN_TOOL } else { PAUSE_OF_NEW_TOOL });
    let limit = if is_known { pause * MAX_PAUSES } else { pause };
    loop {
        let is_recent = |path: PathBuf| Stamp::of(&path).is_some_and(|it| it.age() < pause);
        match open() {
            Err(_) if begun.elapsed() < limit && linker_outputs(path).any(is_recent) => {
                std::thread::sleep(POLL)
            }
            result => return result,
        }
    }
}

/// What changes while a tool, or a library beside it, is linked.
fn linker_outputs(tool: &Path) -> impl Iterator<Item = PathBuf> {
    let route = Resolver { base: Path::new("/"), follows: true, process: None }.resolve(tool);
    let spellings = [tool.to_owned()].into_iter().chain(route.map(|route| route.end));
    spellings.flat_map(|tool| [tool.with_file_name(""), tool.with_file_name("../lib"), tool])
}

//! The stack of a crash, with the names of its functions.
//!
//! Runs leave out LLVM's symbolizer, which can take seconds. So the first run with each distinct
//! stack is made once more with it, and the others take that answer from the cache.

use std::sync::LazyLock;

use blake3::Hash;
use bstr::ByteSlice;
use mirctl_store::Table;
use regex::Regex;

use super::{Call, Completed, PrivateFolder, Runner};
use crate::key::Key;

/// A frame as LLVM prints it without the symbolizer. Only exported functions have a name. A
/// library is loaded at a multiple of the page size, so an address always ends in the same digits.
static PLAIN_FRAME: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"^\d+ +(?<module>\S+) +0x[0-9a-f]+(?<digits>[0-9a-f]{3})(?: (?<name>.*) \+ \d+)?$";
    Regex::new(pattern).expect("a valid pattern")
});
static SYMBOLIZED_FRAME: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^ *#\d+ 0x[0-9a-f]+ (?<name>.*?)(?: ?\((?:/[^()]*/)?(?<place>[^/()]+\+0x[0-9a-f]+)\)|:0:0)?$";
    Regex::new(pattern).expect("a valid pattern")
});
/// The frames that only raise or handle the signal.
static SIGNAL_FRAME: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x) ^(llvm::sys::(PrintStackTrace|RunSignalHandlers) | SignalHandler | \(?lib(c|pthread)[.-]
        | (__restore_rt|__assert|_*pthread_kill)\w* | gsignal | raise | abort)\b";
    Regex::new(pattern).expect("a valid pattern")
});
/// Those frames are among the first this many.
const SIGNAL_DEPTH: usize = 12;

/// Whether a line of a crashed tool's message is one of its stack's.
pub fn is_frame(line: &str) -> bool {
    PLAIN_FRAME.is_match(line) || SYMBOLIZED_FRAME.is_match(line)
}

/// A frame's function and source line, or else its module. It is the same in every process.
fn describe(line: &str) -> Option<String> {
    let found = PLAIN_FRAME.captures(line).or_else(|| SYMBOLIZED_FRAME.captures(line))?;
    let group = |name| found.name(name).map(|it| it.as_str()).filter(|it| !it.is_empty());
    let unnamed = || format!("({})", group("place").or(group("module")).unwrap_or("unknown"));
    Some(group("name").map_or_else(unnamed, without_parameters))
}

/// `f(int) const a.cpp:3` as `f const a.cpp:3`.
fn without_parameters(frame: &str) -> String {
    let (frame, mut depth) = (frame.replace("(anonymous namespace)::", ""), 0);
    let Some(end) = frame.rfind(')') else { return frame };
    let start = frame[..=end].rfind(|c| {
        depth += i32::from(c == ')') - i32::from(c == '(');
        depth == 0
    });
    start.map_or_else(|| frame.clone(), |start| [&frame[..start], &frame[end + 1..]].concat())
}

/// The frames from where the tool crashed to its `main`.
fn frames(message: &str) -> Vec<String> {
    let mut frames: Vec<_> = message.lines().filter_map(describe).collect();
    if let Some(main) = frames.iter().rposition(|it| it.split(' ').next() == Some("main")) {
        frames.truncate(main + 1);
    }
    let last = frames.iter().take(SIGNAL_DEPTH).rposition(|it| SIGNAL_FRAME.is_match(it));
    frames.split_off(last.map_or(0, |last| last + 1))
}

/// Tells this crash from others. `None` if its stack is missing or has names already.
fn key_of(crashed: &Completed) -> Option<Hash> {
    let message = crashed.messages().to_str_lossy();
    let plain: Vec<_> = message.lines().filter_map(|line| PLAIN_FRAME.captures(line)).collect();
    let key = Key::new("stack").hash(&crashed.invocation.tool.identity);
    let key = key.list(&plain, |key, frame| key.text(&frame["module"]).text(&frame["digits"]));
    (!plain.is_empty()).then(|| key.finish())
}

impl Completed {
    /// Where the tool's messages went.
    fn messages(&self) -> &[u8] {
        if self.invocation.merge_stderr { &self.output.stdout } else { &self.output.stderr }
    }
}

/// The stack of `call`, which has crashed. Without a symbolizer, or under a policy that starts none,
/// only exported functions are named.
pub async fn stack_of(
    crashed: &Completed,
    call: &Call<'_>,
    runner: Runner<'_>,
    private: &PrivateFolder,
) -> Vec<String> {
    let symbolized = async {
        let (host, key) = (&runner.context.host, key_of(crashed)?);
        let _flight = match host.flights.begin(key, runner.priority.class) {
            Ok(flight) => Some(flight),
            Err(landing) => {
                landing.await;
                None
            }
        };
        if let Some(known) = host.cache.load(Table::Texts, &key) {
            return Some(known);
        }
        let stack = run_with_symbolizer(call, runner, private).await?;
        host.cache.save(Table::Texts, &key, &stack);
        Some(stack)
    };
    symbolized.await.unwrap_or_else(|| frames(&crashed.messages().to_str_lossy()))
}

async fn run_with_symbolizer(
    call: &Call<'_>,
    runner: Runner<'_>,
    private: &PrivateFolder,
) -> Option<Vec<String>> {
    (!runner.policy.confines()).then_some(())?;
    let symbolizer = runner.context.toolchain.finder.find("llvm-symbolizer")?;
    let search_path = std::env::join_paths(runner.context.search_path()).ok()?;
    let mut call = call.clone();
    // A run with a PATH of its own is not cached, and so may start other programs.
    for (name, value) in [("PATH", search_path), ("LLVM_SYMBOLIZER_PATH", symbolizer.into())] {
        call.environment.insert(name.to_owned(), value.into_string().ok()?);
    }
    let again = runner.run((0, ""), &call, private).await.0.ok()?;
    let message = again.messages().to_str_lossy();
    message.lines().any(|line| SYMBOLIZED_FRAME.is_match(line)).then(|| frames(&message))
}

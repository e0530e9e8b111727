//! The command line.

use std::path::PathBuf;

use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::commands::reach::ReachArgs;
use crate::report::Pager;
use crate::serve::ServeArgs;
use crate::settings::{GeneratorArgs, RemoteArgs, ToolArgs};

/// Regenerates the FileCheck lines of LLVM's tests, as its update scripts do, from a cache.
///
/// Exit status: 0 all is well; 1 a file is stale, refused or failing; 2 mirctl could not run.
#[derive(Parser)]
#[command(name = "mirctl", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Regenerate checks
    Update(UpdateArgs),
    /// Say which tests are stale, and write nothing
    Check(CheckArgs),
    /// Run tests as lit would
    Test(TestArgs),
    /// Compare the code from two builds of llc: instructions, spills, registers and more
    Compare(CompareArgs),
    /// Keep the results for some folders ready, until `unwatch`
    Watch(WatchArgs),
    /// End watches
    Unwatch {
        #[arg(value_name = "DIR", required = true)]
        folders: Vec<PathBuf>,
    },
    /// Say what the watches know
    Status(StatusArgs),
    /// Say, for each RUN line, whether its result is cached and what changed
    Explain(ExplainArgs),
    /// Print what a test's RUN lines hand to FileCheck
    Show(ShowArgs),
    /// Search what tests' RUN lines hand to FileCheck
    Grep(GrepArgs),
    /// List the tests that execute a function of the compiler, smallest first
    ///
    /// Where a function is inlined, it counts as its caller.
    Reach(ReachArgs),
    /// Merge two versions of a test without their generated lines (a git merge driver)
    Merge(MergeArgs),
    /// Start, stop or inspect the daemon
    #[command(subcommand)]
    Daemon(DaemonCommand),
    /// Measure, trim or empty the cache
    #[command(subcommand)]
    Cache(CacheCommand),
    /// Serve a shared cache over the Remote Execution API
    Serve(ServeArgs),
    /// Serve an editor over the Language Server Protocol
    Lsp(LspArgs),
    /// Print a completion script
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    Man {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    /// One object a line for each file
    Json,
    /// Annotations for GitHub Actions
    Github,
}

#[derive(Args, Clone, Copy, Default)]
pub struct OutputArgs {
    /// How to report
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    /// Report on every file, also those with nothing to do, and on every failure in full
    #[arg(short, long)]
    pub verbose: bool,
    /// Print one line for each file that needs attention, and nothing if none does
    #[arg(short, long, conflicts_with = "verbose")]
    pub quiet: bool,
}

#[derive(Args, Clone, Copy)]
pub struct FailingArgs {
    /// Run each test first, and leave alone those that pass
    #[arg(long, overrides_with = "no_failing")]
    failing: bool,
    /// Take every stale test, even if mirctl.toml has `failing = true`
    #[arg(long)]
    no_failing: bool,
}

impl FailingArgs {
    /// `None` leaves it to `mirctl.toml`.
    pub fn choice(self) -> Option<bool> {
        (self.failing || self.no_failing).then_some(self.failing)
    }
}

#[derive(Args)]
pub struct BatchArgs {
    /// Tests, folders of tests, or @FILE for a file that lists them [default: .]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Only tests that git shows as changed since REV, or new
    #[arg(long, value_name = "REV", num_args = 0..=1, require_equals = true, default_missing_value = "HEAD")]
    pub changed: Option<String>,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    pub tools: ToolArgs,
    #[command(flatten)]
    pub remote: RemoteArgs,
}

#[derive(Args)]
pub struct CheckArgs {
    #[command(flatten)]
    pub failing: FailingArgs,
    /// Print the changes as a unified diff
    #[arg(long)]
    pub diff: bool,
    /// Leave out of the diff what only renames registers
    #[arg(long)]
    pub hide_renaming: bool,
    /// Summarise the changes by file, function and opcode
    #[arg(long)]
    pub stat: bool,
    /// Write the changes to a file for `git apply`
    #[arg(long, value_name = "FILE", conflicts_with = "hide_renaming")]
    pub patch: Option<PathBuf>,
    #[command(flatten)]
    pub pager: Pager,
    #[command(flatten)]
    pub batch: BatchArgs,
    #[command(flatten)]
    pub generator: GeneratorArgs,
}

#[derive(Args)]
pub struct UpdateArgs {
    /// Show each change, and ask whether to write it
    #[arg(short, long, conflicts_with_all = ["format", "patch", "quiet"])]
    pub interactive: bool,
    /// Filter standard input to standard output, as the text of FILE, with confined tools
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["paths", "changed", "interactive", "format", "diff", "stat", "patch", "failing"])]
    pub stdin_path: Option<PathBuf>,
    #[command(flatten)]
    pub check: CheckArgs,
}

#[derive(Args)]
pub struct TestArgs {
    /// Also write a JUnit XML report
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Only tests whose name, such as CodeGen/X86/a.ll, matches this regular expression
    #[arg(long, value_name = "REGEX")]
    pub filter: Option<String>,
    /// Only tests whose name does not match this regular expression
    #[arg(long, value_name = "REGEX")]
    pub filter_out: Option<String>,
    /// Only tests that failed when `mirctl test` last ran them
    #[arg(long, visible_alias = "filter-failed")]
    pub last_failed: bool,
    /// Copy the files that tests leave at %t to under DIR
    #[arg(long, value_name = "DIR")]
    pub keep_tmp: Option<PathBuf>,
    #[command(flatten)]
    pub batch: BatchArgs,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum CompareFormat {
    #[default]
    Text,
    /// One object, with every function that changed
    Json,
    /// Tables for a pull request
    Markdown,
}

#[derive(Args)]
pub struct CompareArgs {
    /// Tests, folders of tests, or @FILE for a file that lists them [default: .]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// The llc to compare with, or its folder [default: the previous build, from the cache]
    #[arg(long, value_name = "BIN")]
    pub base: Option<PathBuf>,
    /// Compare with the Nth build before this one, of those that mirctl has seen
    #[arg(long, value_name = "N", default_value_t = 1, conflicts_with = "base")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub builds_ago: u32,
    /// How to report
    #[arg(long, value_enum, default_value_t)]
    pub format: CompareFormat,
    /// The most entries in each list of text or Markdown
    #[arg(long, value_name = "N", default_value_t = 15)]
    pub top: usize,
    #[command(flatten)]
    pub pager: Pager,
    #[command(flatten)]
    pub tools: ToolArgs,
    #[command(flatten)]
    pub remote: RemoteArgs,
}

#[derive(Args)]
pub struct WatchArgs {
    #[arg(value_name = "DIR", required = true)]
    pub folders: Vec<PathBuf>,
    /// Regenerate a test when you save it
    #[arg(long)]
    pub write: bool,
    #[command(flatten)]
    pub tools: ToolArgs,
}

#[derive(Args)]
pub struct StatusArgs {
    /// Only watched files under these
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Answer once nothing is pending
    #[arg(long)]
    pub wait: bool,
    /// Keep printing changes
    #[arg(long)]
    pub follow: bool,
    #[command(flatten)]
    pub failing: FailingArgs,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(Args)]
pub struct ExplainArgs {
    pub file: PathBuf,
    #[command(flatten)]
    pub tools: ToolArgs,
}

#[derive(Args)]
pub struct OutputQuery {
    /// Only the Nth RUN line, from 1
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub run: Option<u32>,
    /// Only this function
    #[arg(long, value_name = "NAME")]
    pub function: Option<String>,
    #[command(flatten)]
    pub tools: ToolArgs,
    #[command(flatten)]
    pub remote: RemoteArgs,
}

#[derive(Args)]
pub struct ShowArgs {
    pub file: PathBuf,
    #[command(flatten)]
    pub query: OutputQuery,
}

#[derive(Args)]
pub struct GrepArgs {
    /// A regular expression
    pub pattern: String,
    /// Tests, folders of tests, or @FILE for a file that lists them [default: .]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Match whole words only
    #[arg(short, long = "word-regexp")]
    pub word: bool,
    /// Print only the names of the tests
    #[arg(short = 'l', long)]
    pub files_with_matches: bool,
    #[command(flatten)]
    pub query: OutputQuery,
}

#[derive(Args)]
pub struct MergeArgs {
    /// The common ancestor (git's %O)
    pub base: PathBuf,
    /// Our version, which the result replaces (%A)
    pub ours: PathBuf,
    /// Their version (%B)
    pub theirs: PathBuf,
    /// The test's name, for messages (%P)
    pub name: Option<PathBuf>,
    /// The length of conflict markers (%L)
    #[arg(long, value_name = "N", default_value_t = 7)]
    pub marker_size: u8,
}

#[derive(Args)]
pub struct LspArgs {
    /// Some editors add this. There is no other transport
    #[arg(long, hide = true)]
    pub stdio: bool,
    #[command(flatten)]
    pub tools: ToolArgs,
}

#[derive(Subcommand)]
pub enum DaemonCommand {
    /// Start it, unless it runs. Other commands do this by themselves
    Start,
    /// Cancel its work and end it. Watches resume when it next starts
    Stop,
    /// Say whether it runs, and how it starts tools
    Status,
    /// Be the daemon, in the foreground
    Run(DaemonArgs),
}

#[derive(Args)]
pub struct DaemonArgs {
    /// The most disk space for the cache
    #[arg(long, env = "MIRCTL_CACHE_SIZE", value_name = "SIZE", default_value = "2GiB")]
    pub cache_size: ByteSize,
    /// Exit after this long with no request and no watch
    #[arg(long, env = "MIRCTL_IDLE_EXIT", value_name = "SECONDS", default_value_t = 4 * 3600)]
    pub idle_exit: u32,
    /// Leave the terminal's session, and keep the log short
    #[arg(long, hide = true)]
    pub detached: bool,
}

#[derive(Clone, Copy, Subcommand)]
pub enum CacheCommand {
    /// Say how large it is
    Stats,
    /// Give back disk space now
    Gc,
    /// Remove every cached result
    Clear,
}

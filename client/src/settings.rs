//! The flags and variables that become a request's settings.

use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;
use clap::builder::{BoolishValueParser, FalseyValueParser, PossibleValuesParser};
use mirctl_proto::{self as proto, encode_path};

use crate::script_flags::ScriptFlags;

pub const TOKEN_VARIABLES: [&str; 2] = ["MIRCTL_REMOTE_TOKEN", "MIRCTL_REMOTE_EXEC_TOKEN"];

#[derive(Args, Clone)]
#[command(next_help_heading = "Tools")]
pub struct ToolArgs {
    /// The folder of llc, opt and FileCheck [default: the checkout's build, else PATH]
    #[arg(long, env = "MIRCTL_LLVM_BIN", value_name = "DIR", alias = "path")]
    llvm_bin: Option<PathBuf>,
    /// The most tool processes at once [default: one for each core]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=4096))]
    jobs: Option<u32>,
    /// How long one tool may run [default: 1800]
    #[arg(long, env = "MIRCTL_TIMEOUT", value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..))]
    timeout: Option<u64>,
    /// Whether to fork tools from a loaded copy [default: on]
    #[arg(long, env = "MIRCTL_FORK_SERVER", value_name = "on|off", value_parser = BoolishValueParser::new())]
    #[arg(hide_possible_values = true)]
    fork_server: Option<bool>,
    /// Whether to keep results after a relink that changed no code which they executed [default: on]
    #[arg(long, env = "MIRCTL_REUSE", value_name = "on|off", value_parser = BoolishValueParser::new())]
    #[arg(hide_possible_values = true)]
    reuse: Option<bool>,
    /// Use this program for llc
    #[arg(long, value_name = "FILE")]
    llc_binary: Option<PathBuf>,
    /// Use this program for opt, or for the tool that --tool names
    #[arg(long, value_name = "FILE", visible_alias = "tool-binary")]
    opt_binary: Option<PathBuf>,
    /// Use this program for llvm-mc
    #[arg(long, value_name = "FILE")]
    llvm_mc_binary: Option<PathBuf>,
    /// Use this program for llvm-mca
    #[arg(long, value_name = "FILE")]
    llvm_mca_binary: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Shared cache")]
pub struct RemoteArgs {
    /// Look results up in this grpc:// or grpcs:// cache, with the token in MIRCTL_REMOTE_TOKEN
    #[arg(long, env = "MIRCTL_REMOTE", value_name = "URL")]
    remote: Option<String>,
    /// Also send results to it, as CI should
    #[arg(long, env = "MIRCTL_REMOTE_UPLOAD", value_parser = FalseyValueParser::new())]
    remote_upload: bool,
    /// Also run tools on this execution service, with the token in MIRCTL_REMOTE_EXEC_TOKEN
    #[arg(long, env = "MIRCTL_REMOTE_EXEC", value_name = "URL")]
    remote_exec: Option<String>,
    /// The instance name to ask for
    #[arg(long, env = "MIRCTL_REMOTE_INSTANCE", value_name = "NAME")]
    remote_instance: Option<String>,
    /// A platform property for the execution service
    #[arg(long, env = "MIRCTL_REMOTE_PLATFORM", value_name = "KEY=VALUE", value_parser = property)]
    remote_platform: Vec<(String, String)>,
    /// Certificates to trust for grpcs://, in PEM
    #[arg(long, env = "MIRCTL_REMOTE_CA", value_name = "FILE")]
    remote_ca: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Generating")]
pub struct GeneratorArgs {
    /// Take the script's result even where the guard would refuse it or the build lacks a feature
    #[arg(long)]
    force: bool,
    /// The generator for a test with no header [default: from its RUN lines]
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(mirctl_checks::generator_names()))]
    generator: Option<String>,
    /// Add the prefixes that resolve conflicts, and remove unused prefixes and checks
    #[arg(long)]
    fix_prefixes: bool,
    /// Replace hand-written checks with generated ones, and list what is no longer asserted
    #[arg(long)]
    convert: bool,
    /// Pass an argument to the checkout's own script, which then regenerates every test
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    script_arg: Vec<String>,
    #[command(flatten)]
    pub script: ScriptFlags,
}

fn property(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .ok_or("write it as KEY=VALUE")
}

fn absolute(path: &Path) -> anyhow::Result<Vec<u8>> {
    Ok(encode_path(&crate::paths::absolute(path)?))
}

/// As in a shell, a name without a slash is looked for on PATH.
fn program(name: &Path) -> anyhow::Result<Vec<u8>> {
    absolute(
        &which::which(name).ok().with_context(|| format!("{}: no such program", name.display()))?,
    )
}

impl ToolArgs {
    pub fn settings(&self) -> anyhow::Result<proto::Settings> {
        let replaced = [
            ("llc", &self.llc_binary),
            ("opt", &self.opt_binary),
            ("llvm-mc", &self.llvm_mc_binary),
            ("llvm-mca", &self.llvm_mca_binary),
        ];
        let tools = replaced.into_iter().filter_map(|(name, path)| {
            Some(program(path.as_ref()?).map(|path| (name.to_owned(), path)))
        });
        let environment = std::env::vars_os().filter_map(|(name, value)| {
            Some((
                name.into_string().ok().filter(|name| mirctl_daemon::is_passed_to_tools(name))?,
                value.into_vec(),
            ))
        });
        Ok(proto::Settings {
            llvm_bin: self.llvm_bin.as_deref().map(absolute).transpose()?,
            tools: tools.collect::<anyhow::Result<_>>()?,
            environment: environment.collect(),
            jobs: self.jobs.unwrap_or_default(),
            fork_server: self.fork_server,
            reuse: self.reuse,
            timeout_seconds: self.timeout,
            working_folder: std::env::current_dir().ok().as_deref().map(encode_path),
            ulimits: mirctl_launch::Ulimits::current().by_name().into_iter().collect(),
            ..Default::default()
        })
    }
}

impl RemoteArgs {
    pub fn add_to(&self, settings: proto::Settings) -> anyhow::Result<proto::Settings> {
        let given = |value: &Option<String>| value.clone().filter(|value| !value.is_empty());
        let [cache_token, execution_token] =
            TOKEN_VARIABLES.map(|name| given(&std::env::var(name).ok()));
        let remote = proto::Remote {
            cache_url: given(&self.remote),
            cache_token,
            upload: self.remote_upload,
            execution_url: given(&self.remote_exec),
            execution_token,
            instance: self.remote_instance.clone(),
            platform: self.remote_platform.iter().cloned().collect(),
            ca_file: self.remote_ca.as_deref().map(absolute).transpose()?,
        };
        Ok(proto::Settings { remote: Some(remote), ..settings })
    }
}

impl GeneratorArgs {
    pub fn add_to(&self, mut settings: proto::Settings) -> proto::Settings {
        if let Some(name) =
            self.script.words.iter().rev().find_map(|word| word.strip_prefix("--tool="))
            && let Some(program) = settings.tools.remove("opt")
        {
            settings.tools.insert(name.to_owned(), program);
        }
        proto::Settings {
            script_flags: self.script.words.clone(),
            generator: self.generator.clone(),
            force: self.force,
            fix_prefixes: self.fix_prefixes,
            convert: self.convert,
            script_args: self.script_arg.clone(),
            ..settings
        }
    }
}

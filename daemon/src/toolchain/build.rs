//! What a build of LLVM can do, read from `--version`.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, ensure};
use blake3::Hash;
use bstr::ByteSlice;
use mirctl_launch::{Cancel, End, Limits, Run, machine};
use mirctl_runline::Features;
use mirctl_store::Table;

use super::{Tool, Tools};
use crate::key::Key;
use crate::settings::Settings;

const TARGETS_HEADING: &str = "Registered Targets:";
/// Architectures whose back end has another name, by how their own name starts.
const BACK_ENDS: [(&str, &str); 20] = [
    ("aarch64", "aarch64"),
    ("amdg", "amdgpu"),
    ("arm64", "aarch64"),
    ("arm", "arm"),
    ("bpf", "bpf"),
    ("dxil", "directx"),
    ("loongarch", "loongarch"),
    ("mips", "mips"),
    ("nvptx", "nvptx"),
    ("ppc", "powerpc"),
    ("r600", "amdgpu"),
    ("riscv", "riscv"),
    ("sparc", "sparc"),
    ("spirv", "spirv"),
    ("s390", "systemz"),
    ("thumb", "arm"),
    ("wasm", "webassembly"),
    ("x86", "x86"),
    ("i386", "x86"),
    ("i686", "x86"),
];

/// Stands for this machine's processor in the keys of runs that ask for it.
pub static HOST_CPU: LazyLock<Hash> =
    LazyLock::new(|| Key::new("host").list(machine::processor(), Key::text).finish());

#[derive(Clone)]
pub struct Build {
    pub version: String,
    pub features: Features,
    /// Of all that the tool said, which a relink seldom changes.
    pub digest: Hash,
}

impl Build {
    pub fn of(tools: &Tools, tool: &Tool, settings: &Settings) -> anyhow::Result<Build> {
        let key = Key::new("description").hash(&tool.identity).finish();
        if let Some(text) = tools.cache.load::<String>(Table::Digests, &key) {
            return Ok(Build::parse(&text));
        }
        let mut text = ask_version(tools, tool, settings).with_context(|| {
            format!("cannot run `{} --version`; check the build", tool.program.executable.display())
        })?;
        // `opt` lists no targets, but its symbols tell.
        if !text.contains(TARGETS_HEADING)
            && let Ok(mut back_ends) = tool.program.back_ends()
            && !back_ends.is_empty()
        {
            back_ends.sort();
            text += &format!("\n{TARGETS_HEADING}\n{}", back_ends.join("\n").to_lowercase());
        }
        if !tool.program.is_script && tool.program.is_current() {
            tools.cache.save(Table::Digests, &key, &text);
        }
        Ok(Build::parse(&text))
    }

    pub fn major(&self) -> Option<u32> {
        self.version.split('.').next()?.parse().ok()
    }

    fn parse(text: &str) -> Build {
        let after = |label| text.split_once(label).map(|(_, rest)| rest);
        let word_after =
            |label| after(label).and_then(|rest| rest.lines().next()?.split_whitespace().next());
        let mut features = Features::default();
        features.set("asserts", text.contains("with assertions"));
        features.set("debug", text.contains("DEBUG build"));
        features.set("expensive_checks", text.contains("+expensive-checks"));
        for always in ["object-emission", "shell", &format!("system-{}", std::env::consts::OS)] {
            features.set(always, true);
        }
        let triple = word_after("Default target:");
        features.set("default_triple", triple.is_some());
        features.set(
            "x86_64-linux",
            triple.is_some_and(|triple| triple.starts_with("x86_64") && triple.contains("-linux")),
        );
        if let Some(triple) = triple {
            features.set(format!("target={triple}"), true);
        }
        features.are_back_ends_unknown = after(TARGETS_HEADING).is_none();
        let targets = after(TARGETS_HEADING).unwrap_or_default().lines();
        for architecture in targets.filter_map(|line| line.split_whitespace().next()) {
            let renamed = BACK_ENDS.iter().find(|(start, _)| architecture.starts_with(start));
            let back_end = renamed.map_or(architecture, |(_, back_end)| back_end);
            features.set(format!("{back_end}-registered-target"), true);
        }
        Build {
            version: word_after("LLVM version").unwrap_or("of unknown version").to_owned(),
            features,
            digest: blake3::hash(text.as_bytes()),
        }
    }
}

fn ask_version(tools: &Tools, tool: &Tool, settings: &Settings) -> anyhow::Result<String> {
    let folder = tools.scratch.folder()?;
    let env: Vec<_> =
        settings.environment.iter().map(|(name, value)| (name.into(), value.into())).collect();
    let argv = [tool.program.executable.clone().into(), "--version".into()];
    let limits =
        Limits { time: Duration::from_secs(60), output_bytes: 1 << 20, memory_bytes: None };
    let run = Run {
        env: &env,
        merge_stderr: true,
        ulimits: settings.ulimits(),
        ..Run::new(&tool.program, &argv, folder.path(), limits)
    };
    let finished = tools.launcher.run(&run, &Cancel::new()?)?;
    ensure!(
        matches!(finished.end, End::Exited(0)),
        "it failed: {}",
        finished.stdout.trim().as_bstr()
    );
    Ok(finished.stdout.to_str_lossy().into_owned())
}

#[cfg(test)]
mod tests {
    use mirctl_runline::Truth;

    use super::*;

    #[test]
    fn features_follow_from_the_version_text() {
        let build = Build::parse(
            "LLVM (http://llvm.org/):\n  LLVM version 23.0.0git\n  DEBUG build with assertions.\n  \
             Default target: \n  Host CPU: znver3\n\n  Registered Targets:\n    r600 - AMD GPUs\n    arm64 - ARM64\n",
        );
        assert_eq!(build.major(), Some(23));
        let expression = "asserts && amdgpu-registered-target && aarch64-registered-target \
                          && !arm-registered-target && !default_triple && !x86_64-linux";
        assert_eq!(build.features.evaluate(expression), Ok(Truth::Known(true)));
    }
}

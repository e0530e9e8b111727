//! What can be told from a `lit.local.cfg` without running it.

/// The conditions under which a folder's tests run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LocalConfig {
    /// Back ends that the build must have, as LLVM names them: `X86`, `AMDGPU`.
    pub targets: Vec<String>,
    /// It also decides, in Python, whether or how the tests run.
    pub has_other_rules: bool,
}

/// Settings whose effect would go unnoticed. Features and substitutions show where a test uses them.
const DECISIVE_SETTINGS: [&str; 4] = [".unsupported", ".environment", ".test_format", ".pipefail"];

impl LocalConfig {
    pub fn parse(python: &str) -> LocalConfig {
        let mut config = LocalConfig::default();
        let mut lines = python
            .lines()
            .map(|line| line.split('#').next().unwrap_or_default().trim_end())
            .filter(|line| !line.is_empty())
            .peekable();
        while let Some(line) = lines.next() {
            if let Some(target) = missing_target(line)
                && lines
                    .next_if(|next| next.replace([' ', '\t'], "") == "config.unsupported=True")
                    .is_some()
            {
                config.targets.push(target.to_owned());
            } else {
                config.has_other_rules |=
                    DECISIVE_SETTINGS.iter().any(|setting| line.contains(setting));
            }
        }
        config
    }
}

/// The target in `if not "X86" in config.root.targets:`, however that is spelt.
fn missing_target(line: &str) -> Option<&str> {
    let condition = line.strip_circumfix("if ", ':')?;
    let words: Vec<_> = condition.split([' ', '(', ')']).filter(|word| !word.is_empty()).collect();
    match words[..] {
        ["not", name, "in", set] | [name, "not", "in", set]
            if matches!(set, "config.root.targets" | "targets") =>
        {
            Some(name.trim_matches(['"', '\'']))
        }
        _ => None,
    }
}

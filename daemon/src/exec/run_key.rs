//! The cache key of one run. `docs/hashing.md` lists its fields.

use std::path::PathBuf;

use blake3::Hash;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::invocation::Invocation;
use crate::key::Key;
use crate::toolchain::HOST_CPU;

/// The parts of a run's key, kept apart to explain a miss.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct KeyParts {
    pub tool: Hash,
    pub arguments: Hash,
    pub environment: Hash,
    pub input: Hash,
    pub files: Hash,
}

impl Invocation {
    pub fn key_parts(&self) -> KeyParts {
        let host = self.uses_host.then(|| &*HOST_CPU);
        let plugins = self.plugins.iter().map(|plugin| &plugin.identity);
        let (tests, others): (Vec<_>, Vec<_>) = self
            .staged
            .iter()
            .partition(|(path, _)| self.test_name.as_ref().is_some_and(|(name, _)| name == path));
        let add_staged = |key: Key, (_, bytes): &(PathBuf, Bytes)| key.bytes(bytes);
        KeyParts {
            tool: Key::new("tool")
                .hash(&self.tool.identity)
                .list(plugins, Key::hash)
                .list(host, Key::hash)
                .finish(),
            arguments: Key::new("arguments")
                .text(&self.name)
                .list(&self.arguments, Key::text)
                .list(self.cwd.inside(), Key::text)
                .bytes([self.merge_stderr.into(), self.expects_crash.into()])
                .finish(),
            environment: Key::new("environment")
                .list(&self.environment, |key, (name, value)| key.text(name).text(value))
                .finish(),
            input: Key::new("input").bytes(&self.stdin.text).list(tests, add_staged).finish(),
            files: Key::new("files")
                .list(others, add_staged)
                .list(&self.outside, |key, (_, found)| {
                    key.list(found, |key, (_, digest)| key.hash(digest))
                })
                .list(self.private_inputs(), |key, (path, bytes)| {
                    key.text(path).list(bytes, Key::bytes)
                })
                .finish(),
        }
    }
}

impl KeyParts {
    pub fn key(&self) -> Hash {
        Key::new("run")
            .list(
                [&self.tool, &self.arguments, &self.environment, &self.input, &self.files],
                Key::hash,
            )
            .finish()
    }

    pub fn differences(&self, other: &KeyParts) -> Vec<&'static str> {
        let parts = [
            (self.tool != other.tool, "the tool or one of its libraries changed"),
            (self.arguments != other.arguments, "the arguments changed"),
            (self.environment != other.environment, "the environment changed"),
            (self.input != other.input, "the input changed"),
            (self.files != other.files, "a file that it names changed"),
        ];
        parts.into_iter().filter(|(differs, _)| *differs).map(|(_, reason)| reason).collect()
    }
}

//! What is known of a run before it starts. `docs/hashing.md` lists the fields.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use blake3::Hash;
use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::PrivateFolder;
use super::invocation::Invocation;
use crate::key::Key;

/// The parts of a run's key, kept apart to explain a miss.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct KeyParts {
    /// Each build's records are kept apart, so that a look-up reads no other build's results.
    tool: Hash,
    arguments: Hash,
    environment: Hash,
    input: Hash,
}

impl KeyParts {
    pub fn of(invocation: &Invocation, private: &PrivateFolder) -> KeyParts {
        let folder = invocation.test_folder.as_os_str().as_bytes();
        let add_argument = |key: Key, (index, argument): (usize, &OsString)| {
            let is_output = index > 0 && invocation.arguments[index - 1] == "-o";
            // No argument can hold a NUL of its own.
            match private.relative(argument.as_ref()).filter(|_| is_output) {
                // So machines share `-o %t`. A result that shows the folder holds only for it.
                Some(inner) => key.bytes([b"\0\0", inner.as_os_str().as_bytes()].concat()),
                None if invocation.is_relocatable => {
                    key.bytes(argument.as_bytes().replace(folder, "\0"))
                }
                None => key.text(argument),
            }
        };
        let copy = invocation.copy.iter().map(|(_, copy)| &copy.text);
        KeyParts {
            tool: invocation.tool.identity,
            arguments: Key::new("arguments")
                .text(&invocation.name)
                .list(invocation.arguments.iter().enumerate(), add_argument)
                .list(invocation.cwd.inside(), Key::text)
                .bytes([
                    invocation.merge_stderr.into(),
                    invocation.expects_crash.into(),
                    invocation.sees_own_path.into(),
                ])
                .finish(),
            environment: Key::new("environment")
                .list(&invocation.environment, |key, (name, value)| key.text(name).text(value))
                .finish(),
            input: Key::new("input").bytes(&invocation.stdin.text).list(copy, Key::bytes).finish(),
        }
    }

    pub fn key(&self) -> Hash {
        self.key_for_build(&self.tool)
    }

    /// The key of the same run, made by the tool with this identity.
    pub fn key_for_build(&self, tool: &Hash) -> Hash {
        let parts = [tool, &self.arguments, &self.environment, &self.input];
        Key::new("run records").list(parts, Key::hash).finish()
    }

    pub fn key_for_all_builds(&self) -> Hash {
        let parts = [&self.arguments, &self.environment, &self.input];
        Key::new("recorded runs").list(parts, Key::hash).finish()
    }

    pub fn differences(&self, other: &KeyParts) -> Vec<&'static str> {
        let parts = [
            (self.tool != other.tool, "the tool or one of its libraries changed"),
            (self.arguments != other.arguments, "the arguments changed"),
            (self.environment != other.environment, "the environment changed"),
            (self.input != other.input, "the input changed"),
        ];
        parts.into_iter().filter(|(differs, _)| *differs).map(|(_, reason)| reason).collect()
    }
}

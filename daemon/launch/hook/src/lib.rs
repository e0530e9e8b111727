//! The code that runs inside a tool's process.
//!
//! It is compiled twice. As an ordinary dependency it gives the launcher [`wire`] and [`setup`].
//! With `--cfg preload` it is the shared library that turns a tool into a fork server, and only
//! then does [`preload`] replace any of the C library's functions.

#![no_std]
#![cfg(all(target_os = "linux", target_env = "gnu"))]
#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#![expect(unsafe_code, reason = "it works between fork and exec, and below the C library")]
#![allow(unexpected_cfgs, reason = "the launcher's build script sets `preload`")]

pub mod preload;
pub mod setup;
mod sys;
pub mod wire;

//! Chooses the platform, and compiles the hook into the shared library that this crate embeds.

use std::env;
use std::error::Error;
use std::path::Path;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rustc-check-cfg=cfg(full_linux)");
    println!("cargo::rerun-if-changed=hook/src");
    let target = env::var("TARGET")?;
    if !["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"].contains(&target.as_str()) {
        return Ok(());
    }
    println!("cargo::rustc-cfg=full_linux");

    // Stable Cargo cannot depend on another crate's shared library.
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc
        .args(["hook/src/lib.rs", "--crate-name=mirctl_hook", "--crate-type=cdylib"])
        .args(["--edition=2024", "--cfg=preload", "--target", &target])
        .args(["-Copt-level=3", "-Cpanic=abort", "-Clto", "-Cstrip=debuginfo"])
        // Bound at once, the server never reads the symbols of a library that is being rewritten.
        .arg("-Clink-arg=-Wl,-z,now,-z,defs")
        // It instruments the tool's libraries before their initialisers run.
        .arg("-Clink-arg=-Wl,-z,initfirst")
        .arg("-o")
        .arg(Path::new(&env::var("OUT_DIR")?).join("hook.so"));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    if !rustc.status()?.success() {
        return Err("the hook did not compile".into());
    }
    Ok(())
}

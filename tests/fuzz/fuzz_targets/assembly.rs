//! The assembly of every target, and the reports of `llvm-mc` and `llvm-mca`.
#![no_main]

#[rustfmt::skip]
const TRIPLES: &[&str] = &[
    "x86_64", "amdgcn--amdhsa", "aarch64", "arm64-apple-ios", "arm", "armv7-apple-darwin", "armv7-apple-ios",
    "thumbv7s-apple-darwin", "thumb-macho", "avr", "bpf", "csky", "hexagon", "lanai", "loongarch64",
    "m68k", "mips", "nvptx", "powerpc", "riscv64", "s390x", "sparc", "spirv", "ve", "wasm32", "xtensa",
];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&choice, data)) = data.split_first() else { return };
    let (name, marker, tool) = match usize::from(choice % 32) {
        known if known < TRIPLES.len() => ("a.ll", ";", format!("llc -mtriple={}", TRIPLES[known])),
        other if other % 2 == 0 => ("a.s", "//", "llvm-mc".to_owned()),
        _ => ("a.s", "#", "llvm-mca".to_owned()),
    };
    let head = ["A", "B"].map(|own| {
        format!("{marker} RUN: {tool} < %s | FileCheck %s --check-prefixes=CHECK,{own}\n")
    });
    mirctl_fuzz::regenerate(name, &head.concat(), data);
});

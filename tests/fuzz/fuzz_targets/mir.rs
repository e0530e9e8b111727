//! MIR tests and printed MIR. The input has its own header, so it can name any generator.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    mirctl_fuzz::regenerate("a.mir", "", data);
});

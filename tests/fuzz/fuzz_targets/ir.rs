//! IR tests, printed IR and analyses. The input has its own header, and so its own flags.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    mirctl_fuzz::regenerate("a.ll", "", data);
});

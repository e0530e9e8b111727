//! The scripts whose bytes the generators are proven to write: those of LLVM 22.1.0.
//!
//! Each digest is what `b3sum` prints. Change one only after comparing the generator with the new
//! script on all of LLVM's tests.

use blake3::Hash;

/// The modules of `UpdateTestChecks`, in the order of their names.
const PACKAGE: [&str; 5] = [
    "af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262", // __init__.py
    "6acd0882702fbaf539b871fdd3fea9c43166b6406694dcd486a86505dc767f34", // asm.py
    "04353189c650282e8de459572694dad49e348bbc0cbc627011b0de9f7df4aed6", // common.py
    "4d5d9a58c432acef395003e7a64c1843aab5fc84ff3f6a6a4b4fe36cd3e4951a", // isel.py
    "9b097a6831586df81985a2cb86cfbaf5f8d9ffbb328b469e07e32dd26b53a9f6", // mir.py
];

const SCRIPTS: [(&str, &str); 7] = [
    (
        "utils/update_analyze_test_checks.py",
        "90c6876cde613eccb8f78895c4682d5a3f14c18544a855e258f4f9a98c6e9e3f",
    ),
    (
        "utils/update_givaluetracking_test_checks.py",
        "7af28b3a8054c312742ff811166aa4147c7818ce73be370dddb78dff57ea6c57",
    ),
    (
        "utils/update_llc_test_checks.py",
        "953d835bdf1149c4472dde6a90a810c78cbc93f3104630d69fbea04095d3ffe0",
    ),
    (
        "utils/update_mc_test_checks.py",
        "16bb5876e42cef72f46069b3e48427b9f3da6bdf3feac2d8c837c5352c056092",
    ),
    (
        "utils/update_mca_test_checks.py",
        "1074db278c38da36bb6cc78fb621b2e2f83922cad7f06e24525a2971cf66441c",
    ),
    (
        "utils/update_mir_test_checks.py",
        "8f8666ee364cadf7529d991b40773be673d98a66adbfd75945dfd8243327297e",
    ),
    (
        "utils/update_test_checks.py",
        "4e3fdee5a5cb1ec635d1c6118139c777c59ec959cc08c3ac4efa48cd1aff68df",
    ),
];

pub fn is_package<'a>(modules: impl Iterator<Item = &'a Hash>) -> bool {
    modules.map(Hash::to_string).eq(PACKAGE)
}

pub fn is_script(name: &str, digest: &Hash) -> bool {
    SCRIPTS.contains(&(name, digest.to_hex().as_str()))
}

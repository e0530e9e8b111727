//! A checkout of a made-up fork, whose small scripts write checks of their own.

use super::World;

pub const LLC_SCRIPT: &str = "llvm/utils/update_llc_test_checks.py";
pub const COMMON_MODULE: &str = "llvm/utils/UpdateTestChecks/common.py";

impl World {
    /// A world whose folder is the top of the fork's checkout.
    pub fn fork(files: &[(&str, &str)]) -> World {
        let world = World::with(files);
        std::fs::create_dir_all(world.path("llvm/test")).unwrap();
        world.write(COMMON_MODULE, include_str!("../fork/UpdateTestChecks/common.py"));
        world.write(LLC_SCRIPT, include_str!("../fork/update_llc_test_checks.py"));
        let clang_script = include_str!("../fork/update_cc_test_checks.py");
        world.write("llvm/utils/update_cc_test_checks.py", clang_script);
        world
    }

    /// Has the llc script run a line of Python before it reads its test.
    pub fn patch_script(&self, line: &str) {
        let start = "options = common.arguments()\n";
        self.edit(LLC_SCRIPT, start, &format!("{start}{line}\n"));
    }
}

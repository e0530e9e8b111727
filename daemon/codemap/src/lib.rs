//! Tells whether a run of one build of a program would go the same way in another build.
//!
//! A [`CodeMap`] cuts a linked program into *pieces*: its functions and its data. Each piece gets a
//! digest that ignores where the linker put it. The map also gives the instrumentation with which a
//! run records its [`Coverage`], the functions that it entered. A [`Comparison`] of two builds then
//! says whether any of those functions, or any data that they can reach, differs.
//!
//! It knows nothing of tests, of LLVM's tools or of caches. `docs/relinking.md` has the argument
//! for why the answer is exact.

mod compare;
mod coverage;
mod elf;
mod graph;
mod identity;
mod image;
mod instructions;
mod instrument;
mod map;
mod names;
mod ninja;
mod objects;
mod place;
mod relocation;
mod stubs;

pub use compare::{Comparison, Summary};
pub use coverage::Coverage;
pub use map::{CodeMap, Part};

//! A small program called `llc`, in a CMake and Ninja tree, that a test can edit and build again.

use std::path::PathBuf;

use super::World;

/// The arguments that each run a part of the program. Each has a test of its name.
pub const CASES: [&str; 13] = [
    "callee", "constant", "floating", "hook", "initial", "jump", "literal", "option", "override",
    "pointer", "seeded", "table", "thread",
];

const PROJECT: &str = r#"cmake_minimum_required(VERSION 3.20)
project(Small CXX)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
add_library(Support support.cpp)
add_library(Cases cases.cpp)
add_executable(llc main.cpp)
target_link_libraries(Cases Support)
target_link_libraries(llc Cases)
"#;

const MAIN: &str = r#"#include <stdio.h>
#include <string.h>
struct Case { const char *Name; int (*Run)(int); };
extern const Case Cases[];
int main(int Count, char **Words) {
  if (!strcmp(Words[1], "--version"))
    return puts("LLVM version 22.1.0\n  Registered Targets:\n    x86-64 - X86") < 0;
  for (const Case *It = Cases; It->Name; ++It)
    if (!strcmp(It->Name, Words[1]))
      printf("<%d>\n", It->Run(Count + 1));
}
"#;

const SUPPORT: &str = r#"int twice(int N) { return 2 * N; }
int thrice(int N) { return 3 * N; }
int plus(int N, int M) { return N + M; }
int firstByte(const char *Text) { return *Text; }
const int Primes[] = {2, 3, 5, 7, 11, 13};
const int *Chosen = Primes + 1;
thread_local int Depth = 40;
"#;

const CASES_SOURCE: &str = r#"#include <assert.h>
int twice(int), thrice(int), plus(int, int), firstByte(const char *);
extern const int *Chosen;
extern thread_local int Depth;
// lines
namespace small {
int callee(int N) { assert(N > 0); return twice(N) + 1; }
int constant(int N) { assert(N < 9 && "too many"); assert(N != 7); return N * 37; }
int floating(int N) { return N * 2.75; }
bool isLegal() { return false; }
bool (*volatile Hook)() = isLegal;
int hook(int) { return Hook(); }
int Counter = 50;
int initial(int N) { return Counter += N; }
int jump(int N) {
  switch (N) {
  case 0: return twice(5) + 1;
  case 1: case 3: case 8: return thrice(6) + 2;
  case 2: case 9: return plus(N, 7) + 3;
  case 4: return plus(8, N) - 4;
  case 5: return twice(N) ^ 5;
  case 6: return thrice(N) | 6;
  default: return 0;
  }
}
int literal(int) { return firstByte("seven"); }
struct Option { int Value; Option(int Default) : Value(twice(Default)) {} } Width(21);
int option(int) { return Width.Value; }
struct Base { virtual int size(int N); };
int Base::size(int N) { return N + 100; }
struct Derived : Base { /* override */ };
int overridden(int N) { Derived It; Base *volatile Any = &It; return Any->size(N); }
int pointer(int N) { return Chosen[N]; }
int Seed = plus(60, 1);
int seeded(int) { return Seed; }
static const short Squares[] = {0, 1, 4, 9, 16, 25};
int table(int N) { return Squares[N]; }
int thread(int N) { static thread_local int Calls; return Depth + (Calls += N); }
}
using namespace small;
struct Case { const char *Name; int (*Run)(int); };
extern const Case Cases[] = {
    {"callee", callee}, {"constant", constant}, {"floating", floating}, {"hook", hook},
    {"initial", initial}, {"jump", jump}, {"literal", literal}, {"option", option},
    {"override", overridden}, {"pointer", pointer}, {"seeded", seeded}, {"table", table},
    {"thread", thread}, {nullptr, nullptr}};
"#;

const SOURCES: [(&str, &str); 4] = [
    ("CMakeLists.txt", PROJECT),
    ("main.cpp", MAIN),
    ("support.cpp", SUPPORT),
    ("cases.cpp", CASES_SOURCE),
];

pub struct SmallLlc {
    pub world: World,
    pub build: PathBuf,
    source: PathBuf,
}

impl SmallLlc {
    /// Builds it, and writes for each case a test that expects what it now prints.
    pub fn new(compiler: &str, flags: &str, options: &[&str]) -> SmallLlc {
        let mut world = World::new();
        let [source, build] = ["my source", "my build"].map(|name| world.root.path().join(name));
        world.env.insert("MIRCTL_LLVM_BIN", build.join("bin").into());
        std::fs::create_dir(&source).unwrap();
        let tool = SmallLlc { world, build, source };
        tool.write_sources("", "");
        let mut cmake = tool.world.command("cmake");
        cmake
            .args(["-G", "Ninja", "-S"])
            .arg(&tool.source)
            .arg("-B")
            .arg(&tool.build)
            .args(options);
        cmake
            .arg(format!("-DCMAKE_CXX_COMPILER={compiler}"))
            .arg(format!("-DCMAKE_CXX_FLAGS={flags}"));
        super::Ran::of(cmake.spawn().unwrap()).exits(0);
        assert!(tool.ninja("llc"));
        let file_check = super::llvm_bin().join("FileCheck");
        std::os::unix::fs::symlink(file_check, tool.build.join("bin/FileCheck")).unwrap();
        for case in CASES {
            let test = format!("; RUN: llc {case} | FileCheck %s\n; CHECK: {}", tool.output(case));
            tool.world.write(&format!("{case}.ll"), test);
        }
        tool
    }

    /// Makes the sources the first ones with one replacement.
    pub fn write_sources(&self, from: &str, to: &str) {
        assert!(SOURCES.iter().any(|(_, text)| text.contains(from)), "no source has {from:?}");
        for (name, text) in SOURCES {
            let (path, text) = (self.source.join(name), text.replacen(from, to, 1));
            if !std::fs::read_to_string(&path).is_ok_and(|old| old == text) {
                std::fs::write(path, text).unwrap();
            }
        }
    }

    pub fn ninja(&self, target: &str) -> bool {
        self.world
            .command("ninja")
            .arg("-C")
            .arg(&self.build)
            .arg(target)
            .output()
            .unwrap()
            .status
            .success()
    }

    pub fn rebuild(&self, from: &str, to: &str) {
        self.write_sources(from, to);
        assert!(self.ninja("llc"), "{to:?} does not build");
    }

    /// What a fresh run prints, without mirctl.
    pub fn output(&self, case: &str) -> String {
        let output = self.world.command(self.build.join("bin/llc")).arg(case).output().unwrap();
        String::from_utf8_lossy_owned(output.stdout)
    }
}

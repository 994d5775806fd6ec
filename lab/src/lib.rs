//! Builds and runs scratch projects that use cpuguard as any user's project would.

mod outcome;
mod project;
pub mod tools;

use std::path::{Path, PathBuf};

pub use outcome::{Outcome, Run};
pub use project::{HELLO, Project};

/// What x86-64-v2 adds to x86-64, and what v3 and v4 add in turn.
pub const V2: &str = "cmpxchg16b lahfsahf popcnt sse3 sse4.1 sse4.2 ssse3";
pub const V3: &str = "avx avx2 bmi1 bmi2 f16c fma lzcnt movbe xsave";
pub const V4: &str = "avx512bw avx512cd avx512dq avx512f avx512vl";

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A folder under the workspace's target folder.
pub fn scratch(name: &str) -> PathBuf {
    let target = std::env::var_os("CARGO_TARGET_DIR").map_or("target".into(), PathBuf::from);
    let folder = repository().join(target).join("lab").join(name);
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

//! The programs that are not held to the baseline, since they run on the builder's machine.

use std::path::Path;

#[rustfmt::skip]
const NAMES: [&str; 32] = [
    "cargo", "rustc", "rustdoc", "rustup", "clippy-driver", "rust-lld", "sccache", "ccache",
    "cc", "c++", "gcc", "g++", "gfortran", "cc1", "cc1plus", "f951", "lto1", "lto-wrapper", "collect2",
    "clang", "clang++", "zig", "as", "nasm", "ar", "ranlib",
    "ld", "ld.bfd", "ld.gold", "ld.lld", "lld", "mold",
];

/// Its usual name, if it is one. A target may come before that, and a version after.
pub fn name(program: &Path) -> Option<&'static str> {
    let file = program.file_name()?.to_str()?;
    if file.starts_with("build-script-") || file.starts_with("build_script_") {
        return Some("build scripts");
    }
    let is_version = |text: &str| text.chars().all(|it| it.is_ascii_digit() || it == '.');
    let file = file.rsplit_once('-').filter(|it| is_version(it.1)).map_or(file, |it| it.0);
    let targets = ["-linux-gnu-", "-linux-musl-", "-w64-mingw32-"];
    let file = targets.iter().find_map(|target| file.split_once(target)).map_or(file, |it| it.1);
    NAMES.into_iter().find(|&name| name == file)
}

#[test]
fn a_tool_is_known_by_its_whole_name() {
    for (file, tool) in [
        ("/usr/bin/x86_64-linux-gnu-gcc-12", Some("gcc")),
        ("x86_64-conda-linux-gnu-ld.bfd", Some("ld.bfd")),
        ("target/debug/build/a-12/build-script-build", Some("build scripts")),
        ("clang-18.1", Some("clang")),
        ("cargo-cpuguard", None),
        ("save-as", None),
        ("target/debug/deps/cc-0a1b2c3d4e5f6071", None),
    ] {
        assert_eq!(name(Path::new(file)), tool, "{file}");
    }
}

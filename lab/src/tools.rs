//! The programs that `lab/install` provides.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::{Outcome, Project, Run, repository};

pub const AARCH64: &str = "aarch64-unknown-linux-gnu";
pub const MINGW: &str = "x86_64-pc-windows-gnu";

pub fn host() -> &'static str {
    static HOST: LazyLock<String> =
        LazyLock::new(|| Command::new("rustc").arg("--print=host-tuple").run().stdout);
    HOST.trim()
}

/// Whether this test is itself an AArch64 program under QEMU, as `lab/run` runs some.
pub fn is_emulated() -> bool {
    cfg!(target_arch = "aarch64") && !host().starts_with("aarch64")
}

/// A program that was built for the same architecture as this test.
pub fn own(program: impl AsRef<Path>) -> Command {
    if !is_emulated() {
        return Command::new(program.as_ref());
    }
    let mut command = Command::new("qemu-aarch64");
    command.args(["-L", "/usr/aarch64-linux-gnu", "-cpu", "neoverse-n1"]).arg(program.as_ref());
    command
}

pub fn lab(path: &str) -> PathBuf {
    Path::new(&std::env::var_os("CPUGUARD_LAB").expect("run these tests with lab/run")).join(path)
}

pub fn llvm(tool: &str) -> Command {
    Command::new(lab("llvm").join(format!("llvm-{tool}")))
}

pub fn linker(target: &str) -> Option<OsString> {
    match target.split_once('-')? {
        (_, "apple-darwin") => Some(repository().join("lab/link-macos").into()),
        ("x86_64", _) => None,
        (arch, "unknown-linux-gnu") => {
            Some(format!("{}-linux-gnu-gcc", arch.trim_end_matches("gc")).into())
        }
        _ => None,
    }
}

/// `program` on a QEMU CPU model.
pub fn qemu(arch: &str, model: &str, program: impl AsRef<Path>) -> Command {
    let mut command = match arch {
        "aarch64" => Command::new(lab("qemu/bin/qemu-execve-aarch64")),
        "i686" => Command::new("qemu-i386"),
        "powerpc64le" => Command::new("qemu-ppc64le"),
        _ => Command::new(format!("qemu-{arch}")),
    };
    if arch != "x86_64" {
        command.args(["-L", &format!("/usr/{arch}-linux-gnu")]);
    }
    command.args(["-cpu", model]).arg(program.as_ref());
    command
}

/// Runs an x86-64 program on a QEMU CPU model.
#[track_caller]
pub fn on(model: &str, program: impl AsRef<Path>) -> Outcome {
    qemu("x86_64", model, program).run()
}

pub fn wine(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new("wine");
    command
        .arg(program.as_ref())
        .env("WINEPREFIX", lab("wine"))
        .env("WINEDEBUG", "-all")
        .env_remove("DISPLAY");
    command
}

/// Copies all but build output.
pub fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.file_name().to_str() {
            Some("target" | ".git") => {}
            _ if entry.path().is_dir() => copy_folder(&entry.path(), &to.join(entry.file_name())),
            _ => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

/// `lab/prepare` builds it for release.
pub fn release_tool() -> OsString {
    std::env::var_os("CPUGUARD_TOOL").expect("run these tests with lab/run")
}

/// `cargo cpuguard WORDS` in a project.
pub fn tool(project: &Project, words: &str) -> Command {
    let mut command = project.command(release_tool());
    command.arg("cpuguard").args(words.split_whitespace());
    command
}

//! Compiles this crate for the target's default CPU, into one self-contained object.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{fs, io};

use crate::archive;
use crate::platform::{Platform, variable};

/// The user's flags that locate the standard library, or that every object of a program must
/// share. No other flag may reach the core, nor may a wrapper, which could add some.
const FORWARDED: [&str; 6] = [
    "--sysroot",
    "-Ccode-model",
    "-Cunsafe-allow-abi-mismatch",
    "-Zbranch-protection",
    "-Zcf-protection",
    "-Zfixed-x18",
];

/// Without `link`, rustc leaves `core` out of the object.
const CORE: [&str; 7] = [
    "src/lib.rs",
    "--crate-name=cpuguard_core",
    "--crate-type=staticlib",
    "--emit=obj,link",
    "-Clto",
    "--cfg=feature=\"runtime\"",
    "--cfg=core_object=\"this\"",
];
const MARKER: [&str; 4] =
    ["build/marker.rs", "--crate-name=cpuguard_marker", "--crate-type=rlib", "--emit=obj"];
const COUNTER: [&str; 5] = [
    "build/marker.rs",
    "--crate-name=cpuguard_counter",
    "--crate-type=rlib",
    "--emit=obj",
    "--cfg=counter",
];

/// Leaves `cpuguard_core.a` in `out_dir`, and has Cargo link the marker if the platform has one.
pub fn build(platform: &Platform, prefix: &str, out_dir: &Path) -> Result<(), String> {
    let compile = |libraries: &[String]| {
        let start = |arguments: &[&str]| {
            let mut command = rustc(out_dir);
            command.args(arguments).args(libraries);
            command.args(platform.cfgs().iter().map(|cfg| format!("--cfg={cfg}")));
            spawn(command.env("CPUGUARD_CORE", prefix).env("CPUGUARD_ARCH", &platform.arch))
        };
        let mut started = vec![start(&CORE)];
        if platform.has_marker() {
            started.extend([start(&MARKER), start(&COUNTER)]);
        }
        // All are waited for, so that none is still writing when the next attempt starts.
        Vec::from_iter(started.into_iter().map(finish)).into_iter().try_for_each(|it| it.map(drop))
    };
    // `-Zbuild-std` needs no `core` in the sysroot, and marks its own for branch protection.
    let protects_branches = forwarded_flags().iter().any(|flag| flag.contains("-protection"));
    let with_own_core = || compile(&build_core_library(out_dir)?);
    match protects_branches {
        true => with_own_core().or_else(|_| compile(&[])),
        false => compile(&[]).or_else(|error| match error.contains("E0463") {
            true => with_own_core(),
            false => Err(error),
        }),
    }?;
    pack(platform, prefix, out_dir).map_err(|error| error.to_string())
}

fn pack(platform: &Platform, prefix: &str, out_dir: &Path) -> io::Result<()> {
    for unneeded in ["libcpuguard_core.a", "cpuguard_core.lib"] {
        let _ = fs::remove_file(out_dir.join(unneeded));
    }
    let mut objects = vec![("cpuguard.o", fs::read(out_dir.join("cpuguard_core.o"))?)];
    if platform.has_marker() {
        let mut marker = fs::read(out_dir.join("cpuguard_marker.o"))?;
        let counter = fs::read(out_dir.join("cpuguard_counter.o"))?;
        // 32-bit Windows decorates its names.
        let (before, after) =
            if platform.hook == "pe" && platform.arch == "x86" { ("_", "@12") } else { ("", "") };
        let name = |name: &str| format!("{before}{prefix}_{name}");
        let linked_by_rustc = archive::indexed(&[
            ("cpuguard_one.o", marker.clone(), vec![name("marker_one")]),
            ("cpuguard_sum.o", counter, vec![name("markers"), name("count_marker") + after]),
        ]);
        // rustc unpacks all such archives into one folder, so each version needs a name of its own.
        fs::write(out_dir.join(format!("{prefix}_marker.a")), linked_by_rustc)?;
        println!("cargo::rustc-link-lib=static:+verbatim,+whole-archive={prefix}_marker.a");
        for at in 0..marker.len() {
            if marker[at..].starts_with(b"_marker_one") {
                marker[at..at + 11].copy_from_slice(b"_marker_two");
            }
        }
        objects.push(("cpuguard_two.o", marker));
    }
    fs::write(out_dir.join("cpuguard_core.a"), archive::unindexed(&objects))
}

fn rustc(out_dir: &Path) -> Command {
    let mut command = Command::new(variable("RUSTC"));
    command.args(["--edition=2024", "--cap-lints=allow", "--target", &variable("TARGET")]);
    command.args(["-Copt-level=s", "-Cpanic=abort", "-Ccodegen-units=1"]);
    command.args(forwarded_flags()).arg("--out-dir").arg(out_dir);
    command
}

fn forwarded_flags() -> Vec<String> {
    let flags = variable("CARGO_ENCODED_RUSTFLAGS")
        .replace("-C\x1f", "-C")
        .replace("-Z\x1f", "-Z")
        .replace("--sysroot\x1f", "--sysroot=");
    let is_forwarded =
        |flag: &&str| FORWARDED.iter().any(|name| flag.replace('_', "-").starts_with(name));
    // With `pc`, return addresses are signed by instructions that older CPUs lack.
    flags.split('\x1f').filter(is_forwarded).map(|flag| flag.replace(",pc", "")).collect()
}

fn spawn(command: &mut Command) -> io::Result<Child> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
}

pub fn run(command: &mut Command) -> Result<String, String> {
    finish(spawn(command))
}

/// Returns the command's output, or the first line of its errors.
fn finish(child: io::Result<Child>) -> Result<String, String> {
    let output = child.and_then(Child::wait_with_output).map_err(|error| error.to_string())?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let errors = String::from_utf8_lossy(&output.stderr);
    eprintln!("{errors}");
    let first = errors.lines().find(|line| line.starts_with("error"));
    Err(first.map_or_else(|| output.status.to_string(), str::to_owned))
}

/// Compiles `core` from `rust-src`, and returns the arguments that make rustc use it.
fn build_core_library(out_dir: &Path) -> Result<Vec<String>, String> {
    let sysroot = run(Command::new(variable("RUSTC")).arg("--print=sysroot"))?;
    let source = PathBuf::from(sysroot.trim()).join("lib/rustlib/src/rust/library/core/src/lib.rs");
    let own_sysroot = out_dir.join("sysroot");
    let libraries = own_sysroot.join("lib/rustlib").join(variable("TARGET")).join("lib");
    fs::create_dir_all(&libraries).map_err(|error| error.to_string())?;
    // The object takes the real one from the program that it is linked into.
    let builtins = out_dir.join("compiler_builtins.rs");
    fs::write(&builtins, "#![feature(compiler_builtins)] #![compiler_builtins] #![no_std]")
        .map_err(|error| error.to_string())?;
    let arguments = vec![format!("--sysroot={}", own_sysroot.display())];
    for (name, source) in [("core", source), ("compiler_builtins", builtins)] {
        let mut command = rustc(&libraries);
        command.arg(source).args(["--crate-type=rlib", "--crate-name", name]).args(&arguments);
        run(command.env("RUSTC_BOOTSTRAP", "1"))?;
    }
    Ok(arguments)
}

//! Chooses the platform, and compiles the portable core for it.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::object;
use crate::platform::{Platform, variable};

#[inline(never)]
pub fn run() {
    println!("cargo::rerun-if-changed=src");

    // The version lets two releases of cpuguard live in one program.
    let prefix =
        format!("cpuguard_{}", variable("CARGO_PKG_VERSION").replace(['.', '-', '+'], "_"));
    let out_dir = env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR");
    let out_dir = Path::new(&out_dir);
    let section = format!(
        "#[macro_export] #[doc(hidden)] macro_rules! guard_section {{ () => {{ {prefix:?} }} }}"
    );
    fs::write(out_dir.join("guard_section.rs"), section).expect("OUT_DIR is writable");

    let mut platform = Platform::of_target();
    let wants_core = platform.hook != "none" && !variable("CARGO_FEATURE_PORTABLE_CORE").is_empty();
    match wants_core.then(|| object::build(&platform, &prefix, out_dir)) {
        Some(Ok(())) => {
            println!("cargo::rustc-link-search=native={}", out_dir.display());
            println!("cargo::rustc-cfg=core_object=\"linked\"");
        }
        Some(Err(reason)) if !is_custom_target() => println!(
            "cargo::error=the guard's start-up code could not be compiled for {}, \
             so the program would have no guard: {reason}",
            variable("TARGET")
        ),
        _ => platform.hook = "none",
    }
    for cfg in platform.cfgs() {
        println!("cargo::rustc-cfg={cfg}");
    }
    println!("cargo::rustc-env=CPUGUARD_CORE={prefix}");
    println!("cargo::rustc-env=CPUGUARD_ARCH={}", platform.arch);
}

/// A build script is told only the name of a custom target, by which rustc cannot find it.
fn is_custom_target() -> bool {
    let known = object::run(Command::new(variable("RUSTC")).arg("--print=target-list"));
    known.is_ok_and(|known| !known.lines().any(|name| name == variable("TARGET")))
}

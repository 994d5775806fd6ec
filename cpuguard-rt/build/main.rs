//! Chooses the platform, and compiles the portable core for it.

mod object;
mod platform;
#[path = "../src/sigill.rs"]
mod sigill;

use std::path::Path;
use std::{env, fs};

use platform::Platform;

fn main() {
    sigill::explain_illegal_instructions();
    run();
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

#[inline(never)]
fn run() {
    println!("cargo::rerun-if-changed=src");
    println!(
        "cargo::rustc-check-cfg=cfg(guard_os, guard_cpu, guard_hook, guard_gate, core_object, values(any()))"
    );

    // The version lets two releases of cpuguard live in one program.
    let prefix =
        format!("cpuguard_{}", variable("CARGO_PKG_VERSION").replace(['.', '-', '+'], "_"));
    let environment =
        [("CPUGUARD_CORE", prefix.clone()), ("CPUGUARD_ARCH", variable("CARGO_CFG_TARGET_ARCH"))];
    let out_dir = env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR");
    let out_dir = Path::new(&out_dir);
    let section = format!(
        "#[macro_export] #[doc(hidden)] macro_rules! guard_section {{ () => {{ {prefix:?} }} }}"
    );
    fs::write(out_dir.join("guard_section.rs"), section).expect("OUT_DIR is writable");

    write_warning(out_dir, "");

    let mut platform = Platform::of_target();
    let mut obstacle = "cpuguard cannot check the CPU on this target".to_owned();
    let mut linked = false;
    if platform.hook != "none" && env::var_os("CARGO_FEATURE_PORTABLE_CORE").is_some() {
        match object::build(&platform, &environment, out_dir) {
            Ok(()) => linked = true,
            Err(reason) => obstacle = reason,
        }
    }
    if linked {
        println!("cargo::rustc-link-search=native={}", out_dir.display());
        println!("cargo::rustc-cfg=core_object=\"linked\"");
    } else {
        platform.hook = "none";
    }
    for cfg in platform.cfgs() {
        println!("cargo::rustc-cfg={cfg}");
    }
    for (name, value) in environment {
        println!("cargo::rustc-env={name}={value}");
    }
    write_warning(out_dir, &obstacle);
}

/// Cargo hides a dependency's warnings, so the guard macro raises this one in the user's crate.
fn write_warning(out_dir: &Path, obstacle: &str) {
    let note = format!("this build needs optional CPU features and has no guard: {obstacle}");
    let code =
        format!("impl Unguarded<true> {{ #[deprecated = {note:?}] pub const fn warn() {{}} }}");
    fs::write(out_dir.join("unguarded.rs"), code).expect("OUT_DIR is writable");
}

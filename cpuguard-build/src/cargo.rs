//! What Cargo tells a build script.

use std::env;
use std::path::PathBuf;

use cpuguard_rt::Arch;

use crate::rustc::{Compiler, Probed};

/// Empty if it is unset.
pub fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

pub fn path(name: &str) -> PathBuf {
    env::var_os(name).unwrap_or_else(|| panic!("{name} is unset: call this from build.rs")).into()
}

pub fn rustflags() -> Vec<String> {
    variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f').map(str::to_owned).collect()
}

pub fn compiler() -> Compiler {
    let mut compiler = Compiler::from_environment(&variable("TARGET"));
    compiler
        .command
        .splice(..0, env::var_os("RUSTC_WRAPPER").filter(|wrapper| !wrapper.is_empty()));
    compiler
}

/// What this build's flags enable.
pub fn probe() -> Probed {
    // rustc cannot be asked about a custom target by its name. Cargo knows the stable features.
    compiler().probe(&rustflags()).unwrap_or_else(|_| {
        let arch = Arch::named(&variable("CARGO_CFG_TARGET_ARCH"));
        let enabled = variable("CARGO_CFG_TARGET_FEATURE");
        let enabled: Vec<&str> = enabled.split_terminator(',').collect();
        let has_flags = !crate::flags::ParsedFlags::parse(&rustflags()).is_empty();
        Probed::new(arch, if has_flags { &[] } else { &enabled }, &enabled, &rustflags())
    })
}

#[cfg(feature = "emit")]
pub fn tell(severity: &str, message: &str) {
    for line in message.lines() {
        println!("cargo::{severity}={line}");
    }
}

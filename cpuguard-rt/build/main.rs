//! The tables alone need nothing of this script, which then compiles in a moment.

#[cfg(feature = "runtime")]
mod archive;
#[cfg(feature = "runtime")]
mod object;
#[cfg(feature = "runtime")]
mod platform;
#[cfg(feature = "runtime")]
mod script;
#[path = "../src/sigill.rs"]
mod sigill;

fn main() {
    sigill::explain_illegal_instructions();
    println!("cargo::rerun-if-changed=build");
    println!(
        "cargo::rustc-check-cfg=cfg(guard_os, guard_cpu, guard_hook, guard_gate, guard_marker, core_object, values(any()))"
    );
    #[cfg(feature = "runtime")]
    script::run();
}

//! Asks Windows about an Arm CPU.

use crate::machine::{Machine, windows};

#[link(name = "kernel32")]
unsafe extern "system" {
    safe fn IsProcessorFeaturePresent(number: u32) -> i32;
}

#[link(name = "ntdll")]
unsafe extern "system" {
    /// Unlike `GetVersion`, it does not depend on the program's manifest.
    fn RtlGetVersion(version: *mut [u32; 69]) -> i32;
}

pub use super::no_masks::{Masks, masks, passes};
pub use features as cached_features;

pub fn features() -> Machine {
    let mut version = [0; 69];
    version[0] = size_of_val(&version) as u32;
    // SAFETY: it has the layout of `OSVERSIONINFOW`: size, major, minor, build and the rest.
    unsafe { RtlGetVersion(&mut version) };
    windows::aarch64(|number| IsProcessorFeaturePresent(number) != 0, version[3])
}

/// Windows names these CPUs only in the registry, which the hook must not load.
pub fn identify(_machine: &mut Machine) {}

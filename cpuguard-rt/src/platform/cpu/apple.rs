//! Asks macOS about Apple silicon.

use crate::feature::Set;
use crate::machine::{Machine, apple};
use crate::platform::os;

/// Whether nothing is required. Any feature takes a system call.
pub type Masks = bool;

pub const fn masks(required: Set) -> Masks {
    required.is_empty()
}

pub fn passes(masks: &Masks) -> bool {
    *masks
}

pub use features as cached_features;

pub fn features() -> Machine {
    apple::aarch64(os::sysctl, apple::APPLE_M1.when(cfg!(target_os = "macos")))
}

pub fn identify(machine: &mut Machine) {
    os::sysctl_bytes(b"machdep.cpu.brand_string\0", &mut machine.brand.0);
}

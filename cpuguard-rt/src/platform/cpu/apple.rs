//! Asks macOS about Apple silicon.

use crate::machine::{Machine, apple};
use crate::platform::os;

pub use super::no_masks::{Masks, masks, passes};
pub use features as cached_features;

pub fn features() -> Machine {
    apple::aarch64(os::sysctl, apple::APPLE_M1.when(cfg!(target_os = "macos")))
}

pub fn identify(machine: &mut Machine) {
    os::sysctl_bytes(b"machdep.cpu.brand_string\0", &mut machine.brand.0);
}

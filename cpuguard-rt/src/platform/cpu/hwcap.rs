//! Asks Linux about an Arm, POWER or RISC-V CPU.

use core::ffi::c_int;

use super::beyond_hwcap;
use crate::feature::Set;
pub use crate::machine::hwcap::Masks;
use crate::machine::{Machine, hwcap};
use crate::platform::os::{self, ARCH, getauxval};

const AT_HWCAP2: u64 = 26;

unsafe extern "C" {
    safe fn uname(names: &mut [[u8; 65]; 6]) -> c_int;
}

pub const fn masks(required: Set) -> Masks {
    Masks::new(ARCH, required)
}

#[inline(always)]
pub fn passes(masks: &Masks) -> bool {
    masks.pass(os::hwcap(), getauxval(AT_HWCAP2))
}

pub use features as cached_features;

pub fn features() -> Machine {
    let mut names = [[0; 65]; 6];
    uname(&mut names);
    let first = os::hwcap();
    let [probed, vector_length] = beyond_hwcap::words(first);
    let words = [Some(first), Some(getauxval(AT_HWCAP2)), probed, vector_length];
    hwcap::features(ARCH, words, hwcap::kernel_version(&names[2]))
}

/// Linux names these CPUs only in files, which the core does not read.
pub fn identify(_machine: &mut Machine) {}

//! Asks Linux about an Arm, POWER or RISC-V CPU.

use core::ffi::c_int;

use super::auxv::getauxval;
use super::{ARCH, beyond_hwcap};
use crate::detect::hwcap;
pub use crate::detect::hwcap::Masks;
use crate::{Machine, Set};

const AT_HWCAP: u64 = 16;
const AT_HWCAP2: u64 = 26;

unsafe extern "C" {
    safe fn uname(names: &mut [[u8; 65]; 6]) -> c_int;
}

pub const fn masks(required: Set) -> Masks {
    Masks::new(ARCH, required)
}

#[inline(always)]
pub fn passes(masks: &Masks) -> bool {
    masks.pass(getauxval(AT_HWCAP), getauxval(AT_HWCAP2))
}

pub use features as cached_features;

pub fn features() -> Machine {
    let mut names = [[0; 65]; 6];
    uname(&mut names);
    let first = getauxval(AT_HWCAP);
    let [probed, vector_length] = beyond_hwcap::words(first);
    let words = [Some(first), Some(getauxval(AT_HWCAP2)), probed, vector_length];
    hwcap::features(ARCH, words, hwcap::kernel_version(&names[2]))
}

/// Linux names these CPUs only in files, which the core does not read.
pub fn identify(_machine: &mut Machine) {}

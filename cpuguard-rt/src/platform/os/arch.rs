//! The architecture that this code is compiled for.

use crate::feature::Arch;

pub const ARCH: Arch = Arch::named(env!("CPUGUARD_ARCH"));

//! For C libraries that keep no CPUID leaves.

use crate::detect::x86::{Leaf, Registers};

pub fn read(_leaf: Leaf) -> Option<Registers> {
    None
}

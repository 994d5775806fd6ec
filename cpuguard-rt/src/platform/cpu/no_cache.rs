//! For C libraries that keep no CPUID leaves.

use crate::feature::probe::Leaf;
use crate::machine::x86::Registers;

pub fn read(_leaf: Leaf) -> Option<Registers> {
    None
}

//! For CPUs that cpuguard cannot ask: every feature is unknown.

use crate::feature::Set;
use crate::machine::Machine;

pub type Masks = bool;

pub const fn masks(_required: Set) -> Masks {
    true
}

pub fn passes(masks: &Masks) -> bool {
    *masks
}

pub use features as cached_features;

pub fn features() -> Machine {
    Machine::UNKNOWN
}

pub fn identify(_machine: &mut Machine) {}

//! The one function that judges a machine.

use super::overrides::Overrides;
use crate::feature::{Arch, Set};
use crate::machine::Machine;
use crate::requirement::Requirement;

#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    /// Required and absent. Only these refuse.
    pub missing: Set,
    /// Required, and the machine cannot tell.
    pub unknown: Set,
    pub machine: Machine,
    pub simulated: bool,
}

impl Verdict {
    pub fn surely_runs(&self) -> bool {
        (self.missing | self.unknown).is_empty()
    }
}

#[inline(always)]
pub fn judge(
    arch: Arch,
    requirement: &Requirement,
    mut machine: Machine,
    overrides: &Overrides,
) -> Verdict {
    overrides.apply(arch, requirement.given, &mut machine);
    let wanted = requirement.required - overrides.ignore;
    Verdict {
        missing: wanted & machine.absent,
        unknown: wanted - machine.absent - machine.present,
        machine,
        simulated: overrides.simulate.is_some(),
    }
}

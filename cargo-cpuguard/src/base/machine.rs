//! This machine, and whether a requirement holds on any machine.

use cpuguard_rt::platform::{ARCH, cpu, os};
use cpuguard_rt::verdict::Overrides;
use cpuguard_rt::{Arch, Machine, Requirement, Set, judge, query};

/// The required features that a machine is not known to have.
pub struct Verdict {
    pub missing: Set,
    pub unknown: Set,
}

impl Verdict {
    pub fn surely_runs(&self) -> bool {
        self.missing.is_empty() && self.unknown.is_empty()
    }
}

/// The tool's only way to hold a requirement against a machine, so that it agrees with the guard.
pub fn verdict(arch: Arch, required: Set, machine: Machine) -> Verdict {
    let needs = Requirement { required, ..Requirement::default() };
    let missing = judge(arch, &needs, machine, &Overrides::default()).missing;
    Verdict { missing, unknown: required - machine.present - missing }
}

/// This machine, as a guard would see it.
pub fn live() -> (Arch, Machine) {
    let mut machine = query::machine(&os::Process::running());
    cpu::identify(&mut machine);
    (ARCH, machine)
}

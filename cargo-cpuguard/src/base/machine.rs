//! This machine, and whether a requirement holds on any machine.

use cpuguard_rt::platform::{ARCH, cpu, os};
use cpuguard_rt::verdict::Overrides;
use cpuguard_rt::{Arch, Machine, Requirement, Set, Verdict, judge, query};

/// The guard's own verdict, for a requirement that was read from a record.
pub fn verdict(arch: Arch, required: Set, machine: Machine) -> Verdict {
    let requirement = Requirement { required, ..Requirement::default() };
    judge(arch, &requirement, machine, &Overrides::default())
}

/// This machine, as a guard would see it.
pub fn live() -> (Arch, Machine) {
    let mut machine = query::machine(&os::Process::running());
    cpu::identify(&mut machine);
    (ARCH, machine)
}

//! This machine, and whether a requirement holds on any machine.

use cpuguard_rt::feature::x86;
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

/// The register states that a system turns on for an x86 CPU with `features`.
pub fn xcr0(features: Set) -> u32 {
    let states =
        [(x86::AVX, 4), (x86::AVX512F, 0xe0), (x86::AMX_TILE, 0x6_0000), (x86::APXF, 0x8_0000)];
    states.iter().filter(|state| features.contains(state.0)).fold(3, |all, state| all | state.1)
}

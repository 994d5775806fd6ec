//! The CPUs that a command is tried on.

use cpuguard_build::internal::as_level;
use cpuguard_rt::feature::x86;
use cpuguard_rt::{Arch, Machine, Set};

use crate::base::machine::verdict;
use crate::binary::allowed::AllowedFeatures;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Baseline,
    Below,
    Chosen,
}

pub struct Model {
    pub arch: Arch,
    pub role: Role,
    pub label: String,
    pub features: Set,
}

impl Model {
    /// What a guard that requires `required` would miss on it.
    pub fn missing(&self, required: Set) -> Set {
        verdict(self.arch, required, Machine::with(self.arch, self.features)).missing
    }
}

/// A CPU with exactly the baseline, and one of the level below if there is any.
pub fn x86_levels(allowed: &AllowedFeatures) -> Vec<Model> {
    let (arch, table) = (Arch::X86_64, Arch::X86_64.table());
    let model = |role, label, features: Set| {
        // No system can turn more registers on without XSAVE.
        let has_more_registers = features.meets(x86::AVX | x86::AMX_TILE | x86::APXF);
        let features = (features - table.invisible) | x86::XSAVE.when(has_more_registers);
        Model { arch, role, label, features }
    };
    let wanted = allowed.all - table.invisible;
    let mut levels = table.level_sets.iter().map(|level| *level | allowed.given);
    let below = levels.rfind(|level| wanted.contains(*level) && !level.contains(wanted));
    let below = below.map(|level| {
        model(Role::Below, format!("{} (below)", as_level(arch, level, Set::EMPTY)), level)
    });
    let baseline = model(Role::Baseline, format!("{} (baseline)", allowed.baseline), wanted);
    [baseline].into_iter().chain(below).collect()
}

//! The variables that sway a verdict.

use crate::feature::names::spells;
use crate::feature::{Arch, FeatureList, Set, UnknownWord, next_word};
use crate::machine::Machine;

/// What `CPUGUARD_IGNORE` and `CPUGUARD_SIMULATE` ask for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overrides {
    pub ignore: Set,
    pub simulate: Option<Set>,
}

impl Overrides {
    pub fn ignore<'a>(&mut self, arch: Arch, value: &'a [u8]) -> Result<(), UnknownWord<'a>> {
        self.ignore = match FeatureList::parse(arch.table(), value) {
            Ok(list) => list.named | list.levels,
            Err(UnknownWord(word)) if spells(word, b"all") => arch.table().all(),
            Err(word) => return Err(word),
        };
        Ok(())
    }

    pub fn simulate<'a>(&mut self, arch: Arch, value: &'a [u8]) -> Result<(), UnknownWord<'a>> {
        let features = FeatureList::parse(arch.table(), value)?.enabled(arch.table());
        self.simulate = (!next_word(value).0.is_empty()).then_some(features);
        Ok(())
    }

    /// Hides what the simulated CPU would lack. No CPU lacks what the target guarantees.
    pub fn apply(&self, arch: Arch, given: Set, machine: &mut Machine) {
        if let Some(features) = self.simulate {
            machine.limit(arch, features | given);
        }
    }
}

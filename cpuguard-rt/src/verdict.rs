//! The one function that judges a machine, and the variables that sway it.

use crate::spec::{UnknownWord, next_word};
use crate::table::names::spells;
use crate::{Arch, Machine, Needs, Set, Spec};

/// What `CPUGUARD_IGNORE` and `CPUGUARD_SIMULATE` ask for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overrides {
    pub ignore: Set,
    pub simulate: Option<Set>,
}

#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    /// Empty if the program can run.
    pub missing: Set,
    pub machine: Machine,
    pub simulated: bool,
}

impl Overrides {
    pub fn ignore<'a>(&mut self, arch: Arch, value: &'a [u8]) -> Result<(), UnknownWord<'a>> {
        self.ignore = match Spec::parse(arch.table(), value) {
            Ok(spec) => spec.named | spec.levels,
            Err(UnknownWord(word)) if spells(word, b"all") => arch.table().all(),
            Err(word) => return Err(word),
        };
        Ok(())
    }

    pub fn simulate<'a>(&mut self, arch: Arch, value: &'a [u8]) -> Result<(), UnknownWord<'a>> {
        let features = Spec::parse(arch.table(), value)?.enabled(arch.table());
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

#[inline(always)]
pub fn judge(arch: Arch, needs: &Needs, mut machine: Machine, overrides: &Overrides) -> Verdict {
    overrides.apply(arch, needs.given, &mut machine);
    let missing = (needs.required & machine.absent) - overrides.ignore;
    Verdict { missing, machine, simulated: overrides.simulate.is_some() }
}

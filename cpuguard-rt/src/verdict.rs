//! The one function that judges a machine, and the variables that sway it.

use crate::spec::{UnknownWord, next_word};
use crate::table::names::spells;
use crate::{Arch, Machine, Set, Spec};

/// What a verdict needs to know about a program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Needs {
    /// Enforced, and beyond what the target guarantees.
    pub required: Set,
    pub given: Set,
    /// Required by `-Ctarget-feature`.
    pub named: Set,
    /// Required for code that rustc's flags do not govern, so that no rebuild advice applies.
    pub external: Set,
    /// Required by this guard's own `require` alone, and not by the rest of its file.
    pub own: Set,
}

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

//! The hint that names what a CPU has and a build leaves unused.

use crate::feature::{Arch, Set};
use crate::text::Text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hint {
    pub unused: Set,
    /// Those of `unused` that the program's own kernels choose at run time.
    dispatched: Set,
    /// The machine's level, if a CPU name stands for it and would use some of `unused`.
    level: Option<usize>,
}

impl Hint {
    #[inline(always)]
    pub fn new(arch: Arch, usable: Set, compiled: Set, dispatched: Set) -> Option<Hint> {
        let (table, unused) = (arch.table(), (usable & arch.table().fast) - compiled);
        let helps =
            |level: &usize| table.level_sets.get(*level).is_some_and(|level| level.meets(unused));
        let level = table
            .level_of(usable)
            .filter(helps)
            .filter(|_| matches!(arch, Arch::X86_64 | Arch::Powerpc64));
        (!unused.is_empty()).then_some(Hint { unused, dispatched: unused & dispatched, level })
    }

    /// One line, with no line break.
    #[inline(always)]
    pub fn write(&self, arch: Arch, text: &mut Text) {
        let (table, idle) = (arch.table(), self.unused - self.dispatched);
        if !self.dispatched.is_empty() {
            table.write(self.dispatched, " ", text.str("This build uses "));
            text.str(" only in kernels that it chooses at run time. ");
        }
        if !idle.is_empty() {
            table.write(idle, " ", text.str("This CPU has "));
            text.str(", which this build does not use. ");
        }
        text.str("It may be faster if it is rebuilt with");
        let mut rest = self.unused;
        if let Some((level, features)) =
            self.level.and_then(|level| Some((level, table.level_sets.get(level)?)))
        {
            text.str(" -Ctarget-cpu=").bytes(table.levels.get(level));
            rest = rest - *features;
        }
        if !rest.is_empty() {
            table.write(rest, ",+", text.str(" -Ctarget-feature=+"));
        }
        text.str(".");
    }
}

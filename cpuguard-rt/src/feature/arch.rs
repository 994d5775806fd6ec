//! The architectures that cpuguard can check.

use super::set::Set;
use super::table::{self, Table};
use super::{aarch64, powerpc, riscv, x86};
use crate::text::same;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Arch {
    X86,
    X86_64,
    Aarch64,
    Riscv64,
    Powerpc64,
    /// Has no features that cpuguard knows.
    Other,
}

impl Arch {
    pub const KNOWN: [Arch; 5] =
        [Arch::X86_64, Arch::Aarch64, Arch::X86, Arch::Riscv64, Arch::Powerpc64];

    /// The value of `cfg(target_arch)`.
    pub const fn name(self) -> &'static str {
        match self {
            Arch::X86 => "x86",
            Arch::X86_64 => "x86_64",
            Arch::Aarch64 => "aarch64",
            Arch::Riscv64 => "riscv64",
            Arch::Powerpc64 => "powerpc64",
            Arch::Other => "this architecture",
        }
    }

    pub const fn named(name: &str) -> Arch {
        let mut rest: &[Arch] = &Arch::KNOWN;
        while let [arch, others @ ..] = rest {
            if same(arch.name().as_bytes(), name.as_bytes()) {
                return *arch;
            }
            rest = others;
        }
        Arch::Other
    }

    /// Always inlined, so that a program links its own architecture's table alone.
    #[inline(always)]
    pub const fn table(self) -> &'static Table {
        match self {
            Arch::X86 | Arch::X86_64 => &x86::TABLE,
            Arch::Aarch64 => &aarch64::TABLE,
            Arch::Riscv64 => &riscv::TABLE,
            Arch::Powerpc64 => &powerpc::TABLE,
            Arch::Other => &table::EMPTY,
        }
    }

    pub fn of_triple(triple: &str) -> Arch {
        match triple.split('-').next().unwrap_or_default() {
            "i386" | "i586" | "i686" => Arch::X86,
            "arm64e" | "arm64ec" => Arch::Aarch64,
            name => Arch::KNOWN
                .into_iter()
                .find(|arch| name.starts_with(arch.name()))
                .unwrap_or(Arch::Other),
        }
    }

    /// What a machine must have of `features`, on a target that guarantees `given`.
    pub const fn beyond(self, given: Set, features: Set) -> Set {
        features.minus(given).minus(x86::LONG_MODE_ONLY.when(matches!(self, Arch::X86)))
    }

    pub const fn is_x86(self) -> bool {
        matches!(self, Arch::X86 | Arch::X86_64)
    }
}

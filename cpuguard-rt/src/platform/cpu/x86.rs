//! Asks an x86 CPU.

use core::arch::asm;
#[cfg(target_arch = "x86")]
use core::arch::x86::__cpuid_count;
#[cfg(target_arch = "x86_64")]
use core::arch::x86_64::__cpuid_count;

use super::cpuid_cache;
use crate::feature::probe::Leaf;
use crate::feature::{Arch, Set};
use crate::machine::Machine;
pub use crate::machine::x86::Masks;
use crate::machine::x86::{self, Cpu, Registers};
use crate::platform::os::{self, ARCH};

#[derive(Clone, Copy, PartialEq)]
enum Live {
    /// Takes the C library's word where it has one, and makes no system call.
    Quick,
    /// The same, but it asks the OS where XCR0 understates.
    Cached,
    /// Asks the CPU itself, as any refusal must.
    Certain,
}

impl Cpu for Live {
    #[inline(always)]
    #[allow(unused_unsafe, reason = "the intrinsic is unsafe before Rust 1.94")]
    fn cpuid(&self, leaf: u32, subleaf: u32) -> Option<Registers> {
        // SAFETY: every CPU that Rust has a target for has CPUID.
        let found = unsafe { __cpuid_count(leaf, subleaf) };
        Some([found.eax, found.ebx, found.ecx, found.edx])
    }

    #[inline(always)]
    fn xcr0(&self) -> u32 {
        let bits;
        // SAFETY: the decoder asks only once it has seen OSXSAVE.
        unsafe {
            asm!("xgetbv", in("ecx") 0, out("eax") bits, out("edx") _, options(nomem, nostack))
        };
        if *self == Live::Quick { bits } else { os::xcr0(bits) }
    }

    #[inline(always)]
    fn cached(&self, leaf: Leaf) -> Option<Registers> {
        if *self == Live::Certain { None } else { cpuid_cache::read(leaf) }
    }

    fn in_long_mode(&self) -> bool {
        ARCH == Arch::X86_64
    }
}

pub const fn masks(required: Set) -> Masks {
    Masks::new(required)
}

#[inline(always)]
pub fn passes(masks: &Masks) -> bool {
    masks.pass(&Live::Quick)
}

pub fn features() -> Machine {
    x86::features(&Live::Certain)
}

pub fn cached_features() -> Machine {
    x86::features(&Live::Cached)
}

pub fn identify(machine: &mut Machine) {
    x86::identify(&Live::Certain, machine);
    machine.translator = os::translator().or(machine.translator);
}

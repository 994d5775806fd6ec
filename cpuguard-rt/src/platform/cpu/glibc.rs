//! The CPUID leaves that glibc 2.33 and later read at start-up (`<sys/platform/x86.h>`).

use core::arch::asm;

use crate::feature::probe::Leaf;
use crate::machine::x86::Registers;

/// A leaf that glibc has not read is all zeros.
#[inline(always)]
pub fn read(leaf: Leaf) -> Option<Registers> {
    let index = match leaf {
        Leaf::Basic | Leaf::Structured | Leaf::Extended | Leaf::SavedState => leaf as u32,
        Leaf::Structured1 | Leaf::KeyLocker => leaf as u32 + 2,
        Leaf::Tiles | Leaf::Avx10 => return None,
    };
    let address: *const ();
    // SAFETY: it only loads the function's address, which is null where glibc lacks it.
    unsafe {
        asm!(
            ".weak __x86_get_cpuid_feature_leaf",
            "mov {}, qword ptr [rip + __x86_get_cpuid_feature_leaf@GOTPCREL]",
            out(reg) address,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    // SAFETY: that is the function's type, and null becomes `None`.
    let function: Option<unsafe extern "C" fn(u32) -> *const Registers> =
        unsafe { core::mem::transmute(address) };
    // SAFETY: for any index it returns a static structure that starts with the raw registers.
    Some(unsafe { *function?(index) })
}

//! `AArch64`.

use core::arch::asm;

use cpuguard_rt::Set;
use cpuguard_rt::feature::aarch64::SVE;

pub use super::os::topology;

pub fn scalable_vector_bytes(usable: Set) -> Option<usize> {
    usable.meets(SVE).then(|| {
        let bytes;
        // SAFETY: SVE is usable. This is `rdvl x0, #1`, which a build without SVE cannot spell.
        unsafe {
            asm!(".inst 0x04bf5020", out("x0") bytes, options(nomem, nostack, preserves_flags))
        };
        bytes
    })
}

#[inline]
pub fn timestamp() -> u64 {
    let count;
    // SAFETY: every system lets user space read the virtual counter.
    unsafe { asm!("mrs {}, cntvct_el0", out(reg) count, options(nomem, nostack, preserves_flags)) };
    count
}

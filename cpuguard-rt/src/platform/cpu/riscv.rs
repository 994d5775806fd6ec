//! What RISC-V reports beyond its HWCAP letters.

use core::arch::asm;
use core::ffi::c_long;

use crate::machine::hwcap::has_vectors;
use crate::platform::os::syscall;

const SYS_RISCV_HWPROBE: c_long = 258;
const KEY_IMA_EXT_0: u64 = 4;

/// The extensions that all CPUs share, and the vector lengths that they reach.
pub fn words(hwcap: u64) -> [Option<u64>; 2] {
    let mut pair = [KEY_IMA_EXT_0, 0];
    // SAFETY: it is one key and value, with no CPU set and no flags.
    let status =
        unsafe { syscall(SYS_RISCV_HWPROBE, &raw mut pair, 1usize, 0usize, 0usize, 0usize) };
    let extensions = (status == 0 && pair[0] == KEY_IMA_EXT_0).then_some(pair[1]);
    let lengths = has_vectors(hwcap, extensions).then(|| {
        let bytes: u64;
        // SAFETY: `vlenb` can be read wherever the ratified vectors are enabled.
        unsafe { asm!("csrr {}, 0xc22", out(reg) bytes, options(nomem, nostack)) };
        (bytes << 4).wrapping_sub(1)
    });
    [extensions, lengths]
}

//! What RISC-V reports beyond its HWCAP letters.

use core::arch::asm;
use core::ffi::c_long;

const SYS_RISCV_HWPROBE: c_long = 258;
const KEY_IMA_EXT_0: u64 = 4;

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
}

/// The extensions that all CPUs share, and the vector lengths that they reach.
pub fn words(hwcap: u64) -> [Option<u64>; 2] {
    let mut pair = [KEY_IMA_EXT_0, 0];
    // SAFETY: it is one key and value, with no CPU set and no flags.
    let status =
        unsafe { syscall(SYS_RISCV_HWPROBE, &raw mut pair, 1usize, 0usize, 0usize, 0usize) };
    // Linux clears the letter for a process that may not use vectors.
    let lengths = (hwcap & 1 << (b'v' - b'a') != 0).then(|| {
        let bytes: u64;
        // SAFETY: `vlenb` can be read wherever vectors are enabled.
        unsafe { asm!("csrr {}, 0xc22", out(reg) bytes, options(nomem, nostack)) };
        (bytes << 4).wrapping_sub(1)
    });
    [(status == 0 && pair[0] == KEY_IMA_EXT_0).then_some(pair[1]), lengths]
}

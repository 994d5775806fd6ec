//! Linux lets a process use AMX only once it has asked (`Documentation/arch/x86/xstate.rst`).

use core::ffi::c_long;

use crate::platform::os::syscall;

const SYS_ARCH_PRCTL: c_long = 158;
const ARCH_GET_XCOMP_PERM: c_long = 0x1022;
const ARCH_REQ_XCOMP_PERM: c_long = 0x1023;
const TILE_DATA: c_long = 18;

pub fn is_permitted() -> bool {
    let mut permitted = 0u64;
    // SAFETY: the call writes one 64-bit mask.
    unsafe { syscall(SYS_ARCH_PRCTL, ARCH_GET_XCOMP_PERM, &raw mut permitted) };
    permitted >> TILE_DATA & 1 != 0
}

pub fn request() {
    // SAFETY: the call takes a number, and touches no memory.
    unsafe { syscall(SYS_ARCH_PRCTL, ARCH_REQ_XCOMP_PERM, TILE_DATA) };
}
